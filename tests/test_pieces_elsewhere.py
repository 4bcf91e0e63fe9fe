"""SentencePiece in an average and in a long line, and an export from two data folders."""

from test_stored import STORED, assert_exact_output

from laddernmt_fairseq.cli import main
from laddernmt_fairseq.inference.batching import split_line
from laddernmt_fairseq.text.codec import Codec


def test_an_average_carries_its_sentencepiece_model(tmp_path):
    main(["average", str(STORED / "pieces_run"), "--out", str(tmp_path / "average.pt")])
    assert_exact_output(tmp_path / "average.pt")


def test_a_long_line_of_pieces_is_cut_between_words():
    codec, line = Codec.load(STORED / "pieces_model", "en"), " ".join(["xyzzy!?q"] * 100)
    pieces = split_line(line, codec)
    assert len(pieces) > 1 and " ".join(codec.decode(" ".join(piece)) for piece in pieces) == line


def test_an_export_learns_from_each_data_folder(tmp_path, refused):
    command = ["export", str(STORED / "pieces_run"), f"--data={STORED}/pieces_data"]
    main([*command, f"--data={STORED}/pieces_data", f"--out={tmp_path}/model"])
    assert_exact_output(tmp_path / "model")
    assert "other dictionaries" in refused(*command, f"--data={STORED}/data", f"--out={tmp_path}/bad")
