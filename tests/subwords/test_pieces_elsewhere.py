"""SentencePiece in an average and in a long line, and an export from two data folders."""

import shutil

from laddernmt_fairseq import Translator
from laddernmt_fairseq.cli import main
from laddernmt_fairseq.corpus.binary import read_lines_of
from laddernmt_fairseq.native._engine import LanguageModel
from laddernmt_fairseq.subwords.batching import split_line
from laddernmt_fairseq.subwords.codec import Codec
from tests.support.files import lines_of
from tests.support.paths import STORED

LANGS = ["en", "de"]


def assert_exact_output(model):
    translator, (english, german) = Translator.load(model), (lines_of(STORED / f"text.{lang}") for lang in LANGS)
    assert translator.translate(english, "en") == german and translator.translate(german, "de") == english


def test_an_average_carries_its_sentencepiece_model(tmp_path):
    main(["average", str(STORED / "pieces_run"), "--out", str(tmp_path / "average.pt")])
    assert_exact_output(tmp_path / "average.pt")


def test_a_long_line_of_pieces_is_cut_between_words():
    codec, line = Codec.load(STORED / "pieces_model", "en"), " ".join(["xyzzy!?q"] * 100)
    pieces = split_line(line, codec)
    assert len(pieces) > 1 and " ".join(codec.decode(" ".join(piece)) for piece in pieces) == line


def test_an_export_learns_from_each_data_folder(tmp_path, refused):
    more = shutil.copytree(STORED / "pieces_data", tmp_path / "more")
    for path in more.glob("test.*"):
        shutil.copyfile(path, more / path.name.replace("test", "train"))
    command = ["export", str(STORED / "pieces_run"), f"--data={STORED}/pieces_data"]
    main([*command, f"--out={tmp_path}/one"])
    main([*command, f"--data={more}", f"--out={tmp_path}/both"])
    assert_exact_output(tmp_path / "both")
    for lang in LANGS:
        one, both = (LanguageModel((tmp_path / name / f"{lang}.ngrams").read_bytes()) for name in ("one", "both"))
        new_lines = read_lines_of(more, "train", LANGS, lang)
        assert sum(sum(both.score(line)) - sum(one.score(line)) for line in new_lines) > 1
    assert "other dictionaries" in refused(*command, f"--data={STORED}/data", f"--out={tmp_path}/bad")
