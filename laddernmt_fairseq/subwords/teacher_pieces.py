"""A public teacher's SentencePiece models as the tokeniser, with the target language's common words as one token each.

A student chooses its output tokens independently, so it often breaks a word of several pieces, but never a whole one.
"""

import base64
import json
from collections import Counter
from collections.abc import Iterable, Mapping
from pathlib import Path

import regex

from ..base.errors import UserError
from ..base.exits import delaying_exit
from .pieces import SPACE, open_model, pieces_to_text
from .symbols import CONTROL_SYMBOLS, FIRST_WORD, UNK, count_words
from .vocabulary import Vocabulary

# A word of several pieces becomes one token if the training text has it this often, and it is among this many.
MIN_WORD_COUNT = 3
MAX_WHOLE_WORDS = 30_000

UNKNOWN = CONTROL_SYMBOLS[UNK]
_LETTER = r"[\p{L}\p{M}]"
# A run of letters that spans several pieces, in pieces with spaces between them.
_CUT_WORD = regex.compile(rf"(?<![^ ])(?:{SPACE}{_LETTER}*+|{_LETTER}++)(?: {_LETTER}++(?![^ ]))+")
# SentencePiece takes no lone surrogate. It drops a vertical tab by itself.
_SPACES = regex.compile(r"(?!\v)[\p{White_Space}\p{Cs}]")


class TeacherPieces:
    """One language's tokeniser. The `file` holds those of both."""

    file = "teacher_pieces.json"

    def __init__(self, model: bytes, symbols: Iterable[str], words: Mapping[str, str] | None = None) -> None:
        """A piece that is not among the `symbols` is unknown. `words` maps each whole word to its spaced pieces."""
        self.model, self.words = model, dict(words or {})
        self._processor, self._symbols = open_model(model), dict.fromkeys(symbols)

    @classmethod
    def load(cls, folder: Path, lang: str) -> "TeacherPieces":
        symbols = Vocabulary.load(folder, lang).symbols
        try:
            stored = json.loads((folder / cls.file).read_bytes())
            side = stored["langs"][lang]
            words = {pieces.replace(" ", ""): pieces for pieces in side["words"]}
            return cls(
                base64.b64decode(stored["models"][side["model"]]), symbols[FIRST_WORD : count_words(symbols)], words
            )
        except (AttributeError, LookupError, RuntimeError, TypeError, ValueError):
            raise UserError(f"{folder / cls.file} is damaged") from None

    def learn_words(self, lines: Iterable[str]) -> None:
        """Make whole words of the commonest in the `lines`. One that is spelt like a piece stays cut."""
        counts, cuts = Counter[str](), dict[str, str]()
        for line in lines:
            for pieces in _CUT_WORD.findall(" ".join(self._pieces(line))):
                if (word := pieces.replace(" ", "")) not in self._symbols:
                    counts[word] += 1
                    cuts.setdefault(word, pieces)
        self.words = {
            word: cuts[word] for word, count in counts.most_common(MAX_WHOLE_WORDS) if count >= MIN_WORD_COUNT
        }

    def fixed_subwords(self) -> list[str]:
        return list(dict.fromkeys([*self._symbols, *self.words]))

    def split(self, line: str) -> list[str]:
        pieces = self._pieces(line)
        return _CUT_WORD.sub(self._as_whole_word, " ".join(pieces)).split(" ") if self.words and pieces else pieces

    def join(self, text: str) -> str:
        return pieces_to_text(text)

    def has_space_between(self, before: str, after: str) -> bool:
        return after.startswith(SPACE)

    def pieces_of(self, symbol: str) -> list[str]:
        return self.words.get(symbol, symbol).split(" ")

    @delaying_exit()
    def _pieces(self, line: str) -> list[str]:
        """The model normalises the line in its own way, as it does for the teacher."""
        pieces = self._processor.encode(line if line.isprintable() else _SPACES.sub(" ", line), out_type=str)
        return [piece if piece in self._symbols else UNKNOWN for piece in pieces]

    def _as_whole_word(self, pieces: regex.Match[str]) -> str:
        word = pieces[0].replace(" ", "")
        return word if word in self.words else pieces[0]


def write_teacher_pieces(sides: Mapping[str, TeacherPieces], folder: Path) -> None:
    """Store each language's tokeniser. A model that serves both is stored once."""
    models = list(dict.fromkeys(side.model for side in sides.values()))
    langs = {lang: {"model": models.index(side.model), "words": [*side.words.values()]} for lang, side in sides.items()}
    stored = {"langs": langs, "models": [base64.b64encode(model).decode() for model in models]}
    (folder / TeacherPieces.file).write_text(json.dumps(stored, ensure_ascii=False) + "\n", encoding="utf-8")
