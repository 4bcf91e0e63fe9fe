"""Tokenising and cutting any text loses nothing."""

import unicodedata
from collections import Counter

from hypothesis import given
from hypothesis import strategies as st

from laddernmt_fairseq.subwords.batching import MAX_SUBWORDS, split_line
from laddernmt_fairseq.subwords.bpe import JoinerBpe, learn_codes
from laddernmt_fairseq.subwords.codec import Codec
from laddernmt_fairseq.subwords.symbols import CONTROL_SYMBOLS
from laddernmt_fairseq.subwords.tokenizer import normalize, tokenize
from tests.support.strategies import lines, tried


def codec_for(text):
    return Codec(JoinerBpe(learn_codes(Counter(word for line in text for word in tokenize(line)), 30)))


@tried
@given(st.lists(lines, min_size=1, max_size=8), lines)
def test_any_text_survives_tokenising_and_bpe(training, line):
    codec = codec_for(training)
    for text in *training, line:
        assert codec.decode(codec.encode(text)) == normalize(text)
        assert not set(codec.subwords(text)) & set(CONTROL_SYMBOLS)


@tried
@given(lines, st.integers(1, 300))
def test_a_long_line_is_cut_into_pieces_that_fit_and_hold_it_all(unit, times):
    codec = codec_for([unit])
    pieces = split_line(unit * times, codec)
    assert all(0 < len(piece) <= MAX_SUBWORDS for piece in pieces)
    text = "".join(codec.decode(" ".join(piece)) for piece in pieces)
    found, expected = (unicodedata.normalize("NFD", x).replace(" ", "") for x in (text, normalize(unit * times)))
    assert sorted(found.replace("\u034f", "")) == sorted(expected.replace("\u034f", ""))
