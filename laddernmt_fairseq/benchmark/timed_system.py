"""Loading one system, and timing it from raw text to raw text."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from time import perf_counter
from typing import Any, cast

from ..inference.engine import Engine
from ..inference.translator import Translator
from ..subwords.codec import Codec
from ..subwords.symbols import EOS
from .peer import Peer
from .system import EngineSettings, System, Workload
from .worker import peak_bytes


@dataclass(frozen=True)
class Timing:
    ms: float  # for a sentence
    outputs: list[str]
    subwords: float  # in an output
    peak_mb: float  # of the process, so far

    @classmethod
    def total(cls, parts: Sequence["Timing"]) -> "Timing":
        """Combine the timings of a workload's parts."""
        outputs = [output for part in parts for output in part.outputs]
        ms = sum(part.ms * len(part.outputs) for part in parts) / len(outputs)
        subwords = sum(part.subwords * len(part.outputs) for part in parts) / len(outputs)
        return cls(ms, outputs, subwords, parts[-1].peak_mb)


class _CountingEngine:
    """Counts the subwords that an engine writes, which the text of a random model does not tell."""

    def __init__(self, engine: Engine) -> None:
        self._engine, self.outputs = engine, list[list[int]]()

    def __getattr__(self, name: str) -> Any:
        found = getattr(self._engine, name)
        return partial(self._keeping_outputs, found) if name.startswith("translate") else found

    def _keeping_outputs(self, translate: Callable[..., Any], *args: Any) -> Iterator[tuple[int, list[list[int]]]]:
        return map(self._keep, translate(*args))

    def _keep(self, output: tuple[int, list[list[int]]]) -> tuple[int, list[list[int]]]:
        self.outputs.append(output[1][-1])
        return output

    def subwords(self) -> int:
        return sum(len(output) - (EOS in output[-1:]) for output in self.outputs)


class _CountingTranslator(Translator):
    def __init__(self, folder: Path, langs: list[str], engine: Engine, one_way: bool = False) -> None:
        self.counter = _CountingEngine(engine)
        super().__init__(folder, langs, cast(Engine, self.counter), one_way)


class TimedSystem:
    """A loaded system. Calling it translates a workload, and returns the timing."""

    def __init__(self, system: System, settings: EngineSettings) -> None:
        self._system, self._peer = system, open_peer(system, settings)
        if self._peer:
            self._translator = _CountingTranslator(system.text_folder, list(system.direction), self._peer)
        else:
            loaded = _CountingTranslator.load(
                system.path, threads=settings.threads, device=settings.device, **system.loading
            )
            self._translator = cast(_CountingTranslator, loaded)

    def __call__(self, workload: Workload) -> Timing:
        if self._peer:
            self._peer.lengths = iter(workload.lengths) if workload.lengths else None
        translator, lang = self._translator, self._system.direction.source
        # A model with random weights would lose every protected span, and be asked again. So it gets each line whole.
        options = self._system.options | ({"split": False, "protect": False} if workload.lengths else {})
        translator.counter.outputs.clear()
        start = perf_counter()
        outputs = [output for lines in workload.calls for output in translator.translate(lines, lang, **options)]
        ms = 1000 * (perf_counter() - start)
        subwords = (
            translator.counter.subwords() if workload.lengths else sum(map(len, map(self._codec.subwords, outputs)))
        )
        return Timing(ms / len(outputs), outputs, subwords / len(outputs), peak_bytes() / 1e6)

    @cached_property
    def _codec(self) -> Codec:
        """Counts a trained model's subwords. The engine's count would include the words that the pipeline looks up."""
        return Codec.load(self._system.text_folder, self._system.direction.target)


def open_peer(system: System, settings: EngineSettings) -> Peer | None:
    """Load a fairseq or CTranslate2 system. Return None for our own engines."""
    if system.engine == "fairseq":
        from .fairseq_peer import FairseqPeer

        return FairseqPeer(system, settings)
    if system.engine == "ctranslate2":
        from .ctranslate_peer import CTranslatePeer

        return CTranslatePeer(system, settings)
    return None
