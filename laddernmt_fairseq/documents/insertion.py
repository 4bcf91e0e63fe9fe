"""Putting what the model did not write beside the translation of its neighbours."""

from .draft import Draft, Word, is_unspaced
from .marks import CLOSING_MARKS, Mark, count_final_marks, partner, plain_mark
from .spans import Kind, Token

# How hard the translation of a neighbour pulls. One that touched the token pulls hardest. The earlier wins a tie.
_PULL_OF_TOUCHING, _PULL_OF_EARLIER, _PULL_OF_LATER = 3, 1.1, 1


def insert_span(draft: Draft, place: int, earliest: int) -> int:
    """Put in the span or term at this `place` of the source. Return its place among the words, `earliest` or later."""
    words, token = draft.words, draft.tokens[place]
    at = max(_best_gap(draft, place), earliest)
    touches_left, touches_right = _touches(draft.tokens, place)
    words.insert(at, Word(token.text, not touches_left, place, 1, fixed=True))
    if token.kind is Kind.DECORATION and at + 1 < len(words):
        after = words[at + 1]
        after.spaced = not touches_right and (after.spaced or not at or after.text not in CLOSING_MARKS)
    draft.placed.add(place)
    return at


def insert_mark(draft: Draft, mark: Mark, marks: dict[int, Mark]) -> None:
    """Put in a bracket or a quote: in order with the source's other `marks`, and round at least one word."""
    words = draft.words
    before, after = _neighbouring_marks(words, mark, marks)
    if mark.opens:
        last_word = len(words) - 1 - count_final_marks([word.text for word in words])
        at = max(min(_best_gap(draft, mark.place), after - 1, last_word), before + 1)
    else:
        at = min(max(_best_gap(draft, mark.place), before + 2), after)
    other_half = after if mark.opens else before
    text = partner(words[other_half].text, not mark.opens) if 0 <= other_half < len(words) else None
    # The source's curly quotes may be wrong for the target, but plain ones never are.
    text = text or plain_mark(draft.tokens[mark.place].text)
    following = words[at] if at < len(words) else Word("", False)
    spaced_script = not is_unspaced(following.text)
    words.insert(at, Word(text, mark.opens and (following.spaced or spaced_script), mark.place, 1))
    following.spaced = not mark.opens and (following.spaced or (following.text.isalnum() and spaced_script))
    draft.placed.add(mark.place)


def _neighbouring_marks(words: list[Word], mark: Mark, marks: dict[int, Mark]) -> tuple[int, int]:
    """Return the places among the words of the marks of its kind that come just before and just after a mark."""
    before, after = -1, len(words)
    for at, word in enumerate(words):
        if word.origin in marks and not word.text.isalnum() and marks[word.origin].is_quote == mark.is_quote:
            if word.origin < mark.place:
                before = at
            else:
                after = min(after, at)
    return before, after


def _touches(tokens: list[Token], place: int) -> tuple[bool, bool]:
    """Return whether a token has no space before it, and whether it has none before a word after it."""
    token, before, after = tokens[place], tokens[place - 1 : place], tokens[place + 1 : place + 2]
    return (
        any(other.end == token.start for other in before),
        any(other.start == token.end and other.text not in CLOSING_MARKS for other in after),
    )


def _best_gap(draft: Draft, place: int) -> int:
    """Return the place among the words that is beside the translation of a token's nearest neighbours."""
    words, tokens, final_marks = draft.words, draft.tokens, draft.masked.final_marks
    earlier, later = tokens[:place], tokens[place + 1 : len(tokens) - final_marks]
    if not any(token.shown for token in earlier) and min(draft.placed, default=place) >= place:
        return 0
    if not any(token.shown for token in later) and max(draft.placed, default=-1) < place:
        return len(words) - (count_final_marks([word.text for word in words]) if final_marks else 0)
    touches_left, touches_right = _touches(tokens, place)
    pull_of_earlier = _PULL_OF_TOUCHING if touches_left else _PULL_OF_EARLIER
    pull_of_later = _PULL_OF_TOUCHING if touches_right else _PULL_OF_LATER
    pulls = [0.0] * (len(words) + 1)
    for at, word in enumerate(words):
        if word.origin is None:
            continue
        if word.origin < place:
            pulls[at + 1] += pull_of_earlier * word.weight / (place - word.origin) ** 2
        else:
            pulls[at] += pull_of_later * word.weight / max(word.origin - place, 1) ** 2
    return pulls.index(max(pulls))
