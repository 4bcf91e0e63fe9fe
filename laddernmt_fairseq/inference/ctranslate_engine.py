"""Runs an export of an autoregressive model in CTranslate2."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from importlib.util import find_spec
from itertools import chain
from pathlib import Path
from statistics import fmean
from typing import Any

from .. import folders
from ..decoding.options import DEFAULT_BEAM, DecodingOptions, max_output_length
from ..direction import Direction
from ..errors import UserError, require
from ..text.symbols import CONTROL_SYMBOLS, EOS, PAD
from ..text.vocabulary import Vocabulary
from .batching import batch_by_length
from .forks import ProcessLocal

BATCH_TOKENS = 1024
# The manifest's detail that says whether each direction has a `vmap.txt`.
SHORTLIST = "shortlist"


def require_ctranslate2(purpose: str) -> None:
    require(find_spec("ctranslate2"), f"{purpose}, which needs the `ctranslate2` extra: pip install ctranslate2")


def direction_folder(direction: Direction) -> str:
    return direction.file_stem


class CTranslateModel:
    """One direction of an export. It is a `Teacher` too."""

    max_source_length = 1024

    def __init__(self, folder: Path, manifest: folders.Manifest, direction: Direction, threads: int) -> None:
        require_ctranslate2(f"{folder} is an export for CTranslate2")
        self._path, self._threads = folder / direction_folder(direction), threads
        # CTranslate2 reads what it finds, so a file that the manifest does not list is refused too.
        names = {path.relative_to(folder).as_posix() for path in self._path.glob("[!.]*")}
        names |= {name for name in manifest.details[folders.FILE_DIGESTS] if Path(name).parts[:1] == (self._path.name,)}
        for name in sorted(names):
            folders.checked_file(folder, manifest, name)
        self._source, self._target = (Vocabulary.load(folder, lang) for lang in direction)
        self._require_own_vocabularies()
        self._shortlist = bool(manifest.details.get(SHORTLIST))
        self._translator = ProcessLocal(partial(_start_workers, self._path, threads))

    def on(self, device: str, half: bool) -> "CTranslateModel":
        """Return this same model, since an export stays on the CPU."""
        return self

    def translate(
        self, sources: list[list[int]], beam: int, lenpen: float, batch_size: int | None = None
    ) -> list[list[int]]:
        # A batch has one limit on the output's length, and one shortlist. So that no line depends on another, only
        # sentences of one length share a batch, and with a shortlist none do.
        rows = 1 if self._shortlist else min(batch_size or len(sources), len(sources) // self._threads)
        batches = list(batch_by_length(sources, max(rows, 1), BATCH_TOKENS, padding=False))[::-1]
        with self._errors_as_user_errors():
            queued = [self._queue([sources[row] for row in batch], beam, lenpen) for batch in batches]
            results = dict(zip(chain(*batches), chain(*queued), strict=True))
            return [self._target.to_ids(results[row].result().hypotheses[0]) for row in range(len(sources))]

    def score(self, sources: list[list[int]], targets: list[list[int]]) -> list[float]:
        return [fmean(log_probs) for log_probs in self.log_probs(sources, targets)]

    def log_probs(self, sources: list[list[int]], targets: list[list[int]]) -> list[list[float]]:
        """Return the log-probability of each token of each target."""
        # CTranslate2 adds the target's EOS itself.
        words = [[self._target.symbols[token] for token in target if token != EOS] for target in targets]
        limits = dict(max_batch_size=BATCH_TOKENS, batch_type="tokens")
        with self._errors_as_user_errors():
            return [
                result.log_probs for result in self._translator().score_batch(self._words(sources), words, **limits)
            ]

    def _require_own_vocabularies(self) -> None:
        for path in self._path.glob("*_vocabulary.json"):
            with self._errors_as_user_errors():
                symbols = json.loads(path.read_bytes())
            vocabulary = self._target if path.name.startswith("target") else self._source
            require(symbols == vocabulary.symbols, f"{path} does not match the export's dictionary")

    @contextmanager
    def _errors_as_user_errors(self) -> Iterator[None]:
        try:
            yield
        except (RuntimeError, ValueError, IndexError, MemoryError) as error:
            raise UserError(f"CTranslate2 cannot run {self._path}: {error}") from error

    def _words(self, sources: list[list[int]]) -> list[list[str]]:
        return [[self._source.symbols[token] for token in source] for source in sources]

    def _queue(self, sources: list[list[int]], beam: int, lenpen: float) -> list[Any]:
        return self._translator().translate_batch(
            self._words(sources),
            asynchronous=True,
            beam_size=beam,
            length_penalty=lenpen,
            use_vmap=self._shortlist,
            disable_unk=True,
            suppress_sequences=[[CONTROL_SYMBOLS[PAD]]],
            max_decoding_length=min(max_output_length(len(sources[0])), self.max_source_length - 1),
        )


def _start_workers(path: Path, threads: int) -> Any:
    """Start a worker for each core. Threads inside each product made even a single sentence slower."""
    import ctranslate2

    return ctranslate2.Translator(str(path), inter_threads=threads, intra_threads=1, max_queued_batches=-1)


class CTranslateEngine:
    def __init__(self, folder: Path, manifest: folders.Manifest, threads: int) -> None:
        self._models = {each: CTranslateModel(folder, manifest, each, threads) for each in manifest.directions}

    def check(self, options: DecodingOptions) -> None:
        options.require_autoregressive()

    def translate(
        self, sources: list[list[int]], direction: Direction, options: DecodingOptions, batch_size: int
    ) -> Iterator[tuple[int, list[list[int]]]]:
        outputs = self._models[direction].translate(sources, options.beam or DEFAULT_BEAM, options.lenpen, batch_size)
        return enumerate([output] for output in outputs)
