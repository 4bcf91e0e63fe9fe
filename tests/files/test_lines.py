"""Reading the lines of a text file, however it was saved."""

import gzip
import zipfile

import pytest

from laddernmt_fairseq import UserError
from laddernmt_fairseq.files import lines as reader
from laddernmt_fairseq.files.lines import read_lines
from laddernmt_fairseq.subwords.tokenizer import normalize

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


def test_a_workbook_is_not_taken_for_text(tmp_path):
    with zipfile.ZipFile(tmp_path / "p.xlsx", "w") as workbook:
        workbook.writestr("sheet.xml", "a")
    with pytest.raises(UserError, match="Excel"):
        list(read_lines(tmp_path / "p.xlsx"))


@pytest.mark.parametrize("end", ["\n", "\r\n"])
def test_the_line_limit(tmp_path, monkeypatch, end):
    monkeypatch.setattr(reader, "MAX_LINE_CHARACTERS", 20)
    lines = ["a" * 7, "b" * 20, "", "c" * 20] * 3
    (tmp_path / "p").write_text(end.join(lines), newline="")
    assert list(read_lines(tmp_path / "p")) == lines
    for length in 21, 500:
        (tmp_path / "p").write_text(end.join([*lines, "d" * length, "e"]), newline="")
        with pytest.raises(UserError, match="p, line 13: over 20 characters"):
            list(read_lines(tmp_path / "p"))
