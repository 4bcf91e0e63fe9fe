"""Which encoding a file or a pipe is read in."""

import gzip
import os
import re
import threading

import pytest

from laddernmt_fairseq import UserError
from laddernmt_fairseq.cli import main
from laddernmt_fairseq.files import encoding as file_encoding
from laddernmt_fairseq.files.encoding import read_text
from laddernmt_fairseq.files.lines import read_lines
from tests.support.paths import STORED

CHARSET = re.compile(r"charset=(\S+)")


@pytest.fixture(params=["file", "gzip", "pipe"])
def holding(request, tmp_path):
    def make(content):
        if request.param == "pipe":
            os.mkfifo(tmp_path / "text")
            threading.Thread(target=(tmp_path / "text").write_bytes, args=[content], daemon=True).start()
        else:
            (tmp_path / "text").write_bytes(gzip.compress(content) if request.param == "gzip" else content)
        return tmp_path / "text"

    return make


def test_the_flag_holds_for_text_that_is_also_valid_utf_8(holding):
    assert list(read_lines(holding("Ã¤\n".encode("windows-1252")), "windows-1252")) == ["Ã¤"]


@pytest.mark.parametrize("encoding", ["latin_1", "cp850", "mac_roman", "utf-16", "utf-16-be", "utf-32", "utf-8-sig"])
def test_pythons_names_work(holding, encoding):
    assert list(read_lines(holding("fünf\nö".encode(encoding)), encoding)) == ["fünf", "ö"]


@pytest.mark.parametrize(
    ("text", "saved_as", "flag"),
    [
        ("\ufeffcharset=gbk ä\r\nb\r", "utf-8", "windows-1252"),
        ("\ufeffä\r\n", "utf-16-be", None),
        ("\ufeffä\r\n", "utf-16-le", "utf-16"),
        ("charset=gbk ä", "cp850", "cp850"),
        ("charset=ISO-8859-1 „ä“", "windows-1252", None),
        ("x" * 20_000 + " charset=CP932 犬", "cp932", None),
        *((f"charset={label} ä", "utf-8", None) for label in ["UTF-16", "utf-32", "CHARSET", "hex", "x-user-defined"]),
        ("", "utf-8", None),
    ],
    ids=lambda value: ascii(value)[-24:],
)
def test_a_document_is_read_by_its_mark_or_the_flag_or_its_declaration(holding, text, saved_as, flag):
    assert read_text(holding(text.encode(saved_as)), flag, CHARSET) == text


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"a\rb\r", "text: its lines end in carriage returns"),
        ("a\n".encode("utf-32"), "text, line 1: .*UTF-32.*--encoding"),
        ("\ufeffa\n".encode("utf-32-be"), "text, line 1: .*UTF-32.*--encoding"),
    ],
)
def test_what_cannot_be_read_is_refused_with_its_cause(holding, content, message):
    with pytest.raises(UserError, match=message):
        list(read_lines(holding(content)))


def test_a_document_has_a_limit_and_its_faults_have_a_line(tmp_path, monkeypatch):
    monkeypatch.setattr(file_encoding, "BLOCK_CHARACTERS", 4)
    (path := tmp_path / "page").write_bytes(b"one\ntwo\nf\xfcnf")
    with pytest.raises(UserError, match="page, line 3: an invalid byte"):
        read_text(path, None)
    monkeypatch.setattr(file_encoding, "MAX_TEXT_CHARACTERS", 7)
    with pytest.raises(UserError, match="page has over 7 characters"):
        read_text(path, None)


def test_the_flag_spares_a_glossary(tmp_path, capfd):
    (tmp_path / "in").write_bytes(b"one two six\n")
    (tmp_path / "terms.csv").write_bytes("en,de\nsix,Größe\n".encode())
    model = STORED / "native_model"
    files = [f"--input={tmp_path}/in", f"--glossary={tmp_path}/terms.csv"]
    main(["translate", str(model), "-s=en", *files, "--encoding=windows-1252"])
    assert "Größe" in capfd.readouterr().out
