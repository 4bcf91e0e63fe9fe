"""How far a conversion has come and how long it has taken, stored so that it resumes after a kill."""

import json
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from ..base.errors import UserError, require
from ..files import atomic

LEDGER_FILE = "conversion.json"
VERSION = 1
# A kill leaves at most this many seconds uncounted.
SAVE_SECONDS = 5
STEPS = TRANSLATE, TRAIN, EXPORT, DONE = "translate", "train", "export", "done"


@dataclass
class State:
    work: dict[str, str]  # What must stay the same: the teacher, the direction and the text.
    minutes: float
    version: int = VERSION
    seconds: float = 0.0  # Spent, over all starts.
    untrained_seconds: float = 0.0  # While the student trains: those that were spent on all else. Otherwise 0.
    step: str = TRANSLATE
    student: int = 1  # The number of the latest.
    target_texts: list[str] = field(default_factory=list)  # Their checksums.
    report: dict[str, Any] = field(default_factory=dict)


class Ledger:
    def __init__(self, folder: Path, state: State, started: float) -> None:
        """This start of the command counts from `started`, by `time.monotonic`."""
        self.state, self._path = state, folder / LEDGER_FILE
        self._zero, self._lock = started - state.seconds, threading.Lock()

    @property
    def seconds_left(self) -> float:
        return 60 * self.state.minutes - (time.monotonic() - self._zero)

    def go_to(self, step: str) -> None:
        self.state.step, self.state.untrained_seconds = step, 0.0
        self.save()

    def start_training(self, trained_seconds: float) -> None:
        self.state.untrained_seconds = time.monotonic() - self._zero - trained_seconds
        self.save()

    def refund_unsaved(self, trained_seconds: float) -> None:
        """Give back the time of the training that a kill lost, since no checkpoint holds it."""
        if self.state.untrained_seconds:
            self._zero += max(0, self.state.seconds - self.state.untrained_seconds - trained_seconds)

    def save(self) -> None:
        with self._lock, atomic.new_file(self._path) as scratch:
            self.state.seconds = time.monotonic() - self._zero
            scratch.write_text(json.dumps(asdict(self.state), indent=2) + "\n", encoding="utf-8")

    @contextmanager
    def counting(self) -> Iterator[None]:
        """Keep the stored time up to date while the block runs."""
        ended = threading.Event()

        def keep_saving() -> None:
            while not ended.wait(SAVE_SECONDS):
                with suppress(UserError, OSError):  # The work itself reports a full disk.
                    self.save()

        self.save()
        (thread := threading.Thread(target=keep_saving, daemon=True)).start()
        try:
            yield
        finally:
            ended.set()
            thread.join()
            self.save()


def read_state(folder: Path) -> State | None:
    """Return the state of the conversion in `folder`, or None if that is vacant. Refuse any other folder."""
    path = folder / LEDGER_FILE
    if not path.exists():
        if not (folder.is_dir() and list(folder.iterdir()) == [atomic.scratch_for(path)]):
            atomic.require_vacant(folder)
        return None
    try:
        stored = json.loads(path.read_bytes())
        require(stored["version"] <= VERSION, f"{path} has a newer format: upgrade laddernmt-fairseq to open it")
        state = State(**stored)
        kinds = [type(value) for value in vars(state).values()]
        require(
            kinds == [dict, float, int, float, float, str, int, list, dict] and state.step in STEPS,
            f"{path} is damaged",
        )
    except (KeyError, TypeError, ValueError):
        raise UserError(f"{path} is damaged") from None
    return state
