"""The parts of the benchmark, put together into one result."""

import logging
import tempfile
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path
from statistics import fmean
from typing import Any

import torch

from .. import native
from ..base import installation, machine
from ..base.languages import default_tokenizer
from ..base.signals import stops_as_interrupts
from ..evaluation.scores import Settings as ScoreSettings
from ..export.engines import ONNX_MODULES, require_some_engine
from ..store import folders, lookup
from ..subwords.batching import split_line
from ..subwords.codec import Side
from ..subwords.stock import takes_subwords
from .capsules import capsule_cost
from .plan import CTRANSLATE2, FASTEST, IN_ONNX, LONG, OURS, BenchmarkPlan
from .random_models import RandomModels
from .system import System, Workload
from .text import Corpus, Text, sample
from .timing import Contestant, Row, compared, race, time_starts
from .trained_models import TrainedModels
from .training import training

logger = logging.getLogger(__name__)

Result = dict[str, Any]

MAX_SEARCHED_LINES = 200


def benchmark(text: Text, plan: BenchmarkPlan, models: TrainedModels, model_text: Text) -> Result:
    result = _describe_set_up(plan)
    ctranslate2 = plan.device == "cpu" and _has_ctranslate2()
    if plan.device == "cpu" and set(plan.systems) & set(OURS) and set(plan.parts) - {"models", "training"}:
        require_some_engine()
    with stops_as_interrupts(), tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        # First, since these are what a user can get wrong.
        if "models" in plan.parts and (trained := models.systems(scratch, plan.device, ctranslate2)):
            result |= _trained(trained, model_text, plan)
        if set(plan.parts) - {"models"}:
            corpus = Corpus.at_base_size(text, scratch / "data")
            result |= corpus.describe(plan.sentences) | _base_size(corpus, scratch, plan, ctranslate2)
        if "training" in plan.parts:
            result["training"] = training(text, corpus, scratch, plan)
    return result | ({"ctranslate2": version("ctranslate2")} if ctranslate2 else {})


def benchmark_capsules(text: Text, plan: BenchmarkPlan) -> Result:
    with stops_as_interrupts(), tempfile.TemporaryDirectory() as name:
        return _describe_set_up(plan) | capsule_cost(Corpus.at_base_size(text, Path(name, "data")), Path(name), plan)


def _describe_set_up(plan: BenchmarkPlan) -> Result:
    if plan.device != "cpu":
        machine.require_gpu()
    gpu = {} if plan.device == "cpu" else {"gpu": torch.cuda.get_device_name()}
    facts = {"repeats": plan.repeats, "threads": plan.threads, "processor": machine.processor_name()}
    if plan.device == "cpu" and not native.why_missing():
        facts["kernels"] = native.chosen_kernels()
    return facts | gpu | {"weights": "trained" if plan.parts == ("models",) else "random"}


def _has_ctranslate2() -> bool:
    if not (found := find_spec("ctranslate2")):
        logger.warning("CTranslate2 is left out: it needs the `benchmark` extra (ctranslate2).")
    return bool(found)


def _compares_with_onnx(plan: BenchmarkPlan) -> bool:
    """Return whether ONNX gets rows of its own. Where the native engine is not built, our usual rows are ONNX."""
    if plan.device != "cpu" or native.why_missing():
        return False
    if reason := installation.why_missing(*ONNX_MODULES):
        logger.warning("ONNX is left out: %s.", reason)
    return not reason


def _base_size(corpus: Corpus, scratch: Path, plan: BenchmarkPlan, ctranslate2: bool) -> Result:
    keys = [key for key in plan.systems if ctranslate2 or key not in CTRANSLATE2]
    if not {"single", "batched", "start"} & set(plan.parts):
        keys = [key for key in keys if key in FASTEST and "fastest" in plan.parts]
    if set(keys) & set(IN_ONNX) and not _compares_with_onnx(plan):
        keys = [key for key in keys if key not in IN_ONNX]
    models = RandomModels(corpus, scratch)
    by_key = {key: models.system(key, plan.device) for key in keys}
    systems = list(by_key.values())
    result: Result = {}
    if any(system.shortlist for system in systems):
        result["shortlist_words"] = fmean(len(models.shortlist.words(source)) for source in corpus.sources)

    def timed(label: str, systems: list[System], count: int, batched: bool) -> Result:
        workload = corpus.workload(count, batched)
        return corpus.describe(count) | {"systems": _rows(systems, race(label, systems, workload, plan), workload)}

    if "single" in plan.parts and systems:
        result |= timed("batch 1", systems, plan.sentences, batched=False)
    if "batched" in plan.parts and systems:
        result["batched"] = timed("batched", systems, plan.batched_sentences, batched=True)
    if "fastest" in plan.parts and by_key.keys() >= set(FASTEST):
        pair = [by_key[key] for key in FASTEST]
        result["fastest_single"] = timed("the fastest, batch 1", pair, LONG * plan.sentences, batched=False)
        result["fastest_batched"] = timed("the fastest, batched", pair, LONG * plan.batched_sentences, batched=True)
    if "start" in plan.parts and systems:
        result["start"] = time_starts(systems, corpus.workload(1, batched=False), plan)
    return result


def _rows(systems: list[System], contestants: list[Contestant], workload: Workload) -> list[Row]:
    pairs = zip(systems, contestants, strict=True)
    return compared([contestant.row() | search_effort(system, workload) for system, contestant in pairs])


def _trained(systems: list[System], text: Text, plan: BenchmarkPlan) -> Result:
    bleu = ScoreSettings(default_tokenizer(systems[0].direction.target)).bleu()

    def timed(label: str, count: int, batched: bool) -> Result:
        lines, references = zip(*sample(text.pairs, count), strict=True)
        workload = Workload.of(lines, batched)
        contestants = race(label, systems, workload, plan)
        rows = _rows(systems, contestants, workload)
        result = {"text": text.name, "sentences": len(lines), "systems": rows}
        if batched and text.has_reference:  # At batch 1 the sentences are too few for BLEU.
            for row, contestant, system in zip(rows, contestants, systems, strict=True):
                if not takes_subwords(system.text_folder, system.direction.source):  # That BLEU would be too high.
                    row["bleu"] = bleu.score(contestant.timings[-1].outputs, [references])
                    result["bleu_signature"] = bleu.signature()
        return result

    return {
        "models_single": timed("trained models, batch 1", LONG * plan.sentences, batched=False),
        "models_batched": timed("trained models, batched", len(text.pairs), batched=True),
    }


def search_effort(system: System, workload: Workload) -> dict[str, float]:
    """Return the mean number of candidate words at a slot, if the system searches with a language model.

    The search's work, unlike that of the forward pass, depends on the weights' values.
    """
    export = lookup.find_any_export(system.path) if system.engine == "laddernmt" else None
    if not export or (manifest := folders.read_manifest(export, "model")).engine != "native":
        return {}
    from ..inference.native_engine import LM_SEARCHES, NativeEngine

    if not manifest.details[LM_SEARCHES]:
        return {}
    _, codec, vocabulary = Side.load(export, system.direction.source)
    lines = [line for call in workload.calls for line in call][:MAX_SEARCHED_LINES]
    sources = [vocabulary.to_ids(piece) for line in lines for piece in split_line(line, codec)]
    lattices = NativeEngine(export, manifest, threads=1).direction(system.direction).lattices(sources)
    return {"candidates": fmean(len(words) for lattice in lattices for _, words in lattice.slots)}
