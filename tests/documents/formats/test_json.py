"""JSON string tables, with translators that need no model."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from laddernmt_fairseq.documents.document import Malformed
from laddernmt_fairseq.documents.formats import json as tables
from tests.support.rewriters import EN_DE, backwards, hostile, replacing, rewrite, shouted, texts, tried

PIECES = [
    "a dog",
    " runs",
    "<b>",
    "</b>",
    "<0>",
    "</0>",
    "<br>",
    "%s",
    "%d",
    "{{n}}",
    "{",
    "&amp;",
    "&eacute;",
    "\ud83d",
]
PIECES += [*'&<"\\/|\n\t\r\0 é🐕']
strings = st.lists(st.sampled_from(PIECES), max_size=8).map("".join)
values = st.recursive(
    strings | st.integers() | st.booleans() | st.none(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(strings, inner, max_size=3),
    max_leaves=6,
)
files = st.builds(json.dumps, values, indent=st.sampled_from([None, 2, "\t"]), ensure_ascii=st.booleans())


def shape(value):
    if isinstance(value, dict):
        return [(key, shape(inner)) for key, inner in value.items()]
    return list(map(shape, value)) if isinstance(value, list) else str if isinstance(value, str) else value


@tried
@given(files)
def test_a_table_comes_back_with_only_the_changed_words(source):
    assert rewrite(tables, source, list) == source
    changed = rewrite(tables, source, replacing("dog", "DOG"))
    assert json.loads(changed.replace("DOG", "dog")) == json.loads(source)


@tried
@given(files, st.integers())
def test_no_translation_changes_a_tables_structure(source, seed):
    assert shape(json.loads(rewrite(tables, source, hostile(seed)))) == shape(json.loads(source))


def test_truth_values_options_and_sphinxs_markup_are_no_prose():
    source = json.dumps(["true", "Use ``a b`` or -v for :py:ref:`a <b>` e-mail"])
    assert texts(tables, source) == ["Use ⟦``a b``⟧ or ⟦-v⟧ for ⟦:py:ref:`a <b>`⟧ e-mail"]


def test_keys_numbers_duplicates_and_layout_stay():
    source = '{ "a dog" :"a dog",\r\n\t"n":[1.50,1E3,-0,' + "9" * 5000 + ',"a cat"],"a dog": "a bird" }\n\n'
    wanted = source.replace(':"a dog"', ':"A DOG"').replace("a cat", "A CAT").replace("a bird", "A BIRD")
    assert rewrite(tables, source, shouted) == wanted


@pytest.mark.parametrize(
    "value, wanted",
    [
        (
            "A <0>red <b>ball</b></0> for $t(dog.name, {'n': 1})",
            ["A ⟦<0>⟧red ⟦<b>⟧ball⟦</b>⟧⟦</0>⟧ for ⟦$t(dog.name, {'n': 1})⟧"],
        ),
        ("<p>A dog</p><p>A cat<br>A bird<br>sings</p>", ["A dog", "A cat", "A bird⟦<br>⟧sings"]),
        ("Run <code>a dog</code> on <file>", ["Run ⟦<code>a dog</code>⟧ on ⟦<file>⟧"]),
        ("See [the park](a/b.html) or @:park.name", ["See ⟦[⟧the park⟦](a/b.html)⟧ or ⟦@:park.name⟧"]),
        ("{0} no dog|[1,*] {n} dogs | many", ["{0} no dog", "{n} dogs", "many"]),
        ("{n, plural,\n one {<p>a | b</p>}}", ["{n, plural,\n one {⟦<p>⟧a | b⟦</p>⟧}}"]),
        ("A caf&eacute; &amp; a bar", ["A café & a bar"]),
        *(
            (word, [word])
            for word in ["dog", "Cancel", "OK", "Loading...", "E-Mail", "sign-in", "Yes/No", "Note: a dog"]
        ),
        *((name, []) for name in ["https://a.org/b", "mailto:a@b.org", "/a/dog", "dog.png", "#ff00aa", "rgb(1, 2, 3)"]),
        *((name, []) for name in ["dog_park", "dogPark", "en-US", "dog42", "MMMM Do, YYYY", "1.5", ""]),
    ],
)
def test_a_value_gives_up_its_prose(value, wanted):
    assert texts(tables, json.dumps({"title": value})) == wanted


def test_a_technical_key_keeps_a_name_but_not_a_label():
    table = {"icon": "dog", "buttonType": "primary", "type": "Kind", "valid": "valid until", "paid": "settled"}
    assert texts(tables, json.dumps(table)) == ["Kind", "valid until", "settled"]


def test_notes_for_translators_stay():
    chrome = {"hi": {"message": "Hi $U$", "description": "A note", "placeholders": {"u": {"example": "A name"}}}}
    assert texts(tables, json.dumps(chrome)) == ["Hi $U$"]
    assert len(texts(tables, json.dumps({"error": {"message": "A dog", "description": "A cat"}, "ok": "Yes"}))) == 3
    flutter = {"@@locale": "en", "hi": "A dog", "@hi": {"description": "A note"}, "_comment": "A note"}
    assert json.loads(rewrite(tables, json.dumps(flutter), shouted)) == flutter | {"@@locale": "de", "hi": "A DOG"}


@pytest.mark.parametrize(
    "source, wanted",
    [
        (r'["a dog", "\u00e9"]', r'["a \u00e4\ud83d\udc15 & <", "\u00e9"]'),
        (r'["a dog \u003c \/ \ud83d é"]', r'["a ä🐕 & \u003c \u003c \/ \ud83d é"]'),
        ('["a <b>dog</b>"]', '["a <b>ä🐕 &amp; &lt;</b>"]'),
    ],
)
def test_a_translation_is_escaped_as_its_source_is(source, wanted):
    assert rewrite(tables, source, replacing("dog", "ä🐕 & <")) == wanted


def test_arguments_without_names_keep_their_order():
    assert rewrite(tables, '["%s has %d"]', lambda text: [*backwards(text), "!"]) == '["%s has %d!"]'


def test_a_document_can_be_written_twice():
    document = tables.read('["a dog"]', EN_DE)
    assert [document.write([[word]]) for word in ("one", "two")] == ['["one"]', '["two"]']


@pytest.mark.parametrize(
    "source, line",
    [("", 1), ('{\n"a": "b",\n}', (2, 3)), ('{\n"a": "b\n"}', 2), ("a: b", 1), ("{}\n{}", 2)]
    + [pytest.param("\n" + "[" * depth + "]" * depth, 2, id=f"{depth} deep") for depth in (201, 100_000)],
)
def test_a_malformed_table_is_refused_by_line(source, line):
    with pytest.raises(Malformed) as error:
        tables.read(source, EN_DE)
    # Python's versions differ on where a last comma is at fault.
    assert error.value.line in (line if isinstance(line, tuple) else [line])
