"""Rewriting capitals and typography in the plain form that a model trained on."""

import unicodedata
from functools import lru_cache

from .codec import Codec
from .languages import bare_language
from .spans import Kind, Token
from .symbols import FIRST_WORD, UNK
from .vocabulary import Vocabulary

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
# In a title, words shorter than this may stay in lower case. In running text, such capitals are an acronym.
_SHORT = 4
# In a language with capital nouns, a word that is this common in lower case is taken for no noun.
_FUNCTION_WORDS = 60
_CACHED_WORDS = 50_000
# Up to this many words without a full stop are a heading or a label, and the translation gets none either.
LABEL_WORDS = 5


class Spelling:
    """What one language's vocabulary says about how its words are usually written."""

    def __init__(self, codec: Codec, vocabulary: Vocabulary, lang: str) -> None:
        self._codec, self._vocabulary, self._lang = codec, vocabulary, bare_language(lang)
        self._alphabet = frozenset("".join(vocabulary.to_text(range(FIRST_WORD, len(vocabulary.symbols)))))
        letters = (char for char in self._alphabet if char.isalpha() and char == self.plain(char))
        self._ordinary = frozenset(letters) | (self._alphabet & set(",'-")) | {" "}
        self._cost = lru_cache(_CACHED_WORDS)(self._count_pieces)

    def is_ordinary(self, line: str) -> bool:
        """Return whether a line is surely one sentence with no span, in the usual case and typography. It is quick."""
        body = line.removesuffix(".")
        if not (self._ordinary.issuperset(body) and body[:1].isupper()) or "--" in body:
            return False
        if body == line and len(line.split()) <= LABEL_WORDS:
            return False
        if body[1:].islower():
            return True
        words = body.split()
        in_lower_case = max(map(len, filter(str.islower, words)), default=0)
        return in_lower_case >= _SHORT + 2 and max(map(len, filter(str.isupper, words)), default=0) <= 1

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

    def show(self, tokens: list[Token]) -> bool:
        """Set how the model sees the words and marks of a sentence, and return whether it is all in capitals."""
        for token in tokens:
            if token.kind in (Kind.WORD, Kind.PUNCTUATION):
                token.shown = self.plain(token.text)
        words = [token for token in tokens if token.kind in (Kind.WORD, Kind.TERM) and token.shown]
        texts = [word.shown for word in words]
        capitals = "".join(texts).replace("ß", "").isupper() and sum(map(len, texts)) > 1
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
        return capitals

    def _is_title(self, words: list[str]) -> bool:
        lower = [word for word in words if word[0].islower()]
        longest = 1 if self._lang in _CAPITAL_NOUNS else _SHORT
        capitalised = sum(word[0].isupper() for word in words)
        return capitalised > max(1, 2 * len(lower)) and all(len(word) <= longest for word in lower)

    def _lower_emphasis(self, words: list[Token]) -> None:
        """Lower the capitals of known words, if they are long or stand beside other capitals. Keep rare acronyms."""
        upper = [False, *(len(word.shown) > 1 and word.shown.isupper() for word in words), False]
        for place, word in enumerate(words, start=1):
            if upper[place] and (len(word.shown) >= _SHORT or upper[place - 1] or upper[place + 1]):
                usual = self._usual(word.shown, keep_names=False)
                if usual != word.shown and self._cost(usual)[1] <= 1 + len(usual) // 6:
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
        *ids, _ = self._vocabulary.to_ids(self._codec.subwords(word))
        return UNK in ids, len(ids), max(ids, default=0)


def plain_form(text: str) -> str:
    """Return a word or a mark in plain typography, whatever the model."""
    if text.isascii():
        return text
    return _PLAIN_MARKS.get(text) or unicodedata.normalize("NFKC", text.translate(_INVISIBLE))


def upper_case(text: str, lang: str) -> str:
    return (text.replace("i", "İ") if bare_language(lang) == "tr" else text).upper()


def _is_fancy(text: str) -> bool:
    """Ligatures and wide letters are, but not what other scripts are usually written in, such as Thai's "ำ"."""
    return text in _PLAIN_MARKS or any(char >= "\ufb00" or char == "…" for char in text)
