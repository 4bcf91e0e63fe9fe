"""Averaging the checkpoints of a run, and tuning the average's blank penalty or length scale as validation would."""

import logging
import math
import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import torch
from torch import Tensor

from ..base.errors import UserError, require
from ..checkpoints.runs import read_own_state, task_for
from ..config.presets import PRESETS
from ..corpus.binary import read_lines_of, require_whole
from ..decoding.beam import padded
from ..decoding.bleu import BleuCounter, bleu_from_counts
from ..files import atomic
from ..models.nat import NatModel
from ..models.transformer import MAX_POSITIONS
from ..nn.heads import HEADS
from ..store import checksums, folders
from ..store.allow_list import OWN_MODELS, model_options
from ..store.checkpoint_file import State, read_state
from ..store.checkpoint_text import TEXT_FILES_KEY, pack_text_files, stored_data
from ..subwords.batching import batch_by_length
from ..tasks.validation import candidate_outputs
from .recipes import RECIPES

logger = logging.getLogger(__name__)

AVERAGE_FILE = "checkpoint_average.pt"
# Once the learning rate has fallen to 0, checkpoints from before this share of the updates only make the mean worse.
SETTLED_SHARE = 0.9
# The names that fairseq gives: by epoch, by update, by score, and the last and the best.
_TRAINED = re.compile(r"checkpoint(\d+|_\d+_\d+|\.best_.+|_last|_best)\.pt")

BATCH_TOKENS = 1024


@dataclass(frozen=True)
class Saved:
    path: Path
    updates: int
    merit: float | None  # The validation score, negated if less is better.


def average(run: Path, last: int | None, best: int | None, out: Path | None, data: Path | None = None) -> None:
    """Average the `last` or the `best` checkpoints; by default, as many of the last as the architecture asks for."""
    require(run.is_dir(), f"{run}: no such folder")
    out = out or run / AVERAGE_FILE
    require(not out.is_dir(), f"--out {out} is a folder: name a file")
    require(not (out.exists() and _is_trained(out)), f"--out would overwrite the checkpoint {out}")
    # A folder straight from fairseq-train has no manifest.
    manifest = folders.read_manifest(run, "run") if (run / folders.MANIFEST_FILE).exists() else None
    preset = PRESETS.get(manifest.details["arch"]) if manifest else None
    recipe = RECIPES[preset.recipe if preset else "base"]
    chosen = _choose(run, last, best, recipe.averaged_checkpoints)
    if not (last or best) and manifest and manifest.details["lr_scheduler"] == ["trapezoid"]:
        chosen = [saved for saved in chosen if saved.updates >= SETTLED_SHARE * chosen[0].updates]

    state = read_state(chosen[0].path)
    states = (read_own_state(saved.path, manifest) if manifest else read_state(saved.path) for saved in chosen)
    first, state["model"] = state["model"], mean_weights(each["model"] for each in states)
    if len(chosen) > 1:
        state["model"] |= retune_heads(chosen[0].path, state, first, manifest, data)
    state.pop("last_optimizer_state", None)  # It belongs to one checkpoint, and is most of the file.
    if manifest:
        state[TEXT_FILES_KEY] = pack_text_files(run)
    with atomic.new_file(out) as scratch, open(scratch, "wb") as file:
        torch.save(state, file)
    updates = ", ".join(map(str, sorted(saved.updates for saved in chosen)))
    logger.info("Averaged the checkpoints of updates %s into %s.", updates, out)


def mean_weights(models: Iterable[dict[str, Tensor]]) -> dict[str, Tensor]:
    """Return the mean of the state dicts.

    As in fairseq's script, half precision is summed in fp32, and the mean of integers is rounded down.
    """
    sums: dict[str, Tensor] = {}
    count = 0
    for weights in models:
        shapes = {name: value.shape for name, value in weights.items()}
        require(not sums or shapes == {n: s.shape for n, s in sums.items()}, "the checkpoints are of different models")
        for name, value in weights.items():
            value = value.float() if value.dtype in (torch.half, torch.bfloat16) else value
            sums[name] = sums[name] + value if name in sums else value
        count += 1
    return {name: total / count if total.is_floating_point() else total // count for name, total in sums.items()}


def _choose(run: Path, last: int | None, best: int | None, default: int) -> list[Saved]:
    """Return the checkpoints to average, the newest or the best first."""
    # fairseq saves one state under several names, and it must count once.
    # The best may be much older than the last, so only --best takes it.
    paths = [path for path in sorted(run.iterdir()) if _is_trained(path) and (best or "best" not in path.name)]
    by_updates = {saved.updates: saved for saved in map(_describe, paths)}
    found = [by_updates[updates] for updates in sorted(by_updates, reverse=True)]
    require(found, f"{run} holds no checkpoint yet")
    if best:
        found = sorted((saved for saved in found if saved.merit is not None), key=lambda saved: -(saved.merit or 0))
    wanted = best or last
    require(
        len(found) >= (wanted or 0),
        f"{run} holds only {len(found)} different {'validated ' * bool(best)}checkpoints, not {wanted}: ask for fewer, "
        "or train with a larger --keep-interval-updates or a smaller --save-interval-updates",
    )
    return found[: wanted or default]


def _is_trained(path: Path) -> bool:
    return bool(_TRAINED.fullmatch(path.name))


def _describe(path: Path) -> Saved:
    state = read_state(path)
    try:
        score = state["extra_state"].get("val_loss")
        sign = 1 if state["cfg"]["checkpoint"]["maximize_best_checkpoint_metric"] else -1
        merit = None if score is None or math.isnan(score) else sign * float(score)
        return Saved(path, state["optimizer_history"][-1]["num_updates"], merit)
    except (KeyError, TypeError) as error:
        raise UserError(f"{path} does not say when it was saved, so it is not from fairseq-train") from error


def retune_heads(
    checkpoint: Path, average: State, fallback: dict[str, Tensor], run: folders.Manifest | None, data: Path | None
) -> dict[str, Tensor]:
    """Return the heads' settings that give the `average` its best BLEU on `valid`. Without data, the `fallback`'s."""
    settings = tuple(f".{head.setting_name}" for head in HEADS.values())
    kept = {name: value for name, value in fallback.items() if name.endswith(settings)}
    if not kept:
        return {}
    options = model_options(average, checkpoint, OWN_MODELS)
    try:
        folder, langs = _find_data(average, run, data)
        task = task_for(folder, *langs)
        task.load_state_dict(average.get("task_state", {}))
        lines = {lang: read_lines_of(folder, "valid", langs, lang) for lang in langs}
    except (UserError, OSError) as error:
        if data:
            raise
        logger.warning("The average keeps the length setting of %s. To tune it, give --data: %s", checkpoint, error)
        return kept
    model = task.build_model(options, from_checkpoint=True).eval()
    model.load_state_dict(average["model"])
    for lang in model.source_langs:
        head = model.head_from(lang)
        head.setting.fill_(best := _best_setting(model, lang, lines, task.bleu_counters[model.other(lang)]))
        logger.info("From %s, the average's %s is %g.", lang, head.setting_name.replace("_", " "), best)
    return {name: model.state_dict()[name] for name in kept}


def _find_data(average: State, run: folders.Manifest | None, given: Path | None) -> tuple[Path, list[str]]:
    """Return the data folder and its languages. A stored path counts only if a run's checksums can vouch for it."""
    data = given or (stored_data(average) if run else None)
    if data is None:
        raise UserError("the folder does not say where its data is")
    langs = run.langs if run else folders.describe_data(data)[0]
    require(data.is_dir(), f"{data}: no such folder")
    same = not run or all(checksums.digest(data / name) == digest for name, digest in run.text_files.items())
    require(same, f"{data} has other dictionaries or BPE codes than the run")
    require_whole(data)
    return data, langs


@torch.no_grad()
def _best_setting(model: NatModel, lang: str, lines: dict[str, list[list[int]]], bleu: BleuCounter) -> float:
    pairs = zip(lines[lang], lines[model.other(lang)], strict=True)
    sources, targets = zip(*(pair for pair in pairs if max(map(len, pair)) <= MAX_POSITIONS), strict=True)
    values = model.head_from(lang).setting_values
    counts = []
    for rows in batch_by_length(sources, len(sources), BATCH_TOKENS, padding=True):
        source, target = (padded(side[row] for row in rows) for side in (sources, targets))
        counts.append(bleu.statistics(candidate_outputs(model, lang, source, tune=True, beam=1), target))
    scores = list(map(bleu_from_counts, torch.stack(counts).sum(0).long().tolist()))
    return values[scores.index(max(scores))]
