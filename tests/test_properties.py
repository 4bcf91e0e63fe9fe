"""What must hold for any input. The examples are the same each time; FUZZ=N tries N new ones for each test."""

import codecs
import csv
import gzip
import io
import json
import os
import shutil
import tempfile
import unicodedata
from collections import Counter
from contextlib import suppress
from functools import cache
from pathlib import Path
from xml.sax.saxutils import escape

from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from laddernmt_fairseq import Translator, UserError
from laddernmt_fairseq.cli import main
from laddernmt_fairseq.files.lines import read_lines
from laddernmt_fairseq.files.table import read_pairs
from laddernmt_fairseq.store import folders
from laddernmt_fairseq.subwords.batching import MAX_SUBWORDS, split_line
from laddernmt_fairseq.subwords.bpe import JoinerBpe, learn_codes
from laddernmt_fairseq.subwords.codec import Codec
from laddernmt_fairseq.subwords.symbols import CONTROL_SYMBOLS
from laddernmt_fairseq.subwords.tokenizer import normalize, tokenize
from laddernmt_fairseq.training.flags import parse_flags, spell_flags
from tests.support.paths import STORED

FUZZ = int(os.environ.get("FUZZ", 0))
tried = settings(
    max_examples=FUZZ or 100,
    derandomize=not FUZZ,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
MODEL = STORED / "model"
SCRATCH = tempfile.TemporaryDirectory()

AWKWARD = [
    *"abü1 .,-'\"@#_&<>￭你。，”🐕\u0301\u200d\u00ad\ufeff\t\r\x85\u2028",
    "@@ ",
    "</w>",
    "one ",
    *CONTROL_SYMBOLS,
]
characters = st.characters(codec="utf-8", exclude_characters="\n\0")
lines = st.lists(st.sampled_from(AWKWARD) | characters, max_size=20).map("".join)
MARKUP = [b"<seg>", b'<seg id="1">', b"</seg>", b"<seg/>", b"<", b">", b"&amp;", b'"', b"\t", b"\n", b"\r", b"a", b"en"]
MARKUP += [b"de", b"\x1f\x8b", gzip.compress(b"a\tb\n", mtime=0), codecs.BOM_UTF8, codecs.BOM_UTF16, codecs.BOM_UTF32]
files = st.lists(st.sampled_from(MARKUP) | st.binary(max_size=4), max_size=20).map(b"".join)
values = st.recursive(
    st.none()
    | st.integers(-1, 2)
    | st.floats()
    | st.sampled_from(["en", "de", "run", "model", "../x", "\0", "\ud800"]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(["dict.en.txt", "graphs", "/"]), inner),
)


def saved(content, name="file"):
    path = Path(SCRATCH.name, name)
    path.write_bytes(content)
    return path


def codec_for(text):
    return Codec(JoinerBpe(learn_codes(Counter(word for line in text for word in tokenize(line)), 30)))


@cache
def translator():
    return Translator.load(MODEL, threads=1)


@tried
@given(
    st.lists(lines), st.sampled_from(["\n", "\r\n"]), st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]), st.booleans()
)
def test_the_reader_gives_back_the_lines_however_they_were_saved(text, end, encoding, packed):
    content = "".join(line + end for line in text).encode(encoding)
    found = read_lines(saved(gzip.compress(content) if packed else content))
    assert list(map(normalize, found)) == list(map(normalize, text))


@tried
@given(files, st.sampled_from(["file", "file.sgm"]), st.sampled_from(["utf-8", "utf-16", "cp1252", "gb18030", "hex"]))
def test_any_bytes_are_read_or_refused(content, name, encoding):
    path = saved(content, name)
    with suppress(UserError):
        assert not any("\n" in line or "\0" in line for line in read_lines(path, encoding))
    with suppress(UserError):
        assert all(len(pair) == 2 for pair in read_pairs(path, ["en", "de"], encoding))


@tried
@given(st.lists(lines.map(normalize), min_size=1))
def test_sgml_gives_back_its_segments(text):
    content = "<doc>\n" + "".join(f'<seg id="1">{escape(line)}</seg>\n' for line in text)
    assert list(read_lines(saved(content.encode(), "file.sgm"))) == text


@tried
@given(st.lists(st.tuples(lines.map(normalize), lines.map(normalize))))
def test_a_table_keeps_its_rows_with_a_spreadsheets_quotes_or_without(pairs):
    csv.writer(table := io.StringIO(), csv.excel_tab).writerows([("en", "de"), *pairs])
    assert list(read_pairs(saved(table.getvalue().encode()), ["en", "de"], "utf-8")) == pairs
    plain = "".join(f"{source}\t{target}\n" for source, target in [("en", "de"), *pairs])
    found = read_pairs(saved(plain.encode()), ["en", "de"], "utf-8")
    assert [str(pair).replace('"', "") for pair in map("|".join, found)] == [
        "|".join(p).replace('"', "") for p in pairs
    ]


@tried
@given(st.lists(lines, min_size=1, max_size=8), lines)
def test_any_text_survives_tokenising_and_bpe(training, line):
    codec = codec_for(training)
    for text in *training, line:
        assert codec.decode(codec.encode(text)) == normalize(text)
        assert not set(codec.subwords(text)) & set(CONTROL_SYMBOLS)


@tried
@given(lines, st.integers(1, 300))
def test_a_long_line_is_cut_into_pieces_that_fit_and_hold_it_all(unit, times):
    codec = codec_for([unit])
    pieces = split_line(unit * times, codec)
    assert all(0 < len(piece) <= MAX_SUBWORDS for piece in pieces)
    text = "".join(codec.decode(" ".join(piece)) for piece in pieces)
    found, expected = (unicodedata.normalize("NFD", x).replace(" ", "") for x in (text, normalize(unit * times)))
    assert sorted(found.replace("\u034f", "")) == sorted(expected.replace("\u034f", ""))


@tried
@given(st.lists(lines, max_size=8))
def test_one_line_comes_out_for_each_line_in(text):
    path, out = saved("".join(f"{line}\n" for line in text).encode()), saved(b"", "out")
    main(["translate", str(MODEL), "-s=en", "--threads=1", f"--input={path}", f"--output={out}"])
    found = out.read_text(encoding="utf-8").splitlines()
    assert found == [translator().translate([line], "en")[0] for line in text]
    for line, output in zip(text, found, strict=True):
        assert all(output.count(symbol) <= line.count(symbol) for symbol in ("<", "madeupword"))
    assert not any(output for line, output in zip(text, found, strict=True) if not normalize(line))


@tried
@given(st.sampled_from(["kind", "version", "langs", "text_files", "details", "other"]), values)
def test_a_model_with_any_manifest_translates_or_is_refused(key, value):
    folder = shutil.copytree(MODEL, Path(SCRATCH.name, "model"), dirs_exist_ok=True)
    manifest = folder / folders.MANIFEST_FILE
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | {key: value}))
    with suppress(UserError):
        assert Translator.load(folder, threads=1).translate(["one two six"], "en") == ["zwei eins sechs ja"]


@tried
@given(st.lists(st.sampled_from(["--lr", "--lr=1", "--cpu", "-s", "-1", "a=b", "--x=y=z", "", "--x=--y"]) | lines))
def test_flags_are_refused_or_mean_the_same_when_spelt_out(words):
    with suppress(UserError):
        flags = parse_flags(words)
        assert parse_flags(spell_flags(flags)) == flags
