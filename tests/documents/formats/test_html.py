"""HTML at the level of its texts: what is given up to be translated, and what is written back."""

import os
import re
import threading
from collections import Counter

import lxml.html
import pytest
from hypothesis import given
from hypothesis import strategies as st

from laddernmt_fairseq import UserError
from laddernmt_fairseq.base.direction import Direction
from laddernmt_fairseq.documents.formats import html
from laddernmt_fairseq.documents.formats.html import fragments
from laddernmt_fairseq.documents.inline import Role
from tests.support.markup_rewriters import hostile_translators, shouted, shown
from tests.support.rewriters import EN_DE, rewrite, tried


def loud(source, direction=EN_DE):
    return shouted(html.read(source, direction))


@pytest.mark.parametrize(
    "source, texts",
    [
        ("<p>\n  A dog\n  runs <b>far</b>.\n</p>", ["A dog runs (far)."]),
        ("A &lt;b&gt; &amp; &eacute; &x; dog<!-- a -->", ["A <b> & é WORD dogMARK"]),
        ("A dog<br>runs<br>A cat <img src=a> sits", ["A dogBREAKruns", "A cat BREAK sits"]),
        ("<a href=a>Home</a> <a href=b>Shop</a>", ["Home", "Shop"]),
        ("<n>A dog</n><d>A <e>black</e> cat</d>", ["A dog", "A (black) cat"]),
        ("<span>one</span><span>Two</span>", ["(one) (Two)"]),
        ('<bpt>&lt;b></bpt>A <g id="1">dog</g> <ph>x</ph><ept>y</ept>', ["OPENINGA (dog) WORDMARK"]),
        ("<b>A dog</i> runs", ["OPENINGA dogMARK runs"]),
        ("A <svg><title>x</title></svg> dog <code>a <b>b</b></code>", ["A WORD dog WORD"]),
        ("<script>a = '<p>b</p>'</script><style>a {}</style><textarea><p>c</textarea><pre>d</pre>", []),
        ("<pre translate=yes>a  b\n c</pre><p style='white-space: pre-line'>d\ne", ["a  b\n c", "d\ne"]),
        ("<div translate=no>Rex <i translate=yes>A dog runs.</i></div>", ["A dog runs."]),
        ("A dog <a href='a cat", ["A dog"]),
        ("<a>Home</a> | <a>Shop</a>&nbsp;&raquo; <a>Dogs</a>", ["Home", "|", "Shop", "\xa0»", "Dogs"]),
        ('<i class="a material-icons">home</i> A dog <mat-icon>pets</mat-icon>', ["MARK A dog MARK"]),
        ("<ruby>犬<rp>(</rp><rt>いぬ</rt><rp>)</rp></ruby>が走る", ["(犬MARKMARKMARK)が走る"]),
        # Footnotes and formulas.
        ("A dog.<sup>[1]</sup> A cat<sup>2</sup> sits,<sup>3, 4</sup>", ["A dog.MARK A catMARK sits,MARK"]),
        ("A dog<sup><a href=a><span>[</span>note 1<span>]</span></a></sup>", ["A dogMARK"]),
        ("A dog<a href=a><sup>1</sup></a> sits <a href=b>[2]</a> on <a href=c>3</a>", ["A dogMARK sits MARK on (3)"]),
        ("The dog's<sup>1</sup> café<sup>a</sup> is it<sup>2</sup>", ["The dog'sMARK caféMARK is itMARK"]),
        ("A <sup>very high</sup> dog<sub>far down below</sub>", ["A (very high) dog(far down below)"]),
        (
            "H<sub>2</sub>O, C<sub>6</sub>H<sub>12</sub>O<sub>6</sub> or SO<sub>4</sub><sup>2-</sup>.",
            ["WORD, WORD or WORD."],
        ),
        ("5 m<sup>2</sup>, 10<sup>-3</sup> km<sup>2</sup> of Ca<sup>2+</sup>", ["5 WORD, WORD WORD of WORD"]),
        ("水はH<sub>2</sub>Oです", ["水はWORDです"]),
        # Templates.
        (
            "A <%= a<b %> {{ a->b }} {{{ c }}} <?php echo $a->b; ?> <?= $a ?> ${a>b}",
            ["A WORD WORD WORD WORD WORD WORD"],
        ),
        (
            "{% if a > 1 %}Dogs{% else %}A dog{% endif %}{{#a}}Cats{{/a}}<?php if ($a): ?>Fish",
            ["Dogs", "A dog", "Cats", "Fish"],
        ),
        ("A {# <b> #} dog <%-- a --%>", ["A MARK dog MARK"]),
        ("{n, plural, one {# dog} other {{a} and {b}}}", ["{n, plural, one {# dog} other {{a} and {b}}}"]),
        ("A dog<?php $a = '<p>A cat';", ["A dog"]),
    ],
)
def test_the_texts_of_a_fragment(source, texts):
    document = html.read(source, EN_DE)
    assert list(map(shown, document.texts)) == texts
    assert document.write(document.texts) == source


@pytest.mark.parametrize(
    "expected",
    [
        '<p title="A DOG">A <a href="dog" TITLE=\'A CAT\'>CAT</a> <img alt="A FISH" src="fish"></p>',
        '<input placeholder="A DOG" value="dog"><input type="submit" value="GO"><input type="reset" value="UNDO">',
        '<input type="submit" name="action" value="save"><div alt="dog" label="dog" data-title="dog">',
        '<meta name="description" content="A DOG">',
        '<meta property="og:title" content="A DOG"><meta name="robots" content="all">',
        '<th abbr="DOGS"><option label="A DOG">',
        '<button aria-label="SHUT"><textarea placeholder="A DOG">a dog</textarea>',
        'A <code title="A DOG">a dog</code> <i translate="no" title="a dog">a <b title="a dog">dog</b></i>',
        'A DOG<sup><a title="A NOTE">[1]</a></sup>',
        '<a {% if a > b %}class="a"{% endif %} title="A {{ f("x") }} DOG <%= a %>" href="<?= $a->b ?>">A CAT</a>',
        '<img alt="{% if a %}A DOG{% else %}A CAT{% endif %}">',
        '<div translate="no">rex <p translate="yes">A DOG <i class="a notranslate">rex</i></p> rex</div>',
        '<p translate="no"><b translate>A DOG</b> rex<script translate="yes">a dog</script>',
        "<ul><li translate=no>a dog<ul><li>a dog</li></ul><li>A CAT</ul>A CAT",
        '<p lang="fr">un chien<div>A DOG</div><dl><dt lang="fr">chien<dd>DOG</dl>',
        '<link lang="fr">A <i lang="de-AT" title="ein hund">hund</i> <i lang="">DOG</i> <i lang="{{ a }}">DOG</i>',
    ],
)
def test_only_prose_is_translated(expected):
    source = re.sub(r"\b(?!TITLE)[A-Z]+\b", lambda word: word[0].lower(), expected)
    assert loud(source) == expected.replace("de-AT", "de-at")


@pytest.mark.parametrize(
    "source, direction, expected",
    [
        ("<html lang=en-GB xml:lang='en'>a", ("en", "pt_br"), "<html lang=pt-BR xml:lang='pt-BR'>A"),
        ('<p lang="fr">a <i lang="EN">b</i></p>', ("eng", "de"), '<p lang="fr">a <i lang="de">B</i></p>'),
        ('<p lang="en" translate="no">a</p>', ("en", "de"), '<p lang="en" translate="no">a</p>'),
        # The user's word for the source language overrules the page's.
        ('<html lang="en"><p lang="en">a<p lang="fr">b', ("de", "fi"), '<html lang="fi"><p lang="fi">A<p lang="fr">b'),
        ('<html lang="en"><p lang="fr">a', ("src", "tgt"), '<html lang="en"><p lang="fr">A'),
        ('<html lang="en">a', ("en", "ar"), '<html lang="ar" dir="rtl">A'),
        ("<html dir=rtl><p dir=rtl lang=ar>a", ("he", "en"), "<html dir=ltr><p dir=rtl lang=ar>a"),
    ],
)
def test_a_page_names_its_new_language(source, direction, expected):
    assert loud(source, Direction(*direction)) == expected


@pytest.mark.parametrize("inner", ["{n, plural, one {a} other {b}}", "{ h, select, other {a {n}}}"])
def test_a_choice_within_a_choice_is_no_template_tag(inner):
    source = f"{{g, select, x {{{inner}}} other {{a}}}}"
    document = html.read(source, EN_DE)
    assert document.texts == [[source]] and document.write([[f"{source}."]]) == f"{source}."


def test_prose_is_escaped_for_its_place():
    document = html.read("<a title='a' aria-label=b>c</a>", EN_DE)
    written = document.write([["\"'<\n"], ["\"' &"], ["{{ a }} {% b\0\n"]])
    assert written == """<a title='"&#x27;&lt;&#10;' aria-label="&quot;' &amp;">&#123;&#123; a }} &#123;% b&#10;</a>"""
    assert html.read('<a title="?a&copy=1 &copy;">', EN_DE).texts == [["?a&copy=1 ©"]]


@pytest.mark.parametrize(
    "header, name",
    [
        ("<!-- <meta charset=koi8-r> --><META CHARSET = 'latin1'>", "latin1"),
        ('<meta http-equiv="Content-Type"\n content="text/html; charset=Shift_JIS">', "Shift_JIS"),
        ('<?xml version="1.0" encoding="cp1252"?>', "cp1252"),
    ],
)
def test_the_declared_encoding_is_found(header, name):
    assert html.DECLARATION.search(header)[1] == name


words = st.sampled_from(
    ["dog", "A cat", " ", "\n", "&amp;", "&lt;", "é", "2", "[1]", ".", "<br>", "<!-- a -->", "{{ a }}"]
)
attributes = st.sampled_from(
    ["", ' title="a &quot;dog"', " title='cat'", " title=dog", " translate=no", " translate=yes"]
)


def elements(names, content):
    return st.builds("<{0}{1}>{2}</{0}>".format, st.sampled_from(names.split()), attributes, content)


def several(parts):
    return st.lists(parts, max_size=4).map("".join)


inline = words
for _ in range(2):
    inline = several(words | elements("b span sup sub code x-y", inline))
blocks = inline | elements("p pre h1", inline)
pages = several(blocks | elements("div", several(blocks)))


def structure(page):
    """Count each element by its attributes' names and its ancestors, as libxml2 reads them."""
    nodes = lxml.html.document_fromstring(f"<body><main>{page}</main><hr>").iter()
    return Counter((node.tag, *node.keys(), *(parent.tag for parent in node.iterancestors())) for node in nodes)


def content(page):
    nodes = lxml.html.document_fromstring(f"<body><main>{page}</main>").iter()
    return ["".join(f"{node.items()}{node.text or ''}|{node.tail or ''}".split()) for node in nodes]


@tried
@given(pages)
def test_a_translator_that_returns_its_input_changes_nothing(page):
    document = html.read(page, EN_DE)
    assert document.write(document.texts) == page
    # A trailing space makes it write each text anew.
    assert content(document.write([[*text, " "] for text in document.texts])) == content(page)


@tried
@given(pages, hostile_translators())
def test_no_translation_changes_the_structure(page, translate):
    assert structure(rewrite(html, page, translate)) == structure(page)


BROKEN = (
    "<b> </b> <p> </p> <li> <br> <code> <script> <!-- --> <![x </> < > <a title= ' &# &x; {{ }} <% %> <? <sup> </sup>"
)


@tried
@given(
    st.lists(st.sampled_from([*BROKEN.split(), " ", "\n", "dog", "1"]) | st.text(max_size=2), max_size=30).map("".join)
)
def test_anything_is_read_without_loss(source):
    document = html.read(source, EN_DE)
    assert document.write(document.texts) == source
    for text in document.texts:
        depth = 0
        for role in (part.role for part in text if not isinstance(part, str)):
            depth += (role is Role.START) - (role is Role.END)
            assert depth >= 0
        assert depth == 0


def test_elements_nest_to_any_depth():
    source = "<i translate=no>a<i translate=yes title=b>b" * 2000 + "</i>" * 4000
    assert loud(source) == source.replace("b>b", '"B">B')


def sources(tmp_path, data, encoding=None):
    (path := tmp_path / "input").write_bytes(data if isinstance(data, bytes) else data.encode())
    return [source for window in html.read_fragments(path, encoding) for source in window]


@pytest.mark.parametrize(
    "text",
    [
        "<p>A dog</p>\r\n\r\nA cat\r\n<b>A fish</b>",
        "<p>A dog\n<p>A cat</p>\n<li>A fish\n<li>A bird</li>\n",
        "<p>A dog\n\nA cat</p>\n",
        "<p>A dog runs.\nA cat sits.</p>\n<div>A dog.\n<p>A cat.</p>\nA fish.</div>\n",
        "<b>A dog\n<p>A cat</p>\nA fish</b>\n</p></div>\n",
        "A dog <a href='a cat\n<p>It's a cat</p>\nIf a <b then\n<i>c</i> > d\n",
        "A <!-- dog\nA <script> cat\nA {{ fish\nA <% bird\n<div>A dog\n",
        "A dog\n<body>A cat\nA fish\n",
    ],
)
def test_one_fragment_a_line_gives_one_source_a_line(tmp_path, text):
    assert sources(tmp_path, text) == text.splitlines(keepends=True)


@pytest.mark.parametrize(
    "source",
    [
        "<p>A dog\nruns.</p>\n",
        "<p>A dog runs.\n  A cat sits.</p>\n",
        "<div>\n<p>A dog.</p>\n\n<p>A cat.</p>\n</div>\n",
        "A <b>black\ndog</b> and <i>a\ncat</i>.\n",
        '<img\n  alt="A dog.\n  A cat."\n  src="{{ f("a") }}">\n',
        "<!-- A dog.\n\nA cat. -->\n",
        "<SCRIPT>\nif (a<b) c('<script>').\n\n</script>\n",
        "<pre>A dog.\n\nA cat.</pre>\n",
        '<p translate="no">A dog.\nA cat.</p>\n',
        "<?php\n$a = 1;\n?>\n",
        "<div>\n" + "<p>A dog.</p>\n" * 4500 + "</div>\n",
        "<script>\n" + "a dog\n" * 4500 + "</script>\n",
        f'<img src="data:{"A" * 1_100_000}"\n alt="A dog">\n',
    ],
    ids=lambda source: source[:20],
)
def test_lines_that_belong_together_are_one_source(tmp_path, source):
    assert sources(tmp_path, f"A fish\n{source}<p>A bird</p>\n") == ["A fish\n", source, "<p>A bird</p>\n"]


@pytest.mark.parametrize("start", ["", "\ufeff\n", "<!--\n a\n-->\n<!-- b -->", "<?php\n a(); ?>\n", "{% load a %}\n"])
def test_a_page_is_one_source_however_it_starts(tmp_path, start):
    page = f"{start}<!DOCTYPE html>\n<p>A dog\nruns\n<p>A cat\n"
    assert sources(tmp_path, page) == [page]


def test_a_tag_that_never_ends_holds_back_a_limited_number_of_lines(tmp_path, monkeypatch):
    monkeypatch.setattr(fragments, "MAX_OPEN_CHARACTERS", 1000)
    (path := tmp_path / "input").write_bytes(b"<div>\n" + b"A dog\n" * 5000 + b"\xff\n")
    windows = html.read_fragments(path, None)
    assert next(windows)[:2] == ["<div>\n", "A dog\n"]
    with pytest.raises(UserError, match="input, line 5002: an invalid byte"):
        list(windows)


@pytest.fixture
def pipe(tmp_path):
    """Give the windows that are read from a pipe, and the file that writes into it."""
    os.mkfifo(path := tmp_path / "pipe")
    with open(os.open(path, os.O_RDWR), "wb", buffering=0) as writer:
        yield html.read_fragments(path, None), writer


def test_a_program_that_writes_a_line_gets_its_answer(pipe, monkeypatch):
    monkeypatch.setattr(fragments, "PATIENCE", 0.01)
    windows, writer = pipe
    for line in "<!-- a -->\n", "<p>A dog</p>\n", "\n", "<p>A dog\n", "A cat</p>\n", "A <a href='\n", "<script>\n":
        writer.write(line.encode())
        assert next(windows) == [line]


def test_a_page_is_read_as_it_declares_from_a_file_and_from_a_slow_pipe(tmp_path, pipe, monkeypatch):
    monkeypatch.setattr(fragments, "PATIENCE", 0.01)
    first, rest = "<!DOCTYPE html>\n", '<meta charset="windows-1252">\n<p>A café\n'
    assert sources(tmp_path, (first + rest).encode("cp1252")) == [first + rest]
    windows, writer = pipe
    writer.write(first.encode())
    later = threading.Timer(0.3, lambda: (writer.write(rest.encode("cp1252")), writer.close()))
    later.start()
    assert list(windows) == [[first + rest]]
    later.join()
