"""Translating texts sentence by sentence, with their spans, terms and codes kept."""

from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial

from ..base.direction import Direction
from ..base.languages import bare_language
from . import icu
from .accelerators import put_accelerator, take_accelerator
from .alignment import Alignment, Link
from .inline import Code, Text, prose
from .lexicon import Lexicon
from .masking import Masked, Masker, unprotected
from .model import Model, Request, at_pass
from .numerals import Numerals
from .passage import Passage
from .quantities import Quantities
from .sentences import join_pieces, split_cells, split_margins, split_sentences
from .spans import Kind, Token, find_tokens
from .spelling import Spelling, is_acronym, upper_case
from .trust import Evidence
from .unmasking import Output


@dataclass(slots=True)
class _Sentence:
    """A range of a text. One that is not `masked` is copied."""

    start: int
    end: int
    masked: Masked | None = None
    unreadable: bool = False  # It is copied since the model lacks the letters of its words.
    has_codes: bool = False  # Codes stand within it, so its words must be aligned.
    drafts: list[str] = field(default_factory=list)  # As the model wrote them.
    outputs: list[Output] = field(default_factory=list)


@dataclass(slots=True)
class _Prose:
    """A text that is cut into sentences."""

    source: Text
    accelerator: str
    passage: Passage | None  # If it has codes.
    string: str  # The sentences are ranges of this.
    sentences: list[_Sentence]
    has_changed: bool  # Its numbers have other marks than in the source.


class TextTranslator:
    """Translates texts in one direction. Threads may share it."""

    def __init__(self, model: Model, lexicon: Lexicon, back_lexicon: Lexicon, spelling: Spelling) -> None:
        self._model, self._lexicon, self._back_lexicon, self._spelling = model, lexicon, back_lexicon, spelling
        self._target_spelling = Spelling(model.target)
        self._masker = Masker(spelling, model.source, model.target)
        self._numerals = Numerals(model, back_lexicon)
        self._quantities = Quantities(Direction(model.source.code, model.target.code), spelling.is_word)

    def translate(self, texts: Sequence[Text], request: Request) -> Iterator[tuple[list[Text], Evidence]]:
        """Begin to translate. Give each text's translation after each pass, and what tells whether to trust it."""
        messages = [icu.Message(text) if request.protect and icu.has_choice(text) else None for text in texts]
        parsed = [
            [self._read(part, request) for part in (message.texts if message else [text])]
            for text, message in zip(texts, messages, strict=True)
        ]
        sentences = [sentence for parts in parsed for sentence in _translated(parts)]
        found = self._begin(sentences, request)

        def finish() -> Iterator[tuple[list[Text], Evidence]]:
            self._take(sentences, found)
            self._retry_lost(sentences, request)
            for message, parts in zip(messages, parsed, strict=True):
                passes = range(max((len(sentence.drafts) for sentence in _translated(parts)), default=1))
                drafts = [list(map(partial(_write, step=step), parts)) for step in passes]
                yield [message.write(draft) if message else draft[0] for draft in drafts], _evidence(parts)

        return finish()

    def _read(self, source: Text, request: Request) -> _Prose:
        text, accelerator = take_accelerator(source, self._spelling.is_word) if request.protect else (source, "")
        passage = Passage(text) if any(isinstance(part, Code) for part in text) else None
        string = original = passage.text if passage else prose(text)
        tokens = request.glossary.mark(find_tokens(string)) if request.glossary else find_tokens(string)
        if request.protect:
            string, tokens = self._quantities.read(string, tokens)
        # A test set's line may hold a stray tab.
        cells = split_cells(string, tokens) if request.split or request.format != "text" else [tokens]
        sentences = [
            sentence
            for cell in cells
            for group in split_sentences(string, cell, self._model.source.code, request.split)
            for sentence in self._sentences(string, group, request)
        ]
        if passage:
            offsets = [*passage.code_offsets(), len(string)]
            for sentence in sentences:
                sentence.has_codes = offsets[bisect_right(offsets, sentence.start)] < sentence.end
        return _Prose(source, accelerator, passage, string, sentences, string != original)

    def _sentences(self, string: str, tokens: list[Token], request: Request) -> Iterator[_Sentence]:
        """Yield what is copied at a sentence's start, its words in as many parts as they need, and its copied end."""
        if not request.protect:
            yield _Sentence(tokens[0].start, tokens[-1].end, unprotected(tokens))
            return
        before, words, after = split_margins(string, tokens)
        if before:
            yield _Sentence(before[0].start, before[-1].end)
        has_words = any(token.kind is Kind.WORD and not is_acronym(token.text) for token in words)
        # In a file, a text without a final mark is a heading or a label, whatever its length. Nor does a full
        # stop go before a dash or a closing quote that is copied.
        exact_end = request.format != "text" or any(token.kind is Kind.PUNCTUATION for token in after)
        if words and (parts := self._masker.mask(string, words, exact_end)):
            yield from (_Sentence(part.tokens[0].start, part.tokens[-1].end, part) for part in parts)
        elif words:
            yield _Sentence(words[0].start, words[-1].end, unreadable=has_words)
        if after:
            yield _Sentence(after[0].start, after[-1].end)

    def _retry_lost(self, sentences: list[_Sentence], request: Request) -> None:
        """A lost span gets another stand-in. So does a term, where the model's word for it is not found."""
        for last_try in False, True:
            sentences = [sentence for sentence in sentences if sentence.outputs[-1].lost()]
            for sentence in sentences:
                if masked := sentence.masked:
                    places = sentence.outputs[-1].lost() + (masked.terms() if last_try else [])
                    sentence.masked = self._masker.again(masked, places)
            self._take(sentences, self._begin(sentences, request))

    def _begin(self, sentences: list[_Sentence], request: Request) -> Iterable[list[str]]:
        sources = [sentence.masked for sentence in sentences if sentence.masked]
        encoded = [self._model.encode(masked.text) for masked in sources]
        stand_ins = [masked.stand_ins.values() for masked in sources]
        return self._model.drafts(encoded, request.decoding, stand_ins) if sources else []

    def _take(self, sentences: list[_Sentence], found: Iterable[list[str]]) -> None:
        """Fill in each sentence's drafts and outputs, from what the model `found`."""
        if not sentences:
            return
        lang, unaligned = bare_language(self._model.target.code), []
        sources = [sentence.masked for sentence in sentences if sentence.masked]
        for sentence, masked, drafts in zip(sentences, sources, found, strict=True):
            cased = [self._start_as_the_source(masked, self._numerals.drop_doubled(masked, draft)) for draft in drafts]
            sentence.drafts, sentence.outputs = drafts, [Output(masked, draft, lang) for draft in cased]
            unaligned += [output for output in sentence.outputs if sentence.has_codes or output.needs_alignment]
        glosses = self._lexicon.glosses(word for output in unaligned for word in output.source_words())
        back_glosses = self._back_lexicon.glosses(word for output in unaligned for word in output.target_words())
        for output in unaligned:
            output.align(glosses, back_glosses)

    def _start_as_the_source(self, masked: Masked, draft: str) -> str:
        if masked.is_fragment:
            return self._target_spelling.within_sentence(draft)
        if (masked.is_label or masked.adds_stop) and masked.tokens[0].text.istitle():
            return upper_case(draft[:1], self._model.target.code) + draft[1:]
        return draft


def _translated(parts: list[_Prose]) -> Iterator[_Sentence]:
    return (sentence for part in parts for sentence in part.sentences if sentence.masked)


def _evidence(parts: list[_Prose]) -> Evidence:
    evidence = Evidence([])
    for part in parts:
        for sentence in part.sentences:
            if sentence.masked:
                evidence.pairs.append((sentence.masked.text, sentence.drafts[-1]))
                evidence.guessed += sentence.outputs[-1].guessed
            elif sentence.unreadable:
                evidence.pairs.append((part.string[sentence.start : sentence.end], ""))
    evidence.source = " ".join(part.string for part in parts)
    return evidence


def _write(part: _Prose, step: int) -> Text:
    """Return a text's translation after one of the passes."""
    string, passage = part.string, part.passage
    if not (part.has_changed or any(sentence.masked for sentence in part.sentences)):
        return part.source
    head = string[: part.sentences[0].start]
    written, length, alignment, last = [head], len(head), Alignment(), None
    for sentence in part.sentences:
        if sentence.masked:
            output, links = at_pass(sentence.outputs, step).finish(string)
        else:
            output, links = string[sentence.start : sentence.end], []
        if last:
            written.append(_gap(string, last, sentence, written[-1], output))
            length += len(written[-1])
        if passage:
            whole = Link(sentence.start, sentence.end, 0, len(output), copied=not sentence.masked)
            links = links if sentence.has_codes and links else [whole]
            alignment.add_sentence(sentence.start, sentence.end, length, length + len(output), links)
        written.append(output)
        length, last = length + len(output), sentence
    translation = "".join(written) + string[part.sentences[-1].end :]
    text: Text = passage.render(translation, alignment) if passage else [translation]
    return put_accelerator(text, part.accelerator) if part.accelerator else text


def _gap(string: str, first: _Sentence, second: _Sentence, before: str, after: str) -> str:
    """Return the space between two sentences' translations: the source's, or the script's in place of a plain one."""
    gap = string[first.end : second.start]
    if gap not in ("", " ") or not (first.masked and second.masked):
        return gap
    before, after = before[-10:], after[:10]
    return " " * (len(join_pieces([before, after])) > len(before + after))
