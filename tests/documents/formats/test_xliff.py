"""XLIFF at the level of its texts: which targets are filled, and how they are marked."""

from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st
from lxml import etree

from laddernmt_fairseq.documents.document import Malformed
from laddernmt_fairseq.documents.formats import xliff, xml
from tests.support.markup_rewriters import hostile_translators, shouted, shown
from tests.support.rewriters import EN_DE, rewrite, tried

REVIEW_1 = ' state="needs-review-translation" state-qualifier="mt-suggestion"'
REVIEW_2 = ' state="translated" subState="laddernmt:needs-review"'
SOURCE = "<source>a dog</source>"


def version_1(body, attributes='source-language="en-US" target-language="de"'):
    root = '<xliff version="1.2" xmlns="urn:oasis:names:tc:xliff:document:1.2" xmlns:m="urn:m">'
    return f"{root}\n<file {attributes}><body>{body}</body></file></xliff>"


def version_2(body, attributes='srcLang="en" trgLang="de-DE"'):
    root = f'<xliff version="2.0" xmlns="urn:oasis:names:tc:xliff:document:2.0" xmlns:m="urn:m" {attributes}>'
    return f'{root}<file id="f">{body}</file></xliff>'


def unit(content):
    return version_1(f'<trans-unit id="1">{content}</trans-unit>')


def loud(source):
    return shouted(xliff.read(source, EN_DE))


@pytest.mark.parametrize(
    "target",
    ["", "<target/>", "<target> </target>", '<target state="new"></target>', '<target state="new">a dog</target>'],
)
def test_a_missing_target_is_filled_and_marked(target):
    rest = f"<note>a cat</note><alt-trans>{SOURCE}<target/></alt-trans>"
    assert loud(unit(SOURCE + target + rest)) == unit(f"{SOURCE}<target{REVIEW_1}>A DOG</target>{rest}")


@pytest.mark.parametrize("state, target", [("", ""), (' state="initial"', "<target/>")])
def test_version_2_marks_the_segment(state, target):
    rest = f"<ignorable><source> </source></ignorable><m:segment><m:match>{SOURCE}</m:match></m:segment>"
    assert loud(version_2(f"<unit><segment{state}>{SOURCE}{target}</segment>{rest}</unit>")) == version_2(
        f"<unit><segment{REVIEW_2}>{SOURCE}<target>A DOG</target></segment>{rest}</unit>"
    )


@pytest.mark.parametrize(
    "source",
    [
        unit(f"{SOURCE}<target>ein Hund</target>"),
        unit(f"{SOURCE}<target>a dog</target>"),
        unit(f'{SOURCE}<target state="new"><x id="1"/></target>'),
        unit(f'{SOURCE}<target state="final"/>'),
        unit("<source/>"),
        *(version_1(f"<trans-unit {lock}>{SOURCE}</trans-unit>") for lock in ('translate="no"', 'approved="yes"')),
        version_1(f'<trans-unit m:locked="locked">{SOURCE}</trans-unit>'),
        version_1(f'<group translate="no"><group><trans-unit>{SOURCE}</trans-unit></group></group>'),
        version_2(f'<unit translate="no"><segment>{SOURCE}</segment></unit>'),
        version_2(f'<unit><segment state="final">{SOURCE}</segment></unit>'),
        version_2(f"<unit><segment>{SOURCE}</segment></unit>").replace('id="f"', 'translate="no"'),
    ],
)
def test_finished_and_locked_units_stay(source):
    assert loud(source) == source


@pytest.mark.parametrize(
    "content, text",
    [
        ('<x id="1"/> dogs\n  play <g id="2">ball</g><x id="3" ctype="lb"/>', "WORD dogs play (ball)BREAK"),
        ('<bpt id="1"><![CDATA[<b>]]></bpt>a<ept id="1">&lt;/b></ept> <ph id="2">%s<sub>b</sub></ph>', "(a) WORD"),
        ('<bx id="1" rid="a"/>a <g id="2">b<ex id="3" rid="a"/></g>', "OPENINGa (bMARK)"),
        ('<x id="START_LINK"/>a<x id="CLOSE_LINK"/> <mrk mtype="protected">b</mrk>', "(a) WORD"),
        ('<pc id="1">a</pc> <sc id="2"/>b<ec startRef="2"/> <mrk id="m" translate="no">c</mrk>', "(a) (b) WORD"),
        ('<sm id="m" translate="no"/>a <pc id="1">b</pc><em startRef="m"/> c', "(WORD WORD) c"),
        ("<![CDATA[<p>a <b>dog</b></p>]]>", "a (dog)"),
    ],
)
def test_inline_codes_go_into_the_target(content, text):
    document = xliff.read(unit(f"<source>{content}</source>"), EN_DE)
    assert list(map(shown, document.texts)) == [text]
    assert f"{REVIEW_1}>{content}</target>" in document.write(document.texts)


def test_a_segmented_source_gives_a_segmented_target():
    segments = '<mrk mtype="seg" mid="1">{}</mrk> <mrk mtype="seg" mid="2">{}</mrk>'
    sources = f"<source>a. b.</source><seg-source>{segments.format('a.', 'b.')}</seg-source>"
    assert loud(unit(sources)) == unit(f"{sources}<target{REVIEW_1}>{segments.format('A.', 'B.')}</target>")
    half_done = unit(f"{sources}<target>{segments.format('c.', '')}</target>".replace("></mrk>", "/>"))
    assert loud(half_done) == unit(f"{sources}<target{REVIEW_1}>{segments.format('c.', 'B.')}</target>")


def test_a_new_target_takes_its_sources_prefix_indent_and_spaces():
    job = (
        '<x:xliff xmlns:x="urn:x"><x:file source-language="en"{}><x:trans-unit>{}{}\n</x:trans-unit></x:file></x:xliff>'
    )
    source = '\n  <x:source xml:lang="en" xml:space="preserve"> a  <x:g>b</x:g>\nc</x:source>'
    target = f'\n  <x:target xml:lang="de" xml:space="preserve"{REVIEW_1}> A  <x:g>B</x:g>\nC</x:target>'
    assert loud(job.format("", source, "")) == job.format(' target-language="de"', source, target)


def test_version_2_gets_its_target_language_even_if_it_is_called_xml():
    assert shouted(xml.read(version_2("", 'srcLang="en"'), EN_DE)) == version_2("", 'srcLang="en" trgLang="de"')


@pytest.mark.parametrize(
    "source, message",
    [
        (
            version_1("", 'source-language="de" target-language="en"'),
            'line 2: source-language is "de", but .* en to de',
        ),
        (version_1("", 'source-language="en" target-language="fr"'), 'line 2: target-language is "fr"'),
        (version_1("", 'target-language="fr"'), 'line 2: target-language is "fr"'),
        (version_2("", 'srcLang="en" trgLang="fr-CA"'), 'line 1: trgLang is "fr-CA"'),
        ("\n<tmx/>", "line 2: this is not XLIFF"),
        (unit("<source>"), "line 2: this is not well-formed"),
    ],
)
def test_a_file_for_another_job_is_refused_by_its_line(source, message):
    with pytest.raises(Malformed, match=message):
        xliff.read(source, EN_DE)


LEAVES = ["dog", "Ä cat", " ", "\n", "&lt;", "<ph>a</ph>", '<bx id="1"/>', '<ex id="1"/>', "<![CDATA[a <]]>"]
pairs = st.sampled_from(['<g id="2">{}</g>', '<mrk mtype="protected">{}</mrk>', '<mrk mtype="seg">{}</mrk>', "{}"])
contents = st.recursive(
    st.sampled_from(LEAVES), lambda inner: st.lists(st.builds(str.format, pairs, inner)).map("".join), max_leaves=8
)
units = st.builds("<source>a{}</source>{}".format, contents, st.sampled_from(["", "<target/>", "<target></target>"]))
jobs = st.builds(
    lambda wrap, template, contents: wrap("".join(map(template.format, contents))),
    st.shared(st.sampled_from([version_1, version_2]), key="version"),
    st.shared(st.sampled_from([version_1, version_2]), key="version").map(
        {version_1: "<trans-unit>{}<note>a</note></trans-unit>", version_2: "<unit><segment>{}</segment></unit>"}.get
    ),
    st.lists(units, max_size=3),
)


def take_targets(job):
    """Return a job without its targets and states, and each source with its target."""
    root = etree.fromstring(job.encode())
    found = [(target.getprevious(), target) for target in root.iter("{*}target")]
    for _, target in found:
        target.getparent().remove(target)
    etree.strip_attributes(root, "state", "subState")
    return etree.tostring(root), found


def inside(element):
    return [element.text, *((node.tag, node.items(), node.text, node.tail) for node in element.iterdescendants())]


def structure(element):
    return Counter(
        (node.tag, *node.items(), node.getparent() is element or node.getparent().tag)
        for node in element.iterdescendants()
    )


@tried
@given(jobs)
def test_a_translator_that_returns_its_input_only_adds_targets_equal_to_their_sources(job):
    document = xliff.read(job, EN_DE)
    rest, found = take_targets(document.write(document.texts))
    assert rest == take_targets(job)[0] and len(found) == job.count("<source>")
    assert all(inside(source) == inside(target) for source, target in found)


@tried
@given(jobs, hostile_translators())
def test_no_translation_changes_the_structure(job, translate):
    rest, found = take_targets(rewrite(xliff, job, translate))
    assert rest == take_targets(job)[0] and all(structure(source) == structure(target) for source, target in found)
