"""Exiting safely while a daemon thread translates.

Python ends such a thread when it next asks for the GIL. If C++ is on its stack then, the whole process aborts.
"""

import atexit
import os
import threading
import time
from contextlib import ContextDecorator

# How many `delaying_exit` blocks each thread is in, and the thread that is ending the program.
_busy: dict[int, int] = {}
_exiting: set[int] = set()


class delaying_exit(ContextDecorator):
    """Make the program's exit wait for a block, which may call C++. Enter it before taking any lock.

    Once the exit has begun, any other thread that enters blocks forever.
    """

    def __enter__(self) -> None:
        thread = threading.get_ident()
        depth = _busy[thread] = _busy.get(thread, 0) + 1
        if _exiting and depth == 1 and thread not in _exiting:
            del _busy[thread]
            threading.Event().wait()

    def __exit__(self, *error: object) -> None:
        thread = threading.get_ident()
        if (depth := _busy.get(thread, 1) - 1) > 0:
            _busy[thread] = depth
        else:
            _busy.pop(thread, None)


class _LastExitHandler:
    """Waits for the busy threads when `atexit` frees it, which is after all handlers that may need them have run."""

    _called = False

    def __call__(self) -> None:
        self._called = True

    def __del__(self) -> None:
        if self._called:  # A child of `multiprocessing` frees its parent's handlers when it starts.
            _exiting.add(threading.get_ident())
            while set(_busy) - _exiting:
                time.sleep(0.005)


atexit.register(_LastExitHandler())
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_busy.clear)
