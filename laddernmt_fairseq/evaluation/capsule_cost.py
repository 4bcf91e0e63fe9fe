"""What the capsules cost at base size, in decoding speed and in training memory. The weights are random."""

import logging
import multiprocessing
import resource
import sys
from argparse import Namespace
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import torch

from ..presets import PRESETS
from ..runtime.checkpoint import task_for
from ..text.symbols import FIRST_WORD
from .benchmark import LANGS, System, Text, beam_system, text_files, time_systems

ARCHS = ("dual_transformer", "dual_capsule_transformer")
BATCH_SIZES = (1, 16)
STEP_TOKENS, SENTENCE_TOKENS = 4096, 100


def capsule_cost(text: Text, sentences: int, repeats: int, threads: int) -> dict[str, Any]:
    with text_files(text) as folder:
        memory = {arch: step_memory(arch, folder, threads) for arch in ARCHS}
        models = {arch: _build(arch, folder)[1].direction(LANGS[0]) for arch in ARCHS}
        groups: list[dict[str, System]] = [
            {f"{arch}, batch {size}": beam_system(model, folder, size) for arch, model in models.items()}
            for size in BATCH_SIZES
        ]
        result = time_systems(groups, text, folder, sentences, repeats, threads)
    return result | {"training_step": {"tokens": STEP_TOKENS, "sentence_tokens": SENTENCE_TOKENS, "gb": memory}}


def step_memory(arch: str, folder: Path, threads: int) -> float:
    """In GB. The step gets a process of its own, since a peak cannot be reset."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), logging.disable, (logging.INFO,)) as pool:
        return pool.submit(_step, arch, PRESETS[arch].options, folder, threads, STEP_TOKENS).result()


def _build(arch: str, folder: Path, options: dict[str, Any] | None = None) -> tuple[Any, Any]:
    task = task_for(folder, *LANGS)
    return task, task.build_model(Namespace(arch=arch, **(options or PRESETS[arch].options)))


def _step(arch: str, options: dict[str, Any], folder: Path, threads: int, tokens: int) -> float:
    """What both directions' forward and backward passes add to the weights, in fp32."""
    torch.set_num_threads(threads)
    task, model = _build(arch, folder, options)
    criterion = task.build_criterion(Namespace(criterion=PRESETS[arch].criterion, sentence_avg=False))
    x, y = torch.randint(FIRST_WORD, len(task.source_dictionary), (2, -(-tokens // SENTENCE_TOKENS), SENTENCE_TOKENS))
    before = _peak_bytes()
    task.loss(criterion, model.train(), {"net_input": {"src_tokens": x}, "target": y})[0].backward()
    return (_peak_bytes() - before) / 1e9


def _peak_bytes() -> int:
    """On Linux, `getrusage` would start from the peak of the process that started this one."""
    if (status := Path("/proc/self/status")).exists():
        return 1024 * int(status.read_text().partition("VmHWM:")[2].split()[0])
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
