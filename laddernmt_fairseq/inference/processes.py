"""Sharing many lines among forked processes. One process can keep only about three cores busy with a tiny model.

Only a program may decide to fork, so `laddernmt translate` does this, and `Translator` does not.
The standard library's pools would not do: they can hang if a worker is killed, and they need a writable /dev/shm.
"""

import signal
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import TYPE_CHECKING, Any, TypeVar

from ..base import detection
from ..base.arithmetic import divide_up
from .engine import Engine

if TYPE_CHECKING:
    from multiprocessing.connection import Connection

Result = TypeVar("Result")
Work = Callable[[list[str]], Result]

# Each process has its own caches, so two threads do better in one. A window has too few lines for more than the most.
MIN_PROCESSES, MAX_PROCESSES = 3, 32
# The parent translates the first lines itself, so that its children inherit all that it loads at first use.
FIRST_LINES = 2000
# Fewer lines than this are not worth sharing.
MIN_LINES = 200
PARTS_OF_A_PROCESS = 8


@contextmanager
def sharing_lines(work: Work[Result], engine: Engine) -> Iterator[Callable[[list[str]], list[Result]]]:
    """Yield a function that returns the results of `work` for the parts of some lines, in order.

    The processes start only once the job has proved long. They share the `engine`'s memory.
    """
    count = min(getattr(engine, "threads", 1), MAX_PROCESSES) if sys.platform == "linux" else 1
    pipes: list[Connection] = []
    done = 0

    def in_parts(lines: list[str]) -> list[Result]:
        nonlocal done
        is_long, done = done >= FIRST_LINES and len(lines) >= MIN_LINES, done + len(lines)
        if is_long and count >= MIN_PROCESSES and not pipes:
            detection.label_of("en")  # Or else each child might load its own identifier of languages.
            with suppress(OSError):  # The system allows no more processes, so those that exist do the work.
                while len(pipes) < count:
                    pipes.append(stack.enter_context(_child(work, engine, count)))
        if not (is_long and pipes):
            return [work(lines)]
        size = divide_up(len(lines), PARTS_OF_A_PROCESS * len(pipes))
        return _share([lines[start : start + size] for start in range(0, len(lines), size)], pipes)

    with ExitStack() as stack:
        yield in_parts


@contextmanager
def _child(work: Work[Any], engine: Engine, count: int) -> Iterator["Connection"]:
    """Fork one of `count` processes. Yield a pipe that answers a list of lines with its result, or with an error."""
    from multiprocessing import Pipe, get_context

    ours, theirs = Pipe()

    def answer() -> None:
        signal.signal(signal.SIGINT, signal.SIG_IGN)  # The parent ends this process.
        ours.close()
        vars(engine)["threads"] //= count
        with suppress(EOFError, ConnectionError):  # The parent was killed.
            for lines in iter(theirs.recv, None):
                try:
                    result = work(lines)
                except Exception as error:
                    result = error
                theirs.send(result)

    process = get_context("fork").Process(target=answer)
    with theirs:
        process.start()
    try:
        yield ours
    finally:
        process.kill()
        process.join()
        ours.close()


def _share(parts: list[list[str]], pipes: list["Connection"]) -> list[Any]:
    """Give each part to the next process that is idle, and return the results in order."""
    from multiprocessing.connection import wait

    idle: list[Any] = list(pipes)
    busy, results = dict[Any, int](), dict[int, Any]()
    try:
        while len(results) < len(parts):
            while idle and (number := len(results) + len(busy)) < len(parts):
                idle[-1].send(parts[number])
                busy[idle.pop()] = number
            for pipe in (ready := list[Any](wait(list(busy)))):
                results[busy.pop(pipe)] = pipe.recv()
            idle += ready
    except (EOFError, OSError):
        raise ChildProcessError("a translating process was killed. If memory ran out, lower --threads") from None
    if error := next((result for result in results.values() if isinstance(result, Exception)), None):
        raise error
    return [results[number] for number in range(len(parts))]
