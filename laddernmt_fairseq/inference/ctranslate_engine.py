"""Runs an export of an autoregressive model in CTranslate2."""

import fnmatch
import json
import mmap
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from importlib.util import find_spec
from itertools import chain
from pathlib import Path
from statistics import fmean
from typing import Any

from ..base.direction import Direction
from ..base.errors import UserError, require
from ..base.exits import delaying_exit
from ..decoding.options import DEFAULT_BEAM, DecodingOptions, max_output_length
from ..store import folders
from ..subwords.batching import batch_by_length
from ..subwords.symbols import CONTROL_SYMBOLS, EOS, PAD
from ..subwords.vocabulary import Vocabulary
from .export_files import load_file
from .forks import ProcessLocal
from .workers import run_batches

BATCH_TOKENS = 1024
# The manifest's detail that says whether each direction has a `vmap.txt`.
SHORTLIST = "shortlist"


def require_ctranslate2(purpose: str) -> None:
    require(find_spec("ctranslate2"), f"{purpose}, which needs the `ctranslate2` extra: pip install ctranslate2")


def direction_folder(direction: Direction) -> str:
    return direction.file_stem


class _File:
    """A private copy of one of CTranslate2's files, from which each process starts its own workers.

    The copy is an unnamed temporary file, so nothing can change it or leave it behind. It stays on disk, since the
    workers already hold the weights in memory.
    """

    def __init__(self, data: mmap.mmap | bytes) -> None:
        with _explaining_temporary_files(), tempfile.TemporaryFile() as file:
            file.write(data)
            file.flush()
            self.data: Any = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) if len(data) else data

    def copy_to(self, path: Path) -> None:
        path.write_bytes(self.data)
        with suppress(AttributeError):  # Give back the pages that were read, where the system can.
            self.data.madvise(mmap.MADV_DONTNEED)


@contextmanager
def _explaining_temporary_files() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        advice = "set TMPDIR to a writable folder with room for it"
        raise UserError(f"a CTranslate2 export is loaded from a temporary copy ({error.strerror}): {advice}") from None


class CTranslateModel:
    """One direction of a CTranslate2 export. It also serves as a `Teacher`, for distillation and reranking."""

    max_source_length = 1024

    def __init__(self, folder: Path, manifest: folders.Manifest, direction: Direction, threads: int) -> None:
        require_ctranslate2(f"{folder} is an export for CTranslate2")
        self._path, self._threads = folder / direction_folder(direction), threads
        # Refuse a file that the manifest does not list, since other programs give CTranslate2 the whole folder.
        names = {path.relative_to(folder).as_posix() for path in self._path.glob("[!.]*")}
        names |= {name for name in manifest.file_digests if Path(name).parts[:1] == (self._path.name,)}
        self._files = {Path(name).name: load_file(folder, manifest, name, _File) for name in sorted(names)}
        with folders.checked_text_files(folder, manifest):
            self._source, self._target = (Vocabulary.load(folder, lang) for lang in direction)
        self._require_matching_vocabularies()
        self._shortlist = bool(manifest.details.get(SHORTLIST))
        self._translator = ProcessLocal(partial(_start_workers, self._files, threads))
        self.checksum = manifest.own_digest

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

        def run(batch: list[int]) -> list[tuple[int, list[int]]]:
            return list(zip(batch, self._search([sources[row] for row in batch], beam, lenpen), strict=True))

        outputs = dict(chain.from_iterable(run_batches(run, batches, self._threads)))
        return [outputs[row] for row in range(len(sources))]

    def score(self, sources: list[list[int]], targets: list[list[int]]) -> list[float]:
        return [fmean(log_probs) for log_probs in self.log_probs(sources, targets)]

    def log_probs(self, sources: list[list[int]], targets: list[list[int]]) -> list[list[float]]:
        """Return the log-probability of each token of each target."""
        # CTranslate2 adds the target's EOS itself.
        words = [[self._target.symbols[token] for token in target if token != EOS] for target in targets]
        limits = dict(max_batch_size=BATCH_TOKENS, batch_type="tokens")
        with delaying_exit(), self._errors_as_user_errors():
            results = self._translator().score_batch(self._words(sources), words, **limits)
            return [result.log_probs for result in results]

    def _require_matching_vocabularies(self) -> None:
        for name in fnmatch.filter(self._files, "*_vocabulary.json"):
            with self._errors_as_user_errors():
                symbols = json.loads(bytes(self._files[name].data))
            vocabulary = self._target if name.startswith("target") else self._source
            require(symbols == vocabulary.symbols, f"{self._path / name} does not match the export's dictionary")

    @contextmanager
    def _errors_as_user_errors(self) -> Iterator[None]:
        try:
            yield
        except (RuntimeError, ValueError, IndexError, MemoryError) as error:
            raise UserError(f"CTranslate2 cannot run {self._path}: {error}") from error

    def _words(self, sources: list[list[int]]) -> list[list[str]]:
        return [[self._source.symbols[token] for token in source] for source in sources]

    def _search(self, sources: list[list[int]], beam: int, lenpen: float) -> list[list[int]]:
        with self._errors_as_user_errors():
            results = self._translator().translate_batch(
                self._words(sources),
                beam_size=beam,
                length_penalty=lenpen,
                use_vmap=self._shortlist,
                disable_unk=True,
                suppress_sequences=[[CONTROL_SYMBOLS[PAD]]],
                max_decoding_length=min(max_output_length(len(sources[0])), self.max_source_length - 1),
            )
        return [self._target.to_ids(result.hypotheses[0]) for result in results]


def _start_workers(files: dict[str, _File], threads: int) -> Any:
    """Start a worker for each core. Threads inside each product made even a single sentence slower."""
    import ctranslate2

    # CTranslate2 also takes the files' bytes, but would keep a copy of them beside the weights.
    with _explaining_temporary_files(), tempfile.TemporaryDirectory() as folder:
        for name, file in files.items():
            file.copy_to(Path(folder, name))
        return ctranslate2.Translator(folder, inter_threads=threads, intra_threads=1, max_queued_batches=-1)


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
