"""Cleaning up when a signal stops the process."""

import signal
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager


@contextmanager
def stops_as_interrupts() -> Iterator[None]:
    """Make `kill` and a hang-up act as Ctrl-C does, so that child processes and temporary folders are cleaned up."""
    with ExitStack() as stack:
        for number in signal.SIGTERM, signal.SIGHUP:
            if signal.getsignal(number) == signal.SIG_DFL:  # Under nohup, a hang-up stays ignored.
                signal.signal(number, signal.default_int_handler)
                stack.callback(signal.signal, number, signal.SIG_DFL)
        yield
