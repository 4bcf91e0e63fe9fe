"""Exiting while a daemon thread translates.

Python ends such a thread when it next asks for the GIL. If C++ is on its stack then, the whole process aborts.
"""

import atexit
import os
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

# The threads that are in a `delaying_exit` block, and the one that is ending the program.
_busy: set[int] = set()
_exiting: set[int] = set()


@contextmanager
def delaying_exit() -> Iterator[None]:
    """Make the program's exit wait for this block, which may call C++. Enter it before taking any lock.

    Once the exit has begun, any other thread stops here for good.
    """
    thread = threading.get_ident()
    if thread in _busy:
        yield
        return
    try:
        _busy.add(thread)
        if _exiting - {thread}:
            _busy.discard(thread)
            threading.Event().wait()
        yield
    finally:
        _busy.discard(thread)


class _LastExitHandler:
    """Waits for the busy threads. It does so when `atexit` frees it, as other handlers may need those threads."""

    _called = False

    def __call__(self) -> None:
        self._called = True

    def __del__(self) -> None:
        if self._called:  # A child of `multiprocessing` frees its parent's handlers when it starts.
            _exiting.add(threading.get_ident())
            while _busy - _exiting:
                time.sleep(0.005)


atexit.register(_LastExitHandler())
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_busy.clear)
