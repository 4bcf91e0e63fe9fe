"""The & that marks a menu item's key, as in "&Open" and "E&xit"."""

from collections.abc import Callable

import regex

from .inline import Text, prose
from .spans import Kind, Token, find_tokens

# A longer text is no label of a menu or a button.
MAX_CHARACTERS = 150

_MARKED_WORD = regex.compile(
    r"(?P<before>\p{L}*)(?<!&)(?P<mark>&)(?!(?:amp|nbsp|quot|[lg]t)\b)(?P<after>\p{L}+|(?<!\S&)\d)"
)


def take_accelerator(text: Text, is_word: Callable[[str], bool]) -> tuple[Text, str]:
    """Return the text without its accelerator's mark, and the marked letter. Without one, that letter is empty."""
    if "&" not in (whole := prose(text)) or len(whole) > MAX_CHARACTERS:
        return text, ""
    marks = [
        (place, part, found)
        for place, part in enumerate(text)
        if isinstance(part, str)
        for found in _MARKED_WORD.finditer(part)
        if _is_accelerator(found, is_word)
    ]
    if len(marks) != 1:
        return text, ""
    place, part, found = marks[0]
    return _with_part(text, place, part[: found.start("mark")] + part[found.end("mark") :]), found["after"][0]


def put_accelerator(text: Text, letter: str) -> Text:
    """Mark the same letter in a translation, so that the key stays, or else its first letter."""
    choices = [
        (_rank(token, offset, letter), place, token.start + offset, part)
        for place, part in enumerate(text)
        if isinstance(part, str)
        for token in find_tokens(part)
        for offset, char in enumerate(token.text)
        if char.isalpha() or char == letter
    ]
    if not choices:
        return [*text, f"(&{letter})"]
    *_, place, offset, part = min(choices)
    return _with_part(text, place, f"{part[:offset]}&{part[offset:]}")


def _rank(token: Token, offset: int, letter: str) -> tuple[bool, bool, bool]:
    """A word is better than a span such as a placeholder, the same letter than another, and a word's start is best."""
    return token.kind is not Kind.WORD and letter.isalpha(), token.text[offset].lower() != letter.lower(), offset > 0


def _is_accelerator(found: "regex.Match[str]", is_word: Callable[[str], bool]) -> bool:
    """Tell the mark from the "and" of "R&D" or "rock&roll", and from a part of a link or an entity."""
    before, after = found["before"], found["after"]
    if before and (after[0].isupper() or all(len(word) > 2 and is_word(word) for word in (before, after))):
        return False
    return any(token.start == found.start("mark") and token.text == "&" for token in find_tokens(found.string))


def _with_part(text: Text, place: int, part: str) -> Text:
    return [*text[:place], part, *text[place + 1 :]]
