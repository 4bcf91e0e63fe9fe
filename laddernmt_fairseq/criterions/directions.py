"""Logging a criterion's figures for each direction. Their keys in a logging output are `<name>/<way>`."""

from collections import defaultdict
from math import log
from typing import Any

from fairseq.logging import metrics

# What each figure is divided by, and its unit. Losses are in bits for each token, as in fairseq.
_MEANS = {"loss": ("tokens", log(2)), "nll": ("tokens", log(2)), "kl": ("slots", 1), "dual": ("tokens", 1)}
# Starts the name of each of --loss-terms. Those are logged for each token, before their weights.
TERM_PREFIX = "term_"
_FROM_FAIRSEQ = {"loss": "loss", "nll_loss": "nll", "ntokens": "tokens", "dual_loss": "dual"}


def with_direction(logging_output: dict[str, Any], way: str) -> dict[str, Any]:
    """Add the `<name>/<way>` keys to the logging output of a criterion that knows one direction only."""
    return logging_output | {
        f"{name}/{way}": logging_output[key] for key, name in _FROM_FAIRSEQ.items() if key in logging_output
    }


def log_directions(logging_outputs: list[dict[str, Any]]) -> None:
    """Sum each direction's figures over the logging outputs, and log their means."""
    sums: dict[str, dict[str, float]] = defaultdict(lambda: defaultdict(float))
    for output in logging_outputs:
        for key, value in output.items():
            if "/" in key:
                name, way = key.split("/")
                sums[way][name] += float(value)
    for way, totals in sums.items():
        terms = {name: ("tokens", 1) for name in totals if name.startswith(TERM_PREFIX)}
        for name, (count, unit) in (_MEANS | terms).items():
            if name in totals:
                metrics.log_scalar(f"{name}_{way}", totals[name] / totals[count] / unit, totals[count], round=3)
        if "too_long" in totals:
            metrics.log_scalar_sum(f"too_long_{way}", totals["too_long"], round=0)
