"""A reversible tokeniser that needs no rules for any language.

Each punctuation mark or symbol becomes a token, with a joiner on each side that had no space:
`a T-shirt.` gives `a T ￭-￭ shirt ￭.`. Words carry no joiner, so they look the same wherever they
stand. And no text can spell a control symbol or a BPE marker, since those hold punctuation.
"""

import unicodedata
from collections import Counter
from collections.abc import Iterable
from itertools import chain, islice

import regex

JOINER = "￭"
_JOINER_LOOKALIKE = "■"

# BPE's time grows with the square of a word's length, so a longer run of letters is cut into joined words.
MAX_WORD_CHARACTERS = 250
_BLOCK_LINES = 100_000

_PIECE = regex.compile(rf"(?P<word>[\p{{L}}\p{{N}}\p{{M}}\u200c\u200d]{{1,{MAX_WORD_CHARACTERS}}})|.", regex.DOTALL)
_INVISIBLE = regex.compile(r"[\ufeff\u200b\u00ad]")
_CONTROL = regex.compile(r"[\p{Cc}\p{Cs}]")
# Composing sorts a run of marks in quadratic time. So, as Unicode's "stream-safe" text does, a long one is broken up.
_MANY_MARKS = regex.compile(r"[^\P{M}\u034f]{64}(?=[^\P{M}\u034f])")


def normalize(line: str) -> str:
    """Return the line in NFC, with single plain spaces and no invisible or control characters."""
    if not line.isprintable():
        line = _CONTROL.sub(" ", _INVISIBLE.sub("", line))
    line = line.replace(JOINER, _JOINER_LOOKALIKE)
    if len(line) > 1000:
        line = _MANY_MARKS.sub("\\g<0>\u034f", line)
    return " ".join(unicodedata.normalize("NFC", line).split())


def tokenize(line: str) -> list[str]:
    return [token for chunk in normalize(line).split() for token in split_chunk(chunk)]


def split_chunk(chunk: str) -> list[str]:
    """Return the tokens of a chunk, which is normalised text without a space."""
    if chunk.isalnum() and len(chunk) <= MAX_WORD_CHARACTERS:
        return [chunk]
    tokens = []
    for piece in _PIECE.finditer(chunk):
        if piece.start() == 0:
            tokens.append(piece.group())
        elif piece.group("word"):
            tokens[-1] += JOINER
            tokens.append(piece.group())
        else:
            tokens.append(JOINER + piece.group())
    return tokens


def count_tokens(lines: Iterable[str]) -> Counter[str]:
    """Count the tokens of the lines. For speed, each distinct chunk is split only once in a block of lines."""
    counts, lines = Counter[str](), iter(lines)
    while block := list(islice(lines, _BLOCK_LINES)):
        for chunk, count in Counter(chain.from_iterable(normalize(line).split() for line in block)).items():
            for token in split_chunk(chunk):
                counts[token] += count
    return counts


def detokenize(text: str) -> str:
    """Undo `" ".join(tokenize(line))`."""
    return text.replace(f" {JOINER}", JOINER).replace(f"{JOINER} ", JOINER).replace(JOINER, "")
