"""Catalogues of gettext, with translators that need no model. polib and msgfmt judge the results."""

import shutil
import subprocess

import polib
import pytest
from hypothesis import given
from hypothesis import strategies as st

from laddernmt_fairseq.base.direction import Direction
from laddernmt_fairseq.documents.document import Malformed
from laddernmt_fairseq.documents.formats import po
from tests.support.rewriters import EN_DE, backwards, hostile, replacing, rewrite, shouted, texts, tried

HEADER = r"""msgid ""
msgstr ""
"Language: de\n"
"Content-Type: text/plain; charset=UTF-8\n"
"Plural-Forms: nplurals=2; plural=n != 1;\n"

"""
TEMPLATE = r"""# A title.
#, fuzzy
msgid ""
msgstr ""
"Project-Id-Version: park\n"
"Language: \n"
"Content-Type: text/plain; charset=CHARSET\n"
"Plural-Forms: nplurals=INTEGER; plural=EXPRESSION;\n"

"""
DIRECTIVES = {
    "c-format": ["%s", "%d", "%5.2f", "%%", "%.*s", "%s:%lu", '<a href="%s">a cat</a>', "https://a.org/%s/b"],
    "python-format": ["%s", "%d", "%%", '<a href="%s">a cat</a>'],
    "python-brace-format": ["{name}", "{0:>3}", "{{", "}}"],
    "no-wrap": ["%s", "%", "{", "&amp;"],
}
PROSE = ["a dog", " runs ", "a wrapped text that tells of http://a.org\nand a dog", "<b>a cat</b>", *'\n\t"\\ é', "  "]


@st.composite
def catalogues(draw):
    catalogue = polib.pofile(draw(st.sampled_from([HEADER, TEMPLATE])), wrapwidth=draw(st.sampled_from([30, 78])))
    for number in range(draw(st.integers(1, 4))):
        flag = draw(st.sampled_from(sorted(DIRECTIVES)))
        text = "".join(draw(st.lists(st.sampled_from(PROSE + DIRECTIVES[flag]), min_size=1, max_size=8)))
        done = text * draw(st.booleans())
        forms = {"msgid_plural": text, "msgstr_plural": {0: done, 1: done}} if draw(st.booleans()) else {"msgstr": done}
        notes = {"comment": "A note", "occurrences": [("a.c", "1")], "obsolete": draw(st.integers(0, 5)) == 5}
        catalogue.append(polib.POEntry(msgid=text, msgctxt=str(number), flags=[flag], **forms, **notes))
    return str(catalogue)


def entry(singular, plural=None, flag="c-format"):
    forms = f'msgid_plural "{plural}"\nmsgstr[0] ""\nmsgstr[1] ""' if plural else 'msgstr ""'
    return f'#, {flag}\nmsgid "{polib.escape(singular)}"\n{forms}\n'


def checked(source):
    """Parse a catalogue, and have msgfmt check it too if that is installed."""
    for flags in [[], ["--use-fuzzy"]] if shutil.which("msgfmt") else []:
        command = ["msgfmt", "--check", *flags, "-o", "-", "-"]
        result = subprocess.run(command, input=source.encode(), capture_output=True)
        assert result.returncode == 0, result.stderr.decode() + source
    return polib.pofile(source)


def frame(message):
    return message.msgctxt, message.msgid, message.msgid_plural, message.comment, message.occurrences, message.obsolete


def forms(message):
    return list(message.msgstr_plural.values()) or [message.msgstr]


@tried
@given(catalogues())
def test_a_catalogue_is_equal_but_for_its_filled_messages(source):
    for old, new in zip(polib.pofile(source), polib.pofile(rewrite(po, source, list)), strict=True):
        filled = not (old.obsolete or any(forms(old)))
        assert frame(new) == frame(old) and new.flags == ["fuzzy"] * filled + old.flags
        assert forms(new) == ([old.msgid] * len(forms(old)) if filled else forms(old))


@tried
@given(catalogues(), st.integers())
def test_no_translation_makes_a_catalogue_invalid(source, seed):
    result = checked(rewrite(po, source, hostile(seed)))
    assert list(map(frame, result)) == list(map(frame, polib.pofile(source)))


def test_all_but_the_empty_messages_stays_byte_for_byte():
    kept = '#translator\n#: b.c:2   a.c\nmsgid   "A cat"\nmsgstr "Eine " "Katze\\x21"\n\n\n'
    kept += '#, c-format\n#~ msgid "Old"\n#~ msgstr ""\n'
    source = f'{HEADER}{kept}#. note\n#| msgid "A"\nmsgctxt "park"\nmsgid "A d\\303\\266g\\a"\nmsgstr ""'
    wanted = source.replace("#|", "#, fuzzy\n#|").removesuffix('""') + '"A DÖG\\a"'
    assert rewrite(po, source, shouted) == wanted


@pytest.mark.parametrize("header", [TEMPLATE, ""])
def test_a_templates_header_is_filled(header):
    result = checked(rewrite(po, header + entry("%d dog", "%d dogs"), shouted, Direction("en", "pl-PL")))
    assert result.metadata["Language"] == "pl_PL" and result.metadata["Content-Type"].endswith("charset=UTF-8")
    assert forms(result[0]) == ["%d DOG", "%d DOGS", "%d DOGS"] and not result.metadata_is_fuzzy


@pytest.mark.parametrize(
    "target, singular, plural, flag, wanted",
    [
        ("de", "one dog", "%d dogs", "c-format", "SP"),
        ("ar", "one dog", "%d dogs", "c-format", "PSPPPP"),
        ("ru", "%d dog", "%d dogs", "c-format", "SPP"),
        ("ru", "one dog", "%d dogs", "c-format", "PPP"),
        ("ru", "one dog", "{n} dogs", "no-wrap", "PPP"),
        ("ru", "the dog", "the dogs", "no-wrap", "SPP"),
        ("ja", "%d dog", "%d dogs", "c-format", "P"),
        ("de", "one dog", "%d dogs", "python-format", "PP"),
        ("de", "one dog", "%(n)d dogs", "python-format", "SP"),
        ("de", "one dog in %s", "%d dogs in %s", "c-format", "PP"),
    ],
)
def test_the_singular_goes_where_it_is_right(target, singular, plural, flag, wanted):
    result = checked(rewrite(po, TEMPLATE + entry(singular, plural, flag), list, Direction("en", target)))
    assert forms(result[0]) == [singular if form == "S" else plural for form in wanted]


@pytest.mark.parametrize("formula, wanted", [("n == 1", "PS"), ("n", "SP"), ("n / 0", "SP"), ("open(n)", "SP")])
def test_the_headers_plural_forms_are_used_if_they_are_valid(formula, wanted):
    result = checked(rewrite(po, HEADER.replace("n != 1", formula) + entry("S", "P"), list))
    assert forms(result[0]) == list(wanted)


def test_a_file_without_messages_gets_no_header():
    assert rewrite(po, "# A comment.\n", list) == "# A comment.\n"


def test_a_form_that_is_translated_stays():
    source = HEADER + entry("a dog", "dogs").replace('[0] ""', '[0] "Hund"')
    assert forms(checked(rewrite(po, source, shouted))[0]) == ["Hund", "DOGS"]


@pytest.mark.parametrize(
    "text, flag, wanted",
    [
        ("%s has %d%% of %s:%u", "c-format", "%3$s:%4$u%% of %2$d has %1$s"),
        ('%d in <a href="%s">it</a>', "c-format", '<a href="%2$s">it</a> in %1$d'),
        ("%2$s has %1$d", "c-format", "%1$d has %2$s"),
        ("%.*s has %d or", "c-format", "or%.*s has %d"),
        ("%s has %d or", "python-format", "or%s has %d"),
        ("%(a)s has %(b)d", "python-format", "%(b)d has %(a)s"),
    ],
)
def test_directives_still_get_their_arguments_when_they_are_reordered(text, flag, wanted):
    assert checked(rewrite(po, HEADER + entry(text, flag=flag), backwards))[0].msgstr == wanted


def test_a_wrapped_message_is_one_text_and_is_wrapped_again():
    text = (
        "\nA man in a red shirt is riding his bike to\nthe park.\nUsage:\n"
        "  -d, --dog   take the dog along if it is\n              willing to come\n  -c          take the cat\n"
    )
    assert texts(po, HEADER + entry(text)) == [
        *("A man in a red shirt is riding his bike to the park.", "Usage:", "⟦-d⟧, --dog"),
        *("take the dog along if it is willing to come", "take the cat"),
    ]
    result = checked(rewrite(po, HEADER + entry(text), replacing("red", "very bright red")))[0].msgstr
    assert result == text.replace("red", "very bright red").replace(" his bike to\n", "\nhis bike to ")


@pytest.mark.parametrize(
    "label, text", [("_Open", "&Open"), ("Save _as", "Save &as"), ("Pre_view", "Pre&view"), ("No user_id",) * 2]
)
def test_gtks_access_key_is_given_up_as_an_ampersand(label, text):
    assert texts(po, HEADER + entry(label)) == [text]
    assert checked(rewrite(po, HEADER + entry(label), shouted))[0].msgstr == label.upper()


@pytest.mark.parametrize("language", ["de_AT", "de_DE.UTF-8", "German", "deu"])
def test_a_language_that_agrees_with_the_target_stays(language):
    header = HEADER.replace(": de", f": {language}")
    assert rewrite(po, header + entry("a dog"), shouted).startswith(header)


def test_the_declaration_is_the_headers_charset():
    assert po.DECLARATION.search(HEADER.replace("UTF-8", "ISO-8859-1"))[1] == "ISO-8859-1"
    assert not po.DECLARATION.search(TEMPLATE + entry("Content-Type: text/html; charset=latin1"))


@pytest.mark.parametrize(
    "source, line, cause",
    [
        (HEADER.replace(": de", ": fr"), 3, "catalogue for fr"),
        ('msgid "a"\nmsgstr "b\n', 2, "quote"),
        ('msgid "a"\nmsgid "b"\nmsgstr ""', 2, "msgstr is missing"),
        ('msgid "a"\n', 1, "msgstr is missing"),
        ('msgid "a"\nmsgid_plural "b"\nmsgstr ""', 3, r"msgstr\[0\] is missing"),
        ('\nmsgstr "a"', 2, "no msgid"),
        ('\nmsgid "a\\q"\nmsgstr ""', 2, "escape"),
        ("# A title\n\nA dog runs.", 3, "no line of a gettext catalogue"),
    ],
)
def test_a_malformed_catalogue_is_refused_by_line(source, line, cause):
    with pytest.raises(Malformed, match=f"line {line}: .*{cause}"):
        po.read(source, EN_DE)
