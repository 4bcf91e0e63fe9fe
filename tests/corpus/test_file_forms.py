"""Corpora as people really have them, from the file to the prepared data."""

import csv
import gzip
import lzma

import pytest

from laddernmt_fairseq import UserError
from laddernmt_fairseq.cli import main
from laddernmt_fairseq.files.lines import read_parallel
from laddernmt_fairseq.files.table import read_pairs
from laddernmt_fairseq.subwords.codec import Codec
from tests.support.commands import run
from tests.support.files import contents, lines_of, write_lines

PAIRS = [('"Hi," she said.', "„Hallo“, sagte sie."), ("Tom & Mary < 3", "Tom & Maria < 3"), ('A 5" nail', "Ein Nagel")]
SIDES = dict(zip(["en", "de"], zip(*PAIRS, strict=True), strict=True))


def prepare(prefix, out):
    main(["prepare", "-s=en", "-t=de", f"--train={prefix}", f"--valid={prefix}", f"--out={out}"])
    return contents(out)


def two_files(pattern, encode):
    def write(folder):
        for lang, lines in SIDES.items():
            (folder / pattern.format(lang=lang, role="src" if lang == "en" else "ref")).write_bytes(encode(lines))
        return folder / "p"

    return write


def table(name, rows, encoding="utf-8", spreadsheet=False):
    def write(folder):
        with open(folder / name, "w", encoding=encoding, newline="") as file:
            if spreadsheet:
                csv.writer(file, csv.excel_tab).writerows(rows)
            else:
                file.writelines("\t".join(row) + "\n" for row in rows)
        return folder / name.removesuffix(".tsv")

    return write


def text(lines):
    return "\n".join(lines).encode()


def sgml(lines):
    segments = [f'<seg id="{number}"> {line}</seg>' for number, line in enumerate(lines)]
    return text(['<srcset setid="x">', '<doc docid="y">', "<p>", *segments, "</p>", "</doc>", "</srcset>"])


FORMS = {
    "gzip": two_files("p.{lang}.gz", lambda lines: gzip.compress(text(lines))),
    "notepad": two_files("p.{lang}.txt", lambda lines: "\r\n".join(lines).encode("utf-16")),
    "joined files": two_files("p.{lang}", lambda lines: text("\ufeff" + line for line in lines)),
    "blank lines after one": two_files("p.{lang}", lambda lines: text(lines) + b"\n \n\n" * ("Ein Nagel" in lines)),
    "wmt": two_files("p-{role}.{lang}.sgm.gz", lambda lines: gzip.compress(sgml(lines))),
    "escaped sgml": two_files("p.{lang}.sgm", lambda lines: sgml(lines).replace(b"& ", b"&amp;\n")),
    "tatoeba": table("pairs.txt", [(*pair, "CC-BY 2.0") for pair in PAIRS]),
    "heading": table("p.tsv", [("EN", "DE"), *PAIRS]),
    "reversed heading": table("p.tsv", [row[::-1] for row in [("en", "de"), *PAIRS]]),
    "named columns": table("p.tsv", [("", "de", "fr", "en"), *(("7", de, "x", en) for en, de in PAIRS)]),
    "excel": table("p.txt", PAIRS, "utf-16", spreadsheet=True),
    "lines in cells": table("p.tsv", [[cell.replace(" ", "\n") for cell in pair] for pair in PAIRS], spreadsheet=True),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_a_corpus_gives_the_same_data(tmp_path, form):
    plain = two_files("p.{lang}", text)(tmp_path)
    (tmp_path / "other").mkdir()
    assert prepare(FORMS[form](tmp_path / "other"), tmp_path / "a") == prepare(plain, tmp_path / "b")


@pytest.mark.parametrize(
    "rows", [['"a\tb', 'c"\td'], ['"a\tb"', "c\td"], ['"a" "b"\tc'], ['a\t"b', "c\td"], ["x\ty", 'a\t"b', 'c"\t"d"']]
)
def test_stray_quotes_never_join_pairs_or_cells(tmp_path, rows):
    pairs = read_pairs(write_lines(tmp_path / "p", rows), ["en", "de"], "utf-8")
    assert list(pairs) == [tuple(row.split("\t")) for row in rows]


def test_a_title_may_stand_above_the_heading(tmp_path):
    path = write_lines(tmp_path / "p", ["My corpus\t", "de\ten", "a\tb", "de\ten"])
    assert list(read_pairs(path, ["en", "de"], "utf-8")) == [("b", "a"), ("en", "de")]


def test_prepare_writes_what_fairseq_preprocess_does(corpus, data, tmp_path):
    for lang in "en", "de":
        for split in "train", "valid":
            write_lines(
                tmp_path / f"{split}.{lang}", map(Codec.load(data, lang).encode, lines_of(corpus / f"{split}.{lang}"))
            )
    splits = [f"--{split}pref={tmp_path / split}" for split in ("train", "valid")]
    run("fairseq-preprocess", "-s=en", "-t=de", *splits, "--joined-dictionary", "--destdir", tmp_path / "stock")
    (tmp_path / "stock" / "preprocess.log").unlink()
    assert len(stock := contents(tmp_path / "stock")) == 10 and stock.items() <= contents(data).items()


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("p.csv", b"a\tb\nc,d\n", "p.csv, line 2: a tab is missing"),
        ("p.tsv", b"nr\tfrom\tto\n1\ta\tb\n2\tc\td\n3\te\tf\n", "column 1 ('nr') holds no language"),
        ("p.tsv", b"a\tb\t\nc\td\te\nf\tg\n", "line 2: more cells than line 3"),
        ("p.xz", lzma.compress(b"a\tb\n"), "p.xz is an xz file"),
        ("p.sgm", b"<doc>\n<seg>a\n<seg>b</seg>", "p.sgm, line 2: this <seg> is never closed"),
        ("p.sgm", b"<doc>\n\na</seg>", "p.sgm, line 3: this </seg> has no <seg>"),
        ("p.sgm", b"<doc>a</doc>", "holds no <seg>"),
        ("p.tsv", b"", "p.tsv is empty"),
        ("p.tsv", b"a\t\n\tb\n", "no pair to train on"),
    ],
)
def test_a_wrong_file_is_named_with_its_cause(tmp_path, refused, name, content, message):
    (path := tmp_path / name).write_bytes(content)
    assert message in refused("prepare", "-s=en", "-t=de", "--train", path, "--valid", path, "--out", tmp_path / "d")
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize("other", [["x", "y"], ["x", "y", "", ""]])
def test_blank_lines_do_not_hide_a_shift(tmp_path, other):
    with pytest.raises(UserError, match=f"a has 3, .*b has {len(other)}"):
        list(read_parallel([write_lines(tmp_path / "a", ["x", "", "y"]), write_lines(tmp_path / "b", other)]))
