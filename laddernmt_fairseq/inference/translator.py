"""Raw text in, raw text out."""

import logging
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from .. import folders, machine
from ..decoding.options import DecodingOptions
from ..errors import require
from ..text.codec import Codec
from ..text.vocabulary import Vocabulary
from .batching import join_pieces, split_line
from .engine import Engine, open_export

DEFAULT_BATCH_SIZE = 64
StrPath = str | os.PathLike[str]


@contextmanager
def _root_logger_kept() -> Iterator[None]:
    """Importing fairseq sets up logging for the whole program, unless the root logger has a handler."""
    logging.root.addHandler(guard := logging.NullHandler())
    try:
        yield
    finally:
        logging.root.removeHandler(guard)


class Translator:
    """Translates both ways between two languages. Make one with `Translator.load`."""

    def __init__(self, folder: Path, langs: list[str], engine: Engine) -> None:
        self.languages = tuple(langs)
        self._engine = engine
        self._codecs = {lang: Codec.load(folder, lang) for lang in langs}
        self._vocabularies = {lang: Vocabulary.load(folder, lang) for lang in langs}

    @classmethod
    def load(
        cls,
        path: StrPath,
        *,
        threads: int | None = None,
        device: str = "cpu",
        reranker: StrPath | None = None,
        fp32: bool = False,
    ) -> "Translator":
        """Open an exported model, a run folder, a checkpoint file in a run folder, or an average.

        A `reranker` is a two-way autoregressive run or export, which chooses among the `candidates` of a latent search.
        A GPU runs in half precision, unless `fp32`. Threads may share the result.
        """
        path = Path(path)
        require(threads is None or threads >= 1, f"--threads must be at least 1, not {threads}")
        require(device in ("cpu", "cuda"), f"--device must be cpu or cuda, not {device}")
        require(path.exists(), f"{path}: no such run or model")
        if export := folders.find_export(path):
            require(device == "cpu", f"{export} is an export, which runs on the CPU; give its run for --device cuda")
            require(reranker is None, f"{export} is an export, which makes one candidate; give its run for --reranker")
            manifest = folders.read_manifest(export, "model")
            return cls(export, manifest.langs, open_export(export, manifest, threads or machine.core_count()))
        with _root_logger_kept():
            from ..checkpoints.runs import open_run
            from ..checkpoints.torch_engine import torch_engine

        with open_run(path) as run:
            require(
                run.manifest.details["tokenizer"],
                f"{path} cannot read raw text, as its data was not from `laddernmt prepare`: use fairseq-generate",
            )
            engine = torch_engine(run, Path(reranker) if reranker else None, threads, device, fp32)
            return cls(run.text_folder, run.manifest.langs, engine)

    def translate(self, lines: Iterable[str], source_lang: str, **options: Any) -> list[str]:
        """One translation for each line, in order. A blank line stays blank.

        The options:
            batch_size: the most sentences to translate at once.
            refinements: the most passes after the first; by default 3 for a length head and 0 for CTC.
            stop_early: False goes on refining a sentence that no longer changes.
            candidates: latents to draw from the prior; the model's own score, or the reranker's, picks the best.
            sample: decode from a sample of the latent, not from its mean.
            noise, seed: the scale and the seed of those draws.
            blank_penalty, length_scale: replace what a CTC head, or a length head, chose in validation.
            lm: whether a CTC head searches with a language model; by default only an export that holds one does.
            ctc_beam: the width of a CTC head's prefix beam search; by default 8 with that model, and else no search.
            beam: the beam of an autoregressive model, which takes none of the others; by default 5.
        """
        return [drafts[-1] for drafts in self.drafts(lines, source_lang, **options)]

    def drafts(
        self, lines: Iterable[str], source_lang: str, *, batch_size: int = DEFAULT_BATCH_SIZE, **options: Any
    ) -> list[list[str]]:
        """Like `translate`, but for each line the first pass's text and then that of each refinement."""
        require(not isinstance(lines, str), "give a list of lines, not one string")
        require(batch_size >= 1, f"--batch-size must be at least 1, not {batch_size}")
        first, second = self.languages
        require(
            source_lang in (first, second), f"this model translates from {first} or {second}, not from '{source_lang}'"
        )
        target_lang = second if source_lang == first else first
        decoding = DecodingOptions(**options)
        self._engine.check(decoding)

        pieces = [split_line(line, self._codecs[source_lang]) for line in lines]
        sources = [self._vocabularies[source_lang].to_ids(piece) for line in pieces for piece in line]
        outputs = dict(self._engine.translate(sources, (source_lang, target_lang), decoding, batch_size))
        codec, vocabulary = self._codecs[target_lang], self._vocabularies[target_lang]
        texts = ([codec.decode(vocabulary.to_text(ids)) for ids in outputs[row]] for row in range(len(sources)))
        return [_join([next(texts) for _ in line]) for line in pieces]


def _join(pieces: list[list[str]]) -> list[str]:
    """A line's drafts from those of its pieces. A piece that stopped early keeps its last text."""
    if len(pieces) == 1:
        return pieces[0]
    passes = range(max(map(len, pieces), default=1))
    return [join_pieces(drafts[: step + 1][-1] for drafts in pieces) for step in passes]
