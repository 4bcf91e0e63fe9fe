"""A teacher's workers, one on each device. Beam search in torch holds the GIL, so each gets a process of its own."""

import logging
import multiprocessing
import pickle
import signal
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from multiprocessing import resource_tracker
from multiprocessing.connection import Connection
from typing import Any

from ..base.children import exit_with_parent
from ..base.errors import UserError
from .usable import Output

# Translates the lines of a chunk, which are tokens or text, and reports each batch's number of lines.
Worker = Callable[[list[Any], Callable[[int], None]], list[Any]]
# Makes a teacher ready on a device.
Start = Callable[[str], Worker]


class Workers:
    """This process works on the first device, so it alone logs, and a single device needs no other process.

    A teacher that is `threaded` releases the GIL, and all its workers are one object.
    """

    def __init__(self, start: Start, devices: list[str], threaded: bool) -> None:
        self.first = _LocalWorker(start, devices[0])
        self._start, self._devices, self._threaded = start, devices, threaded

    @contextmanager
    def running(self, limit: int) -> Iterator[list[Worker]]:
        """Yield at most `limit` workers, but always the first. Their processes are killed at the end."""
        with ExitStack() as stack:
            workers: list[Worker] = [self.first]
            for device in self._devices[1:limit]:
                workers.append(self.first if self._threaded else _WorkerProcess(self._start, device, stack))
            yield workers


class _LocalWorker:
    """A worker in this process, whose every failure is a `UserError` that names its device."""

    def __init__(self, start: Start, device: str) -> None:
        import torch  # Late, so that a new process watches its parent while it imports.

        # A single-threaded worker for each core is the fastest, and makes the output the same on any number of cores.
        torch.set_num_threads(1)
        self._device = device
        with _explaining(device):
            self._translate = start(device)

    def __call__(self, sources: list[list[int]], after_batch: Callable[[int], None]) -> list[Output]:
        with _explaining(self._device):
            return self._translate(sources, after_batch)


@contextmanager
def _explaining(device: str) -> Iterator[None]:
    try:
        yield
    except UserError:
        raise
    except Exception as error:  # Such as a GPU that is out of memory.
        cause = str(error).strip().partition("\n")[0]
        raise UserError(f"the teacher failed on {device}: {type(error).__name__}: {cause}") from error


class _WorkerProcess:
    """A worker in a child process, which lives until `stack` closes or this process dies."""

    def __init__(self, start: Start, device: str, stack: ExitStack) -> None:
        self._device = device
        forked = _can_fork(device)
        context: Any = multiprocessing.get_context("fork" if forked else "spawn")
        self._connection, theirs = context.Pipe()
        # A new interpreter gets the teacher with its first chunk, so that all of them start side by side.
        self._unsent = None if forked else start
        self._process = context.Process(target=_serve, args=(theirs, start if forked else None, device), daemon=True)
        with theirs, _holding_back_ctrl_c(forked):
            self._process.start()
            stack.callback(self._process.join)
            stack.callback(self._process.kill)

    def __call__(self, sources: list[list[int]], after_batch: Callable[[int], None]) -> list[Output]:
        try:
            if self._unsent:
                # Not by `send`: torch would put the weights into /dev/shm, which is tiny in a container.
                self._connection.send_bytes(pickle.dumps(self._unsent))
                self._unsent = None
            self._connection.send(sources)
            while isinstance(answer := self._connection.recv(), int):
                after_batch(answer)
        except (EOFError, ConnectionError):
            raise UserError(f"the teacher's process on {self._device} {self._ending()}") from None
        if isinstance(answer, UserError):
            raise answer
        return answer

    def _ending(self) -> str:
        self._process.join()
        code = self._process.exitcode or 0
        how = f"died ({signal.strsignal(-code)})" if code < 0 else f"ended with code {code}"
        return f"{how}, perhaps for lack of memory; run the same command again to resume"


def _can_fork(device: str) -> bool:
    """A fork shares the teacher's weights, but CUDA does not survive one, nor do the libraries of macOS."""
    return device == "cpu" and sys.platform == "linux"


@contextmanager
def _holding_back_ctrl_c(forked: bool) -> Iterator[None]:
    """A terminal sends Ctrl-C to every process. A child that starts in this block never gets it, and this one later."""
    if sys.platform == "win32":
        yield
        return
    if not forked:
        resource_tracker.ensure_running()  # Or else `spawn` starts it, which lifts the block.
    before = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def _serve(connection: Connection, start: Start | None, device: str) -> None:
    """Answer each chunk with its batches' sizes and then its translations, or with a `UserError`."""
    exit_with_parent()
    logging.disable()
    with suppress(EOFError, OSError):  # The parent has gone.
        # Both are read first, since the parent hears of no failure while it is writing.
        pickled, sources = b"" if start else connection.recv_bytes(), connection.recv()
        try:
            worker = _LocalWorker(start or (lambda device: pickle.loads(pickled)(device)), device)
            pickled = b""
            while True:
                connection.send(worker(sources, connection.send))
                sources = connection.recv()
        except UserError as error:
            connection.send(error)
