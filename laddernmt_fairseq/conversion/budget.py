"""Dividing a conversion's time between the teacher and the student."""

import time
from typing import Any

import torch

from ..base import machine
from ..config.presets import PRESETS, STUDENT
from ..subwords.symbols import FIRST_WORD
from ..training.flags import MAX_RANK_TOKENS
from ..training.recipes import RECIPES

# The student should pass over the teacher's output this many times. With many more, it learns it by heart.
STUDENT_PASSES = 2.0
# What a token costs the student in training, in forward and backward passes of the teacher's encoder.
STUDENT_COST = 1.0
# Preparing, starting and validating the run, exporting and scoring take about so long, up to a share of the time.
FINISH_SECONDS, FINISH_SECONDS_PER_CHARACTER, MAX_FINISH_SHARE = 55.0, 3e-6, 1 / 3
# That is for t5-small, with so many parameters. On a CPU a larger teacher takes longer in proportion.
SMALL_TEACHER = 60e6
_TIMED_LENGTH, _TIMED_PASSES = 32, 3


def finish_seconds(seconds: float, characters: int, parameters: int) -> float:
    """Return the time to keep free of a budget of `seconds`, if the language model learns from so many `characters`."""
    fixed = FINISH_SECONDS * max(1, parameters / SMALL_TEACHER)
    return min(fixed + FINISH_SECONDS_PER_CHARACTER * characters, MAX_FINISH_SHARE * seconds)


def more_lines(seconds: float, done: int, teacher_cost: float, student_cost: float) -> int:
    """Return how many more lines the teacher can translate in `seconds`, if the student is to train on all of them.

    The costs are seconds for a line. The student's is that of one pass.
    """
    training_cost = STUDENT_PASSES * student_cost
    return max(0, int((seconds - done * training_cost) / (teacher_cost + training_cost)))


def student_seconds_per_token(encoder: Any, gpus: int) -> float:
    """Estimate what a source token costs in training, by timing the teacher's `encoder` on the same device."""
    device = "cuda" if gpus else "cpu"
    torch.set_num_threads(machine.core_count())
    encoder.to(device)
    ranks = max(1, gpus)
    rank_tokens = min(RECIPES[PRESETS[STUDENT].recipe].tokens_per_update // ranks, MAX_RANK_TOKENS)
    tokens = torch.full((1 + rank_tokens // _TIMED_LENGTH, _TIMED_LENGTH), FIRST_WORD, device=device)
    encoder.get_input_embeddings().requires_grad_(False)  # Its gradient would cost the same for any number of tokens.
    timings = []
    for _ in range(_TIMED_PASSES):
        start = time.perf_counter()
        with torch.autocast(device, enabled=bool(gpus) or machine.has_fast_bf16()):
            total = encoder(input_ids=tokens).last_hidden_state.float().mean()
        total.backward()
        if gpus:
            torch.cuda.synchronize()
        timings.append(time.perf_counter() - start)
    return STUDENT_COST * min(timings) / tokens.numel() / ranks
