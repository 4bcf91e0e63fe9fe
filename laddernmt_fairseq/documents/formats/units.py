"""A message, a cue or a paragraph: text with codes, some of which keep their place."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice

from ..document import Document
from ..inline import Code, Role, Text, joined, prose
from .wrapping import LineBreak, to_width, unwrapped

_CONTROLS = re.compile(r"[\x00-\x1f\x7f\x85\u2028\u2029\ud800-\udfff]+")


@dataclass(frozen=True, eq=False)
class Markup(Code):
    """A code as a format reads it."""

    name: str = ""  # A start pairs with the end of the same name.
    fixed: bool = False  # It keeps its place, and the texts on its two sides are translated apart.
    inner: Document | None = None  # The code as a document, if it holds prose, as an image does.


def fixed(raw: str) -> Markup:
    return Markup(raw, Role.MARK, fixed=True)


def cut(source: str, pattern: re.Pattern[str], read: Callable[[re.Match[str]], str | Code]) -> Text:
    """Return a string as a text, with what `read` makes of each match."""
    text: Text = []
    end = 0
    for found in pattern.finditer(source):
        text += source[end : found.start()], read(found)
        end = found.end()
    return joined([*text, source[end:]])


class Unit:
    """A message, a cue or a paragraph. Each stretch between its fixed codes is a text, and is wrapped again.

    `render` writes the whole translation. The `ordered` codes may move, but they keep their order.
    """

    def __init__(
        self,
        text: Text,
        render: Callable[[Text], str],
        wrap: Callable[[Text, Text], Text] = to_width,
        ordered: Sequence[Code] = (),
    ) -> None:
        self._render, self._wrap, self._ordered = render, wrap, ordered
        self._stretches = [
            (stretch, joined(unwrapped(stretch)) if is_text else None) for stretch, is_text in _stretches(joined(text))
        ]
        self._inner = {part: part.inner for part in text if isinstance(part, Markup) and part.inner}
        self.texts = [given for _, given in self._stretches if given]
        self.texts += [text for inner in self._inner.values() for text in inner.texts]

    def write(self, translations: Sequence[Text]) -> str:
        rest = iter(translations)
        text: Text = []
        for stretch, given in self._stretches:
            translation = _cleaned(next(rest), given) if given else None
            text += self._wrap(translation, stretch) if translation and translation != given else stretch
        movable, in_order = set(self._ordered), iter(self._ordered)
        text = [next(in_order) if part in movable else part for part in text]
        new: dict[str | Code, Code] = {
            code: replace(code, raw=inner.write(list(islice(rest, len(inner.texts)))))
            for code, inner in self._inner.items()
        }
        return self._render(joined(new.get(part, part) for part in text))


def _stretches(text: Text) -> Iterator[tuple[Text, bool]]:
    """Cut a text at its fixed codes, and at the space round them. Say of each stretch whether it has words."""
    start = 0
    for end in [*_fixed_places(text), len(text)]:
        before, words, after = _trimmed(text[start:end])
        yield before, False
        yield words, any(map(str.isalnum, prose(words)))
        yield after + text[end : end + 1], False
        start = end + 1


def _fixed_places(text: Text) -> Iterator[int]:
    """Find the fixed codes, the pairs round them, and the starts and ends that have no partner."""
    starts: list[tuple[int, str]] = []
    for place, part in enumerate(text):
        if not isinstance(part, Markup):
            continue
        if part.role is Role.START and not part.fixed:
            starts.append((place, part.name))
        elif part.role is Role.END and not part.fixed and starts and starts[-1][1] == part.name:
            starts.pop()
        elif part.role is Role.END or part.fixed:
            yield from (start for start, _ in starts)
            yield place
            starts = []
    yield from (start for start, _ in starts)


def _trimmed(text: Text) -> tuple[Text, Text, Text]:
    """Return the space that starts a text, what follows it, and the space that ends it."""
    filled = [place for place, part in enumerate(text) if not is_space(part)]
    if not filled:
        return text, [], []
    before, words, after = text[: filled[0]], text[filled[0] : filled[-1] + 1], text[filled[-1] + 1 :]
    if isinstance(first := words[0], str):
        words[0] = first.lstrip()
        before.append(first[: -len(first.lstrip())])
    if isinstance(last := words[-1], str):
        words[-1] = last.rstrip()
        after.insert(0, last[len(last.rstrip()) :])
    return before, words, after


def _cleaned(translation: Text, source: Text) -> Text:
    """Return a translation without the outer space, line ends and other control characters that a model made up."""
    if not _CONTROLS.search(prose(source)):
        translation = [_CONTROLS.sub(" ", part) if isinstance(part, str) else part for part in translation]
    return _trimmed(joined(translation))[1]


def is_space(part: str | Code) -> bool:
    return part.isspace() if isinstance(part, str) else isinstance(part, LineBreak)
