"""ICU's messages that choose among branches, such as `{n, plural, one {# dog} other {# dogs}}`."""

import re
from collections.abc import Iterator, Sequence
from itertools import accumulate

from .inline import Code, Role, Text, joined

# A choice that is nested deeper stays as it is, like any placeholder.
MAX_DEPTH = 8

_CHOICE = re.compile(r"\{\s*[\w.]+\s*,\s*(?P<kind>plural|selectordinal|select)\s*,(?:\s*offset:\s*\d+)?")
_BRANCH = re.compile(r"\s*=?[\w.-]+\s*(?=\{)")
_LAST_BRACE = re.compile(r"\s*\}")
_CHOICE_OR_COUNT = re.compile(f"{_CHOICE.pattern}|#")


def has_choice(text: Text) -> bool:
    return any(isinstance(part, str) and _CHOICE.search(part) for part in text)


class Message:
    """Gives up the message and each of its branches as `texts`. In each, a choice or a count stands for one word."""

    def __init__(self, text: Text) -> None:
        # Each character is one unit, and so is each code.
        self._units = [unit for part in text for unit in (part if isinstance(part, str) else [part])]
        self._string = "".join(unit if isinstance(unit, str) else "\0" for unit in self._units)
        self._closing_braces = _closing_braces(self._string)
        # What each of our own codes stands for: syntax, and the places of branches among the texts.
        self._meanings: dict[Code, list[str | int]] = {}
        self.texts: list[Text] = []
        self._add(0, len(self._string), counts=False, depth=0)

    def write(self, translations: Sequence[Text]) -> Text:
        """Return the message with these translations of its `texts`."""
        return joined(self._write(translations[0], translations))

    def _add(self, start: int, end: int, counts: bool, depth: int) -> int:
        """Add a range as a text, and return its place. Within a plural, # `counts`."""
        place, parts, position = len(self.texts), Text(), start
        self.texts.append([])
        while depth < MAX_DEPTH and (found := _CHOICE_OR_COUNT.search(self._string, position, end)):
            position = found.end()
            if found["kind"] and (branches := self._branches(found.end())):
                position = self._closing_braces[found.start()] + 1
                meaning: list[str | int] = []
                syntax = found.start()
                for first, last in branches:
                    inner = self._add(first, last, counts or found["kind"] != "select", depth + 1)
                    meaning += [self._string[syntax:first], inner]
                    syntax = last
                meaning.append(self._string[syntax:position])
            elif counts and not found["kind"]:
                meaning = ["#"]
            else:
                continue
            self._meanings[code := Code("", Role.WORD)] = meaning
            parts += [*self._units[start : found.start()], code]
            start = position
        self.texts[place] = joined(parts + self._units[start:end])
        return place

    def _branches(self, position: int) -> list[tuple[int, int]]:
        """Return the range within each branch's braces, or none unless the choice is well-formed."""
        branches = []
        while (name := _BRANCH.match(self._string, position)) and (last := self._closing_braces.get(name.end())):
            branches.append((name.end() + 1, last))
            position = last + 1
        whole = _LAST_BRACE.match(self._string, position) and all(_nests(self._units[a:b]) for a, b in branches)
        return branches if whole else []

    def _write(self, text: Text, translations: Sequence[Text]) -> Iterator[str | Code]:
        for part in text:
            for each in self._meanings.get(part, [part]) if isinstance(part, Code) else [part]:
                yield from self._write(translations[each], translations) if isinstance(each, int) else [each]


def _closing_braces(string: str) -> dict[int, int]:
    closing, opened = {}, []
    for brace in re.finditer("[{}]", string):
        if brace[0] == "{":
            opened.append(brace.start())
        elif opened:
            closing[opened.pop()] = brace.start()
    return closing


def _nests(text: Text) -> bool:
    """Return whether each pair of codes that starts or ends in a text lies wholly within it."""
    steps = ((code.role is Role.START) - (code.role is Role.END) for code in text if isinstance(code, Code))
    depths = [0, *accumulate(steps)]
    return min(depths) == depths[-1] == 0
