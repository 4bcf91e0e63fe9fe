"""Running a callable in a fresh process.

Its start and its peak memory are then its own. So are its threads: OpenMP spins less, and so runs slower, in a
process that holds more threads than there are cores.
"""

import logging
import multiprocessing
import os
import resource
import signal
import sys
from collections.abc import Callable, Iterator
from concurrent.futures.process import BrokenProcessPool, ProcessPoolExecutor
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from ..base.children import exit_with_parent

_function: Callable[..., Any]  # In a worker, what it has built.


@contextmanager
def in_worker(name: str, build: Callable[..., Callable[..., Any]], *args: Any) -> Iterator[Callable[..., Any]]:
    """Call `build(*args)` in a new process, and yield a function that calls its result there."""
    others = set(multiprocessing.active_children())
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        pool.submit(_set_up)
        (worker,) = set(multiprocessing.active_children()) - others

        def run(function: Callable[..., Any], *args: Any) -> Any:
            try:
                return pool.submit(function, *args).result()
            except BrokenProcessPool:
                pool.shutdown()
                raise ChildProcessError(f"the process of {name} ended with code {worker.exitcode}") from None

        try:
            run(_build, build, *args)
            yield partial(run, _call)
        except BaseException:
            worker.kill()  # The pool would wait for a call that was interrupted.
            raise


def _set_up() -> None:
    exit_with_parent()
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The parent ends this process.
    logging.basicConfig(level=logging.ERROR)  # Or else fairseq logs every step of loading.
    os.dup2(2, 1)  # What a library prints must not end up among the results.


def _build(build: Callable[..., Callable[..., Any]], *args: Any) -> None:
    global _function
    _function = build(*args)


def _call(*args: Any) -> Any:
    return _function(*args)


def peak_bytes() -> int:
    """Return this process's peak memory. On Linux, `getrusage` would include the peak of its parent."""
    if (status := Path("/proc/self/status")).exists():
        return 1024 * int(status.read_text().partition("VmHWM:")[2].split()[0])
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
