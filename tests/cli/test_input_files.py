"""The files that `translate` and `score` read: other encodings, SGML and whole documents."""

import json
from functools import cache

import pytest
from hypothesis import given
from hypothesis import strategies as st

from laddernmt_fairseq import Translator
from laddernmt_fairseq.cli import main
from laddernmt_fairseq.subwords.tokenizer import normalize
from tests.support.files import lines_of, write_lines
from tests.support.paths import STORED
from tests.support.strategies import lines, saved, tried


def text(lines):
    return "\n".join(lines).encode()


def sgml(lines):
    segments = [f'<seg id="{number}"> {line}</seg>' for number, line in enumerate(lines)]
    return text(['<srcset setid="x">', '<doc docid="y">', "<p>", *segments, "</p>", "</doc>", "</srcset>"])


def test_score_warns_of_decomposed_accents(tmp_path, caplog):
    hyp, ref = write_lines(tmp_path / "hyp", ["fu\u0308nf"]), write_lines(tmp_path / "ref", ["fünf"])
    main(["score", f"--hyp={hyp}", f"--ref={ref}"])
    assert "hyp is not all in Unicode's NFC" in caplog.text


@pytest.mark.parametrize("encoding", ["windows-1252", "utf-16-le"])
def test_a_named_encoding_works_in_commands_and_spares_our_translations(exported, tmp_path, capfd, refused, encoding):
    (tmp_path / "old").write_bytes("zwei fünf sechs ja\n".encode(encoding))
    command = ["translate", str(exported), "-s=de", f"--input={tmp_path}/old"]
    assert "old, line 1" in (message := refused(*command)) and "--encoding" in message
    main([*command, f"--encoding={encoding}"])
    assert capfd.readouterr().out == "five two six\n"
    new = write_lines(tmp_path / "new", ["zwei fünf sechs ja"])
    main(["score", f"--hyp={new}", f"--ref={tmp_path}/old", f"--encoding={encoding}"])
    assert "BLEU 100.00" in capfd.readouterr().out


def test_translate_and_score_read_sgml(exported, tmp_path, capsys):
    (tmp_path / "in.sgm").write_bytes(sgml(["one two six", "", "four five six"]))
    (tmp_path / "ref.sgm").write_bytes(sgml(["zwei eins sechs ja", "", "fünf vier sechs ja"]))
    main(["translate", str(exported), "-s=en", f"--input={tmp_path}/in.sgm", f"--output={tmp_path}/out.sgm"])
    assert lines_of(tmp_path / "out.sgm") == Translator.load(exported).translate(
        ["one two six", "", "four five six"], "en"
    )
    main(["score", f"--hyp={tmp_path}/out.sgm", f"--ref={tmp_path}/ref.sgm", "--json"])
    assert json.loads(capsys.readouterr().out)["bleu"] == pytest.approx(100)


def test_documents_are_scored_without_ter(tmp_path, capsys, caplog):
    path = str(write_lines(tmp_path / "doc", [" ".join(map(str, range(1001)))]))
    main(["score", "--hyp", path, "--ref", path, "--baseline", path])
    output = capsys.readouterr().out
    assert "BLEU 100.00" in output and "TER" not in output and "TER is left out" in caplog.text


MODEL = STORED / "model"


@cache
def translator():
    return Translator.load(MODEL, threads=1)


@tried
@given(st.lists(lines, max_size=8))
@pytest.mark.slow
def test_one_line_comes_out_for_each_line_in(text):
    path, out = saved("".join(f"{line}\n" for line in text).encode()), saved(b"", "out")
    main(["translate", str(MODEL), "-s=en", "--threads=1", f"--input={path}", f"--output={out}"])
    found = out.read_text(encoding="utf-8").splitlines()
    assert found == [translator().translate([line], "en")[0] for line in text]
    for line, output in zip(text, found, strict=True):
        assert all(output.count(symbol) <= line.count(symbol) for symbol in ("<", "madeupword"))
    assert not any(output for line, output in zip(text, found, strict=True) if not normalize(line))
