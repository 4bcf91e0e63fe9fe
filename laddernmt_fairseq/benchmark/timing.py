"""Timing systems in turns on the same sentences, so that changes in the machine's load affect them alike."""

import logging
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack, nullcontext
from dataclasses import dataclass, field
from statistics import median
from time import perf_counter
from typing import Any

from .plan import BenchmarkPlan
from .system import EngineSettings, System, Workload
from .timed_system import TimedSystem, Timing
from .worker import in_worker

logger = logging.getLogger(__name__)

# The most turns that a system gets in one repeat. A shared machine's speed drifts within seconds.
TURNS = 10

Row = dict[str, Any]
Timer = Callable[[Workload], Timing]

# Large batches read the weights less often. But a batch's shortlist is the union of its sentences' lists.
CTRANSLATE2_BATCH_TOKENS, SHORTLIST_BATCH_TOKENS = (2048, 512, 1024, 4096), (512, 256, 1024, 2048)
FAIRSEQ_BATCH_TOKENS = (1024, 512, 4096)
GPU_BATCH_TOKENS = (4096, 16384)


@dataclass
class Contestant:
    """A system in a comparison, with its timings so far."""

    system: System
    settings: EngineSettings
    tried: dict[str, float] = field(default_factory=dict)
    timings: list[Timing] = field(default_factory=list)

    def row(self) -> Row:
        last = self.timings[-1]
        row = {"name": self.system.name, **median_and_range("ms", [timing.ms for timing in self.timings])}
        row |= {"output_subwords": last.subwords, "settings": str(self.settings), "tried_ms": self.tried}
        return row | ({"peak_mb": last.peak_mb} if self.settings.device == "cpu" else {})


def median_and_range(unit: str, values: list[float]) -> Row:
    return {f"median_{unit}": median(values), f"min_{unit}": min(values), f"max_{unit}": max(values)}


def compared(rows: list[Row]) -> list[Row]:
    """Add each row's speed-up over the first."""
    return [row | {"speed_up": rows[0]["median_ms"] / row["median_ms"]} for row in rows]


def race(label: str, systems: list[System], workload: Workload, plan: BenchmarkPlan) -> list[Contestant]:
    """Choose each system's settings, and time the systems in turns.

    CTranslate2 always tries its settings, since on some machines one thread is much faster than two. fairseq is slow,
    so it does only if the plan says so.
    """
    contestants = []
    for system in systems:
        choices = candidates(system, workload.batched, plan.threads, plan.device)
        if len(choices) > 1 and (plan.tune or system.engine == "ctranslate2"):
            logger.info("%s: trying the settings of %s", label, system.name)
            contestants.append(_best(system, choices, workload.split(3)[0]))
        else:
            contestants.append(Contestant(system, choices[0]))
    return take_turns(label, contestants, workload, plan.repeats)


def take_turns(label: str, contestants: list[Contestant], workload: Workload, repeats: int) -> list[Contestant]:
    """Time each contestant on one part of the workload before any goes on to the next.

    Each repeat loads the systems anew, so that on a CPU no cache holds anything of the text.
    """
    for repeat in range(1, repeats + 1):
        logger.info("%s: repeat %d of %d", label, repeat, repeats)
        with ExitStack() as stack:
            timers = [stack.enter_context(open_timer(each.system, each.settings)) for each in contestants]
            for each, time in zip(contestants, timers, strict=True):
                if each.settings.device != "cpu" and each.system.engine != "fairseq":
                    time(workload)  # A GPU prepares its kernels for each new shape of batch.
            turns = [[_time_after_warm_up(time, part) for time in timers] for part in workload.split(TURNS)]
        for contestant, parts in zip(contestants, zip(*turns, strict=True), strict=True):
            contestant.timings.append(Timing.total(parts))
            logger.info("  %s: %.3g ms", contestant.system.name, contestant.timings[-1].ms)
    return contestants


def _time_after_warm_up(time: Timer, workload: Workload) -> Timing:
    time(workload.warm_up())
    return time(workload)


def open_timer(system: System, settings: EngineSettings) -> AbstractContextManager[Timer]:
    """Load a system for timing: on a CPU, in a process of its own.

    On a GPU the threads do not matter, and each process would take seconds to start.
    """
    if settings.device == "cpu":
        return in_worker(system.name, TimedSystem, system, settings)
    return nullcontext(TimedSystem(system, settings))


def _best(system: System, choices: list[EngineSettings], trial: Workload) -> Contestant:
    """Time each choice of settings on `trial`, and return the fastest."""
    tried = {}
    for settings in choices:
        with open_timer(system, settings) as time:
            tried[str(settings)] = _time_after_warm_up(time, trial).ms
    return Contestant(system, min(choices, key=lambda settings: tried[str(settings)]), tried)


def time_starts(systems: list[System], workload: Workload, plan: BenchmarkPlan) -> list[Row]:
    """Time each system from the start of a new process to its translation of the workload's one line."""
    seconds: dict[str, list[float]] = {system.name: [] for system in systems}
    peaks = dict.fromkeys(seconds, 0.0)
    for repeat in range(1, plan.repeats + 1):
        logger.info("start, %d of %d", repeat, plan.repeats)
        for system in systems:
            start = perf_counter()
            with open_timer(system, EngineSettings(plan.threads)) as time:
                peaks[system.name] = max(peaks[system.name], time(workload).peak_mb)
                seconds[system.name].append(perf_counter() - start)
    return [{"name": name, **median_and_range("seconds", seconds[name]), "peak_mb": peaks[name]} for name in seconds]


def candidates(system: System, batched: bool, threads: int, device: str) -> list[EngineSettings]:
    """Return the engine settings that are worth trying for this system, the likeliest first."""
    if system.engine == "laddernmt":
        return [EngineSettings(threads, device=device)]
    if device != "cpu":
        if batched:
            return [EngineSettings(threads, 1, tokens, device, half=True) for tokens in GPU_BATCH_TOKENS]
        return [EngineSettings(threads, device=device, half=half) for half in (True, False)]
    if not batched:
        return [EngineSettings(count) for count in sorted({threads, 1}, reverse=True)]
    if system.engine == "fairseq":
        return [EngineSettings(threads, 1, tokens) for tokens in FAIRSEQ_BATCH_TOKENS]
    # A worker for each core beats threads inside each product.
    sizes = SHORTLIST_BATCH_TOKENS if system.shortlist else CTRANSLATE2_BATCH_TOKENS
    return [EngineSettings(1, threads, tokens) for tokens in sizes]
