"""One open system, which times itself from raw text to raw text."""

from dataclasses import dataclass
from time import perf_counter

from ..runtime.translator import Translator
from .peer import Peer
from .system import Job, Settings, System
from .worker import peak_bytes


@dataclass(frozen=True)
class Timing:
    ms: float  # for a sentence
    outputs: list[str]
    peak_mb: float  # of the process, so far


class Session:
    def __init__(self, system: System, settings: Settings) -> None:
        self._system, self._peer = system, _open_peer(system, settings)
        if self._peer:
            self._translator = Translator(system.text_folder, list(system.langs), self._peer)
        else:
            self._translator = Translator.load(system.path, threads=settings.threads, device=settings.device)

    def __call__(self, job: Job) -> Timing:
        if self._peer:
            self._peer.lengths = iter(job.lengths) if job.lengths else None
        translate, lang, options = self._translator.translate, self._system.langs[0], self._system.options
        start = perf_counter()
        outputs = [output for lines in job.calls for output in translate(lines, lang, **options)]
        return Timing(1000 * (perf_counter() - start) / len(outputs), outputs, peak_bytes() / 1e6)


def _open_peer(system: System, settings: Settings) -> Peer | None:
    if system.engine == "fairseq":
        from .fairseq_peer import FairseqPeer

        return FairseqPeer(system, settings)
    if system.engine == "ctranslate2":
        from .ctranslate_peer import CTranslatePeer

        return CTranslatePeer(system, settings)
    return None
