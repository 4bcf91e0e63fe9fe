"""Raw text to subwords and back."""

import io
import sys
from collections import Counter
from collections.abc import Callable, Container
from contextlib import redirect_stderr
from pathlib import Path

from subword_nmt.apply_bpe import BPE

from .tokenizer import detokenize, normalize, split_chunk
from .vocabulary import Vocabulary

CODES_FILE = "bpe.codes"
CONTINUES = "@@"
_CACHED_CHUNKS, _LONGEST_CACHED = 200_000, 40


def learn_codes(word_counts: Counter[str], merges: int) -> str:
    """The text of a subword-nmt codes file."""
    from subword_nmt.learn_bpe import learn_bpe

    codes = io.StringIO()
    # subword-nmt cannot learn from words of one character, nor read a file without merges.
    word_counts = word_counts if any(len(word) > 1 for word in word_counts) else Counter(ab=1)
    counted = io.StringIO("".join(f"{word} {count}\n" for word, count in word_counts.items()))
    # Its progress bar would fill a log file.
    with redirect_stderr(sys.stderr if sys.stderr.isatty() else io.StringIO()):
        learn_bpe(counted, codes, merges, is_dict=True)
    if codes.getvalue().count("\n") == 1:
        codes.write("a b</w>\n")
    return codes.getvalue()


def segmenter(folder: Path, lang: str) -> Callable[[str], list[str]]:
    """Data straight from fairseq-preprocess has no codes, so text for it must be cut into subwords already."""
    return Codec.load(folder, lang).subwords if (folder / CODES_FILE).exists() else str.split


class Codec:
    """Has the `encode` and `decode` that fairseq expects of a BPE."""

    def __init__(self, codes: str, known: Container[str] | None = None) -> None:
        """A subword that is not `known` is split further."""
        self._codes, self._known = codes, known
        self._cache: dict[str, list[str]] = {}
        # Built at its first use, since decoding needs none. The lock of a `cached_property` could hang a forked child.
        self._bpe: BPE | None = None

    @classmethod
    def load(cls, folder: Path, lang: str) -> "Codec":
        return cls((folder / CODES_FILE).read_text(encoding="utf-8"), Vocabulary.load(folder, lang).index)

    def subwords(self, line: str) -> list[str]:
        chunks = normalize(line).split()
        return [subword for chunk in chunks for subword in self._cache.get(chunk) or self._segment(chunk)]

    def _segment(self, chunk: str) -> list[str]:
        self._bpe = self._bpe or BPE(io.StringIO(self._codes), separator=CONTINUES, vocab=self._known)
        subwords = self._bpe.segment_tokens(split_chunk(chunk))
        self._bpe.cache = {}  # Ours saves the tokenising too, and has a limit.
        if len(self._cache) >= _CACHED_CHUNKS:
            self._cache = {}
        if len(chunk) <= _LONGEST_CACHED:
            self._cache[chunk] = subwords
        return subwords

    def encode(self, line: str) -> str:
        return " ".join(self.subwords(line))

    def decode(self, text: str) -> str:
        return detokenize(f"{text} ".replace(f"{CONTINUES} ", "").removesuffix(" "))
