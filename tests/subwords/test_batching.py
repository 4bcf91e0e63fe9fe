"""Cutting long lines, and grouping lines into batches."""

import pytest

from laddernmt_fairseq.subwords.batching import MAX_SUBWORDS, batch_by_length, split_line, split_long
from laddernmt_fairseq.subwords.bpe import JoinerBpe
from laddernmt_fairseq.subwords.codec import Codec
from tests.support.paths import STORED


@pytest.mark.parametrize(
    ("unit", "longest"), [(["a", "b", "￭."], 3), (["a@@", "b@@", "c"], 198), (["a@@"], MAX_SUBWORDS)]
)
def test_long_lines_are_cut_at_the_best_places_and_nothing_is_lost(unit, longest):
    pieces = split_long(unit * 500, Codec(JoinerBpe("")))
    assert sum(pieces, []) == unit * 500 and max(map(len, pieces)) == longest


def test_batches_keep_their_limits():
    sources = [[0] * length for length in (3, 9, 3, 3, 30, 4)]
    assert list(batch_by_length(sources, 2, 20, padding=True)) == [[0, 2], [3, 5], [1], [4]]
    assert list(batch_by_length(sources, 2, 20, padding=False)) == [[0, 2], [3], [5], [1], [4]]


def test_a_long_line_of_pieces_is_cut_between_words():
    codec, line = Codec.load(STORED / "pieces_model", "en"), " ".join(["xyzzy!?q"] * 100)
    pieces = split_line(line, codec)
    assert len(pieces) > 1 and " ".join(codec.decode(" ".join(piece)) for piece in pieces) == line
