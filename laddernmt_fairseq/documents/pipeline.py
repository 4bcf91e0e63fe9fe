"""From lines and whole files to their translations, with the same guarantees on every engine."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache, partial
from itertools import chain, islice
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

import regex

from ..base.direction import Direction
from ..files.windows import WINDOW_LINES
from ..subwords.symbols import UNK
from . import formats
from .document import Document, Malformed
from .inline import Text, prose
from .lexicon import Lexicon
from .marks import may_need_mending
from .model import Encoded, Model, Request, by_pass
from .spans import OBJECT
from .spelling import Spelling
from .trust import Evidence, Inspector, round_trip_scores

if TYPE_CHECKING:
    from .texts import TextTranslator

Item = TypeVar("Item")
Result = TypeVar("Result")
# For each of some texts, its translation after each pass and the evidence on it. Reading it waits for the model.
Translated = Iterator[tuple[list[Text], Evidence]]

_LONGEST_PLAIN = 1000
_PARTS_AHEAD = 8
# So much of a document's text is quoted in a warning.
_QUOTED_CHARACTERS = 40
# Each becomes a space, so that a line's translation is one line.
_BREAKS = regex.compile(r"[\p{Cc}\p{Cs}\u2028\u2029--[\t]]", regex.VERSION1)


@dataclass(frozen=True)
class Translation:
    """The result for one line, or for one document."""

    text: str
    # From 0 to 1: how much of it comes back when the model translates its own output back. A one-way model has None.
    score: float | None
    # The text of the first pass, and then that of each refinement. The last is `text`.
    drafts: list[str]
    # Each is a reason not to trust it.
    warnings: list[str] = field(default_factory=list)


class Outcome(NamedTuple):
    """The drafts of a line or a document, and the evidence on each of its texts."""

    drafts: list[Any]
    evidence: list[Evidence]


class Pipeline:
    """Translates in one direction. Threads may share it."""

    def __init__(self, model: Model, reverse: Model | None) -> None:
        self.model, self._reverse = model, reverse
        self._spelling, self._lexicons = Spelling(model.source), (Lexicon(model), Lexicon(reverse))
        self._inspector = Inspector(model, *self._lexicons, self._spelling)
        # Each is made at its first use, for a quick start.
        self._plain_sentence = cache(self._spelling.plain_sentence)
        self._texts = cache(self._text_translator)

    def translate(self, sources: list[str], request: Request) -> Iterator[Outcome]:
        """Translate lines, or documents of the request's format. The model works on while the first are read."""
        self.model.check(request.decoding)
        if request.format == "text":
            lines = self._in_parts(self._begin_lines, sources, request, len(sources))
            return (Outcome(list(map(prose, drafts)), [evidence]) for drafts, evidence in lines)
        direction = Direction(self.model.source.code, self.model.target.code)
        documents = list(_by_row(partial(formats.read, request.format, direction=direction), sources))
        texts = [text for document in documents for text in document.texts]
        # The work on a text takes far more memory than its translation.
        translated = self._in_parts(self._begin_texts, texts, request, WINDOW_LINES)

        def write(document: Document) -> Outcome:
            own = list(islice(translated, len(document.texts)))
            drafts = list(map(document.write, by_pass([drafts for drafts, _ in own])))
            return Outcome(drafts, [evidence for _, evidence in own])

        return _by_row(write, documents)

    def results(self, outcomes: Sequence[Outcome]) -> list[Translation]:
        """Add the scores and the warnings."""
        groups = [outcome.evidence for outcome in outcomes]
        scores = round_trip_scores(groups, self._reverse) if self._reverse else [None] * len(groups)
        return [
            Translation(drafts[-1], score, drafts, list(self._warnings(evidence)))
            for (drafts, evidence), score in zip(outcomes, scores, strict=True)
        ]

    def count_doubtful(self, outcome: Outcome) -> int:
        """Return how many of an outcome's texts have a warning. That is far quicker than `results`."""
        return sum(map(self._inspector.is_doubtful, outcome.evidence))

    def _text_translator(self) -> "TextTranslator":
        from .texts import TextTranslator  # Its patterns take a while to compile, and plain sentences need none.

        return TextTranslator(self.model, *self._lexicons, self._spelling)

    def _warnings(self, texts: list[Evidence]) -> Iterator[str]:
        """Where there are several texts, each warning starts with the first words of its own."""
        for text in texts:
            for warning in self._inspector.warnings(text):
                start = " ".join(text.source.replace(OBJECT, "…").split())[:_QUOTED_CHARACTERS]
                yield f'"{start}": {warning}' if len(texts) > 1 else warning

    def _in_parts(
        self, begin: Callable[[list[Item], Request], Translated], items: list[Item], request: Request, most: int
    ) -> Translated:
        """Translate at `most` so many items at a time.

        A model that translates in the background takes its own size of part. It has the next parts already, while this
        thread finishes one.
        """
        size, ahead = (own, _PARTS_AHEAD) if (own := self.model.part_size) else (most, 0)
        if len(items) <= size:
            return begin(items, request)
        return _read_behind(
            (begin(items[start : start + size], request) for start in range(0, len(items), size)), ahead
        )

    def _begin_lines(self, lines: list[str], request: Request) -> Translated:
        return self._begin(lines, self._encode_plain(lines, request), lambda row: _as_text(lines[row]), request)

    def _begin_texts(self, texts: list[Text], request: Request) -> Translated:
        # Only a text without codes that ends like a sentence can be plain.
        lines = [prose(text) if len(text) == 1 and prose(text).endswith(".") else "" for text in texts]
        plain = self._encode_plain(lines, request) if request.protect else {}
        return self._begin(lines, plain, texts.__getitem__, request)

    def _begin(
        self, lines: list[str], plain: dict[int, Encoded], text_at: Callable[[int], Text], request: Request
    ) -> Translated:
        """Send the `plain` rows straight to the engine, and the others through the handling of text.

        In most text, most rows are plain. One whose translation has odd punctuation takes the other way after all.
        """

        # Unquoted, this annotation would be built at each call, which is slow.
        def begin_texts(rows: list[int]) -> "Iterable[tuple[int, tuple[list[Text], Evidence]]]":
            return zip(rows, self._texts().translate([*map(text_at, rows)], request), strict=True) if rows else []

        found = self.model.drafts(list(plain.values()), request.decoding) if plain else []
        others = begin_texts([row for row in range(len(lines)) if row not in plain])

        def finish() -> Translated:
            drafts = dict(zip(plain, found, strict=True))
            odd = begin_texts([row for row in drafts if request.protect and may_need_mending(drafts[row][-1])])
            handled = dict(chain(others, odd))
            for row, line in enumerate(lines):
                yield handled.get(row) or ([[text] for text in drafts[row]], Evidence([(line, drafts[row][-1])], line))

        return finish()

    def _encode_plain(self, lines: list[str], request: Request) -> dict[int, Encoded]:
        if request.glossary:
            return {}
        encode = self.model.encode
        if not (request.protect or request.split):
            return dict(enumerate(map(encode, lines)))
        is_plain, plain = self._plain_sentence().fullmatch, {}
        for row, line in enumerate(lines):
            pieces = encode(line) if len(line) <= _LONGEST_PLAIN and is_plain(line) else []
            if len(pieces) == 1 and UNK not in pieces[0]:
                plain[row] = pieces
        return plain


def _read_behind(parts: Iterator[Translated], ahead: int) -> Translated:
    """Chain the parts, but begin so many more before reading each."""
    begun = deque(islice(parts, ahead))
    for part in parts:
        begun.append(part)
        yield from begun.popleft()
    while begun:
        yield from begun.popleft()


def _by_row(work: Callable[[Item], Result], items: list[Item]) -> Iterator[Result]:
    """Like `map`, but say which document is malformed."""
    for row, item in enumerate(items):
        try:
            yield work(item)
        except Malformed as error:
            error.row = row
            raise


def _as_text(line: str) -> Text:
    """A line from `open` still has its end, and the first may have a byte order mark. A blank one becomes empty."""
    line = line.lstrip("\ufeff").rstrip("\r\n")
    line = line if line.isprintable() else _BREAKS.sub(" ", line)
    return [line] if line.strip(" \t\u00a0\u00ad\u200b\u2060\ufeff").strip() else []
