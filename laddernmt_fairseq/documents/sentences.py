"""Finding the sentences of a text, and joining their translations."""

from bisect import bisect_left
from collections.abc import Iterable, Iterator
from itertools import pairwise

import regex

from ..base.errors import UserError
from ..base.languages import bare_language
from .spans import Kind, Token
from .spelling import LABEL_WORDS

# A sentence's words are aligned in quadratic time, and no model has seen a longer one.
MAX_TOKENS = 200
# The languages that write "3rd" as "3.".
DOTTED_ORDINALS = {"bs", "cs", "da", "de", "et", "fi", "hr", "hu", "is", "lv", "nb", "no", "pl", "sk", "sl", "sr", "tr"}

_MAY_END_EARLY = regex.compile(r"[\p{Sentence_Terminal}…]\P{L}{0,40}?[\p{L}\p{N}\p{S}]")
_LIST_MARKER = regex.compile(r"\(\w{1,4}\)|\w{1,2}\)|\d{1,2}(?:\.\d{1,2}){0,4}\.(?=\s)|[-–—•·](?=\s)|…|\.{3}")
CLAUSE_ENDS = set(",;:，；、")
_STOPS = set(".!?…。！？")
_DASHES = set("-–—")
_QUOTES, _BRACKETS = set('"“”„«»「」『』'), set("()")
_ENCLOSING = _QUOTES | _BRACKETS
# As a string of a program spells it.
_LINE_BREAK = r"\n"
_CELL_BREAK = regex.compile(r"[\t-\r\x85\u2028\u2029]")
# In German, one of these stands before an ordinal number.
_GERMAN_DETERMINER = regex.compile(
    r"(?i:d(?:e[mnrs]|ie|as)|[ai][mn]s?|(?:vo|zu|bei)[mr]|(?:[dkms]?ein|ihr|unser|eue?r|dies|jed|der|dess)(?:e[mnrs]?)?"
    r"|als|und|oder|bis|ab|seit)|\p{Lu}\p{Ll}+s"
)
# And none of these follows one, while they often open a sentence.
_GERMAN_OPENER = regex.compile(
    r"D(?:e[mnrs]|ie|as|ann?|ort|och|u)|(?:[DKMS]ein|Ein|Ihr|Dies)(?:e[mnrs]?)?|E[rs]|Sie|Ich|Wir|[AI][mn]|Aber|Und"
)
# After "7 p.m.", a day or a time zone goes on with the sentence.
_OPENS_SENTENCE = regex.compile(r"(?!\w+day|Eastern|Central|Pacific)\p{Lu}\p{Ll}*")
_UNSPACED_LETTER = r"[\p{Han}\p{Hiragana}\p{Katakana}]"
# Bounded, so that a long row of dashes takes linear time.
_MARKS = r"\p{P}{0,8}"
_NEEDS_NO_SPACE = regex.compile(
    rf"(?<=[。！？，；]{_MARKS})\n|(?<={_UNSPACED_LETTER}{_MARKS})\n(?={_MARKS}{_UNSPACED_LETTER})"
)


def join_pieces(texts: Iterable[str]) -> str:
    """Join the translations of a line's pieces, with spaces where the script has them."""
    return _NEEDS_NO_SPACE.sub("", "\n".join(filter(None, texts))).replace("\n", " ")


def split_cells(text: str, tokens: list[Token]) -> list[list[Token]]:
    """Return the tokens of each stretch between tabs and line breaks."""
    if text.isprintable():
        return [tokens]
    gaps = enumerate(pairwise(tokens), start=1)
    cuts = [place for place, (before, after) in gaps if _CELL_BREAK.search(text, before.end, after.start)]
    return [tokens[start:end] for start, end in pairwise([0, *cuts, len(tokens)])]


def split_sentences(text: str, tokens: list[Token], lang: str, split: bool) -> Iterator[list[Token]]:
    """Yield the tokens of each sentence. Unless `split`, only a text that is too long is cut."""
    if not tokens:
        return
    cuts = {0, len(tokens)}
    if split and text.find(_LINE_BREAK, tokens[0].start, tokens[-1].end) >= 0:
        cuts.update(place + side for place, token in enumerate(tokens) if token.text == _LINE_BREAK for side in (0, 1))
    if split and text.find(": ", tokens[0].start, tokens[-1].end) >= 0:
        cuts.update(_after_colons(tokens))
    if (split or len(tokens) > MAX_TOKENS) and _MAY_END_EARLY.search(text, tokens[0].start, tokens[-1].end):
        cuts.update(_sentence_starts(text, tokens, bare_language(lang)))
    for start, end in pairwise(sorted(cuts)):
        while end - start > MAX_TOKENS:
            limit = start + MAX_TOKENS
            cut = next((cut for cut in range(limit, start, -1) if tokens[cut - 1].text in CLAUSE_ENDS), limit)
            yield tokens[start:cut]
            start = cut
        yield tokens[start:end]


def split_margins(text: str, tokens: list[Token]) -> tuple[list[Token], list[Token], list[Token]]:
    """Cut off what stays at a sentence's ends: a list marker, loose decorations, and marks round all of it."""
    start, end = 0, len(tokens)
    if marker := _LIST_MARKER.match(text, tokens[0].start):
        start = sum(token.end <= marker.end() for token in tokens)
    while start + 1 < end and tokens[start].kind is Kind.DECORATION and tokens[start].end < tokens[start + 1].start:
        start += 1
    while end - 1 > start and _is_loose_at_end(tokens, end):
        end -= 1
    for marks in _QUOTES, _BRACKETS:
        places = {place for place in range(start, end) if tokens[place].text in marks}
        if places <= {start, end - 1} and end - start > 2:
            start, end = start + (start in places), end - (end - 1 in places)
    return tokens[:start], tokens[start:end], tokens[end:]


def _is_loose_at_end(tokens: list[Token], end: int) -> bool:
    """Return whether the last token is a dash, or a decoration of no word, as a footnote's mark after a stop."""
    last, is_spaced = tokens[end - 1], tokens[end - 2].end < tokens[end - 1].start
    if last.kind is not Kind.DECORATION:
        return last.text in _DASHES and (is_spaced or last.text == "—")
    backwards = (tokens[place] for place in reversed(range(end)))
    before = (token.text for token in backwards if token.kind is not Kind.DECORATION and token.text not in _ENCLOSING)
    return is_spaced or next(before, "") in _STOPS


def _after_colons(tokens: list[Token]) -> Iterator[int]:
    """Yield the place after each colon that ends a label, as in "Note: ...", or stands beside a span."""
    depth = start = 0
    for place, (token, following) in enumerate(pairwise(tokens), start=1):
        depth += (token.text == "(") - (token.text == ")")
        if token.text == ":" and token.end < following.start and depth <= 0 and following.text not in _QUOTES:
            beside_span = Kind.SPAN in (tokens[max(place - 2, 0)].kind, following.kind)
            if beside_span or sum(each.kind is Kind.WORD for each in tokens[start:place]) <= LABEL_WORDS:
                yield place
        start = place if token.text == ":" or token.text in _STOPS else start


def _sentence_starts(text: str, tokens: list[Token], lang: str) -> Iterator[int]:
    try:
        import sentencex
    except ImportError:
        raise UserError("splitting sentences needs a package that is missing: pip install sentencex") from None
    starts, offset = [token.start for token in tokens], tokens[0].start
    for sentence in sentencex.get_sentence_boundaries(lang, _masked(text, tokens))[:-1]:
        first = cut = bisect_left(starts, offset + sentence["start_index"] + len(sentence["text"].rstrip()))
        while 0 < cut < len(tokens) and starts[cut] == tokens[cut - 1].end and _may_close(tokens, cut):
            cut += 1
        if 0 < cut < len(tokens):
            # As in: "Stop!" he said.
            goes_on = tokens[cut].text[0].islower() and (cut > first or tokens[first - 1].text in "!?")
            if not (goes_on or (lang in DOTTED_ORDINALS and _follows_ordinal(tokens, cut, lang))):
                yield cut


def _may_close(tokens: list[Token], place: int) -> bool:
    """Return whether a token that touches a sentence's end belongs to it, as a closing quote or tag does."""
    token = tokens[place]
    if token.text in "“「『(" and place + 1 < len(tokens) and token.end == tokens[place + 1].start:
        return False
    return token.kind is Kind.DECORATION or token.text in _ENCLOSING


def _follows_ordinal(tokens: list[Token], cut: int, lang: str) -> bool:
    """Tell "der 2. Hund" from "mit der Nummer 2. Er", by the words beside the number."""
    if cut < 3:
        return False
    word, number, dot = (token.text for token in tokens[cut - 3 : cut])
    if lang == "de":
        leads = bool(_GERMAN_DETERMINER.fullmatch(word)) and not _GERMAN_OPENER.fullmatch(tokens[cut].text)
    else:
        leads = word.isalpha() and (word.islower() or len(word) <= 3)
    return leads and dot == "." and number.isdecimal() and len(number) <= 3


def _masked(text: str, tokens: list[Token]) -> str:
    """Return a text of the same length, in which no span can end a sentence and no quotation can hide an end."""
    parts, end = [], tokens[0].start
    for place, token in enumerate(tokens, start=1):
        shown = token.text
        if token.is_term:
            shown = regex.sub(r"\W", "x", text[token.start : token.end])
        elif token.kind is Kind.DECORATION or shown in _ENCLOSING:
            shown = " " * len(shown)
        elif token.kind is Kind.SPAN and not shown.isdecimal():
            ends_sentence = shown[-1] == "." and place < len(tokens) and _OPENS_SENTENCE.fullmatch(tokens[place].text)
            shown = "x" * (len(shown) - 1) + "." if ends_sentence else "0" * len(shown)
        parts += [" " * (token.start - end), shown]
        end = token.end
    return "".join(parts)
