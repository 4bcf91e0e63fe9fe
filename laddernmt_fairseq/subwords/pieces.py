"""SentencePiece as the tokeniser. A character that it has no piece for is spelt in bytes, so none is unknown."""

import io
import random
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from ..base.errors import UserError
from ..base.exits import delaying_exit
from .tokenizer import normalize

SPACE = "▁"
_SPACE_LOOKALIKE = "▂"
# Learning holds its text in memory.
MAX_LEARNED_LINES = 400_000
_BYTES = re.compile(r"(?:(?<!\S)<0x[0-9A-F]{2}>(?: |$))+")


def pieces_to_text(text: str) -> str:
    """Join space-separated pieces into text. Byte pieces that spell no printable character are dropped."""

    def spelt(run: re.Match[str]) -> str:
        return bytes(int(piece[3:5], 16) for piece in run[0].split()).decode(errors="ignore").replace(" ", SPACE)

    return normalize(_BYTES.sub(spelt, text).replace(" ", "").replace(SPACE, " "))


def are_pieces(symbols: Sequence[str]) -> bool:
    """Return whether a dictionary's symbols are SentencePiece's, which marks the start of each word."""
    return 20 * sum(symbol.startswith(SPACE) for symbol in symbols) > len(symbols) or SPACE in symbols[:20]


def open_model(model: bytes) -> Any:
    """Return the processor of a serialised SentencePiece model."""
    return _library().SentencePieceProcessor(model_proto=model)


class SentencePieces:
    file = "pieces.model"

    def __init__(self, model: bytes) -> None:
        self._processor = open_model(model)

    @classmethod
    def learn(cls, lines: Iterable[str], merges: int, folder: Path) -> "SentencePieces":
        sample = [line.replace(SPACE, _SPACE_LOOKALIKE) for line in _sample(filter(None, lines))]
        model = io.BytesIO()
        _library().SentencePieceTrainer.train(
            sentence_iterator=iter(sample),
            model_writer=model,
            model_type="bpe",
            vocab_size=merges + len(set("".join(sample))) + 256 + 2,  # Bytes, <unk> and `SPACE`.
            hard_vocab_limit=False,
            byte_fallback=True,
            # So that a model also learns to read and write bytes, the rarest characters get no piece.
            character_coverage=0.9999,
            normalization_rule_name="identity",
            max_sentence_length=2**14,
            bos_id=-1,
            eos_id=-1,
            num_threads=1,
            minloglevel=2,
        )
        (folder / cls.file).write_bytes(model.getvalue())
        return cls(model.getvalue())

    @classmethod
    def load(cls, folder: Path, lang: str) -> "SentencePieces":
        try:
            return cls((folder / cls.file).read_bytes())
        except RuntimeError:
            raise UserError(f"{folder / cls.file} is damaged") from None

    def fixed_subwords(self) -> list[str]:
        processor = self._processor
        return [processor.id_to_piece(n) for n in range(processor.get_piece_size()) if not processor.is_unknown(n)]

    @delaying_exit()
    def split(self, line: str) -> list[str]:
        pieces: list[str] = self._processor.encode(normalize(line).replace(SPACE, _SPACE_LOOKALIKE), out_type=str)
        return pieces

    def join(self, text: str) -> str:
        return pieces_to_text(text)

    def pieces_of(self, symbol: str) -> list[str]:
        return [symbol]

    def has_space_between(self, before: str, after: str) -> bool:
        return after.startswith(SPACE)


def _sample(lines: Iterable[str]) -> list[str]:
    """Return a seeded sample of the starts of the lines, by reservoir sampling."""
    rng, sample = random.Random(1), list[str]()
    for seen, line in enumerate(line[:1000] for line in lines):
        if seen < MAX_LEARNED_LINES:
            sample.append(line)
        elif (place := rng.randrange(seen + 1)) < MAX_LEARNED_LINES:
            sample[place] = line
    return sample


def _library() -> Any:
    try:
        import sentencepiece
    except ModuleNotFoundError:
        raise UserError("this tokeniser needs a package that is missing: pip install sentencepiece") from None
    return sentencepiece
