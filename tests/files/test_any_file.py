"""The readers of lines, SGML and tables, on any input."""

import codecs
import csv
import gzip
import io
from contextlib import suppress
from xml.sax.saxutils import escape

from hypothesis import given
from hypothesis import strategies as st

from laddernmt_fairseq import UserError
from laddernmt_fairseq.files.lines import read_lines
from laddernmt_fairseq.files.table import read_pairs
from laddernmt_fairseq.subwords.tokenizer import normalize
from tests.support.strategies import lines, saved, tried

MARKUP = [b"<seg>", b'<seg id="1">', b"</seg>", b"<seg/>", b"<", b">", b"&amp;", b'"', b"\t", b"\n", b"\r", b"a", b"en"]
MARKUP += [b"de", b"\x1f\x8b", gzip.compress(b"a\tb\n", mtime=0), codecs.BOM_UTF8, codecs.BOM_UTF16, codecs.BOM_UTF32]
files = st.lists(st.sampled_from(MARKUP) | st.binary(max_size=4), max_size=20).map(b"".join)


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
