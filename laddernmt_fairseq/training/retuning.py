"""Tune the blank penalty or length scale for an average, as validation does for each checkpoint."""

import logging
from pathlib import Path

import torch
from torch import Tensor

from ..base.errors import UserError, require
from ..checkpoints.runs import stored_data, task_for
from ..corpus.binary import read_lines_of, require_whole
from ..decoding.beam import padded
from ..decoding.bleu import BleuCounter, bleu_from_counts
from ..models.nat import NatModel
from ..models.transformer import MAX_POSITIONS
from ..nn.heads import HEADS
from ..store import checksums, folders
from ..store.allow_list import OWN_MODELS, model_options
from ..store.checkpoint_file import State
from ..subwords.batching import batch_by_length
from ..tasks.validation import candidate_outputs

logger = logging.getLogger(__name__)

BATCH_TOKENS = 1024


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
