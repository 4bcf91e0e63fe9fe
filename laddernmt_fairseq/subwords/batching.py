"""Batching sentences by length, and cutting those that are too long for a model."""

from collections.abc import Iterator, Sequence, Sized

import regex

from .codec import Codec

# Models train on pairs of at most 250 subwords, and mostly on far shorter ones.
MAX_SUBWORDS = 200
_SENTENCE_ENDS = set(".!?…。！？")
# Chinese and Japanese put no space after a sentence or a clause. A closing mark stays with what it closes.
_UNSPACED_ENDS = [
    regex.compile(rf"(?<=(?:{end})[\p{{Pe}}\p{{Pf}}]{{0,8}})(?![。！？!?\p{{Pe}}\p{{Pf}}]|$)")
    for end in (r"[。！？]|\p{Han}[!?]{1,8}", r"[，；]|\p{Han}[,;]")
]


def batch_by_length(sources: Sequence[Sized], max_rows: int, max_tokens: int, padding: bool) -> Iterator[list[int]]:
    """Yield batches of row numbers, shortest rows first. Without `padding`, a batch holds one length only."""
    batch: list[int] = []
    for row in sorted(range(len(sources)), key=lambda row: len(sources[row])):
        length = len(sources[row])
        full = len(batch) == max_rows or (len(batch) + 1) * length > max_tokens
        if batch and (full or (not padding and length != len(sources[batch[0]]))):
            yield batch
            batch = []
        batch.append(row)
    if batch:
        yield batch


def split_line(line: str, codec: Codec) -> list[list[str]]:
    """Return a line's subwords, in pieces of at most `MAX_SUBWORDS`.

    Text without spaces is cut before it is encoded, so that each piece ends as a training sentence does.
    """
    subwords = codec.subwords(line)
    if len(subwords) > MAX_SUBWORDS:
        for end in _UNSPACED_ENDS:
            if len(parts := end.split(line)) > 1:
                return [piece for part in parts for piece in split_line(part, codec)]
    return split_long(subwords, codec)


def split_long(subwords: list[str], codec: Codec) -> list[list[str]]:
    """Cut more than `MAX_SUBWORDS` subwords into sentences, and a sentence that is still too long between words."""
    if len(subwords) <= MAX_SUBWORDS:
        return [subwords] if subwords else []
    pieces, start, last_space = [], 0, 0
    for end in range(1, len(subwords)):
        before, after = subwords[end - 1], subwords[end]
        if codec.tokenizer.has_space_between(before, after):
            last_space = end
        if last_space == end and before[-1] in _SENTENCE_ENDS or end - start == MAX_SUBWORDS:
            cut = last_space if last_space > start else end
            pieces.append(subwords[start:cut])
            start = cut
    return [*pieces, subwords[start:]]
