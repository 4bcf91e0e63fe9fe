"""The default tokeniser: punctuation is split off with joiners, and subword-nmt's BPE cuts the words."""

import io
import sys
import zlib
from collections import Counter
from collections.abc import Container, Iterable
from contextlib import redirect_stderr
from itertools import accumulate
from pathlib import Path

from ..base.errors import require
from ..files.lines import read_lines
from .merges import CONTINUES, Merges
from .tokenizer import JOINER, count_tokens, detokenize, normalize, split_chunk
from .vocabulary import Vocabulary

CODES_FILE = "bpe.codes"
# subword-nmt takes over 200 bytes for each character of the different words, so it gets only the commonest words.
MAX_LEARNED_CHARACTERS = 1_500_000
_CACHED_CHUNKS, _LONGEST_CACHED = 200_000, 40


def learn_codes(word_counts: Counter[str], merges: int) -> str:
    """Learn BPE merges, and return them as the text of a subword-nmt codes file."""
    from subword_nmt.learn_bpe import learn_bpe

    codes = io.StringIO()
    # subword-nmt cannot learn from words of one character, nor read a file without merges.
    word_counts = word_counts if any(len(word) > 1 for word in word_counts) else Counter(ab=1)
    counted = io.StringIO("".join(f"{word} {word_counts[word]}\n" for word in _commonest(word_counts)))
    # Its progress bar would fill a log file.
    with redirect_stderr(sys.stderr if sys.stderr.isatty() else io.StringIO()):
        learn_bpe(counted, codes, merges, is_dict=True)
    if codes.getvalue().count("\n") == 1:
        codes.write("a b</w>\n")
    return codes.getvalue()


def read_codes(path: Path) -> str:
    """Return the text of a user's file of BPE codes, in subword-nmt's form. fastBPE's has a count on each line."""
    lines = {number: line.strip(" ").split(" ") for number, line in enumerate(read_lines(path), 1) if line.strip()}
    if lines and all(len(parts) == 3 and parts[2].isdecimal() for parts in lines.values()):
        lines = {0: ["#version:", "0.2"]} | {number: parts[:2] for number, parts in lines.items()}
    fault = f"not a file of BPE codes, such as the {CODES_FILE} of `laddernmt prepare`"
    for number, parts in lines.items():
        require(len(parts) == 2, f"{path}, line {number}: a merge has two parts, so this is {fault}")
    versions = [version for start, version in lines.values() if start.startswith("#version:")]
    require(len(lines) > len(versions) and versions in ([], ["0.1"], ["0.2"]), f"{path} is {fault}")
    return "".join(f"{first} {second}\n" for first, second in lines.values())


def _commonest(word_counts: Counter[str]) -> list[str]:
    """Return the commonest words, up to `MAX_LEARNED_CHARACTERS`. A hash breaks ties, to sample them evenly."""
    words = sorted(word_counts, key=lambda word: zlib.crc32(word.encode()) - (word_counts[word] << 32))
    sizes = accumulate(map(len, words))
    return [word for word, size in zip(words, sizes, strict=True) if size <= MAX_LEARNED_CHARACTERS]


class JoinerBpe:
    """The default `Tokenizer`. If `known` is given, a subword that it lacks is split further."""

    file = CODES_FILE

    def __init__(self, codes: str, known: Container[str] | None = None) -> None:
        self._codes, self._known = codes, known
        self._cache: dict[str, list[str]] = {}
        # Built at its first use, since decoding needs none. The lock of a `cached_property` could hang a forked child.
        self._merges: Merges | None = None

    @classmethod
    def learn(cls, lines: Iterable[str], merges: int, folder: Path) -> "JoinerBpe":
        codes = learn_codes(count_tokens(lines), merges)
        (folder / cls.file).write_text(codes, encoding="utf-8")
        return cls(codes)

    @classmethod
    def load(cls, folder: Path, lang: str) -> "JoinerBpe":
        return cls((folder / cls.file).read_text(encoding="utf-8"), Vocabulary.load(folder, lang).index)

    def fixed_subwords(self) -> list[str]:
        return []

    def split(self, line: str) -> list[str]:
        chunks = normalize(line).split()
        return [subword for chunk in chunks for subword in self._cache.get(chunk) or self._segment(chunk)]

    def join(self, text: str) -> str:
        return detokenize(f"{text} ".replace(f"{CONTINUES} ", "").removesuffix(" "))

    def pieces_of(self, symbol: str) -> list[str]:
        return [symbol]

    def has_space_between(self, before: str, after: str) -> bool:
        return not (before.endswith((CONTINUES, JOINER)) or after.startswith(JOINER))

    def _segment(self, chunk: str) -> list[str]:
        self._merges = self._merges or Merges(self._codes, self._known)
        subwords = self._merges.split(split_chunk(chunk))
        if len(self._cache) >= _CACHED_CHUNKS:
            self._cache = {}
        if len(chunk) <= _LONGEST_CACHED:
            self._cache[chunk] = subwords
        return subwords
