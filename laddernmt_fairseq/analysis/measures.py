"""All the measures of one run."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

import torch

from .. import folders
from ..checkpoints.runs import Run, open_run, task_for
from ..errors import require
from ..models.nat import NatModel
from ..nn.posteriors import LadderPosterior
from .latents import inferred_dims, latent_use, perturb, sensitivity, sentence_latents
from .pairs import FITTED_ON, Pairs, has_split, read_pairs, require_same_text
from .sharing import Paired, sharing
from .translations import Translated, Writer, bleu_scores, translate


@dataclass(frozen=True)
class Analysis:
    measures: dict[str, Any]
    # For each direction, every scored sentence.
    translations: dict[str, list[Translated]]
    # The scored sentences' samples: "samples", and "shared_samples" under partial sharing. Empty without a latent.
    points: dict[str, Paired]


def measure(
    run: str | PathLike[str],
    data: str | PathLike[str],
    *,
    split: str | None = None,
    sentences: int = 1000,
    device: str = "cpu",
    seed: int = 1,
) -> dict[str, Any]:
    """Every number that `laddernmt analyze` reports for a run, a checkpoint or an average, ready for JSON.

    `split` is "test" or "valid"; by default "test" if the data has it. At most `sentences` pairs of it are scored.
    """
    with open_for_analysis(Path(run), Path(data)) as opened:
        return analyze(opened, Path(data), split, sentences, device, seed).measures


@contextmanager
def open_for_analysis(path: Path, data: Path) -> Iterator[Run]:
    require(path.exists(), f"{path}: no such run or checkpoint")
    require(not folders.find_export(path), f"{path} is an export: give the run that it was made from")
    with open_run(path) as run:
        arch = run.manifest.details["arch"]
        require(isinstance(run.model, NatModel), f"{path} holds a {arch}, which is autoregressive and has no latent")
        require(all(p.isfinite().all() for p in run.model.parameters()), f"{path} has weights that are not numbers")
        require_same_text(data, run.manifest, path)
        yield run


@torch.no_grad()
def analyze(run: Run, data: Path, split: str | None, sentences: int, device: str, seed: int) -> Analysis:
    split = split or ("test" if has_split(data, "test") else "valid")
    require(split in FITTED_ON, f"--split must be test or valid, not {split}")
    require(device in ("cpu", "cuda"), f"--device must be cpu or cuda, not {device}")
    require(device == "cpu" or torch.cuda.is_available(), "--device cuda: torch finds no GPU")
    model, langs = run.model.to(device), run.manifest.langs
    scored, fit = (read_pairs(data, name, langs, sentences) for name in (split, FITTED_ON[split]))
    writers = {lang: Writer(run.text_folder, lang) for lang in langs}
    changed = perturb(scored, seed)

    directions, translations = {}, {}
    for lang, target_lang in langs, langs[::-1]:
        way = f"{lang}-{target_lang}"
        translations[way] = translate(model, scored, lang, writers)
        directions[way] = {
            **bleu_scores(translations[way], target_lang),
            "latent": latent_use(model, scored, lang) if model.cfg.latent_dim else None,
            "sensitivity": sensitivity(model, scored, changed, lang) if model.cfg.latent_dim else None,
        }

    shared, points = None, {}
    if model.cfg.latent_dim:
        trained, untrained = (
            [latent_views(each, pairs, langs, seed) for pairs in (fit, scored)]
            for each in (model, untrained_twin(run, seed).to(device))
        )
        shared = {
            view: sharing([part[view] for part in trained], [part[view] for part in untrained], seed)
            for view in trained[0]
        }
        points = {view: latents for view, latents in trained[1].items() if view.endswith("samples")}

    measures = {
        "arch": run.manifest.details["arch"],
        "langs": langs,
        "parameters": sum(parameter.numel() for parameter in model.parameters()),
        "latent_dim": model.cfg.latent_dim,
        "shared_dims": inferred_dims(model) if isinstance(model.posterior, LadderPosterior) else 0,
        "kl_weight": model.cfg.kl_weight,
        "scored_on": {"split": split, "pairs": len(scored)},
        "fitted_on": {"split": FITTED_ON[split], "pairs": len(fit)},
        "seed": seed,
        "sharing": shared,
        "directions": directions,
    }
    return Analysis(without_nan(measures), translations, points)


def latent_views(model: NatModel, pairs: Pairs, langs: list[str], seed: int) -> dict[str, Paired]:
    """The priors' samples and means. Under partial sharing, also their shared dimensions alone."""
    x, y = (sentence_latents(model, pairs, lang, seed) for lang in langs)
    views = {name: Paired(x[name], y[name]) for name in x}
    if 0 < (shared := inferred_dims(model)) < model.cfg.latent_dim:
        views |= {f"shared_{name}": latents.dims(shared) for name, latents in views.items()}
    return views


def untrained_twin(run: Run, seed: int) -> NatModel:
    """The same architecture with random weights. Its latents already agree on things like a sentence's length."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        return type(run.model).build_model(run.model.cfg, task_for(run.text_folder, *run.manifest.langs)).eval()


def without_nan(value: Any) -> Any:
    """JSON has only null for a measure that is not defined."""
    if isinstance(value, dict):
        return {key: without_nan(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(without_nan, value))
    return None if isinstance(value, float) and not math.isfinite(value) else value
