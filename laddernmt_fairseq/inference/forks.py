"""Making engines safe to fork. A child inherits a thread pool without its threads, and would wait for them forever."""

import os
import sys
import threading
from collections.abc import Callable
from typing import Any, Generic, TypeVar
from weakref import WeakSet

Value = TypeVar("Value")

_locals: "WeakSet[ProcessLocal[Any]]" = WeakSet()
_inherited_torch = False


class ProcessLocal(Generic[Value]):
    """A value that each process builds for itself at its first call. The threads of a process share it."""

    def __init__(self, make: Callable[[], Value]) -> None:
        self._make, self._made, self._lock = make, list[Value](), threading.Lock()
        _locals.add(self)

    def __call__(self) -> Value:
        if not self._made:
            with self._lock:
                self._made = self._made or [self._make()]
        return self._made[0]

    def abandon(self) -> None:
        """Forget the parent's value, and never free it, not even at exit: its destructor would join its threads."""
        if self._made:
            import ctypes

            ctypes.pythonapi.Py_IncRef(ctypes.py_object(self._made))
        self._made, self._lock = [], threading.Lock()


def inherited_torch() -> bool:
    """Return whether this process was forked from one that had imported torch."""
    return _inherited_torch


def _start_child() -> None:
    global _inherited_torch
    _inherited_torch = "torch" in sys.modules
    for local in list(_locals):
        local.abandon()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_start_child)
