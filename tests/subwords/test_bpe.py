"""The joiner tokeniser and its BPE."""

from collections import Counter

import pytest

from laddernmt_fairseq.subwords.bpe import JoinerBpe, learn_codes
from laddernmt_fairseq.subwords.codec import Codec
from laddernmt_fairseq.subwords.tokenizer import MAX_WORD_CHARACTERS, detokenize, tokenize


def test_punctuation_carries_the_joiners():
    assert " ".join(tokenize('A "T-shirt", 3.5 हिन्दी.')) == 'A "￭ T ￭-￭ shirt ￭" ￭, 3 ￭.￭ 5 हिन्दी ￭.'


@pytest.mark.parametrize("words", [{"a": 5}, {"xy": 1}])
def test_a_corpus_with_nothing_to_merge_still_gives_codes(words):
    assert Codec(JoinerBpe(learn_codes(Counter(words), 10))).encode("a xy") == "a x@@ y"


def test_an_endless_word_is_cut_and_joined_again():
    tokens = tokenize("ab" * 1000)
    assert max(map(len, tokens)) == MAX_WORD_CHARACTERS + 1 and detokenize(" ".join(tokens)) == "ab" * 1000
