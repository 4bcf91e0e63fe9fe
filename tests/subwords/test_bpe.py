"""The joiner tokeniser and its BPE."""

import io
import random
from collections import Counter

import pytest
from subword_nmt.apply_bpe import BPE

from laddernmt_fairseq.subwords.bpe import JoinerBpe, learn_codes
from laddernmt_fairseq.subwords.codec import Codec
from laddernmt_fairseq.subwords.merges import Merges
from laddernmt_fairseq.subwords.tokenizer import MAX_WORD_CHARACTERS, detokenize, tokenize
from laddernmt_fairseq.subwords.vocabulary import Vocabulary
from tests.support.paths import STORED
from tests.support.stored import TEXT


def test_punctuation_carries_the_joiners():
    assert " ".join(tokenize('A "T-shirt", 3.5 हिन्दी.')) == 'A "￭ T ￭-￭ shirt ￭" ￭, 3 ￭.￭ 5 हिन्दी ￭.'


@pytest.mark.parametrize("words", [{"a": 5}, {"xy": 1}])
def test_a_corpus_with_nothing_to_merge_still_gives_codes(words):
    assert Codec(JoinerBpe(learn_codes(Counter(words), 10))).encode("a xy") == "a x@@ y"


def test_an_endless_word_is_cut_and_joined_again():
    tokens = tokenize("ab" * 1000)
    assert max(map(len, tokens)) == MAX_WORD_CHARACTERS + 1 and detokenize(" ".join(tokens)) == "ab" * 1000


@pytest.mark.parametrize("version", ["", "#version: 0.1\n", "#version: 0.2\n"])
@pytest.mark.parametrize("seed", range(20))
def test_any_merges_in_any_order_cut_as_in_subword_nmt(version, seed):
    rng = random.Random(seed)

    def word(most):
        return "".join(rng.choices(["a", "a", "b", "ä", "</w>"], [9, 9, 9, 3, 1], k=rng.randint(1, most)))

    ends = ["", "", "</w>"]
    codes = version + "".join(f"{word(2)} {rng.choice([word(2) + rng.choice(ends), '</w>'])}\n" for _ in range(80))
    words = [word(12) for _ in range(200)] * 2
    for known in None, {word(3) + rng.choice(["", "@@"]) for _ in range(20)}:
        assert Merges(codes, known).split(words) == BPE(io.StringIO(codes), vocab=known).segment_tokens(words)


@pytest.mark.parametrize("folder", sorted(path.parent.name for path in STORED.glob("*/bpe.codes")))
def test_each_stored_bpe_cuts_as_in_subword_nmt(folder):
    text = " ".join([*TEXT["en"], *TEXT["de"], 'An "unseen" sixty-sevenfold, zweizwei 雪.'])
    with open(STORED / folder / "bpe.codes", encoding="utf-8") as codes:
        original = BPE(codes, vocab=Vocabulary.load(STORED / folder, "en").index)
    assert JoinerBpe.load(STORED / folder, "en").split(text) == original.segment_tokens(tokenize(text))
