"""Raw text in, raw text out."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Protocol

from .. import folders, machine
from ..decoding.options import DecodingOptions
from ..errors import require
from ..text.codec import Codec
from ..text.vocabulary import Vocabulary
from .batching import split_long

DEFAULT_BATCH_SIZE = 64


class Engine(Protocol):
    def check(self, options: DecodingOptions) -> None:
        """Refuse the ways of decoding that this engine lacks."""

    def translate(
        self, sources: list[list[int]], langs: tuple[str, str], options: DecodingOptions, batch_size: int
    ) -> Iterator[tuple[int, list[int]]]:
        """Each source's row number and its translation, in any order."""


class Translator:
    """Translates both ways between two languages. Make one with `Translator.load`."""

    def __init__(self, folder: Path, langs: list[str], engine: Engine) -> None:
        self.languages = tuple(langs)
        self._engine = engine
        self._codecs = {lang: Codec.load(folder, lang) for lang in langs}
        self._vocabularies = {lang: Vocabulary.load(folder, lang) for lang in langs}

    @classmethod
    def load(cls, path: str | os.PathLike[str], *, threads: int | None = None, device: str = "cpu") -> "Translator":
        """Open an exported model, a run folder, or a checkpoint file in a run folder."""
        path = Path(path)
        require(threads is None or threads >= 1, f"--threads must be at least 1, not {threads}")
        require(device in ("cpu", "cuda"), f"--device must be cpu or cuda, not {device}")
        require(path.exists(), f"{path}: no such run or model")
        folder = path.parent if path.is_file() else path
        manifest = folders.read_manifest(folder, "run", "model")
        require(
            manifest.details["tokenizer"],
            f"{folder} cannot read raw text, as its data was not from `laddernmt prepare`: use fairseq-generate",
        )
        if manifest.kind == "model":
            from .onnx_engine import OnnxEngine

            require(device == "cpu", f"{folder} is an export, which runs on the CPU; give its run for --device cuda")
            return cls(folder, manifest.langs, OnnxEngine(folder, threads or machine.core_count()))
        checkpoint = folders.find_checkpoint(path)
        from .torch_engine import TorchEngine

        return cls(folder, manifest.langs, TorchEngine(checkpoint, manifest.langs, threads, device))

    def translate(
        self,
        lines: Iterable[str],
        source_lang: str,
        *,
        batch_size: int = DEFAULT_BATCH_SIZE,
        refinements: int | None = None,
        candidates: int = 1,
        sample: bool = False,
        noise: float | None = None,
        seed: int = 1,
        blank_penalty: float | None = None,
        length_scale: float | None = None,
    ) -> list[str]:
        """One translation for each line, in order. A blank line stays blank.

        refinements: passes after the first; by default 3 for a length head and 0 for CTC.
        candidates: latents to draw from the prior; the model's own score picks the best.
        sample: decode from a sample of the latent, not from its mean.
        noise, seed: the scale and the seed of those draws.
        blank_penalty, length_scale: replace what a CTC head, or a length head, chose in validation.
        """
        require(not isinstance(lines, str), "translate takes a list of lines, not one string")
        require(batch_size >= 1, f"--batch-size must be at least 1, not {batch_size}")
        first, second = self.languages
        require(
            source_lang in self.languages, f"this model translates from {first} or {second}, not from '{source_lang}'"
        )
        target_lang = second if source_lang == first else first
        options = DecodingOptions(
            refinements,
            candidates=candidates,
            sample=sample,
            noise=noise,
            seed=seed,
            blank_penalty=blank_penalty,
            length_scale=length_scale,
        )
        self._engine.check(options)

        pieces = [split_long(self._codecs[source_lang].subwords(line)) for line in lines]
        sources = [self._vocabularies[source_lang].to_ids(piece) for line in pieces for piece in line]
        outputs = dict(self._engine.translate(sources, (source_lang, target_lang), options, batch_size))
        codec, vocabulary = self._codecs[target_lang], self._vocabularies[target_lang]
        texts = (codec.decode(vocabulary.to_text(outputs[row])) for row in range(len(sources)))
        return [" ".join(filter(None, [next(texts) for _ in line])) for line in pieces]
