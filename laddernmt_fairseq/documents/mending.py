"""Mending a draft's punctuation, so that it has the brackets, the quotes and the final marks of its source."""

from itertools import pairwise

from .draft import Draft, Word, is_unspaced
from .marks import CLOSING_MARKS, Mark, Piece, count_final_marks, match_marks, paired_marks, plain_mark
from .spans import Kind, Token
from .spelling import plain_form

_OWN_QUESTION_MARKS = {"ar": "؟", "el": ";", "fa": "؟", "ja": "。", "ur": "؟"}
_WIDE = {ord(mark): ord(mark) + 0xFEE0 for mark in ",;:!?"}
_CLOSING_HALVES = set(")\"'“”‘’«»")


def mend_pairs(draft: Draft) -> dict[int, Mark]:
    """Match the model's brackets and quotes with the source's, and drop those that it has too many.

    Return the source's, by their places.
    """
    tokens, words = draft.tokens, draft.words
    texts = [token.text for token in tokens] + [word.text for word in words]
    if all(text.isalnum() or text in ".," for text in texts):
        return {}
    pieces = _output_pieces(words)
    source, output = paired_marks(_source_pieces(tokens)), paired_marks(pieces)
    matched = match_marks(source, output)
    for own, mark in matched.items():
        if mark:
            words[own.place].origin, words[own.place].likeness = mark.place, 1
            draft.placed.add(mark.place)
    spare = {mark.place for mark in output}
    if any(plain_mark(tokens[mark.place].text) == "'" for mark in source if mark.place not in draft.placed):
        # Without its partner, a single quote passes for an apostrophe.
        at_words_edge = (at for at, piece in enumerate(pieces) if piece.free_before or piece.free_after)
        spare.update(at for at in at_words_edge if plain_mark(pieces[at].text) == "'")
    for at in sorted(spare - {mark.place for mark in matched}, reverse=True):
        _drop_mark(words, at)
    return {mark.place: mark for mark in source}


def _source_pieces(tokens: list[Token]) -> list[Piece]:
    """A span counts as a word, and a decoration as neither a word nor a quote."""
    free = [True, *(before.end < after.start for before, after in pairwise(tokens)), True]
    texts = ({Kind.PUNCTUATION: token.text, Kind.DECORATION: "*"}.get(token.kind, "x") for token in tokens)
    return list(map(Piece, texts, free, free[1:]))


def _output_pieces(words: list[Word]) -> list[Piece]:
    free = [True, *(word.spaced for word in words[1:]), True]
    return list(map(Piece, ("x" if word.fixed else word.text for word in words), free, free[1:]))


def _drop_mark(words: list[Word], at: int) -> None:
    dropped = words.pop(at)
    if [word.text for word in words[at - 1 : at + 1]] == [".", "."]:
        words.pop(at)
    if at < len(words) and dropped.spaced and words[at].text not in CLOSING_MARKS:
        words[at].spaced = True


def mend_final_marks(draft: Draft) -> None:
    """End as the source does. A model that only saw statements puts a full stop after questions and headings too."""
    masked, tokens, words = draft.masked, draft.tokens, draft.words
    start = len(words) - count_final_marks(["" if word.fixed else word.text for word in words])
    if not start:
        return
    if masked.is_label:
        del words[start:]
    elif masked.final_marks:
        marks = tokens[-masked.final_marks :]
        ending, written = "".join(mark.text for mark in marks), "".join(word.text for word in words[start:])
        wanted = "".join(map(plain_form, ending))
        if wanted == "." and marks[0].shown:
            # How a statement ends is left to the model, but for the comma of a clause that it lost.
            if written == ",.":
                del words[start]
        elif written != ending and not (wanted == "?" and written == _OWN_QUESTION_MARKS.get(draft.lang)):
            text = ending if ending == "…" else wanted.translate(_WIDE) if is_unspaced(written) else wanted
            is_loose_ellipsis = ".." in wanted and tokens[-len(marks) - 1].end < marks[0].start
            words[start:] = [Word(text, is_loose_ellipsis)]


def drop_second_stop(draft: Draft) -> None:
    """If the source ends within quotes or brackets, and the translation does too, drop a full stop after them."""
    words = draft.words
    if draft.tokens[-1].text not in _CLOSING_HALVES or len(words) < 3 or words[-1].text != ".":
        return
    end = len(words) - 1
    while end and words[end - 1].text in _CLOSING_HALVES:
        end -= 1
    if 0 < end < len(words) - 1 and words[end - 1].text in (".", "!", "?"):
        words.pop()
