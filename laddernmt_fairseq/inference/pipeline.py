"""From lines as people write them to their translations, with the same guarantees on every engine."""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial

import regex

from ..documents import markup
from ..documents.alignment import Alignment, Link, text_likeness
from ..documents.glossary import Glossary
from ..documents.masking import Masked, Masker, unprotected
from ..documents.sentences import split_margins, split_sentences
from ..documents.spans import Token, find_tokens
from ..documents.spelling import Spelling
from ..documents.unmasking import Output
from ..text.languages import bare_language
from ..text.symbols import UNK
from .batching import join_pieces
from .forks import ProcessLocal
from .lexicon import Lexicon
from .one_way import Decoding, Encoded, OneWay, at_pass

_LONGEST_PLAIN = 1000
# Each becomes a space, so that a translation is one line, and offsets stay as they are.
_BREAKS = regex.compile(r"[\p{Cc}\p{Cs}\u2028\u2029--[\t]]", regex.VERSION1)


@dataclass(frozen=True)
class Translation:
    """One line's result."""

    text: str
    # From 0 to 1: how much of the line comes back when the model translates its own output back.
    score: float
    # The text of the first pass, and then that of each refinement. The last is `text`.
    drafts: list[str]


@dataclass(frozen=True)
class Request:
    decoding: Decoding
    html: bool
    split: bool
    protect: bool
    glossary: Glossary | None


@dataclass(slots=True)
class _Sentence:
    """A range of a text. One that is not `masked` is copied."""

    start: int
    end: int
    masked: Masked | None = None
    tagged: bool = False  # Markup stands within it, so its words must be aligned.
    drafts: list[str] = field(default_factory=list)  # As the model wrote them.
    outputs: list[Output] = field(default_factory=list)


@dataclass(slots=True)
class _Text:
    """A plain line, or a passage of markup."""

    text: str
    sentences: list[_Sentence]
    passage: markup.Passage | None = None


@dataclass(slots=True)
class Line:
    drafts: list[str]
    # What the model read and wrote, for each sentence.
    pairs: list[tuple[str, str]]


class Pipeline:
    """Translates in one direction. Threads may share it."""

    def __init__(self, direction: OneWay, one_way: bool = False) -> None:
        self.direction, self.reverse = direction, OneWay(direction.engine, direction.target, direction.source)
        self._lexicon, self._back_lexicon = Lexicon(direction), Lexicon(None if one_way else self.reverse)
        self._spelling = Spelling(direction.source.codec, direction.source.vocabulary, direction.source.code)
        # Each is made at its first use, for a quick start.
        self._ordinary = ProcessLocal(self._spelling.ordinary_sentence)
        self._masker = ProcessLocal(lambda: Masker(self._spelling, direction.whole_numbers()))

    def translate(self, lines: list[str], request: Request) -> list[Line]:
        plain = self._encode_plain(lines, request)
        found = self.direction.drafts(list(plain.values()), request.decoding) if plain else []
        quick = [Line(drafts, [(lines[row], drafts[-1])]) for row, drafts in zip(plain, found, strict=True)]
        if len(quick) == len(lines):
            return quick
        others = self._translate_any([line for row, line in enumerate(lines) if row not in plain], request)
        either = iter(others), iter(quick)
        return [next(either[row in plain]) for row in range(len(lines))]

    def _encode_plain(self, lines: list[str], request: Request) -> dict[int, Encoded]:
        """Return the tokens of the rows that can go straight to the engine. In most text, most can."""
        if request.html or request.glossary:
            return {}
        encode = self.direction.encode
        if not (request.protect or request.split):
            return dict(enumerate(map(encode, lines)))
        is_ordinary, plain = self._ordinary().fullmatch, {}
        for row, line in enumerate(lines):
            if (
                len(line) <= _LONGEST_PLAIN
                and is_ordinary(line)
                and len(pieces := encode(line)) == 1
                and UNK not in pieces[0]
            ):
                plain[row] = pieces
        return plain

    def _translate_any(self, lines: list[str], request: Request) -> list[Line]:
        parse = self._parse_markup if request.html else self._parse_text
        parsed = [parse(line, request) for line in lines]
        sentences = [sentence for parts in parsed for sentence in _translated(parts)]
        self._decode(sentences, request.decoding)
        # A lost span gets another stand-in. So does a term, where the model's word for it cannot be told.
        for last_try in False, True:
            sentences = [sentence for sentence in sentences if sentence.outputs[-1].lost()]
            for sentence in sentences:
                if masked := sentence.masked:
                    places = sentence.outputs[-1].lost() + (masked.terms() if last_try else [])
                    sentence.masked = self._masker().again(masked, places)
            self._decode(sentences, request.decoding)
        return list(map(self._line, parsed))

    def _parse_text(self, line: str, request: Request) -> list[str | _Text]:
        # A line from `open` still has its end, and the first may have a byte order mark.
        text = self._read(line.lstrip("\ufeff").rstrip("\r\n"), request)
        return [text] if text.sentences else []

    def _parse_markup(self, line: str, request: Request) -> list[str | _Text]:
        return [part if isinstance(part, str) else self._read(part.text, request, part) for part in markup.parse(line)]

    def _read(self, text: str, request: Request, passage: markup.Passage | None = None) -> _Text:
        text = text if text.isprintable() else _BREAKS.sub(" ", text)
        tokens = request.glossary.mark(find_tokens(text)) if request.glossary else find_tokens(text)
        sentences = []
        for group in split_sentences(text, tokens, self.direction.source.code, request.split):
            before, words, after = split_margins(text, group) if request.protect else ([], group, [])
            for part in filter(None, (before, words, after)):
                masked = self._mask(text, part, request) if part is words else None
                sentences.append(_Sentence(part[0].start, part[-1].end, masked))
        if passage:
            offsets = [*passage.tag_offsets(), len(text)]
            for sentence in sentences:
                sentence.tagged = passage.has_objects or offsets[bisect_right(offsets, sentence.start)] < sentence.end
        return _Text(text, sentences, passage)

    def _mask(self, text: str, tokens: list[Token], request: Request) -> Masked | None:
        return self._masker().mask(text, tokens) if request.protect else unprotected(tokens)

    def _decode(self, sentences: list[_Sentence], decoding: Decoding) -> None:
        """Fill in each sentence's drafts and outputs."""
        if not sentences:
            return
        direction, lang = self.direction, bare_language(self.direction.target.code)
        sources = [sentence.masked for sentence in sentences if sentence.masked]
        encoded = [direction.encode(masked.text) for masked in sources]
        found = direction.drafts(encoded, decoding, list(map(direction.pins, sources, encoded)))
        unaligned = []
        for sentence, masked, drafts in zip(sentences, sources, found, strict=True):
            sentence.drafts, sentence.outputs = drafts, [Output(masked, draft, lang) for draft in drafts]
            unaligned += [output for output in sentence.outputs if sentence.tagged or output.needs_alignment]
        glosses = self._lexicon.glosses(word for output in unaligned for word in output.source_words())
        back_glosses = self._back_lexicon.glosses(word for output in unaligned for word in output.target_words())
        for output in unaligned:
            output.align(glosses, back_glosses)

    def _line(self, parts: list[str | _Text]) -> Line:
        sentences = list(_translated(parts))
        passes = range(max((len(sentence.drafts) for sentence in sentences), default=1))
        drafts = ["".join(map(partial(_write, step=step), parts)) for step in passes]
        return Line(drafts, [(sentence.masked.text, sentence.drafts[-1]) for sentence in sentences if sentence.masked])


def with_scores(lines: Sequence[Line], reverse: OneWay) -> list[Translation]:
    """Score each line by a round trip. Its sentences count by their length, and a line without any scores 1."""
    returned = iter(reverse.translate(output for line in lines for _, output in line.pairs))
    results = []
    for line in lines:
        lost = sum(len(source) * (1 - text_likeness(source, next(returned))) for source, _ in line.pairs)
        length = sum(len(source) for source, _ in line.pairs)
        results.append(Translation(line.drafts[-1], 1 - lost / max(length, 1), line.drafts))
    return results


def _translated(parts: list[str | _Text]) -> Iterator[_Sentence]:
    return (sentence for part in parts if isinstance(part, _Text) for sentence in part.sentences if sentence.masked)


def _write(part: str | _Text, step: int) -> str:
    """Return a text's translation after one of the passes."""
    if isinstance(part, str):
        return part
    text, passage = part.text, part.passage
    if not any(sentence.masked for sentence in part.sentences):
        return passage.raw if passage else text
    # In markup, the space at a passage's ends may part it from its neighbours.
    head, tail = (
        (passage.text[: part.sentences[0].start], passage.text[part.sentences[-1].end :]) if passage else ("", "")
    )
    written, length, alignment, last = [head], len(head), Alignment(), None
    for sentence in part.sentences:
        if sentence.masked:
            output, links = at_pass(sentence.outputs, step).finish(text)
        else:
            output, links = text[sentence.start : sentence.end], []
        if last:
            written.append(_gap(last, sentence, written[-1], output))
            length += len(written[-1])
        if passage:
            whole = Link(sentence.start, sentence.end, 0, len(output), copied=not sentence.masked)
            links = links if sentence.tagged and links else [whole]
            alignment.add_sentence(sentence.start, sentence.end, length, length + len(output), links)
        written.append(output)
        length, last = length + len(output), sentence
    translation = "".join(written)
    return passage.render(translation + tail, alignment) if passage else translation.strip()


def _gap(first: _Sentence, second: _Sentence, before: str, after: str) -> str:
    """Return the space between two sentences' translations: the script's, or the source's beside what is copied."""
    if not (first.masked and second.masked):
        return " " * (first.end < second.start)
    before, after = before[-10:], after[:10]
    return " " * (len(join_pieces([before, after])) > len(before + after))
