"""Compute all the measures of one run."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

import torch

from ..base import machine
from ..base.errors import require
from ..checkpoints.runs import Run, open_run, task_for
from ..models.nat import NatModel
from ..nn.posteriors import LadderPosterior
from ..store import lookup
from ..subwords.detokenizer import Detokenizer
from .latents import inferred_dims, kl_and_active_dims, perturb, sensitivity, sentence_latents
from .pairs import FITTING_SPLIT, Pairs, has_split, read_pairs, require_same_dictionaries
from .sharing import PairedLatents, measure_sharing
from .translations import TranslatedSentence, bleu_scores, translate


@dataclass(frozen=True)
class Analysis:
    """One run's measures, with the translations and latents that the report also shows."""

    measures: dict[str, Any]
    # For each direction, the translations of every scored sentence.
    translations: dict[str, list[TranslatedSentence]]
    # The latents to map: the views "samples" and, under partial sharing, "shared_samples". Empty without a latent.
    samples: dict[str, PairedLatents]


def measure(
    run: str | PathLike[str],
    data: str | PathLike[str],
    *,
    split: str | None = None,
    sentences: int = 1000,
    device: str = "cpu",
    seed: int = 1,
) -> dict[str, Any]:
    """Return every number that `laddernmt analyze` reports for a run, a checkpoint or an average, ready for JSON.

    `split` is "test" or "valid"; by default "test" if the data has it. At most `sentences` pairs of it are scored.
    """
    with open_for_analysis(Path(run), Path(data)) as opened:
        return analyze(opened, Path(data), split, sentences, device, seed).measures


@contextmanager
def open_for_analysis(path: Path, data: Path) -> Iterator[Run]:
    """Open a run, and refuse it unless it can be analysed on `data`."""
    require(path.exists(), f"{path}: no such run or checkpoint")
    require(not lookup.find_export(path), f"{path} is an export: give the run that it was made from")
    with open_run(path) as run:
        arch = run.manifest.details["arch"]
        require(isinstance(run.model, NatModel), f"{path} holds a {arch}, which is autoregressive and has no latent")
        require(not run.model.cfg.one_way, f"{path} is one-way, and the analysis compares a model's two directions")
        require(all(p.isfinite().all() for p in run.model.parameters()), f"{path} has NaN or infinite weights")
        require_same_dictionaries(data, run.manifest, path)
        yield run


@torch.no_grad()
def analyze(run: Run, data: Path, split: str | None, sentences: int, device: str, seed: int) -> Analysis:
    """Translate and measure an open run in both directions. The arguments are those of `measure`."""
    split = split or ("test" if has_split(data, "test") else "valid")
    require(split in FITTING_SPLIT, f"--split must be test or valid, not {split}")
    require(device in ("cpu", "cuda"), f"--device must be cpu or cuda, not {device}")
    if device == "cuda":
        machine.require_gpu()
    model, langs = run.model.to(device), run.manifest.langs
    scored, fit = (read_pairs(data, name, langs, sentences) for name in (split, FITTING_SPLIT[split]))
    detokenizers = {lang: Detokenizer.load(run.text_folder, lang) for lang in langs}
    changed = perturb(scored, seed)

    directions, translations = {}, {}
    for lang, target_lang in langs, langs[::-1]:
        direction = f"{lang}-{target_lang}"
        translations[direction] = translate(model, scored, lang, detokenizers)
        directions[direction] = {
            **bleu_scores(translations[direction], target_lang),
            "latent": kl_and_active_dims(model, scored, lang) if model.cfg.latent_dim else None,
            "sensitivity": sensitivity(model, scored, changed, lang) if model.cfg.latent_dim else None,
        }

    sharing, samples = None, {}
    if model.cfg.latent_dim:
        control = untrained_model(run, seed).to(device)
        fit_views, scored_views = (latent_views(model, pairs, langs, seed) for pairs in (fit, scored))
        control_fit, control_scored = (latent_views(control, pairs, langs, seed) for pairs in (fit, scored))
        sharing = {
            view: measure_sharing(
                (fit_views[view], scored_views[view]), (control_fit[view], control_scored[view]), seed
            )
            for view in scored_views
        }
        samples = {view: latents for view, latents in scored_views.items() if view.endswith("samples")}

    measures = {
        "arch": run.manifest.details["arch"],
        "langs": langs,
        "parameters": sum(parameter.numel() for parameter in model.parameters()),
        "latent_dim": model.cfg.latent_dim,
        "shared_dims": inferred_dims(model) if isinstance(model.posterior, LadderPosterior) else 0,
        "kl_weight": model.cfg.kl_weight,
        "scored_on": {"split": split, "pairs": len(scored)},
        "fitted_on": {"split": FITTING_SPLIT[split], "pairs": len(fit)},
        "seed": seed,
        "sharing": sharing,
        "directions": directions,
    }
    return Analysis(without_nan(measures), translations, samples)


def latent_views(model: NatModel, pairs: Pairs, langs: list[str], seed: int) -> dict[str, PairedLatents]:
    """Return each view of the latents: the priors' samples and means, and under partial sharing their shared parts."""
    x, y = (sentence_latents(model, pairs, lang, seed) for lang in langs)
    views = {name: PairedLatents(x[name], y[name]) for name in x}
    if 0 < (shared := inferred_dims(model)) < model.cfg.latent_dim:
        views |= {f"shared_{name}": latents.first_dims(shared) for name, latents in views.items()}
    return views


def untrained_model(run: Run, seed: int) -> NatModel:
    """Build the run's architecture with random weights.

    It is the control for CCA, because even untrained latents agree on things such as a sentence's length.
    """
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        return type(run.model).build_model(run.model.cfg, task_for(run.text_folder, *run.manifest.langs)).eval()


def without_nan(value: Any) -> Any:
    """Replace NaN and infinity with None throughout nested dicts and lists, because JSON has neither."""
    if isinstance(value, dict):
        return {key: without_nan(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(without_nan, value))
    return None if isinstance(value, float) and not math.isfinite(value) else value
