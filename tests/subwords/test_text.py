"""Reading files, tokenising and BPE."""

import gzip
from collections import Counter

import pytest

from laddernmt_fairseq import UserError
from laddernmt_fairseq.corpus.synthetic import write_corpus
from laddernmt_fairseq.files.lines import read_lines
from laddernmt_fairseq.subwords.batching import MAX_SUBWORDS, batch_by_length, split_long
from laddernmt_fairseq.subwords.bpe import JoinerBpe, learn_codes
from laddernmt_fairseq.subwords.codec import Codec
from laddernmt_fairseq.subwords.tokenizer import normalize, tokenize

LINES = ["Größe zählt.", "", "Café öffnet"]
TEXT = "".join(f"{line}\n" for line in LINES)
SAVED_AS = {
    "plain": TEXT.encode(),
    "no final newline": TEXT.rstrip().encode(),
    "windows": TEXT.replace("\n", "\r\n").encode("utf-8-sig"),
    "utf-16": TEXT.encode("utf-16"),
    "utf-16, big-endian": f"\ufeff{TEXT}".encode("utf-16-be"),
    "gzip": gzip.compress(TEXT.encode("utf-8-sig")),
    "decomposed": TEXT.replace("ö", "o\u0308").encode(),
    **{f"space is {space!r}": TEXT.replace(" ", space).encode() for space in "\u00a0\t\u2028\x85\r\f"},
}


@pytest.mark.parametrize("kind", SAVED_AS)
def test_ordinary_files_give_the_same_lines(tmp_path, kind):
    (tmp_path / "text").write_bytes(SAVED_AS[kind])
    assert list(map(normalize, read_lines(tmp_path / "text"))) == LINES


@pytest.mark.parametrize(("encoding", "line"), [("windows-1252", 3), ("utf-16-le", 1), ("utf-32", 1)])
def test_another_encoding_is_refused_until_it_is_named(tmp_path, encoding, line):
    (tmp_path / "text").write_bytes(f"a\nb\n{TEXT}".encode(encoding))
    with pytest.raises(UserError, match=f"text, line {line}: .*--encoding"):
        list(read_lines(tmp_path / "text"))
    assert list(read_lines(tmp_path / "text", encoding))[2:] == LINES


def test_cut_gzip_is_refused(tmp_path):
    (tmp_path / "text").write_bytes(gzip.compress(TEXT.encode())[:-9])
    with pytest.raises(UserError, match="cut short"):
        list(read_lines(tmp_path / "text"))


def test_punctuation_carries_the_joiners():
    assert " ".join(tokenize('A "T-shirt", 3.5 हिन्दी.')) == 'A "￭ T ￭-￭ shirt ￭" ￭, 3 ￭.￭ 5 हिन्दी ￭.'


@pytest.mark.parametrize("words", [{"a": 5}, {"xy": 1}])
def test_a_corpus_with_nothing_to_merge_still_gives_codes(words):
    assert Codec(JoinerBpe(learn_codes(Counter(words), 10))).encode("a xy") == "a x@@ y"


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


def test_the_demos_test_sentences_are_not_in_its_training_set(tmp_path):
    write_corpus(tmp_path, {"train": 5000, "test": 500})
    for lang in "en", "de":
        train, test = (set(read_lines(tmp_path / f"{split}.{lang}")) for split in ("train", "test"))
        assert len(test) == 500 and not train & test
