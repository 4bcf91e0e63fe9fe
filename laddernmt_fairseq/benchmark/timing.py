"""Systems take turns on the same sentences, so that they share the machine's moods."""

import logging
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack, nullcontext
from dataclasses import dataclass, field
from statistics import median
from time import perf_counter
from typing import Any

from .plan import Plan
from .session import Session, Timing
from .settings import candidates
from .system import Job, Settings, System
from .worker import in_worker

logger = logging.getLogger(__name__)

# In each repeat, if there are as many calls. A shared machine's speed drifts within seconds.
TURNS = 10

Row = dict[str, Any]
Timer = Callable[[Job], Timing]


@dataclass
class Runner:
    name: str
    settings: Settings
    time: Timer
    tried: dict[str, float] = field(default_factory=dict)
    timings: list[Timing] = field(default_factory=list)

    def row(self) -> Row:
        last = self.timings[-1]
        row = {"name": self.name, **spread("ms", [timing.ms for timing in self.timings])}
        row |= {"output_subwords": last.subwords, "settings": str(self.settings), "tried_ms": self.tried}
        return row | ({"peak_mb": last.peak_mb} if self.settings.device == "cpu" else {})


def spread(unit: str, values: list[float]) -> Row:
    return {f"median_{unit}": median(values), f"min_{unit}": min(values), f"max_{unit}": max(values)}


def compared(rows: list[Row]) -> list[Row]:
    """The first is the baseline."""
    return [row | {"speed_up": rows[0]["median_ms"] / row["median_ms"]} for row in rows]


def race(label: str, systems: list[System], job: Job, plan: Plan) -> list[Runner]:
    """CTranslate2 always tunes: on some machines one thread is much faster than two. Slow fairseq does if told."""
    with ExitStack() as stack:
        runners = []
        for system in systems:
            logger.info("%s: warming up %s", label, system.name)
            choices = candidates(system, job.batched, plan.threads, plan.device)
            if len(choices) > 1 and (plan.tune or system.engine == "ctranslate2"):
                runners.append(_best(system, choices, job.split(3)[0], stack))
            else:
                runners.append(Runner(system.name, choices[0], stack.enter_context(open_timer(system, choices[0]))))
            # The whole job fills the tokeniser's cache, which is nothing beside fairseq's own time.
            if system.engine != "fairseq":
                runners[-1].time(job)
        return take_turns(label, runners, job, plan.repeats)


def take_turns(label: str, runners: list[Runner], job: Job, repeats: int) -> list[Runner]:
    for repeat in range(1, repeats + 1):
        logger.info("%s: repeat %d of %d", label, repeat, repeats)
        turns = [[_warm(runner.time, part) for runner in runners] for part in job.split(TURNS)]
        for runner, parts in zip(runners, zip(*turns, strict=True), strict=True):
            runner.timings.append(Timing.total(parts))
            logger.info("  %s: %.1f ms", runner.name, runner.timings[-1].ms)
    return runners


def _warm(time: Timer, job: Job) -> Timing:
    time(job.warm_up())
    return time(job)


def open_timer(system: System, settings: Settings) -> AbstractContextManager[Timer]:
    """On a GPU the processor's threads do not matter, and each process would take seconds to start."""
    if settings.device == "cpu":
        return in_worker(system.name, Session, system, settings)
    return nullcontext(Session(system, settings))


def _best(system: System, choices: list[Settings], trial: Job, stack: ExitStack) -> Runner:
    """It stays open until `stack` closes."""
    tried: dict[str, float] = {}
    kept = stack.enter_context(ExitStack())
    for settings in choices:
        with ExitStack() as opened:
            time = opened.enter_context(open_timer(system, settings))
            tried[str(settings)] = ms = _warm(time, trial).ms
            if ms == min(tried.values()):
                best = Runner(system.name, settings, time, tried)
                kept.close()
                kept.enter_context(opened.pop_all())
    return best


def starts(systems: list[System], job: Job, plan: Plan) -> list[Row]:
    """From the start of a new process to its translation of the job's one line."""
    seconds: dict[str, list[float]] = {system.name: [] for system in systems}
    peaks = dict.fromkeys(seconds, 0.0)
    for repeat in range(1, plan.repeats + 1):
        logger.info("start, %d of %d", repeat, plan.repeats)
        for system in systems:
            start = perf_counter()
            with open_timer(system, Settings(plan.threads)) as time:
                peaks[system.name] = max(peaks[system.name], time(job).peak_mb)
                seconds[system.name].append(perf_counter() - start)
    return [{"name": name, **spread("seconds", seconds[name]), "peak_mb": peaks[name]} for name in seconds]
