"""Reporting a long job's progress: a bar on a terminal, or else an occasional line in the log."""

import logging
import threading
from time import monotonic

from tqdm import tqdm

logger = logging.getLogger(__name__)

LOG_SECONDS = 30


class Progress:
    """A context manager that counts lines. Several threads may advance it."""

    def __init__(self, label: str, total: int, done: int) -> None:
        self._label, self._total, self._done = label, total, done
        self._bar = tqdm(desc=label, total=total, initial=done, unit=" lines", disable=None)
        self._lock = threading.Lock()
        self._log()

    def __enter__(self) -> None:
        pass

    def __exit__(self, *_: object) -> None:
        self._bar.close()

    def advance(self, lines: int) -> None:
        with self._lock:
            self._done += lines
            self._bar.update(lines)
            if self._done == self._total or monotonic() - self._logged > LOG_SECONDS:
                self._log()

    def _log(self) -> None:
        self._logged = monotonic()
        if self._bar.disable:
            logger.info("%s: %d of %d lines", self._label, self._done, self._total)
