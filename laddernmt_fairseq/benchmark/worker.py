"""Running a callable in a fresh process.

Its start and its peak memory are then its own. So are its threads: OpenMP spins less, and so runs slower, in a
process that holds more threads than there are cores.
"""

import logging
import os
import pickle
import resource
import signal
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO

from ..base.errors import UserError


@contextmanager
def in_worker(name: str, build: Callable[..., Callable[..., Any]], *args: Any) -> Iterator[Callable[..., Any]]:
    """Call `build(*args)` in a new process, and yield a function that calls its result there."""
    worker: Any = subprocess.Popen([sys.executable, "-m", __name__], stdin=subprocess.PIPE, stdout=subprocess.PIPE)

    def call(*message: Any) -> Any:
        try:
            _send(message, worker.stdin)
            reply = pickle.load(worker.stdout)
        except (EOFError, BrokenPipeError):
            raise ChildProcessError(f"the process of {name} ended with code {worker.wait()}") from None
        if isinstance(reply, UserError):
            raise reply
        return reply

    try:
        call(build, *args)
        yield call
    finally:
        worker.kill()
        worker.communicate()


def peak_bytes() -> int:
    """Return this process's peak memory. On Linux, `getrusage` would include the peak of its parent."""
    if (status := Path("/proc/self/status")).exists():
        return 1024 * int(status.read_text().partition("VmHWM:")[2].split()[0])
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)


def _send(message: Any, pipe: BinaryIO) -> None:
    pickle.dump(message, pipe)
    pipe.flush()


def _serve() -> None:
    """Answer the parent's calls until it closes the pipe."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The parent ends this process.
    logging.basicConfig(level=logging.ERROR)  # Or else fairseq logs every step of loading.
    with open(os.dup(1), "wb") as replies, suppress(EOFError):
        os.dup2(2, 1)  # What a library prints must not end up among the replies.
        try:
            build, *args = pickle.load(sys.stdin.buffer)
            function = build(*args)
            _send(None, replies)
            while True:
                _send(function(*pickle.load(sys.stdin.buffer)), replies)
        except UserError as error:
            _send(error, replies)


if __name__ == "__main__":
    _serve()
