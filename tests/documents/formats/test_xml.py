"""XML at the level of its texts: what is given up to be translated, and what is written back."""

import re
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st
from lxml import etree

from laddernmt_fairseq.documents.document import Malformed
from laddernmt_fairseq.documents.formats import xml
from tests.support.markup_rewriters import hostile_translators, shouted, shown
from tests.support.rewriters import EN_DE, rewrite, tried


@pytest.mark.parametrize(
    "source, texts",
    [
        ("<r><a>Ä\n dög</a><b>A <c><d>black</d></c> cat<e/></b></r>", ["Ä dög", "A ((black)) catMARK"]),
        ("<r>a &lt;&#x41;&#66;&#150;&amp;lt; <?pi a?><!-- b --></r>", ["a <AB\x96&lt; MARKMARK"]),
        ("<r>A <Code>dog</Code> <code>cat</code> <br/> <xref/></r>", ["A (dog) WORD BREAK WORD"]),
        ("<r><option>Red</option><screen>Home</screen></r>", ["Red", "Home"]),
        (
            "<d:book xmlns:d='a'><d:para>Use <d:option>all</d:option></d:para><d:screen>ls</d:screen></d:book>",
            ["Use WORD"],
        ),
        ("<para>A dog<footnote><para>A <b>note</b></para></footnote> runs</para>", ["A dogMARK runs", "A (note)"]),
        ("<para>Dogs: <list><listitem>Rex</listitem></list> and more</para>", ["Dogs:", "Rex", "and more"]),
        ("<r xml:space='preserve'><a>a  b\nc</a><a xml:space='default'>a  b</a></r>", ["a  b\nc", "a b"]),
        ("<r><a>3.5</a><a>true</a><a>org.a.b</a><a>camelCase</a><a>Dog</a><a>3.5 dogs</a></r>", ["Dog", "3.5 dogs"]),
        ("<r><a>a-b-c</a><a>MIIDpzC CCA1Gg</a><a><b/>/a_b.log</a><a>T-shirt</a></r>", ["T-shirt"]),
        ("<s xml:lang='fr'><s>A dog</s><s xml:lang='de'>Hund</s><s xml:lang='be@latin'>Sabaka</s></s>", ["A dog"]),
        ("<r><a><![CDATA[A & dog]]></a><a> <![CDATA[<p>A <b>cat</b></p>]]></a></r>", ["A & dog", "A (cat)"]),
        ("<rss><language>en-us</language><pubDate>Mon, 6 Sep</pubDate><title>A dog</title></rss>", ["A dog"]),
        ("<r>&lt;p>A &lt;b>dog&lt;/b> &amp;amp;&lt;/p>&lt;pre>a&lt;/pre></r>", ["A (dog) &"]),
        ("<r><a>End it with &lt;/p></a><a>&lt;p> starts it</a></r>", ["End it with </p>", "<p> starts it"]),
        ("<resources><string name='a'>sans-serif-medium</string><string name='b'>1.5</string></resources>", []),
        ("<r>Use <![CDATA[a < b]]><script><![CDATA[a dog]]></script></r>", ["Use WORDWORD"]),
        ("<r its:translate='no'><a>Rex</a><a its:translate='yes'>A dog</a></r>", ["A dog"]),
        ("<r><its:translateRule selector='//a | //x:b' translate='no'/><a>A</a><b>B</b><c>C</c></r>", ["C"]),
        ('<!DOCTYPE r SYSTEM "a.dtd" [<!ENTITY e "a dog">]><r a="&f;">A &e; &nbsp;</r>', ["A WORD WORD"]),
        ('<?xml version="1.0" encoding="Shift_JIS"?>\r\n<r>犬\r\n猫</r>\n', ["犬 猫"]),
    ],
)
def test_the_texts_of_a_document(source, texts):
    document = xml.read(source, EN_DE)
    assert list(map(shown, document.texts)) == texts
    assert document.write(document.texts) == source.replace("'fr'", "'de'")


def test_only_prose_and_its_language_change():
    source = '<r xml:lang="{}" title="a">\n  <p>{} <b xml:lang="fr">chien</b><fn>{}</fn>\n  </p><e></e></r>'
    assert shouted(xml.read(source.format("en-US", "a dog", "a cat"), EN_DE)) == source.format("de", "A DOG", "A CAT")


@pytest.mark.parametrize(
    "frame", ["<r>{}</r>", "<xliff><trans-unit><source>{}</source></trans-unit></xliff>"], ids=["xml", "xliff"]
)
def test_escaped_html_is_translated_as_html(frame):
    page = '&lt;p title="{0}"&gt;{0} &amp;amp; &lt;code&gt;a cat&lt;/code&gt;&lt;/p&gt;'
    assert page.format("A DOG") in shouted(xml.read(frame.format(page.format("a dog")), EN_DE))


def android(strings):
    return xml.read(f'<resources xmlns:xliff="urn:a">{strings}</resources>', EN_DE)


def test_androids_strings_are_read_as_android_reads_them():
    document = android(
        r"""<string name="a">It\'s \"Rex\"\n\u00e9\uD83D\uDC15 <xliff:g>%s a</xliff:g></string>
        <string name="b" translatable="false">Rex</string><string name="c">@string/a</string>
        <string name="d">"It's  Rex"</string><color name="e">red</color><style><item name="f">center</item></style>
        <plurals name="g"><item quantity="one">A dog</item></plurals>
        <string name="h"><![CDATA[<b>It\'s</b>]]></string>"""
    )
    assert list(map(shown, document.texts)) == ['It\'s "Rex"\né🐕 WORD', "It's  Rex", "A dog", "<b>It's</b>"]


@pytest.mark.parametrize(
    "source, translation, expected",
    [("a", '@a\'s "b"\n\\ < ', r"\@a\'s \"b\"\n\\ &lt;\u0020"), ('"a "', "b ", '"b "'), ("a", "?", r"\?")],
)
def test_androids_strings_are_escaped(source, translation, expected):
    assert f">{expected}</string>" in android(f'<string name="a">{source}</string>').write([[translation]])


@pytest.mark.parametrize(
    "source, line, cause",
    [
        ("", 1, "no element found"),
        ("<r>\n<a></A></r>", 2, "mismatched tag"),
        ("<r>\n\nA & b</r>", 3, "invalid token"),
        ("<r>\n&nbsp;</r>", 2, "undefined entity"),
        ("<r/>\n<r/>", 2, "junk after"),
        ("<r>\ud800</r>", 1, "invalid token"),
    ],
)
def test_a_malformed_file_is_refused_by_its_line(source, line, cause):
    with pytest.raises(Malformed, match=f"line {line}: .*{cause}"):
        xml.read(source, EN_DE)


def test_no_entity_is_opened_or_expanded(tmp_path):
    (outside := tmp_path / "outside").write_text("<not well-formed")
    entities = "".join(f'<!ENTITY e{level + 1} "{f"&e{level};" * 10}">' for level in range(12))
    prolog = f'<!DOCTYPE r SYSTEM "{outside}" [<!ENTITY e0 "dog">{entities}<!ENTITY f SYSTEM "{outside}">]>'
    assert shouted(xml.read(f"{prolog}<r>a &e12; &f;</r>", EN_DE)) == f"{prolog}<r>A &e12; &f;</r>"
    with pytest.raises(Malformed, match="amplification"):
        xml.read(f'{prolog}<r a="&e12;"/>', EN_DE)


def test_elements_nest_to_any_depth():
    source = "<p>" + "dog <fn>" * 3000 + "</fn>" * 3000 + "</p>"
    assert shouted(xml.read(source, EN_DE)) == source.replace("dog", "DOG")


LEAVES = [
    "dog",
    "Ä cat",
    " ",
    "\n",
    "&amp;",
    "&#60;",
    "2",
    "<e/>",
    "<!-- a -->",
    "<![CDATA[a ]] <]]>",
    "<![CDATA[<b>a</b>]]>",
]
names = st.sampled_from(["a", "A", "n:a", "para", "code", "footnote", "sub"])
attributes = st.sampled_from(["", " a='>'", ' translate="no"', ' translate="yes"', ' xml:space="preserve"'])
contents = st.recursive(
    st.lists(st.sampled_from(LEAVES), max_size=3).map("".join),
    lambda inner: st.lists(inner | st.builds("<{0}{1}>{2}</{0}>".format, names, attributes, inner)).map("".join),
    max_leaves=12,
)
documents = contents.map('<?xml version="1.0"?>\n<r xmlns:n="urn:n">{}</r>\n'.format)


def structure(source):
    nodes = etree.fromstring(source.encode()).iter()
    return Counter((node.tag, *node.items(), *(parent.tag for parent in node.iterancestors())) for node in nodes)


def canonical(source):
    return re.sub(rb"\s", b"", etree.tostring(etree.fromstring(source.encode()), method="c14n"))


@tried
@given(documents)
def test_a_translator_that_returns_its_input_changes_nothing(source):
    document = xml.read(source, EN_DE)
    assert document.write(document.texts) == source
    # A trailing space makes it write each text anew.
    assert canonical(document.write([[*text, " "] for text in document.texts])) == canonical(source)


@tried
@given(documents, hostile_translators())
def test_no_translation_changes_the_structure(source, translate):
    assert structure(rewrite(xml, source, translate)) == structure(source)
