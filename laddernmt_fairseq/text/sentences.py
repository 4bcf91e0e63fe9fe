"""Finding the sentences of a line."""

from bisect import bisect_left
from collections.abc import Iterator
from itertools import pairwise

import regex

from ..errors import UserError
from .languages import bare_language
from .spans import Kind, Token

# A sentence's words are aligned in quadratic time, and no model has seen a longer one.
MAX_TOKENS = 200
# The languages that write "3rd" as "3.".
DOTTED_ORDINALS = {"bs", "cs", "da", "de", "et", "fi", "hr", "hu", "is", "lv", "nb", "no", "pl", "sk", "sl", "sr", "tr"}

_MAY_END_EARLY = regex.compile(r"[\p{Sentence_Terminal}…\u037e]\P{L}{0,40}+.", regex.DOTALL)
_LIST_MARKER = regex.compile(r"(?:\(\w{1,4}\)|\w{1,2}\)|\d{1,2}(?:\.\d{1,2}){0,4}\.(?=\s)|[-–—•·](?=\s))")
_CLAUSE_ENDS = {",", ";", ":", "，", "；", "、"}


def split_sentences(text: str, tokens: list[Token], lang: str, split: bool) -> Iterator[list[Token]]:
    """Yield the tokens of each sentence. Unless `split`, only a text that is too long is cut."""
    lang, cuts = bare_language(lang), {0, len(tokens)}
    if (split or len(tokens) > MAX_TOKENS) and _MAY_END_EARLY.search(text):
        starts = [token.start for token in tokens]
        for end in _sentence_ends(_masked(text, tokens), lang):
            cut = bisect_left(starts, end)
            # A closing tag stays with the sentence that it touches.
            while 0 < cut < len(tokens) and tokens[cut].kind is Kind.DECORATION and starts[cut] == tokens[cut - 1].end:
                cut += 1
            cuts.add(cut)
        if lang in DOTTED_ORDINALS:
            cuts = {cut for cut in cuts if not _follows_ordinal(tokens, cut)}
    for start, end in pairwise(sorted(cuts)):
        while end - start > MAX_TOKENS:
            limit = start + MAX_TOKENS
            cut = next((cut for cut in range(limit, start, -1) if tokens[cut - 1].text in _CLAUSE_ENDS), limit)
            yield tokens[start:cut]
            start = cut
        yield tokens[start:end]


def split_margins(text: str, tokens: list[Token]) -> tuple[list[Token], list[Token], list[Token]]:
    """Cut off a sentence's list marker and the decorations at its ends, which stay where they are."""
    start, end = 0, len(tokens)
    if marker := _LIST_MARKER.match(text, tokens[0].start):
        start = sum(token.end <= marker.end() for token in tokens)
    while start + 1 < end and tokens[start].kind is Kind.DECORATION and tokens[start].end < tokens[start + 1].start:
        start += 1
    while end - 1 > start and tokens[end - 1].kind is Kind.DECORATION and tokens[end - 2].end < tokens[end - 1].start:
        end -= 1
    return tokens[:start], tokens[start:end], tokens[end:]


def _follows_ordinal(tokens: list[Token], cut: int) -> bool:
    """Tell "der 2. Hund" from "mit der Nummer 2. Er", by the article or preposition before the number."""
    if not 3 <= cut < len(tokens):
        return False
    word, number, dot = (token.text for token in tokens[cut - 3 : cut])
    return dot == "." and number.isdecimal() and len(number) <= 2 and (word.islower() or len(word) <= 3)


def _masked(text: str, tokens: list[Token]) -> str:
    """Return a text of the same length in which no span can end a sentence."""
    parts, end = [], 0
    for token in tokens:
        shown = token.text
        if token.kind is Kind.DECORATION:
            shown = " " * len(shown)
        elif token.is_term:
            shown = regex.sub(r"\W", "x", text[token.start : token.end])
        elif token.kind is Kind.SPAN and not shown.isdecimal():
            shown = "0" * len(shown)
        parts += [" " * (token.start - end), shown]
        end = token.end
    return "".join(parts)


def _sentence_ends(text: str, lang: str) -> Iterator[int]:
    try:
        import sentencex
    except ImportError:
        raise UserError("splitting sentences needs a package that is missing: pip install sentencex") from None
    for sentence in sentencex.get_sentence_boundaries(lang, text)[:-1]:
        yield sentence["start_index"] + len(sentence["text"].rstrip())
