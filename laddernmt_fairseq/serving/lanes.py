"""Sharing the cores: short and long requests wait in separate queues, each with its own threads."""

import asyncio
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from http import HTTPStatus
from pathlib import Path
from typing import Any, TypeVar

from .models import Models
from .refusal import Refusal

# A request of up to this many characters is short. A longer one is translated in slices of about this size.
SLICE_CHARACTERS = 2_000

Result = TypeVar("Result")


class Lane:
    """A queue and its threads. It opens the models anew, since CTranslate2 has a queue of its own in each.

    The lanes share what was read from the models' files, as all translators of a process do.
    """

    def __init__(self, paths: list[Path], threads: int, capacity: int) -> None:
        self.models = Models(paths, threads)
        self._pool = ThreadPoolExecutor(threads)
        self._capacity, self._requests = capacity, 0

    @contextmanager
    def place(self) -> Iterator["Lane"]:
        """Hold a place in the queue for one request, or refuse it at once."""
        if self._requests >= self._capacity:
            raise Refusal(HTTPStatus.TOO_MANY_REQUESTS, f"Slowdown: the queue of {self._capacity} requests is full")
        self._requests += 1
        try:
            yield self
        finally:
            self._requests -= 1

    async def run(self, work: Callable[..., Result], *args: Any, **options: Any) -> Result:
        return await asyncio.get_running_loop().run_in_executor(self._pool, partial(work, *args, **options))


def slices(texts: list[str]) -> Iterator[list[str]]:
    """Group neighbouring texts. Each group queues anew, so long requests take turns, and a dropped one stops."""
    group: list[str] = []
    size = 0
    for text in texts:
        if group and size + len(text) > SLICE_CHARACTERS:
            yield group
            group, size = [], 0
        group.append(text)
        size += len(text)
    if group:
        yield group
