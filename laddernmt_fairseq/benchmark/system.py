"""What is timed: a model on disk, the settings of its engine, and the sentences."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import Any, Literal

from ..base.arithmetic import divide_up
from ..base.direction import Direction
from ..decoding.options import DEFAULT_LENPEN

# Its sentences, numbers and marks make a `Translator` load all that it loads only at first use.
_WARM_UP = 'Xu paid 1,250.50 (twice) for 3. "Why?"'


@dataclass(frozen=True)
class System:
    name: str
    engine: Literal["laddernmt", "fairseq", "ctranslate2"]
    path: Path
    text_folder: Path  # with the dictionaries and the BPE codes
    direction: Direction
    beam: int = 1
    shortlist: bool = False
    # For `Translator.translate`.
    options: dict[str, Any] = field(default_factory=dict)
    lenpen: float = DEFAULT_LENPEN  # Of a peer's beam search.
    loading: dict[str, Any] = field(default_factory=dict)  # For `Translator.load`.


@dataclass(frozen=True)
class EngineSettings:
    """Threads, batches and precision. Our own engines choose their workers, batches and precision themselves."""

    threads: int  # of each worker
    workers: int = 1
    batch_tokens: int | None = None
    device: str = "cpu"
    half: bool = False

    def __str__(self) -> str:
        threads = f"{self.workers} x {self.threads}" if self.workers > 1 else self.threads
        parts = [
            f"{threads} thread{'s' * (self.threads > 1)}" if self.device == "cpu" else "GPU",
            self.half and "fp16",
            self.batch_tokens and f"{self.batch_tokens} tokens",
        ]
        return ", ".join(map(str, filter(None, parts)))


@dataclass(frozen=True)
class Workload:
    """The sentences to time, grouped into calls."""

    calls: list[list[str]]  # The lines of each call to `translate`.
    # A random autoregressive model would stop at once or never, so each line's output is held to this many subwords.
    lengths: list[int] | None = None

    @classmethod
    def of(cls, lines: Sequence[str], batched: bool, lengths: list[int] | None = None) -> "Workload":
        return cls([list(lines)] if batched else [[line] for line in lines], lengths)

    @property
    def batched(self) -> bool:
        return len(self.calls[0]) > 1

    def split(self, most: int) -> list["Workload"]:
        """Divide the calls into at most `most` workloads."""
        size, lengths = divide_up(len(self.calls), most), iter(self.lengths or [])
        parts = [self.calls[start : start + size] for start in range(0, len(self.calls), size)]
        return [Workload(calls, list(islice(lengths, sum(map(len, calls)))) or None) for calls in parts]

    def warm_up(self) -> "Workload":
        """Return a line of other text, which brings a model's weights back into the cache."""
        return Workload([["a small test"]], [2]) if self.lengths else Workload([[_WARM_UP]])
