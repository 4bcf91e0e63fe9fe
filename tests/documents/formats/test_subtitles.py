"""SRT and WebVTT, with translators that need no model."""

import html
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from laddernmt_fairseq.documents.document import Malformed
from laddernmt_fairseq.documents.formats import srt, vtt
from tests.support.rewriters import EN_DE, hostile, replacing, rewrite, shouted, texts, tried

PIECES = ["a dog", " runs ", "<i>a cat</i>", "<i>", "</i>", "{\\an8}", "- ", "[a bark]", "♪", "&amp;", "é", "<v Ann>"]
lines = st.lists(st.sampled_from(PIECES), min_size=1, max_size=5).map("".join).map(str.strip)
cue_lists = st.lists(st.lists(lines, min_size=1, max_size=3).map("\n".join), max_size=3)
both = pytest.mark.parametrize("module", [srt, vtt])


def subtitles(module, *cues):
    head, mark = ("", ",") if module is srt else ("WEBVTT\n\n", ".")
    timing = f"00:00:01{mark}000 --> 00:00:02{mark}000 line:0"
    return head + "".join(f"{number}\n{timing}\n{cue}\n\n" for number, cue in enumerate(cues, 1))


def cues(source):
    """Parse strictly, into each cue's number, times and text."""
    blocks = source.removeprefix("WEBVTT\n\n").split("\n\n")[:-1]
    assert source.count("-->") == len(blocks) and not re.search(r"\r|\n\s+\n", source)
    return [block.split("\n", 2) for block in blocks]


def translated(module, cue, translate):
    return cues(rewrite(module, subtitles(module, cue), translate))[0][2]


@both
@tried
@given(cue_lists)
def test_subtitles_come_back_with_only_the_changed_words(module, cue_list):
    source = subtitles(module, *cue_list)
    assert rewrite(module, source, list) == source
    changed = rewrite(module, source, replacing("dog", "DOG")).replace("DOG", "dog")
    assert re.sub(r"</i>\s*<i>|\s", "", changed) == re.sub(r"</i>\s*<i>|\s", "", source)


@both
@tried
@given(cue_lists, st.integers())
def test_no_translation_changes_the_cues_or_their_tags(module, cue_list, seed):
    def outline(source):
        tags = r"</?[A-Za-z][^<>]*>" + (r"|\{\\[^{}]*\}" if module is srt else "|<")
        return [(number, times, set(re.findall(tags, text))) for number, times, text in cues(source)]

    source = subtitles(module, *cue_list)
    assert outline(rewrite(module, source, hostile(seed))) == outline(source)


@both
@pytest.mark.parametrize(
    "cue, wanted",
    [
        ("A man in a <b>red\nshirt</b> runs.", ["A man in a ⟦<b>⟧red shirt⟦</b>⟧ runs."]),
        ("<i>- A dog runs.\n-A girl\njumps.</i>", ["A dog runs.", "A girl jumps."]),
        ("- A dog - a big one. - Yes.", ["A dog - a big one.", "Yes."]),
        ("-How many?\n-2 dogs.", ["How many?", "2 dogs."]),
        ("ZOË: A dog\n>> BOB: A cat", ["A dog", "A cat"]),
        ("<v Ann>A dog</v>\n<v Bob>A cat", ["A dog", "A cat"]),
        ("♪ A man sings ♪\n[dog\nbarking]", ["A man sings", "dog barking"]),
        ("(sighs) A dog (a big one) runs", ["sighs", "A dog (a big one) runs"]),
        ("{\\an8}<i>A man rides</i>\n<i>a bike.</i>", ["A man rides a bike."]),
        ("<c.red>A dog</c>\n<c.blue>A cat</c>", ["⟦<c.red>⟧A dog⟦</c>⟧", "⟦<c.blue>⟧A cat⟦</c>⟧"]),
        ("犬が\n走る", ["犬が走る"]),
    ],
)
def test_a_cue_is_one_text_for_each_speaker_and_sound(module, cue, wanted):
    assert texts(module, subtitles(module, cue)) == wanted


@both
@pytest.mark.parametrize(
    "cue, translation, wanted",
    [
        ("A man\nrides a bike.", "Ein Mann fährt mit dem Rad.", "Ein Mann fährt\nmit dem Rad."),
        ("<i>A man</i>\n<i>rides.</i>", "Ein Mann fährt Rad.", "<i>Ein Mann</i>\n<i>fährt Rad.</i>"),
        ("A man\nrides.", "男性が自転車に乗る。", "男性が自転\n車に乗る。"),
        ("A man\nrides.", "Er fährt - ja so.", "Er fährt -\nja so."),
        ("A man rides.", "Ein Mann fährt Rad.", "Ein Mann fährt Rad."),
        (
            "A man rides.",
            "Ein Mann fährt mit seinem Rad durch den Park.",
            "Ein Mann fährt mit seinem\nRad durch den Park.",
        ),
        ("A man rides.", " \n", "A man rides."),
    ],
)
def test_a_translation_is_wrapped_evenly(module, cue, translation, wanted):
    assert translated(module, cue, lambda text: [translation]) == wanted


def test_webvtt_keeps_all_but_its_words_and_its_language():
    source = (
        "WEBVTT - a title\nKind: captions\nLanguage: en\n\nREGION\nid:a\n\nSTYLE\n::cue { color: red }\n\n"
        "NOTE a note\nof two lines\n\nan id\n00:01.000 --> 00:02.000 region:a\n \none dog &amp; two\n"
        "00:02.000 --> 00:03.000\n\n\n00:03.000 --> 00:04.000\n<lang fr>un chien</lang> runs"
    )
    wanted = source.replace(": en", ": de").replace("one dog &amp; two", "ONE DOG &amp; TWO").replace("runs", "RUNS")
    assert rewrite(vtt, source, shouted) == wanted


def test_webvtt_escapes_its_text_and_keeps_the_order_of_its_timestamps():
    assert html.unescape(translated(vtt, "a &lt; dog", replacing("dog", "&lt; --> <b>"))) == "a < &lt; --> <b>"
    cue = "a <00:01.200>dog <00:01.500>runs"
    assert translated(vtt, cue, lambda text: text[::-1]) == "runs<00:01.200>dog <00:01.500>a"


def test_srt_is_read_as_leniently_as_players_read_it():
    source = "\n1 \r\n0:0:1.5-->0:0:2,0\r\na dog\r\n2\n00:00:02,000 --> 00:00:03,000\n\n"
    source += "00:00:03,000 --> 00:00:04,000\na cat\n\na bird"
    assert rewrite(srt, source, shouted) == source.upper()


@pytest.mark.parametrize(
    "module, source, line",
    [
        (srt, "\nA dog runs.", 2),
        (srt, subtitles(vtt, "A dog"), 1),
        (srt, subtitles(srt, "A dog") + "2\n00:00:03,000 -> 00:00:04,000\nA cat", 6),
        (srt, subtitles(srt, "A dog") + "2\n00:00:03,000 --> soon\nA cat", 6),
        (srt, subtitles(srt, "A dog") + "2\nA cat", 6),
        (vtt, subtitles(srt, "A dog"), 1),
        (vtt, "", 1),
        (vtt, "WEBVTT\n\n" + subtitles(srt, "A dog"), 4),
        (vtt, subtitles(vtt, "A dog") + "A cat\n", 7),
    ],
)
def test_malformed_subtitles_are_refused_by_line(module, source, line):
    with pytest.raises(Malformed, match=f"line {line}: "):
        module.read(source, EN_DE)
