"""Summing up several seeds in a Markdown table."""

import statistics
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from scipy.stats import ttest_ind


class Gain(NamedTuple):
    """The difference of two systems' means, and Welch's 95% interval for it if several seeds show a spread."""

    difference: float
    interval: tuple[float, float] | None

    @classmethod
    def of(cls, scores: Sequence[float], rivals: Sequence[float]) -> "Gain":
        difference = statistics.mean(scores) - statistics.mean(rivals)
        if min(len(scores), len(rivals)) < 2 or len(set(scores)) == len(set(rivals)) == 1:
            return cls(difference, None)
        low, high = ttest_ind(scores, rivals, equal_var=False).confidence_interval()
        return cls(difference, (low, high))

    @property
    def verdict(self) -> str:
        """The verdict on the claim that the gain is positive."""
        if self.interval and self.interval[0] > 0:
            return "holds"
        return "does not hold" if self.interval and self.interval[1] < 0 else "not settled"

    def cells(self) -> list[str]:
        return [f"{self.difference:+.2f}", "{:+.2f} to {:+.2f}".format(*self.interval) if self.interval else ""]

    def __str__(self) -> str:
        difference, interval = self.cells()
        return f"{difference} ({interval})" if interval else difference


def mean_and_spread(values: Sequence[float], decimals: int) -> str:
    """Format the mean and, for several values, their standard deviation."""
    spread = f" ± {statistics.stdev(values):.{decimals}f}" if len(values) > 1 else ""
    # Adding 0.0 turns -0.0 into 0.0.
    return f"{round(statistics.mean(values), decimals) + 0.0:.{decimals}f}{spread}"


def markdown(head: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    return "".join(f"| {' | '.join(row)} |\n" for row in [head, ["---"] * len(head), *rows])
