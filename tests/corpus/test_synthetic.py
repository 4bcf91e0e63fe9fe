"""The demo's synthetic corpus."""

from laddernmt_fairseq.corpus.synthetic import write_corpus
from laddernmt_fairseq.files.lines import read_lines


def test_the_demos_test_sentences_are_not_in_its_training_set(tmp_path):
    write_corpus(tmp_path, {"train": 5000, "test": 500})
    for lang in "en", "de":
        train, test = (set(read_lines(tmp_path / f"{split}.{lang}")) for split in ("train", "test"))
        assert len(test) == 500 and not train & test
