"""Grouping a stream of lines into windows: large ones for a fast source, and prompt ones for a slow source."""

import threading
import time
from collections.abc import Iterator

WINDOW_LINES = 2000
WINDOW_CHARACTERS = 500_000
# In seconds. The wait for the next line grows with the number of lines in the window, so a lone line hardly waits.
PAUSE_FOR_EACH_LINE, LONGEST_PAUSE = 0.001, 0.02
# A window closes after this many seconds, even if lines keep arriving.
LONGEST_WAIT = 0.2


class _Window:
    def __init__(self) -> None:
        self.lines: list[str] = []
        self._characters = 0

    def add(self, line: str) -> None:
        self.lines.append(line)
        self._characters += len(line)

    def is_full(self) -> bool:
        return len(self.lines) >= WINDOW_LINES or self._characters >= WINDOW_CHARACTERS

    def take(self) -> list[str]:
        lines, self.lines, self._characters = self.lines, [], 0
        return lines


def full_windows(lines: Iterator[str]) -> Iterator[list[str]]:
    """Yield the lines in windows of full size. This suits a source that never blocks, such as a file on disk."""
    window = _Window()
    for line in lines:
        window.add(line)
        if window.is_full():
            yield window.take()
    if window.lines:
        yield window.take()


class LiveWindows:
    """Yields the lines of a pipe or a terminal in windows, each of which ends when it is full or the input pauses.

    A thread reads at most one window ahead. An error in reading is raised once the earlier lines are yielded.
    """

    def __init__(self, lines: Iterator[str]) -> None:
        self._lines, self._window = lines, _Window()
        self._changed = threading.Condition()
        self._ended = False
        self._error: Exception | None = None

    def __iter__(self) -> Iterator[list[str]]:
        # The thread is a daemon, since nothing can wake a thread that waits for input.
        threading.Thread(target=self._read, daemon=True).start()
        try:
            yield from iter(self._next_window, [])
        finally:
            self._end()
        if self._error:
            raise self._error

    def _next_window(self) -> list[str]:
        window = self._window
        with self._changed:
            self._changed.wait_for(lambda: window.lines or self._ended)
            seen, deadline = 0, time.monotonic() + LONGEST_WAIT
            while len(window.lines) > seen and time.monotonic() < deadline:
                seen = len(window.lines)
                pause = min(seen * PAUSE_FOR_EACH_LINE, LONGEST_PAUSE)
                self._changed.wait_for(lambda: window.is_full() or self._ended, pause)
            self._changed.notify()
            return window.take()

    def _read(self) -> None:
        window = self._window
        try:
            for line in self._lines:
                with self._changed:
                    window.add(line)
                    if len(window.lines) == 1 or window.is_full():
                        self._changed.notify()
                    self._changed.wait_for(lambda: not window.is_full() or self._ended)
                    if self._ended:
                        return
        except Exception as error:
            self._error = error
        finally:
            self._end()

    def _end(self) -> None:
        with self._changed:
            self._ended = True
            self._changed.notify()
