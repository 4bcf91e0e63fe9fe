"""Sentences, spans, capitals, markup, glossaries and scores, from text to text."""

import html
import json
import os
import re
import sys
from collections import Counter
from xml.etree import ElementTree

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from laddernmt_fairseq import UserError
from laddernmt_fairseq.cli import main
from laddernmt_fairseq.documents.spans import find_tokens
from tests.support.commands import run
from tests.support.mock_model import ENGINES, GARBLES, STORED, WORDS, mock, one, sentences, stored
from tests.support.toy import NUMBERS

ROUNDS = int(os.environ.get("FUZZ", 0))
tried = settings(max_examples=ROUNDS or 60, derandomize=not ROUNDS, deadline=None, database=None)

SPANS = ["2005", "25 kg", "-7", "€20", "12:45", "50%", "v1.2.3", "A4", "٣٤", "https://a.org/b_(c)?d=1&e=F"]
SPANS += ["www.a.de/x", "a.b+c@d.co.uk", "example.com", "/usr/bin/x", "C:\\x\\y.txt", "@bob", "#tag", "Ctrl+C"]
SPANS += ["+49 (0)30 1234-567", "(555) 123-4567", "-x, --extra", "pkg-1.3-any.whl"]
SPANS += ["{name}", "{0:>3}", "{{ user.name }}", "${x}", "$HOME", "%s", "%1$s", "%(a)s", "%.2f", "%{a}", "<%= x %>"]
SPANS += ["{% if a %}", "{n, number, ::percent}", ":count", "user_id", "`x y`", "&copy;", "<br/>", "\\t"]
SPANS += ["🐕", "👨‍👩‍👧", "🇩🇪", "👍🏽", "1️⃣", "東京", "Иван", "→", "\ufffc"]


@pytest.mark.parametrize(
    "line, count",
    [
        ("A dog runs. A cat sleeps! The fish sees? a dog", 3),
        ("A dog runs。A cat sleeps।The fish sees", 3),
        ("Dr. dog sees 3.5 fish over www.a.org/b?C=d.", 1),
        ('"A dog runs. A cat sleeps."', 2),
        ('"A dog runs!" the cat says.', 1),
        ("A dog runs\\nA cat sleeps", 2),
    ],
)
def test_each_sentence_is_translated_alone(line, count):
    assert len(sentences(line)) == count and len(sentences(line, split=False)) == 1


def test_splitting_names_its_missing_library(monkeypatch):
    monkeypatch.setitem(sys.modules, "sentencex", None)
    assert one("A dog runs.") == "Ein Hund rennt."
    with pytest.raises(UserError, match="pip install sentencex"):
        one("A dog runs. A cat sleeps.")


@pytest.mark.parametrize(
    "line, translation",
    [
        ("A dog runs. 😀 A cat sleeps.", "Ein Hund rennt. 😀 Ein Katze schläft."),
        ("(a) A dog sees 🐕.", "(a) Ein Hund sieht 🐕."),
        ("A **black** dog runs.", "Ein Hund **schwarzer** rennt."),
        ("A dog sees the 3rd black cat.", "Ein Hund sieht der 3. Katze schwarzer."),
        ("A DOG SEES {name} OVER www.a.org/b.", "EIN HUND SIEHT {name} ÜBER www.a.org/b."),
        ("A Dog Sees The Cat.", "Ein Hund sieht der Katze."),
        ("A BLACK dog sees NASA.", "Ein Hund SCHWARZER sieht NASA."),
        ("A dog says “ﬁsh‑ca\u00adt”, the\u00a0cat’s ｄｏｇ.", 'Ein Hund sagt "Fisch-Katze", der Katze\'s Hund.'),
        ("DOG", "HUND"),
        ("NASA", "NASA"),
        ("A dog sees the cat?", "Ein Hund sieht der Katze?"),
        ("A cat sees u\u0308ber.", "Ein Katze sieht über."),
    ],
)
def test_text_is_translated_as_its_plain_form(line, translation):
    assert one(line) == translation


@pytest.mark.parametrize("garble", ["faithful", "drops numbers", "doubles numbers", "spells out five"])
@pytest.mark.parametrize("span", SPANS)
def test_a_span_keeps_its_place_whatever_the_model_does_to_its_stand_in(span, garble):
    assert one(f"A dog sees {span} over the snow.", garble) == f"Ein Hund sieht {span} über der Schnee."


@pytest.mark.parametrize("line", [*SPANS, "...", "(1)", "- ?", "1.  2.", "你好，世界。"])
def test_a_line_without_words_comes_back(line):
    assert one(line, "is silent") == one(f"\ufeff{line}\r\n") == line


def test_acronyms_among_letters_without_case_do_not_put_a_sentence_in_capitals():
    spelling = mock().pipeline("en")._spelling
    assert spelling.show(find_tokens("DOG CAT")) and not spelling.show(find_tokens("我在DOG和CAT工作"))


@pytest.mark.parametrize("garble", ["faithful", "adds a bracket", "knows only full stops"])
def test_plain_sentences_get_the_same_on_the_quick_path(garble):
    lines = ["A dog sees the Hund over snow.", "A Dog Sees the Cat.", "A dog", "A dog --sees a-cat.", "A DOG runs."]
    lines.append("A dog runs;.")
    # A glossary, even an empty one, leaves that path out.
    assert mock(garble).translate(lines, "en") == mock(garble).translate(lines, "en", glossary={})


def test_without_protection_the_model_gets_the_line_as_it_is():
    assert one("A dog sees 5 🐕.", "drops numbers", protect=False) == "Ein Hund sieht."


parts = st.lists(st.sampled_from([*WORDS, *NUMBERS, "DOG", ",", ".", "!", '"']) | st.sampled_from(SPANS), max_size=25)


def assert_each_span_once(parts, output):
    for span in sorted(set(parts) & set(SPANS), key=len, reverse=True):
        assert output.count(span) == parts.count(span)
        output = output.replace(span, " ")
    assert not re.search(r"\d", output)


@tried
@given(parts)
def test_each_span_comes_out_once_from_any_output(parts):
    for garble in GARBLES:
        assert_each_span_once(parts, one(" ".join(parts), garble))


@pytest.mark.parametrize("name", ENGINES)
@settings(tried, max_examples=ROUNDS or 8)
@given(st.lists(parts, max_size=3))
def test_each_span_comes_out_once_from_every_engine_and_draft(name, lines):
    texts = list(map(" ".join, lines))
    results = stored(name).results(texts, "en")
    assert results == [stored(name).results([text], "en")[0] for text in texts]
    assert [result.text for result in results] == stored(name).translate(texts, "en")
    for parts, result in zip(lines, results, strict=True):
        assert 0 <= result.score <= 1 and result.drafts[-1] == result.text
        for draft in result.drafts:
            assert_each_span_once(parts, draft)


leaves = st.sampled_from([*WORDS, *NUMBERS, ".", "<", "&"]) | st.sampled_from(SPANS)
names = st.sampled_from(["b", "a", "g", "p", "code", "x", "br", "bpt", "note"])
trees = st.lists(st.recursive(leaves, lambda inner: st.tuples(names, st.lists(inner, max_size=4))), max_size=8)


def as_xml(nodes, tags, words):
    parts = []
    for node in nodes:
        if isinstance(node, str):
            words.append(node)
            parts.append(f" {html.escape(node)} ")
        else:
            tags.append(tag := f'<{node[0]} id="{len(tags)}"')
            is_empty = node[0] == "br" or not node[1]
            parts.append(f"{tag}/>" if is_empty else f"{tag}>{as_xml(node[1], tags, words)}</{node[0]}>")
    return "".join(parts)


def parents(xml):
    root = ElementTree.fromstring(f"<r>{xml}</r>")
    return Counter((parent.get("id"), child.tag, child.get("id")) for parent in root.iter() for child in parent)


@tried
@given(trees)
def test_well_formed_markup_keeps_each_tag_its_nesting_and_its_spans(nodes):
    source = as_xml(nodes, [], words := [])
    for translator in mock(), mock("reverses"), mock("is silent"), stored("native_model"):
        (output,) = translator.translate([source], "en", format="html")
        assert parents(output) == parents(source)
        assert_each_span_once(words, "".join(ElementTree.fromstring(f"<r>{output}</r>").itertext()))


BROKEN = ["<b>", "</b>", "<i>", "</i>", "<p>", "</p>", "<br>", "<code>", "<script>", "<!--", "-->", "<![x", "</>", "<"]


@tried
@given(st.lists(st.sampled_from([*BROKEN, "<a b='", "&#", "&x;", "\n", " ", "dog", "cat"])), st.text())
def test_any_markup_is_read_without_loss_and_keeps_its_tags(parts, text):
    source = "".join(parts)
    for each in source, source + text:
        one(each, format="html")
    output = html.unescape(one(source, format="html"))
    assert all(output.count(tag) == source.count(tag) for tag in BROKEN[:9])


@pytest.mark.parametrize(
    "source, translation",
    [
        ("A <b>black</b> <a href='?a&amp;b'>dog</a> runs.", "Ein <a href='?a&amp;b'>Hund</a> <b>schwarzer</b> rennt."),
        ("<P Title='a dog'>A d<I>og</I> &lt; a cat</P>", "<P Title='ein Hund'>Ein <I>Hund</I> &lt; ein Katze</P>"),
        ("A dog sees <code>a cat</code> over &x;.", "Ein Hund sieht <code>a cat</code> über &x;."),
        ('A <i translate="no">cat</i> runs<!-- a dog -->.', 'Ein <i translate="no">cat</i> rennt<!-- a dog -->.'),
        ("<li translate=no>A dog<li>A cat", "<li translate=no>A dog<li>Ein Katze"),
        ('<bx id="1"/>A dog <x/>runs.<ex id="1"/>', '<bx id="1"/>Ein Hund <x/>rennt.<ex id="1"/>'),
        ("A dog <img src=a> runs<br>over snow<br>A cat", "Ein Hund <img src=a> rennt<br> über Schnee<br>Ein Katze"),
        ("A dog sees <b>1</b>0, <i>20</i>.", "Ein Hund sieht <b>1</b>0, <i>20</i>."),
        ("<n>A black</n><d>The dog</d>", "<n>Ein schwarzer</n><d>Der Hund</d>"),
        ("A dog <a href='a cat", "Ein Hund <a href='a cat"),
    ],
)
def test_tags_go_round_their_words(source, translation):
    assert one(source, format="html") == translation


def test_deep_markup_and_many_spans_are_all_kept():
    assert one("<b>" * 3000 + "dog" + "</b>" * 3000, format="html") == "<b>" * 3000 + "Hund" + "</b>" * 3000
    numbers = list(map(str, range(1000, 1500)))
    assert sorted(re.findall(r"\d+", one(" dog ".join(numbers)))) == numbers


def translated(tmp_path, text, *flags):
    (source := tmp_path / "source").write_text(text, encoding="utf-8")
    main(["translate", str(STORED / "native_model"), f"--input={source}", f"--output={tmp_path / 'out'}", *flags])
    return (tmp_path / "out").read_text(encoding="utf-8")


def test_a_page_is_read_whole_and_other_markup_by_the_line(tmp_path):
    page = "\n<!-- six -->\n<!DOCTYPE html>\n<script>\none two\n</script>\n<p\n id=a>one two\n<b>three</b></p>\n"
    expected = page.replace("one two\n<b>three</b>", "zwei eins <b>drei ja</b>")
    assert translated(tmp_path, page, "-s=en", "--format=html") == expected
    lines = translated(tmp_path, "<p>one two three\n\none two three</p>\n", "-s=en", "--format=html")
    assert lines == "<p>zwei eins drei ja\n\nzwei eins drei ja</p>\n"


@pytest.mark.parametrize(
    "table",
    [
        "three\tdry\nsix\tsex\n",
        '\ufeff"three","dry"\r\n\r\n,\r\n',
        "Our terms;;\nNote;Deutsch;English\na, b;dry;three\nc;;nine\n",
        "sep=,\nde-DE, EN-us\ndry, three\n",
    ],
)
def test_a_spreadsheets_glossary_works_both_ways(tmp_path, table):
    (path := tmp_path / "terms.csv").write_text(table, encoding="utf-8", newline="")
    assert translated(tmp_path, "one two three", "-s=en", f"--glossary={path}") == "zwei eins dry ja\n"
    assert mock().translate(["Ein Hund sieht dry."], "de", glossary=path) == ["A dog sees three."]


@pytest.mark.parametrize("table", ["two,dry\nsix\n", "two,dry\n1,six,sex\n", "en,de\nsix,a,b\n"])
def test_a_glossary_that_could_be_misread_is_refused_by_its_line(tmp_path, refused, table):
    (path := tmp_path / "terms.csv").write_text(table)
    assert "terms.csv, line 2: " in refused("translate", STORED / "native_model", "-s=en", f"--glossary={path}")


@pytest.mark.parametrize(
    "line, translation",
    [
        ("A dog sees the dog.", "Ein Köter sieht der Köter."),
        ("A black cat sees a cat.", "Ein Pantherkatze sieht ein Katze."),
        ("A DOG RUNS.", "EIN KÖTER RENNT."),
        ("A cat sees Fish 2.0 over Ωmega.", "Ein Katze sieht R&D 3 über Omega."),
    ],
)
def test_a_term_takes_the_place_of_the_models_word(line, translation):
    terms = {
        "dog": "Köter",
        "black cat": "Pantherkatze",
        "fish 2.0": "R&D 3",
        "Ωmega": "Omega",
        "THE": "no",
        "do": "no",
    }
    assert one(line, glossary=terms) == translation
    assert one(line, glossary=terms, format="html") == html.escape(translation)


@tried
@given(parts)
def test_each_term_comes_out_of_any_output(parts):
    for translator in *map(mock, GARBLES), stored("native_model"):
        (output,) = translator.translate([" ".join(parts)], "en", glossary={"cat": "Miez", "six": "halbes Dutzend"})
        assert output.count("Miez") == parts.count("cat") and output.lower().count("halbes dutzend") == parts.count(
            "six"
        )


@pytest.mark.parametrize("options", [{"format": "yaml"}, {"split": "no"}, {"glossary": 3}, {"glossary": {"a": None}}])
def test_a_wrong_option_for_the_text_is_named(options):
    with pytest.raises(UserError, match=f"`{next(iter(options))}`"):
        one("A dog", **options)


def test_the_score_falls_with_what_a_translation_loses():
    whole, wordless = (result.score for result in mock().results(["A dog sees the cat.", "42"], "en"))
    turned, lost = (
        mock(garble).results(["A dog sees 5 cat."], "en")[0].score for garble in ("drops numbers", "is silent")
    )
    assert 1 == whole == wordless > turned > lost == 0


def test_json_has_a_result_for_each_line_and_needs_no_torch():
    script = "import sys; from laddernmt_fairseq.cli import main; main(sys.argv[1:]); assert 'torch' not in sys.modules"
    flags = ["translate", STORED / "native_model", "-s=en", "--json", "--format=html", "--iter-decode-max-iter=1"]
    done = run("python", "-c", script, *flags, stdin="one two three\n\none <b>two</b> 🐕. Six.\n", cold=True)
    first, blank, _ = map(json.loads, done.stdout.splitlines())
    assert first == dict(text="zwei eins drei ja", score=1, drafts=["zwei eins drei ja"] * 2, warnings=[])
    assert blank == dict(text="", score=1, drafts=[""], warnings=[])
