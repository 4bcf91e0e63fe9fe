"""What the capsules cost at base size, in decoding speed and in training memory. The weights are random."""

import logging
from argparse import Namespace
from pathlib import Path
from typing import Any

import torch

from ..base.arithmetic import divide_up
from ..checkpoints.runs import task_for
from ..config.presets import PRESETS
from ..subwords.batching import MAX_SUBWORDS
from ..subwords.symbols import FIRST_WORD
from .plan import BenchmarkPlan
from .random_models import RandomModels
from .system import EngineSettings, System, Workload
from .text import LANGS, Corpus
from .timing import Contestant, Row, compared, take_turns
from .worker import in_worker, peak_bytes

logger = logging.getLogger(__name__)

ARCHS = ("dual_transformer", "dual_capsule_transformer")
BATCH_SIZES = (1, 16)
STEP_TOKENS, SENTENCE_TOKENS = 4096, 100


def capsule_cost(corpus: Corpus, scratch: Path, plan: BenchmarkPlan) -> dict[str, Any]:
    logger.info("Building %s", " and ".join(ARCHS))
    runs = {arch: RandomModels(corpus, scratch).run(arch) for arch in ARCHS}
    rows, memory = _decoding(runs, corpus.workload(plan.sentences, batched=False), plan), {}
    for arch in ARCHS:
        logger.info("A training step of %s", arch)
        with in_worker(arch, _Step, arch, corpus.folder, plan.threads) as step:
            memory[arch] = step(STEP_TOKENS) / 1e9
    step_facts = {"tokens": STEP_TOKENS, "sentence_tokens": SENTENCE_TOKENS, "gb": memory}
    return corpus.describe(plan.sentences) | {"systems": rows, "training_step": step_facts}


def _decoding(runs: dict[str, Path], workload: Workload, plan: BenchmarkPlan) -> list[Row]:
    """Time beam search with and without capsules. A batch holds copies of one sentence."""
    rows = []
    settings = EngineSettings(plan.threads, batch_tokens=max(BATCH_SIZES) * (MAX_SUBWORDS + 1))
    for size in BATCH_SIZES:
        lengths = [length for length in workload.lengths or [] for _ in range(size)]
        copies = Workload([call * size for call in workload.calls], lengths)
        systems = [System(f"{arch}, batch {size}", "fairseq", run, run, LANGS, beam=5) for arch, run in runs.items()]
        timed = take_turns("decoding", [Contestant(system, settings) for system in systems], copies, plan.repeats)
        rows += compared([contestant.row() for contestant in timed])
    return rows


class _Step:
    """One training step of a model with random weights, to be measured in a process of its own."""

    def __init__(self, arch: str, data: Path, threads: int) -> None:
        torch.set_num_threads(threads)
        self._task = task_for(data, *LANGS)
        self._model = self._task.build_model(Namespace(arch=arch, **PRESETS[arch].options)).train()
        self._criterion = self._task.build_criterion(Namespace(criterion=PRESETS[arch].criterion, sentence_avg=False))

    def __call__(self, tokens: int) -> int:
        """Return the bytes that both directions' forward and backward passes add to the weights, in fp32."""
        shape = 2, divide_up(tokens, SENTENCE_TOKENS), SENTENCE_TOKENS
        x, y = torch.randint(FIRST_WORD, len(self._task.source_dictionary), shape)
        before = peak_bytes()
        self._task.loss(self._criterion, self._model, {"net_input": {"src_tokens": x}, "target": y})[0].backward()
        return peak_bytes() - before
