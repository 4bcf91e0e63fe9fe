"""Memories, catalogues, tables and test sets as their tools write them, and what `prepare` makes of them."""

import csv
import gzip
import io
import json
import shutil
import tracemalloc
from collections import Counter
from xml.sax.saxutils import escape

import pytest

from laddernmt_fairseq import UserError
from laddernmt_fairseq.base.languages import matching_codes
from laddernmt_fairseq.cli import main
from laddernmt_fairseq.corpus.sources import find_corpus
from laddernmt_fairseq.files import encoding as file_encoding
from laddernmt_fairseq.files import lines as reader
from laddernmt_fairseq.files.lines import read_lines
from laddernmt_fairseq.subwords import bpe
from laddernmt_fairseq.subwords.tokenizer import normalize
from tests.support.data import distill, prepare, text_of
from tests.support.files import contents, lines_of, write_lines

PAIRS = [('"Hi," she said; twice.', "„Hallo“, sagte sie; zweimal."), ("Tom & Mary < 3", "Tom & Jörg < 3"), ("A", "Ein")]


def read(path, langs=("en", "de"), columns=None):
    pairs = find_corpus(path, list(langs), None, columns).pairs(skipped := Counter())
    return [tuple(map(normalize, pair)) for pair in pairs], dict(skipped)


def saved(path, text, encoding="utf-8"):
    path.write_bytes(text.encode(encoding))
    return path


def tmx(units, head='<?xml version="1.0" encoding="UTF-8"?>\n<!DOCTYPE tmx SYSTEM "tmx14.dtd">\n', root="<tmx>"):
    def variants(unit):
        return "".join(f'<tuv xml:lang="{lang}"><note>no</note><seg>{text}</seg></tuv>' for lang, text in unit.items())

    return f"{head}{root}<header/><body>\n" + "".join(f"<tu>{variants(u)}</tu>\n" for u in units) + "</body></tmx>"


def sheet(rows, separator=",", above=""):
    csv.writer(text := io.StringIO(), delimiter=separator, lineterminator="\n").writerows(rows)
    return above + text.getvalue()


def po(entries, header="Language: de_DE\\n"):
    return f'# A comment\n#, fuzzy\nmsgid ""\nmsgstr ""\n"{header}"\n\n' + "\n\n".join(entries)


def entry(source, target):
    return f"msgid {json.dumps(source, ensure_ascii=False)}\nmsgstr {json.dumps(target, ensure_ascii=False)}"


def wmt(pairs):
    def side(tag, lang, lines):
        return f'<{tag} lang="{lang}"><p>' + "".join(f"<seg>{escape(x)}</seg>\n" for x in lines) + f"</p></{tag}>"

    en, de = zip(*pairs, strict=True)
    suite = f'<doc id="s" testsuite="x">{side("src", "en", ["Odd."])}</doc>'
    sides = side("src", "en", en) + side("ref", "de", de) + side("ref", "de", en) + side("hyp", "de", de[::-1])
    return f'<?xml version="1.0"?>\n<dataset><collection><doc id="a">{sides}</doc>{suite}</collection></dataset>'


UNITS = [{"DE-de": escape(de), "fr": "Non", "EN-US": escape(en)} for en, de in PAIRS]
FORMS = {
    "memory.tmx": tmx(UNITS),
    "old.TMX": tmx(UNITS).replace("xml:lang", "lang").replace("DE-de", "ger"),
    "spaced.xml": tmx(UNITS, "\n<!-- made by a tool -->", '<tmx xmlns="http://www.lisa.org/tmx14">'),
    "strings.po": po(entry(*pair) for pair in PAIRS),
    "odd header.po": po((entry(*pair) for pair in PAIRS), 'PO-Revision-Date: May\\n"\n"Language: German\\n'),
    "into english.po": po((entry(de, en) for en, de in PAIRS), "Language: en\\n"),
    "nested.jsonl": "".join(json.dumps({"id": 1, "translation": dict(de=de, en=en)}) + "\n\n" for en, de in PAIRS),
    "flat.json": "\n".join(json.dumps(dict(target=de, source=en), ensure_ascii=False) for en, de in PAIRS),
    "lists.ndjson": "\n".join(map(json.dumps, PAIRS)),
    "commas.csv": sheet(PAIRS),
    "semicolons.csv": sheet(PAIRS, ";"),
    "bars.csv": sheet([("de", "en"), *(pair[::-1] for pair in PAIRS)], "|"),
    "tabs.csv": sheet(PAIRS, "\t"),
    "excel.csv": sheet([("No.", "Deutsch", "English (US)"), *(("1,5", de, en) for en, de in PAIRS)], ";", "sep=;\n"),
    "titled.txt": sheet([("My memory",), (), ("de_DE", "en_GB"), *(pair[::-1] for pair in PAIRS)]),
    "lines in cells.csv": sheet([[cell.replace(" ", "\n") for cell in pair] for pair in PAIRS]),
    "wmt.xml": wmt(PAIRS),
}
SAVERS = {
    "plain": str.encode,
    "notepad": lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
    "unicode text": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "gzip": lambda text: gzip.compress(text.encode()),
}


@pytest.mark.parametrize("name", FORMS)
def test_every_format_gives_its_pairs_however_it_was_saved(tmp_path, name):
    for saver in SAVERS.values():
        (tmp_path / name).write_bytes(saver(FORMS[name]))
        assert read(tmp_path / name) == (PAIRS, {})


def test_a_declared_encoding_counts(tmp_path):
    texts = {
        "a.tmx": tmx(UNITS).replace("UTF-8", "windows-1252"),
        "a.po": po((entry(*pair) for pair in PAIRS), "Content-Type: text/plain; charset=CP1252\\n"),
    }
    for name, text in texts.items():
        assert read(saved(tmp_path / name, text, "windows-1252"))[0] == PAIRS


def test_a_memory_loses_its_inline_codes_and_counts_the_units_that_lack_a_language(tmp_path, monkeypatch):
    monkeypatch.setattr(file_encoding, "BLOCK_CHARACTERS", 7)
    marked = 'A <bpt i="1">&lt;b></bpt>b<ept i="1">&lt;/b></ept>ig <hi>red</hi><ph>&lt;br/></ph>dog<ph>{1}</ph>.'
    units = [dict(en=marked, de="<![CDATA[a<b]]>&#x1E;&#11;c\x0bd"), dict(en="Alone"), {"en": "x", "de-AT": "y"}]
    pairs, skipped = read(saved(tmp_path / "a.tmx", tmx(units)), ["en", "de-DE"])
    assert pairs == [("A big red dog.", "a<b c d")] and sum(skipped.values()) == 2


def test_a_memory_on_one_line_is_streamed(tmp_path):
    path = saved(tmp_path / "a.tmx", tmx([dict(en="a " * 1000, de="b")] * 2000).replace("\n", ""))
    tracemalloc.start()
    count = sum(1 for _ in find_corpus(path, ["en", "de"], "utf-8").pairs(Counter()))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert count == 2000 and path.stat().st_size > reader.MAX_LINE_CHARACTERS and peak < 2_000_000


def test_no_outside_entity_is_expanded(tmp_path):
    secret = saved(tmp_path / "secret", "hidden")
    head = f'<!DOCTYPE tmx [<!ENTITY own "fine"><!ENTITY far SYSTEM "{secret.as_uri()}">]>'
    assert read(saved(tmp_path / "a.tmx", tmx([dict(en="&own;", de="gut")], head)))[0] == [("fine", "gut")]
    with pytest.raises(UserError, match="a.tmx, line 2.*entity"):
        read(saved(tmp_path / "a.tmx", tmx([dict(en="&far;", de="gut")], head)))


def test_a_catalogue_gives_plurals_and_contexts_and_counts_what_is_unfinished(tmp_path):
    entries = [
        'msgid ""\n"Two "\n"lines\\n"\nmsgstr "Zwei\\tZeilen"',
        'msgid "%d file"\nmsgid_plural "%d files"\nmsgstr[0] "%d Datei"\nmsgstr[1] "%d Dateien"\nmsgstr[2] "x"',
        f'msgctxt "verb"\n{entry("Open", "Öffnen")}',
        f'msgctxt "state"\n{entry("Open", "Offen")}',
        f'#, c-format, fuzzy\n#| msgid "Older"\n{entry("New", "Alt")}',
        entry("Later", ""),
        '#~ msgid "Gone"\n#~ msgstr "Weg"',
    ]
    pairs, skipped = read(saved(tmp_path / "a.po", po(entries)))
    assert [de for _, de in pairs] == ["Zwei Zeilen", "%d Datei", "%d Dateien", "Öffnen", "Offen"]
    assert pairs[2][0] == "%d files" and skipped == {"fuzzy entries": 1, "untranslated entries": 1}


@pytest.mark.parametrize(
    ("rule", "forms"),
    [
        ('nplurals=4; plural=(n%100==1 ? 1 : n%100==2 ? 2 : n%100==3 || "\n"n%100==4 ? 3 : 0);', "13"),  # Slovenian
        ("nplurals=6; plural=n==0 ? 0 : n==1 ? 1 : n==2 ? 2 : n%100<=10 ? 3 : n%100>=11 ? 4 : 5", "13"),  # Arabic
        ("nplurals=3; plural=n==0 ? 0 : n%10==1 && n%100!=11 ? 1 : 2;", "12"),  # Latvian
        ("nplurals=2; plural = n == 1;", "10"),
        ("nplurals=1; plural=0;", "00"),
        ("nplurals=INTEGER; plural=EXPRESSION;", "01"),
    ],
)
def test_a_catalogues_own_rule_picks_the_singular_and_the_plural(tmp_path, rule, forms):
    plural = 'msgid "file"\nmsgid_plural "files"\n' + "".join(f'msgstr[{n}] "{n}"\n' for n in range(6))
    path = saved(tmp_path / "a.po", po([plural], f"Language: de\\nPlural-Forms: {rule}\\n"))
    assert read(path)[0] == list(zip(["file", "files"], forms, strict=True))


def test_a_catalogue_needs_no_header(tmp_path):
    text = 'msgid ""\n"Long"\nmsgstr ""\n"Language: Lang"\n\n' + entry("A", "Ein")
    assert read(saved(tmp_path / "a.po", text))[0] == [("Long", "Language: Lang"), ("A", "Ein")]


@pytest.mark.parametrize(
    "heading",
    [
        "Context,German text,English text",
        "German notes,Final German version,Old English wording",
        "English ID,Deutscher Text (Deutsch),Englisch",
        "key,germanText,englishText",
        "note,Text (de),EN sentence",
        "x,source_de,target_en-US",
        "x,Source (German),Target (English)",
        "Context,German,Translation",
        "Comment,Source,English",
    ],
)
def test_a_heading_that_holds_a_languages_name_picks_its_column(tmp_path, caplog, heading):
    caplog.set_level("INFO")
    names, rows = heading.split(","), [(f"Seen {en}", de, en) for en, de in PAIRS]
    records = "\n".join(json.dumps(dict(zip(names, row, strict=True))) for row in rows)
    narrow = sheet(row[1:] for row in [names, *rows])
    for name, text in ("a.jsonl", records), ("b.csv", narrow), ("a.csv", sheet([names, *rows])):
        assert read(saved(tmp_path / name, text))[0] == PAIRS
    assert f"a.csv, en is column 3 ('{names[2]}') and de is column 2" in caplog.text and PAIRS[0][1] in caplog.text


@pytest.mark.parametrize(
    "first",
    [
        ("German", "Deutsch"),
        ("German shepherd", "Schäferhund"),
        ("Not English, but German", "Kein Englisch, sondern Deutsch"),
    ],
)
def test_a_pair_that_speaks_of_a_language_is_no_heading(tmp_path, first):
    rows = [(*pair, f"CC-BY 2.0 (France) Attribution: {pair[0]}") for pair in [first, *PAIRS]]
    for width in 2, 3:
        assert read(saved(tmp_path / "a.tsv", sheet([row[:width] for row in rows], "\t")))[0] == [first, *PAIRS]


@pytest.mark.parametrize("heading", [[], [("Hinweis", "Quelle", "Ziel")]])
def test_notes_in_the_first_column_are_found_by_their_lengths(corpus, tmp_path, heading):
    en, de = (lines_of(corpus / f"test.{lang}") for lang in ("en", "de"))
    rows = list(zip(en[::-1], en, de, strict=True))
    with pytest.raises(UserError, match="first two do not seem.*--columns"):
        read(saved(tmp_path / "a.csv", sheet(heading + rows)))
    assert len(read(saved(tmp_path / "a.csv", sheet(row[1:] + row[:1] for row in rows)))[0]) == len(en)


@pytest.mark.parametrize("columns", [["3", "2"], ["Ours", "theirs"], ["ours", "2"]])
def test_columns_are_picked_by_name_or_number(tmp_path, columns):
    rows = [(0.5, de, en) for en, de in PAIRS]
    heading = [] if columns[0] == "3" else [("score", "theirs", "ours")]
    records = "\n".join(json.dumps(dict(score=score, theirs=de, ours=en)) for score, de, en in rows)
    for name, text in ("a.csv", sheet(heading + rows)), ("a.tsv", sheet(heading + rows, "\t")), ("a.jsonl", records):
        assert read(saved(tmp_path / name, text), columns=columns)[0] == PAIRS


@pytest.mark.parametrize(
    "cell", ["1.24{}", "-1,5e-{}", "2024-01-0{} 10:00", "Jan {}, 2024", "https://a.b/{}", "doc_{}", "news", "{}%"]
)
def test_a_column_that_holds_no_language_is_refused_by_name(tmp_path, cell):
    rows = [(en, cell.format(number), de) for number, (en, de) in enumerate(PAIRS)]
    with pytest.raises(UserError, match=r"a.tsv: column 2 \('more'\) holds no language.*--columns"):
        read(saved(tmp_path / "a.tsv", sheet([("text", "more", "other"), *rows], "\t")))


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.tmx", tmx(UNITS)[:-30], "a.tmx, line 6: this is not well-formed XML"),
        ("a.tmx", tmx([dict(en="a", fr="b")]), "no pair of en and de, but 1 units with only en, fr"),
        ("a.tmx", tmx([{"en": "a", "de-AT": "b", "de-CH": "c"}]), "unit 1: de may be de-AT or de-CH"),
        ("a.xlf", "<xliff><file/></xliff>", "export it as TMX"),
        ("a.po", po([entry("a", "b")], "Language: fr\\n"), "translations into fr"),
        ("a.po", po(['msgid "a" b\nmsgstr "c"']), "a.po, line 7"),
        ("a.po", po(['msgid "a"']), "a.po"),
        ("a.jsonl", '{"en": "a", "de": "b"}\n{"en": ', "a.jsonl, line 2: this is not JSON"),
        ("a.jsonl", '{"x": "a", "y": "b"}', "only the fields x, y (--columns"),
        ("a.json", '[{"en": "a", "de": "b"}]', "one JSON object on each line"),
        ("a.csv", 'en,de\na,b\n"c,d\ne,f\n', "a.csv, line 3: this is not CSV"),
        ("a.csv", "en,de\nWell, yes,Ja\n", "line 2: more cells than line 1"),
        ("a.csv", "English,French\na,b\n", "none for de"),
        ("a.csv", "English text,French text\na,b\n", "none for de"),
        ("a.csv", "German,Quelle\na,b\n", "none for en"),
        ("a.csv", "Hinweis,English,Ziel\na,b,c\n", "none for de"),
        ("a.csv", "Context,Quelle,Ziel\na,b,c\n", "--columns"),
        ("a.csv", "English,German title,German body\na,b,c\n", "de may be the column German title or German body"),
        ("a.po", po(['msgid "a"\nmsgid_plural "b"\nmsgstr[0] "c"'], "Plural-Forms: plural=n/0;"), "no valid formula"),
        ("a.csv", "en,de-AT,de-CH\na,b,c\n", "de may be the column de-AT or de-CH"),
        ("a.txt", "Well, yes.\nNo.\nOh, I see.\n", "line 1: a tab is missing"),
    ],
)
def test_a_faulty_file_is_refused_with_its_cause(tmp_path, refused, name, text, message):
    path = saved(tmp_path / name, text)
    assert message in refused("prepare", "-s=en", "-t=de", "--train", path, "--out", tmp_path / "data")
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize(
    ("lang", "expected"),
    [("pt-BR", ["PT_br"]), ("pt", ["PT_br", "pt-PT"]), ("pt-AO", []), ("en-GB", ["eng"]), ("zh-Hant", ["zh-TW"])],
)
def test_a_code_takes_those_that_do_not_contradict_it(lang, expected):
    assert matching_codes(lang, ("PT_br", "pt-PT", "eng", "zh-CN", "zh-TW")) == expected


@pytest.mark.parametrize("name", ["talk.en.xml", "talk.en"])
def test_a_test_set_in_xml_gives_its_segments(tmp_path, name):
    text = '<?xml version="1.0"?>\n<mteval><srcset>\n<title>No</title>\n<seg id="1"> R&D &#228;&amp;lt; </seg>\n<seg/>'
    assert list(read_lines(saved(tmp_path / name, text))) == ["R&D ä&lt;", ""]
    assert list(read_lines(saved(tmp_path / name, "<p>Other markup</p>"))) == ["<p>Other markup</p>"]


def test_each_command_takes_its_side_of_wmts_xml(tmp_path, capsys):
    path, hyp = saved(tmp_path / "a.xml", wmt(PAIRS)), write_lines(tmp_path / "hyp", [de for _, de in PAIRS])
    assert list(read_lines(path)) == [en for en, _ in PAIRS]
    main(["score", f"--hyp={hyp}", f"--ref={path}", f"--source={path}", f"--baseline={path}", "--json"])
    scores = json.loads(capsys.readouterr().out)
    assert scores["chrf"] == pytest.approx(100) and scores["baseline"]["chrf"] < 60


@pytest.mark.parametrize("name", ["a.sgm", "a.xml"])
def test_an_open_segment_is_refused_at_the_line_limit(tmp_path, monkeypatch, name):
    monkeypatch.setattr(reader, "MAX_LINE_CHARACTERS", 20)
    assert list(read_lines(saved(tmp_path / name, "<srcset>\n<seg>abcdefghi\nabcdefghij</seg>")))
    for filler in "word\n", "\n":
        # Reading on would meet the NUL byte, and give another message.
        with pytest.raises(UserError, match="line 2: this <seg> has over 20 characters"):
            list(read_lines(saved(tmp_path / name, f"<srcset>\n<seg>{filler * 30}\0</seg>")))


def test_repeated_corpora_are_all_used(tmp_path):
    memory, table = saved(tmp_path / "a.tmx", tmx(UNITS[:2])), saved(tmp_path / "b.csv", sheet(PAIRS[2:]))
    flags = [f"--{split}={path}" for split in ("train", "valid", "test") for path in (memory, table)]
    data = prepare(tmp_path / "data", *flags)
    for split in "train", "valid", "test":
        assert text_of(data, split, "de") == [de for _, de in PAIRS]


def test_the_held_out_sample_is_steady_and_shares_no_sentence_with_training(corpus, tmp_path):
    pairs = list(zip(*(lines_of(corpus / f"test.{lang}") for lang in ("en", "de")), strict=True))
    pairs += [*pairs, *((en.upper(), f"{de} ja") for en, de in pairs), *((f"{en} six six", de) for en, de in pairs)]
    path = saved(tmp_path / "a.csv", sheet(pairs))
    data = prepare(tmp_path / "data", "--train", path)
    for lang in "en", "de":
        valid, train = (text_of(data, split, lang) for split in ("valid", "train"))
        assert len(valid) == 180 // 20 and valid == lines_of(data / f"held-out.{lang}") and len(train) > 190
        assert set(map(str.lower, valid)).isdisjoint(map(str.lower, train))
    assert contents(prepare(tmp_path / "again", "--train", path)) == contents(data)
    # Translations of the whole raw corpus still line up.
    for side, lang in enumerate(["en", "de"]):
        write_lines(tmp_path / f"out.{lang}", [pair[side] for pair in pairs])
    assert text_of(distill(data, tmp_path / "kd", "--translations", tmp_path / "out"), "distilled", "de") == train


def test_an_earlier_held_out_sample_is_utf_8_whatever_the_flag_says(tmp_path):
    path = saved(tmp_path / "a.csv", sheet((f"{en} six", f"{de} fünf") for en, de in PAIRS), "windows-1252")
    flags = ["--train", path, "--encoding=windows-1252"]
    first = prepare(tmp_path / "first", *flags)
    second = prepare(tmp_path / "second", *flags, "--valid", first / "held-out")
    assert text_of(second, "valid", "de")[0].endswith("fünf")


def test_repeats_are_reported(tmp_path, caplog):
    train = saved(tmp_path / "a.csv", sheet([*PAIRS, PAIRS[0], PAIRS[0], ("Same", "Same")]))
    prepare(tmp_path / "data", "--train", train, "--valid", train)
    assert "2 duplicates of a pair, and 1 pairs whose sides are the same" in caplog.text


@pytest.mark.parametrize("splits", [["valid"], ["test"], ["valid", "test"]])
def test_training_loses_each_pair_that_shares_a_sentence_with_valid_or_test(corpus, tmp_path, caplog, splits):
    pairs = list(zip(*(lines_of(corpus / f"test.{lang}") for lang in ("en", "de")), strict=True))
    flags, leaked = ["--train", saved(tmp_path / "train.csv", sheet(pairs))], []
    for number, split in enumerate(splits):
        whole, by_en, by_de, crossed = part = pairs[4 * number + 1 : 4 * number + 5]
        files = [[whole, (f" {by_en[0].upper()}", "Neu")], [("New", by_de[1]), (crossed[1], "Anders"), ("", "Leer")]]
        flags += [f"--{split}", *(saved(tmp_path / f"{split}{n}.csv", sheet(rows)) for n, rows in enumerate(files))]
        leaked += [de for _, de in part]
    data = prepare(tmp_path / "data", *flags)
    held_out = [] if "valid" in splits else lines_of(data / "held-out.de")
    expected = [de for _, de in pairs if de not in leaked + held_out]
    assert text_of(data, "train", "de") == expected
    for split in splits:
        assert f"Dropped 4 training pairs that share a sentence with {split}" in caplog.text
        assert len(text_of(data, split, "de")) == 5
    # Translations of the whole raw corpus still line up.
    kd = distill(data, tmp_path / "kd", "--translations", corpus / "test")
    assert text_of(kd, "distilled", "de") == expected


def test_a_smoke_test_keeps_its_training_set_but_not_the_test_sets_sentences(tmp_path, caplog):
    train, test = saved(tmp_path / "a.csv", sheet(PAIRS)), saved(tmp_path / "b.csv", sheet(PAIRS[2:]))
    data = prepare(tmp_path / "data", "--train", train, "--valid", train, "--test", test)
    assert text_of(data, "train", "de") == [de for _, de in PAIRS[:2]]
    assert "warning: 2 training pairs share a sentence with valid" in caplog.text


def test_bpe_learns_from_the_commonest_words_of_a_large_corpus(monkeypatch):
    monkeypatch.setattr(bpe, "MAX_LEARNED_CHARACTERS", 5)
    assert bpe.learn_codes(Counter(xy=9, zw=2, ab=8, cd=7), 9).splitlines()[1:] == ["x y</w>", "a b</w>"]


def test_outside_translations_report_their_unknown_share_and_are_refused_if_it_is_large(
    short, tmp_path, caplog, refused
):
    def write(ending):
        for lang in "en", "de":
            write_lines(tmp_path / f"out.{lang}", [line + ending for line in text_of(short, "train", lang)])
        return tmp_path / "out"

    distill(short, tmp_path / "kd", "--translations", write(""))
    assert caplog.text.count("(0.00%) are unknown") == 2
    assert "out.en: 40 of" in refused("distill", short, "--translations", write(" ☃"), "--out", tmp_path / "bad")
    stock = shutil.copytree(short, tmp_path / "stock", ignore=shutil.ignore_patterns("*.json", "*.codes"))
    message = refused("distill", stock, "--translations", write("."), "--out", tmp_path / "bad")
    assert "cut it into the same subwords" in message and not (tmp_path / "bad").exists()


@pytest.mark.parametrize(
    "heading",
    ["title_de,title_en", "deName,enName", "value (de),value (en)", "de_at,en_gb", "tgt_de,src_en", "tgt-DE,src-EN"],
)
def test_a_heading_may_join_a_code_to_any_word(tmp_path, heading):
    assert read(saved(tmp_path / "a.csv", sheet([pair[::-1] for pair in PAIRS], above=heading + "\n")))[0] == PAIRS


def test_two_such_pairs_of_columns_leave_a_doubt(tmp_path):
    with pytest.raises(UserError, match=r"en may be the column title_en or body_en; .* --columns"):
        read(saved(tmp_path / "a.csv", "title_en,body_en,title_de,body_de\nA,Dog,Ein,Hund\n"))


@pytest.mark.parametrize("separator, mark", [",;", ",|", ";|", ";,"])
@pytest.mark.parametrize("first", ["Stay", "Stay{} sit"])
def test_a_mark_within_quotes_is_no_separator(tmp_path, separator, mark, first):
    pair = first.format(mark), f"Bleib{mark} sitz"
    row = separator.join(f'"{cell}"' if mark in cell else cell for cell in pair) + "\n"
    for rows in 1, 3:
        assert read(saved(tmp_path / "a.csv", row * rows))[0] == [pair] * rows


@pytest.mark.parametrize("lang, count, forms", [("ar", 6, "bd"), ("sl", 4, "ac"), ("de", 2, "ab"), ("xx", 2, "ab")])
def test_a_catalogue_without_a_plural_rule_gets_its_languages(tmp_path, lang, count, forms):
    plural = 'msgid "dog"\nmsgid_plural "dogs"' + "".join(f'\nmsgstr[{n}] "{"abcdef"[n]}"' for n in range(count))
    pairs, _ = read(saved(tmp_path / "a.po", po([plural], f"Language: {lang}\\n")), ("en", lang))
    assert pairs == [("dog", forms[0]), ("dogs", forms[1])]
