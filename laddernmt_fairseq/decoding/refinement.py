"""The loop of iterative refinement, which every engine in Python feeds. It needs no torch."""

import operator
from collections.abc import Callable, Sequence
from typing import TypeVar

Draft = TypeVar("Draft")
# Given the pass's number, the rows that are still changing and their last drafts, it returns their next drafts.
NextPass = Callable[[int, list[int], list[Draft]], Sequence[Draft]]


def refine(
    first_pass: Sequence[Draft],
    next_pass: NextPass[Draft],
    refinements: int,
    stop_early: bool,
    is_same: Callable[[Draft, Draft], bool] = operator.eq,
) -> list[list[Draft]]:
    """Return each row's draft from every pass. With `stop_early`, a row ends once a pass has left it the same."""
    histories = [[draft] for draft in first_pass]
    rows = list(range(len(histories)))
    for step in range(1, refinements + 1):
        if not rows:
            break
        for row, draft in zip(rows, next_pass(step, rows, [histories[row][-1] for row in rows]), strict=True):
            histories[row].append(draft)
        if stop_early:
            rows = [row for row in rows if not is_same(*histories[row][-2:])]
    return histories
