"""`Translator`, which opens any model and translates raw text with it."""

import logging
import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any
from weakref import WeakValueDictionary

from .. import native
from ..base import installation, machine
from ..base.errors import UserError, require
from ..base.exits import delaying_exit
from ..decoding.options import OptionError, naming_options, require_option
from ..documents.document import Malformed
from ..documents.files import Source
from ..documents.pipeline import Outcome, Pipeline, Translation
from ..files import atomic
from ..store import folders, lookup
from ..subwords.codec import Side
from ..subwords.stock import StockFlags, warn_if_takes_subwords
from .arguments import (
    as_count,
    as_format,
    as_lines,
    as_path,
    as_request,
    as_stock_flags,
    refuse_unknown,
    with_stock_defaults,
)
from .engine import Engine
from .forks import ProcessLocal
from .text_model import TextModel

StrPath = str | os.PathLike[str]

# The translators that this process has loaded or inherited, by their `_id`.
_loaded: "WeakValueDictionary[str, Translator]" = WeakValueDictionary()


@contextmanager
def _root_logger_kept() -> Iterator[None]:
    """Keep fairseq's import from setting up logging, which it does unless the root logger has a handler."""
    logging.root.addHandler(guard := logging.NullHandler())
    try:
        yield
    finally:
        logging.root.removeHandler(guard)


class Translator:
    """Translates between two languages, from each of its `source_languages`. Make one with `Translator.load`."""

    # A pickle holds no model, but a random id, the arguments of `load`, and a checksum of the model that was loaded.
    _id: str
    _origin: dict[str, Any]
    _checksum: Callable[[], str]

    def __init__(self, folder: Path, langs: list[str], engine: Engine, one_way: bool = False) -> None:
        self.languages, self.engine = tuple(langs), engine
        self.source_languages = self.languages[:1] if one_way else self.languages
        first, second = (Side.load(folder, lang) for lang in langs)
        there, back = TextModel(engine, first, second), None if one_way else TextModel(engine, second, first)
        pipelines = {first.code: Pipeline(there, back)} | ({second.code: Pipeline(back, there)} if back else {})
        # The pipeline from each source language. It is a function, so that an unpickled copy can load its model late.
        self._pipelines: Callable[[], dict[str, Pipeline]] = lambda: pipelines

    def __getstate__(self) -> dict[str, Any]:
        state = {name: getattr(self, name) for name in ("languages", "source_languages", "_id", "_origin")}
        return state | {"_checksum": self._checksum()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Share the original's model, if this process has it. Otherwise open it at its first use.

        Opening it here could fail, and a process pool waits for ever for a worker that fails to unpickle.
        """
        held = _loaded.get(state["_id"])
        original = ProcessLocal(lambda: held or _reopen(state))
        vars(self).update(state, _checksum=lambda: state["_checksum"], _pipelines=lambda: original()._pipelines())

    @classmethod
    def load(
        cls,
        path: StrPath,
        *,
        threads: int | None = None,
        device: str = "cpu",
        reranker: StrPath | None = None,
        fp32: bool = False,
        data: StrPath | None = None,
        **stock_flags: Any,
    ) -> "Translator":
        """Open an exported model, a run folder, a checkpoint file in a run folder, or an average.

        A checkpoint of stock fairseq opens too, one way, with the folder that it was trained on as `data`.
        A model whose data is from `fairseq-preprocess` takes and gives subwords. For text, give fairseq's `bpe_codes`
        or `sentencepiece_model`, and perhaps `tokenizer`, `moses_no_dash_splits` and `moses_no_escape`.
        A `reranker` is an autoregressive run or export, which chooses among the `candidates` of a latent search.
        A GPU runs in half precision, unless `fp32`. Threads may share the result.
        """
        with naming_options(in_python=True), delaying_exit():
            refuse_unknown(stock_flags, ["threads", "device", "reranker", "fp32", "data", *vars(StockFlags())])
            flags = as_stock_flags(stock_flags)
            path, reranker = as_path("path", path), as_path("reranker", reranker) if reranker else None
            data = as_path("data", data) if data else None
            threads = None if threads is None else as_count("threads", threads)
            require_option(device in ("cpu", "cuda"), f"`device` must be cpu or cuda, not {device}")
            require(path.exists(), f"{path}: no such run or model")
            translator = cls._open(path, threads, device, reranker, fp32, data, flags)
        paths = dict(path=path.absolute(), reranker=reranker and reranker.absolute(), data=data and data.absolute())
        translator._origin = dict(paths, threads=threads, device=device, fp32=fp32, **vars(flags))
        translator._id = os.urandom(16).hex()
        _loaded[translator._id] = translator
        return translator

    @classmethod
    def _open(
        cls,
        path: Path,
        threads: int | None,
        device: str,
        reranker: Path | None,
        fp32: bool,
        data: Path | None,
        flags: StockFlags,
    ) -> "Translator":
        if export := lookup.find_export(path):
            require_option(
                device == "cpu", f"{export} is an export, which runs on the CPU; give its run for `device` cuda"
            )
            require_option(
                reranker is None, f"{export} is an export, which makes one candidate; give its run for `reranker`"
            )
            flags.require_none(export)
            manifest = folders.read_manifest(export, "model")
            warn_if_takes_subwords(export, export, manifest.langs[0])
            engine = open_export(export, manifest, threads or machine.core_count())
            return cls._with_engine(engine, export, manifest, manifest.own_digest)
        with _root_logger_kept():
            from ..checkpoints.stock import open_run_or_stock
            from .torch_engine import set_threads, torch_engine

        set_threads()
        with open_run_or_stock(path, data, flags) as run:
            in_torch = torch_engine(replace(run, stored_data=data or run.stored_data), reranker, threads, device, fp32)
            return cls._with_engine(in_torch, run.text_folder, run.manifest, in_torch.checksum)

    @classmethod
    def _with_engine(
        cls, engine: Engine, folder: Path, manifest: folders.Manifest, checksum: Callable[[], str]
    ) -> "Translator":
        with folders.checked_text_files(folder, manifest):
            translator = cls(folder, manifest.langs, engine, len(manifest.directions) == 1)
        translator._checksum = cache(lambda: f"{checksum()} {sorted(manifest.text_files.values())}")
        return translator

    def translate(self, lines: Iterable[str], source_lang: str, **options: Any) -> list[str]:
        """Return one translation for each line, in order. A blank line stays blank.

        The options for the text are:
            format: "text", or "html", "xml", "markdown", "po", "xliff", "json", "srt" or "vtt". Then each of the
                `lines` is a whole document, or for HTML also a fragment.
            split: whether to translate each sentence of a line alone (default: True).
            protect: whether to keep numbers, links and the like, and to allow for capitals and typography (True).
                For plain lines, both are off by default if the model's data is from `fairseq-preprocess`.
            glossary: the path of a table of terms, or a mapping from terms of `source_lang` to their translations.

        The options:
            batch_size: the most sentences to translate at once.
            refinements: the most passes after the first; by default 3 for a length head and 0 for CTC.
            stop_early: False goes on refining a sentence that no longer changes.
            candidates: latents to draw from the prior; the model's own score, or the reranker's, picks the best.
            sample: decode from a sample of the latent, not from its mean.
            noise, seed: the scale and the seed of those draws.
            blank_penalty, length_scale: replace what a CTC head, or a length head, chose in validation.
            head_setting: the same for any other head. For a DAG, 0 is lookahead, and more is Viterbi's length penalty.
            lm: whether a CTC head searches with a language model; by default only an export that holds one does.
            ctc_beam: the width of a CTC head's prefix beam search; by default 8 with that model, and else no search.
            beam, lenpen: the beam (5) and the length penalty (1) of an autoregressive model, which takes no others.
        """
        return [outcome.drafts[-1] for outcome in self._translate_rows(lines, source_lang, options)]

    def drafts(self, lines: Iterable[str], source_lang: str, **options: Any) -> list[list[str]]:
        """Like `translate`, but return for each line the first pass's text and then that of each refinement."""
        return [outcome.drafts for outcome in self._translate_rows(lines, source_lang, options)]

    def results(self, lines: Iterable[str], source_lang: str, **options: Any) -> list[Translation]:
        """Like `translate`, but return each line's text, score, drafts and warnings. That takes twice as long."""
        with naming_options(in_python=True):
            return self.pipeline(source_lang).results(self._translate_rows(lines, source_lang, options))

    def translate_file(
        self,
        input: StrPath,
        output: StrPath,
        source_lang: str,
        *,
        format: str | None = None,
        encoding: str | None = None,
        **options: Any,
    ) -> int:
        """Translate a file as `laddernmt translate` does, and return how many of its texts have a warning.

        By default its ending gives its `format`. The other options are those of `translate`.
        """
        with naming_options(in_python=True):
            input, output = as_path("input", input), as_path("output", output)
            source = Source(input, None if format is None else as_format(format), encoding, self.languages)
        is_input = input.exists() and output.exists() and input.samefile(output)
        require(not is_input, f"`output` would overwrite the input {input}: choose another name")
        doubtful = 0
        with source.named_in_errors(), atomic.new_file(output) as scratch, open(scratch, "wb") as file:
            for window in source.windows():
                for outcome in self.outcomes(window, source_lang, options | {"format": source.format}):
                    file.write(source.written(outcome.drafts[-1]))
                    doubtful += self.pipeline(source_lang).count_doubtful(outcome)
        return doubtful

    def pipeline(self, source_lang: str) -> Pipeline:
        """Return one direction's pipeline. This is internal, as are `outcomes` and `engine`."""
        if source_lang not in self.source_languages:
            subject = "this model" if self.source_languages[1:] else "this model is one-way: it"
            raise UserError(f"{subject} translates from {' or '.join(self.source_languages)}, not from '{source_lang}'")
        return self._pipelines()[source_lang]

    def outcomes(self, lines: Iterable[str], source_lang: str, options: dict[str, Any]) -> Iterator[Outcome]:
        """Check a caller's arguments, and run the pipeline."""
        pipeline, (first, second) = self.pipeline(source_lang), self.languages
        try:
            if pipeline.model.source.is_stock:
                options = with_stock_defaults(options, pipeline.model.source)
            request = as_request(options, (first, second), source_lang)
            yield from pipeline.translate(as_lines(lines), request)
        except OptionError as error:
            error.in_python = True
            raise

    def _translate_rows(self, lines: Iterable[str], source_lang: str, options: dict[str, Any]) -> list[Outcome]:
        """Like `outcomes`, but name a malformed document by its row."""
        try:
            return list(self.outcomes(lines, source_lang, options))
        except Malformed as error:
            raise UserError(f"`lines[{error.row}]`, {error}") from None


def _reopen(state: dict[str, Any]) -> Translator:
    """Load a pickled translator's model again. Refuse one that has changed, or a pool's workers would disagree."""
    translator = _loaded.get(state["_id"]) or Translator.load(**state["_origin"])
    require(
        translator._checksum() == state["_checksum"],
        f"{state['_origin']['path']} has changed since this Translator was loaded from it: load it again",
    )
    return _loaded.setdefault(state["_id"], translator)


def open_export(folder: Path, manifest: folders.Manifest, threads: int) -> Engine:
    """Return the engine that the export was written for. Only that one's libraries are imported."""
    if manifest.engine == "native":
        native.require_built(
            f"{folder} is a native export", f"{native.BUILD_ADVICE}, or export its run with --engine onnx"
        )
        from .native_engine import NativeEngine

        return NativeEngine(folder, manifest, threads)
    if manifest.engine == "ctranslate2":
        from .ctranslate_engine import CTranslateEngine

        return CTranslateEngine(folder, manifest, threads)
    if manifest.engine == "onnx":
        if reason := installation.why_missing("onnxruntime"):
            raise UserError(f"{folder} is an ONNX export, and {reason}")
        from .onnx_engine import OnnxEngine

        return OnnxEngine(folder, manifest, threads)
    raise UserError(f"{folder} is for an unknown engine: upgrade laddernmt-fairseq to open it")
