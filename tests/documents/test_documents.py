"""Whole files through the command and through `Translator`. Each format's own tests are in formats/."""

import gzip
from xml.etree import ElementTree

import pytest

from laddernmt_fairseq import UserError
from laddernmt_fairseq.cli import main
from tests.support.commands import run
from tests.support.mock_model import STORED, mock, one

MODEL = STORED / "native_model"
XLIFF = (
    '<xliff version="1.2">\n<file><body><trans-unit id="1"><source>{}</source></trans-unit></body></file>\n</xliff>\n'
)
# By their endings. Each has a place for a text.
FILES = {
    "html": "<!DOCTYPE html>\n<script>one two</script>\n<p>{}</p>\n",
    "xml": '<?xml version="1.0"?>\n<one two="three">{}</one>\n',
    "md": "# {}\n\n    one two\n",
    "po": 'msgid "{}"\nmsgstr ""\n',
    "pot": 'msgid "{}"\nmsgstr ""\n',
    "xlf": XLIFF,
    "json": '{\n  "one two": "{}"\n}\n',
    "srt": "1\n00:00:01,000 --> 00:00:02,000\n{}\n",
    "vtt": "WEBVTT\n\n00:01.000 --> 00:02.000\n{}\n",
}
FORMATS = dict(md="markdown", pot="po", xlf="xliff")
MALFORMED = {
    "xml": "<a>\n<b></a>",
    "xlf": "<xliff>\n</file>",
    "json": '{\n"a": b}',
    "po": 'msgid "a"\nmsgstr "b',
    "srt": "1\n00:00:01 -> 2\none",
}


def translate(path, *flags):
    main(["translate", str(MODEL), "-s=en", f"--input={path}", f"--output={path.parent / 'out'}", *flags])
    return (path.parent / "out").read_bytes()


@pytest.mark.parametrize("ending", FILES)
def test_a_files_ending_chooses_its_format_however_it_was_saved(ending, tmp_path):
    source = FILES[ending].replace("{}", "one two three")
    (path := tmp_path / f"a.{ending}").write_text(source)
    plain = translate(path)
    assert plain.count(b"zwei eins drei ja") == 1 and plain.count(b"zwei") == 1
    (other := tmp_path / "a.en").write_text(source)
    assert translate(other, f"--format={FORMATS.get(ending, ending)}") == plain
    (packed := tmp_path / f"A.{ending.upper()}.gz").write_bytes(gzip.compress(source.encode()))
    assert translate(packed) == plain
    path.write_text(source, encoding="utf-16", newline="\r\n")
    assert translate(path) == "\ufeff".encode() * (ending[:2] != "po") + plain.replace(b"\n", b"\r\n")


@pytest.mark.parametrize("ending", FILES)
def test_python_has_each_format_with_its_glossary_and_its_warnings(ending, tmp_path):
    source, options = FILES[ending].replace("{}", "A dog runs."), dict(glossary={"dog": "Wauwau"})
    translation = one(source, format=FORMATS.get(ending, ending), **options)
    assert "Ein Wauwau rennt." in translation
    (path := tmp_path / f"a.{ending}").write_text(source)
    assert mock().translate_file(path, tmp_path / "out", "en", **options) == 0
    assert (tmp_path / "out").read_text() == translation
    path.write_text(FILES[ending].replace("{}", "Собака бежит."), encoding="utf-8")
    assert mock().translate_file(path, tmp_path / "out", "en") == 1


def test_a_documents_warning_quotes_its_text():
    (result,) = mock().results(['["A dog runs.", "Собака бежит."]'], "en", format="json")
    assert 0 < result.score < 1 and [warning[:16] for warning in result.warnings] == ['"Собака бежит.":']


def test_a_pipe_takes_a_format():
    done = run("laddernmt", "translate", MODEL, "-s=en", "--format=json", stdin='{\n"one": "one two three"}')
    assert done.stdout == '{\n"one": "zwei eins drei ja"}' and done.stderr == ""


@pytest.mark.parametrize(
    "name, source",
    [
        ("a.html", '<!DOCTYPE html><meta charset="windows-1252"><!-- é --><p>one two three</p>'),
        ("a.xhtml", '<?xml version="1.0" encoding="windows-1252"?><meta charset="windows-1252"/><!-- é --><p>one</p>'),
        ("a.xml", '<?xml version="1.0" encoding="windows-1252"?><a><!-- é -->one two three</a>'),
        ("a.po", 'msgid ""\nmsgstr "Content-Type: text/plain; charset=windows-1252\\n"\n\n# é\nmsgid "one"\nmsgstr ""'),
    ],
)
def test_a_file_is_read_as_it_declares_and_its_translation_declares_utf8(name, source, tmp_path):
    (path := tmp_path / name).write_text(source, encoding="windows-1252")
    translation = translate(path).decode()
    assert " é" in translation and "UTF-8" in translation and "1252" not in translation


@pytest.mark.parametrize(
    "expected, encoding",
    [
        ("<!-- a -->\n<!DOCTYPE html>\n<html>\n<head>{}\n<title>A dog runs.</title>", None),
        ("<html>{}<header>A dog runs.", None),
        ("<html>{}<!-- é -->A dog runs.", "windows-1252"),
        ("<html><!-- é -->A dog runs.", None),
        ('<html><meta charset="{{ a }}">A dog runs.', None),
        ("<p>A dog runs.</p>\n<body>A dog runs.\n", None),
    ],
)
def test_a_page_that_now_needs_a_declaration_gets_one(expected, encoding, tmp_path):
    (path := tmp_path / "a.html").write_text(expected.replace("{}", ""), encoding or "utf-8")
    mock().translate_file(path, tmp_path / "out", "en", encoding=encoding, glossary={"dog": "Köter"})
    expected = expected.replace("{}", '<meta charset="UTF-8"/>').replace("A dog runs", "Ein Köter rennt")
    assert (tmp_path / "out").read_text("utf-8") == expected


def test_a_declaration_after_a_byte_order_mark_agrees_with_the_output(tmp_path):
    (path := tmp_path / "a.xml").write_text('<?xml version="1.0" encoding="UTF-16"?><a>one two three</a>', "utf-16")
    assert ElementTree.fromstring(translate(path)).text == "zwei eins drei ja"


@pytest.mark.parametrize("ending", MALFORMED)
def test_a_malformed_file_is_refused_by_its_line_and_nothing_is_written(ending, tmp_path, refused):
    (path := tmp_path / f"a.{ending}").write_text(MALFORMED[ending])
    assert f"{path}, line 2: " in refused("translate", MODEL, "-s=en", f"--input={path}", f"--output={tmp_path / 'b'}")
    with pytest.raises(UserError, match=f"a.{ending}, line 2: "):
        mock().translate_file(path, tmp_path / "b", "en")
    with pytest.raises(UserError, match=r"`lines\[1\]`, line 2: "):
        mock().translate([FILES[ending], MALFORMED[ending]], "en", format=FORMATS.get(ending, ending))
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize("name", ["a.docx", "a.YAML", "a.yml.gz", "a.csv", "a.properties", "a.ass"])
def test_a_kind_of_file_that_is_not_handled_is_refused_unless_it_is_forced(name, tmp_path, refused):
    (path := tmp_path / name).write_text("one two three\n")
    message = refused("translate", MODEL, "-s=en", f"--input={path}")
    assert str(path) in message and "--format text" in message
    assert translate(path, "--format=text") == b"zwei eins drei ja\n"


@pytest.mark.parametrize(
    "name, source",
    [
        ("a.sgm", "<srcset>\n<seg id=1>one two three</seg>\n</srcset>"),
        ("a.xml", "<mteval><srcset>\n<seg id='1'>one two three</seg>\n</srcset></mteval>"),
        ("a.xml", "<dataset><doc><src><p><seg>one two three</seg></p></src></doc></dataset>"),
    ],
)
@pytest.mark.parametrize("flags", [[], ["--format=html"], ["--format=text"]])
def test_a_test_set_gives_a_line_for_each_segment(name, source, flags, tmp_path):
    (path := tmp_path / name).write_text(source)
    assert translate(path, *flags) == b"zwei eins drei ja\n"


def test_a_file_is_never_its_own_output(tmp_path):
    (path := tmp_path / "a.txt").write_text("A dog runs.\n")
    with pytest.raises(UserError, match="would overwrite"):
        mock().translate_file(path, path, "en")
