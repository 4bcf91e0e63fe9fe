"""Rewriting capitals and typography in the plain form that a model trained on."""

import re
import unicodedata
from functools import lru_cache

from ..base.languages import bare_language
from ..subwords.codec import Side
from ..subwords.symbols import FIRST_WORD, UNK
from .spans import Kind, Token

_PLAIN_MARKS = (
    dict.fromkeys("‘’‚‛‹›´ʼ", "'")
    | dict.fromkeys("“”„‟«»", '"')
    | dict.fromkeys("‐‑‒–—―", "-")
    | dict.fromkeys("。।॥۔։።", ".")
    | {"、": ",", "،": ",", "؟": "?"}
)
_INVISIBLE = dict.fromkeys(map(ord, "\u00ad\u200b\u2060\ufeff"))
# Text in these languages has marks of its own, which are the plain ones there.
_OWN_MARKS = {"am", "ar", "bn", "cmn", "fa", "hi", "hy", "ja", "jpn", "ne", "pa", "ps", "ur", "yue", "zh", "zho"}
_CAPITAL_NOUNS = {"de", "deu", "ger", "lb"}
# In running text, a shorter word in capitals is an acronym.
_SHORT = 4
# In a language with capital nouns, a word that is this common in lower case is taken for no noun.
_FUNCTION_WORDS = 60
# On average, the pieces of a word that the model never saw have fewer letters than this.
_LETTERS_OF_KNOWN_PIECES = 3
# In a text of a language that the vocabulary never saw, nearly always fewer than this.
_LETTERS_OF_FITTING_PIECES = 2.6
_CACHED_WORDS = 50_000
# Up to this many words without a full stop are a heading or a label, and the translation gets none either.
LABEL_WORDS = 5


class Spelling:
    """What one language's vocabulary says about how its words are usually written."""

    def __init__(self, side: Side) -> None:
        self._side, self._lang = side, bare_language(side.code)
        self._alphabet = frozenset(side.vocabulary.to_text(range(FIRST_WORD, len(side.vocabulary.symbols))))
        self._cost = lru_cache(_CACHED_WORDS)(self._count_pieces)
        # In a title, words up to this long may stay in lower case.
        self._minor_word = 1 if self._lang in _CAPITAL_NOUNS else 4

    def plain_sentence(self) -> re.Pattern[str]:
        """Return a quick test for lines that `show` would not change: one sentence in plain spelling, with no span."""
        letters = {char for char in self._alphabet if char.isalpha() and char == self.plain(char)}
        upper, lower = set(filter(str.isupper, letters)), set(filter(str.islower, letters))
        marks = {mark for mark in self._alphabet & set(",';，、") if mark == self.plain(mark)}
        small, capital = _any_of(letters - upper | marks | {" "}), _any_of(upper)
        # A stretch without capitals. Two hyphens may begin a command's flag.
        stretch = f"{small}+(?:-{small}+)*" if "-" in self._alphabet else f"{small}+"
        no_title = f"(?=.*? {_any_of(lower)}{{{self._minor_word + 1}}})"
        hyphen = "-?" * ("-" in self._alphabet)
        more_capitals = f"{no_title}(?:{hyphen}(?:{capital}(?:-{capital})?{hyphen}){stretch})+"
        stop = _any_of({mark for mark in self._alphabet & set(".。") if mark == self.plain(mark)})
        no_label = rf"(?:.*{stop}$|(?:\S+ +){{{LABEL_WORDS}}}.*\w$)"
        no_quotation = "(?!.* ')"
        words = f"(?:{_any_of(letters - lower)}{stretch}|{more_capitals})"
        no_second_final_mark = "(?<![,;])(?<![,;] )"
        return re.compile(f"(?={no_label}){no_quotation}{words}{no_second_final_mark}{stop}?")

    def plain(self, text: str) -> str:
        """Return a word or a mark without ligatures, curls and the like."""
        if text.isascii() or (self._lang in _OWN_MARKS and text in self._alphabet):
            return text
        if self._alphabet.issuperset(composed := unicodedata.normalize("NFC", text)) and not _is_fancy(composed):
            return composed
        return plain_form(text)

    def knows(self, text: str) -> bool:
        """Return whether the model saw each of the characters. A lone letter need not have been a word."""
        return self._alphabet.issuperset(text) and (len(text) == 1 or not self._cost(text)[0])

    def is_word(self, word: str) -> bool:
        """Return whether a word, as it is or in lower case, is one token."""
        return any(self._cost(form)[:2] == (False, 1) for form in (word, word.lower()))

    def is_unknown(self, word: str) -> bool:
        """Return whether the vocabulary must spell a word out in short pieces, whatever its case."""
        forms = dict.fromkeys([word, word.lower(), word.capitalize()])
        return all(
            unknown or (pieces > 2 and len(word) < _LETTERS_OF_KNOWN_PIECES * pieces)
            for unknown, pieces, _ in map(self._cost, map(self.plain, forms))
        )

    def fits(self, words: list[str]) -> bool:
        """Return whether the vocabulary has most of some words whole, or at least cuts them into long pieces."""
        pieces = sum(min(self._cost(word)[1], self._cost(word.lower())[1]) for word in words)
        letters = sum(map(len, words))
        return letters >= _LETTERS_OF_FITTING_PIECES * pieces or 2 * sum(map(self.is_word, words)) > len(words)

    def as_one_token(self, word: str) -> str:
        """Return a word in lower case if the vocabulary has it whole only so."""
        return word.lower() if self._cost(word)[:2] != (False, 1) and self.is_word(word) else word

    def within_sentence(self, text: str) -> str:
        """Return a sentence with its first word in the case that it would have further on."""
        first = re.match(r"[^\W\d_]+", text)
        if not (first and first[0].istitle()):
            return text
        return self._usual(first[0], keep_names=True) + text[first.end() :]

    def show(self, tokens: list[Token]) -> bool:
        """Set how the model sees the words and marks of a sentence, and return whether it is all in capitals."""
        for token in tokens:
            if token.kind in (Kind.WORD, Kind.PUNCTUATION):
                token.shown = self.plain(token.text.removeprefix("\\"))
        words = [token for token in tokens if token.kind in (Kind.WORD, Kind.TERM) and token.shown]
        texts = [word.shown for word in words]
        capitals = self._is_in_capitals(texts)
        if capitals or self._is_title(texts):
            for word in words:
                if capitals or not (len(word.shown) > 1 and word.shown.isupper()):
                    word.shown = self._usual(word.shown, keep_names=not capitals)
        else:
            self._lower_emphasis(words)
        first = next((token for token in tokens if token.kind not in (Kind.PUNCTUATION, Kind.DECORATION)), None)
        if first and first.shown.islower():
            capital = first.shown[0].upper() + first.shown[1:]
            unknown, pieces, _ = self._cost(capital)
            if not unknown and (capitals or first.text[0].isupper() or pieces <= self._cost(first.shown)[1]):
                first.shown = capital
        elif first and first.shown and not self.knows(first.shown):
            first.shown = self.as_one_token(first.shown)
        return capitals

    def _is_in_capitals(self, words: list[str]) -> bool:
        """One word in capitals is an acronym, unless the model knows it in another case."""
        if not (words and all(word.replace("ß", "").isupper() for word in words)):
            return False
        return len(words) > 1 or (len(words[0]) > 1 and self._is_known_word(self._usual(words[0], keep_names=False)))

    def _is_known_word(self, word: str) -> bool:
        return not word.isupper() and self._cost(word)[1] <= 1 + len(word) // 6

    def _is_title(self, words: list[str]) -> bool:
        if not all(word[0].isupper() or word[0].islower() for word in words):
            return False
        lower = [word for word in words if word[0].islower()]
        capitalised = sum(word[0].isupper() for word in words)
        return capitalised > max(1, 2 * len(lower)) and all(len(word) <= self._minor_word for word in lower)

    def _lower_emphasis(self, words: list[Token]) -> None:
        """Lower the capitals of known words, if they are long or stand beside other capitals. Keep rare acronyms."""
        upper = [False, *(len(word.shown) > 1 and word.shown.isupper() for word in words), False]
        for place, word in enumerate(words, start=1):
            if upper[place] and (len(word.shown) >= _SHORT or upper[place - 1] or upper[place + 1]):
                usual = self._usual(word.shown, keep_names=False)
                if self._is_known_word(usual):
                    word.shown, word.capitals = usual, True
            if upper[place] and not word.capitals and self._cost(word.shown)[1] > 1:
                word.kind, word.shown = Kind.SPAN, ""

    def _usual(self, word: str, keep_names: bool) -> str:
        """Return the case in which the vocabulary cuts a word into the fewest pieces."""
        if self._lang == "tr":
            word = word[0] + word[1:].replace("I", "ı").replace("İ", "i")
            lower = word.replace("I", "ı").replace("İ", "i").lower()
        else:
            lower = word.lower()
        if (self._lang, lower) == ("en", "i"):
            return "I"
        forms = [lower, word[0] + lower[1:]]
        _, pieces, rank = self._cost(lower)
        if self._lang in _CAPITAL_NOUNS and (pieces > 1 or rank > _FUNCTION_WORDS):
            forms.reverse()
        elif keep_names and pieces > 2:
            return word
        if "ss" in lower and word.isupper():
            forms += [form.replace("ss", "ß") for form in forms]
        if self._cost(word)[1] == 1:
            forms.append(word)
        return min(forms, key=lambda form: self._cost(form)[:2])

    def _count_pieces(self, word: str) -> tuple[bool, int, int]:
        """Return whether a piece is unknown, the number of pieces, and the rank of the rarest."""
        ids = self._side.ids(word)
        return UNK in ids, len(ids), max(ids, default=0)


def plain_form(text: str) -> str:
    """Return a word or a mark in plain typography, whatever the model."""
    if text.isascii():
        return text
    return _PLAIN_MARKS.get(text) or unicodedata.normalize("NFKC", text.translate(_INVISIBLE))


def is_acronym(word: str) -> bool:
    return word.isupper() and len(word) <= _SHORT


def upper_case(text: str, lang: str) -> str:
    return (text.replace("i", "İ") if bare_language(lang) == "tr" else text).upper()


def _is_fancy(text: str) -> bool:
    """Ligatures and wide letters are, but not what other scripts are usually written in, such as Thai's "ำ"."""
    return text in _PLAIN_MARKS or any(char >= "\ufb00" or char == "…" for char in text)


def _any_of(characters: set[str]) -> str:
    return f"[{re.escape(''.join(sorted(characters)))}]" if characters else r"[^\s\S]"
