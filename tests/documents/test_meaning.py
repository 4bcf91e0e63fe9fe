"""The facts, marks and spacing of a text that its translation must keep, and the warnings on one that it cannot."""

import json
import logging
import re
from types import SimpleNamespace

import pytest

from laddernmt_fairseq.base import detection
from laddernmt_fairseq.base.direction import Direction
from laddernmt_fairseq.cli import main
from laddernmt_fairseq.documents import glossary
from laddernmt_fairseq.documents.quantities import Quantities
from laddernmt_fairseq.documents.spans import find_tokens
from laddernmt_fairseq.documents.trust import Inspector
from tests.support.mock_model import ENGINES, STORED, mock, one, sentences, stored


def localised(text, source="en", target="de"):
    return Quantities(Direction(source, target), {"about"}.__contains__).read(text, find_tokens(text))[0]


@pytest.mark.parametrize(
    "source, target, text, written",
    [
        ("en", "de", "It has 1,250 or 3.5, or 1,234,567.89.", "It has 1.250 or 3,5, or 1.234.567,89."),
        ("en", "de", "It is $3.50, -0.5%, 1.5-2.5 km or 2.5bn.", "It is $3,50, -0,5%, 1,5-2,5 km or 2,5bn."),
        ("en", "de", "About 3.5 left. In May 2.5 million came.", "About 3,5 left. In May 2,5 million came."),
        ("en", "de", "Nearly 2.5 tons: 0.5 each.", "Nearly 2,5 tons: 0,5 each."),
        ("en", "de", "It rose from 9.30 to 10.45 percent.", "It rose from 9,30 to 10,45 percent."),
        ("en", "de", "1,250", "1.250"),
        ("en", "de", "In Berlin 2.5 meters fell, at 3.50 dollars.", "In Berlin 2,5 meters fell, at 3,50 dollars."),
        ("en", "de", "Buy items 1,250 or no 1.5 for EUR 3.50.", "Buy items 1.250 or no 1,5 for EUR 3,50."),
        ("de", "en", "Es sind 1 000-2 000 oder 2,5 mg/l.", "Es sind 1,000-2,000 oder 2.5 mg/l."),
        ("en", "fr", "It has 1,250.5 of them.", "It has 1\u202f250,5 of them."),
        ("en", "de_CH", "It has 1,250.5 of them.", "It has 1’250.5 of them."),
        ("de", "en", "Es sind 2,125 oder 25 000 oder 1.250,5.", "Es sind 2.125 oder 25,000 oder 1,250.5."),
        ("fra", "eng", "Il a 1\u00a0250\u00a0000,5 €.", "Il a 1,250,000.5 €."),
    ],
)
def test_a_quantity_gets_the_targets_marks(source, target, text, written):
    assert localised(text, source, target).replace("'", "’") == written


@pytest.mark.parametrize(
    "source, text",
    [
        ("en", "Get version 2.0, v1.5, 1.2.3, Python 3.11 or Android 4.4 from 10.0.0.1."),
        ("en", "See sections 3.2 and 3.3, Fig. 2.1 and § 4.5."),
        ("en", "Use OpenOffice.org 1.1, or ODF 1.0/1.1."),
        ("en", "See sections 3.2, 3.3, and 3.4 through 3.6, or No. 1.5, or § 4.5 and 4.6."),
        ("en", "It opens from 9.30 to 10.45, and between 5.10 and 6 pm."),
        ("en", "3.2 Methods"),
        ("en", "1.0"),
        ("en", "We met on 12.10.2013 at 7.30, left by 10.45pm or 11.15 p.m., and slept 12:30."),
        ("en", "On May 5 300 people read https://a.org/1.5 and `x = 1.5` and %.2f and {0:1.5}."),
        ("de", "Am 3.10.2013 um 9.30 Uhr stand 192.168.100.200 in Version 1.250, mit Tel. 555 123 456."),
        ("de", "Ruf +49 171 234 567 oder 030 123 456 an, für die Räume 1,2,3."),
        ("src", "It has 1,250 of them."),
    ],
)
def test_other_numbers_keep_their_marks(source, text):
    assert localised(text, source, "en" if source == "de" else "de") == text


@pytest.mark.parametrize(
    "quantity",
    ["25 kg", "20\u00a0cm", "25 g", "7 p.m.", "7a.m.", "7 am", "90 km/h", "5 m²", "8 GB", "17 ℃"]
    + ["5 mg/kg", "25-kg", "20 mmHg", '24"', "%d kg", "{n} km/h", "p.m."],
)
def test_a_unit_stays_with_its_number(quantity):
    line = f"A dog sees {quantity} over the snow."
    assert one(line) == f"Ein Hund sieht {quantity} über der Schnee."
    assert sentences(line) == sentences("A dog sees 2005 over the snow.")


def test_a_symbol_that_is_a_word_of_the_source_language_is_translated():
    text = "Um 7 am Morgen trägt er 3 T-Shirts und 2 l'eau."
    tokens = Quantities(Direction("de", "en"), bool).read(text, find_tokens(text))[1]
    assert {"am", "T", "l"} < {token.text for token in tokens}


@pytest.mark.parametrize("joint", [", ", " sees "])
def test_each_of_many_numbers_stays_beside_its_noun(joint):
    nouns = [("dog", "Hund"), ("cat", "Katze"), ("fish", "Fisch")] * 6
    line = f"A dog sees {joint.join(f'{100 + place} {en}' for place, (en, _) in enumerate(nouns))}."
    (result,) = mock("knows only full stops").results([line], "en")
    assert re.findall(r"(\d+) (\w+)", result.text) == [(str(100 + place), de) for place, (_, de) in enumerate(nouns)]
    assert result.text.count(".") == 1 and result.text.count(",") == line.count(",") and not result.warnings


@pytest.mark.parametrize("mark", ["[1]", "[12][13]", "[1, 2]", "[a]", "[^note]", "¹²", "[2], [3]"])
def test_a_footnotes_mark_is_copied_and_ends_no_differently(mark):
    line = f"A dog runs.{mark} A cat sleeps.{mark}"
    assert one(line) == f"Ein Hund rennt.{mark} Ein Katze schläft.{mark}"
    assert sentences(line) == sentences("A dog runs. A cat sleeps.")
    assert one(f"A cat sleeps{mark} over the snow.") == f"Ein Katze schläft{mark} über der Schnee."


@pytest.mark.parametrize("end", [".[note 1]", ".[citation needed]", ".12", '."[1]'])
def test_a_mark_after_the_full_stop_ends_its_sentence(end):
    quote = '"' * ('"' in end)
    line = f"A dog says {quote}sleeps{end} A cat runs."
    assert one(line) == f"Ein Hund sagt {quote}schläft{end} Ein Katze rennt."
    assert sentences(line) == sentences(f"A dog says {quote}sleeps.{quote} A cat runs.")


@pytest.mark.parametrize(
    "lang, line, count",
    [
        ("de", "Ein Hund sieht 25. Ein Katze schläft.", 2),
        ("de", "Ein Hund sieht der 25. Katze.", 1),
        ("de", "Ein Hund sieht der 100. Katze.", 1),
        ("de", "Ein Hund rennt bis 25. Der Katze schläft.", 2),
        ("en", "A dog sleeps over 7 p.m. The cat runs.", 2),
        ("en", "A dog sleeps over 7 p.m. Monday.", 1),
    ],
)
def test_a_number_may_end_a_sentence(lang, line, count):
    (outcome,) = mock().outcomes([line], lang, {})
    assert len(outcome.evidence[0].pairs) == count


@pytest.mark.parametrize("garble", ["faithful", "knows only full stops"])
@pytest.mark.parametrize("end", [":", "…", "...", " …", ";", ",", "?", "?!", " 7 p.m.", " %s:", " -", "—"])
def test_the_final_marks_stay(end, garble):
    assert one(f"A dog sees the cat over the snow{end}", garble) == f"Ein Hund sieht der Katze über der Schnee{end}"


@pytest.mark.parametrize(
    "line, output, mended",
    [
        ('A dog says "snow."', 'Hund "￭ Schnee ￭. ￭" ￭.', 'Hund "Schnee."'),
        ('A dog says "snow!"', 'Hund "￭ Schnee ￭! ￭" ￭.', 'Hund "Schnee!"'),
        ('A dog says "snow."', 'Hund "￭ Schnee ￭" ￭.', 'Hund "Schnee".'),
        ("A dog runs, Dr 5 says.", "Hund 5 ￭, ￭.", "Hund 5."),
    ],
)
def test_a_sentence_ends_only_once(line, output, mended, monkeypatch):
    monkeypatch.setattr(mock("faithful").pipeline("en").model.engine, "garble", lambda text: output)
    assert one(line) == mended


@pytest.mark.parametrize("shape", ["…{}", "...{}", "{}(s)", "`%s' {} `%s'"])
def test_marks_that_are_no_grammar_are_copied_unseen(shape):
    line = shape.format("the dog sees the cat")
    assert one(line) == shape.format("der Hund sieht der Katze")
    assert re.fullmatch(r"[\w ]+ ￭\.|[\w ]+", *sentences(line))


def test_a_files_text_gets_no_full_stop_that_it_lacks():
    label = "A dog sees the cat over the snow"
    translation = one(json.dumps([label]), "knows only full stops", format="json")
    assert json.loads(translation) == ["Ein Hund sieht der Katze über der Schnee"]


@pytest.mark.parametrize("garble", ["faithful", "drops an opening mark", "adds a bracket"])
@pytest.mark.parametrize("opening, closing", ["()", '""', "''", (r"\"", r"\"")])
def test_pairs_stay_balanced_round_their_words(opening, closing, garble):
    for en, de in ("over the snow", "über der Schnee"), ("%s", "%s"):
        assert one(f"A dog {opening}{en}{closing} runs.", garble) == f"Ein Hund {opening}{de}{closing} rennt."


@pytest.mark.parametrize(
    "output, mended",
    [
        ('"￭ Schnee ￭" rennt ￭.', '"Schnee" rennt.'),
        ('"￭ Schnee rennt ￭.', '"Schnee" rennt.'),
        ('Schnee ￭" rennt ￭.', '"Schnee" rennt.'),
        ('"￭ Schnee ￭" rennt ￭. ￭" ￭.', '"Schnee" rennt.'),
        ("Schnee rennt ￭.", "'Schnee' rennt."),
    ],
)
def test_the_models_own_kind_of_quote_stays_and_gets_its_partner(output, mended, monkeypatch):
    engine = mock("faithful").pipeline("en").model.engine
    assert one("The 'snow' 🐕 runs.").startswith("Der 'Schnee'")  # It learns the words' glosses.
    monkeypatch.setattr(engine, "garble", lambda text: f"Der {output}")
    assert one("The 'snow' runs.") == f"Der {mended}"


def test_an_escaped_quote_is_read_as_a_quote():
    assert sentences(r"A cat\'s dog runs.") == sentences("A cat's dog runs.")
    assert one(r"A cat\'s dog runs.") == r"Ein Katze\'s Hund rennt."


@pytest.mark.parametrize(
    "shape", ["    {}", "\t{}", "{}   ", "{}\t{}", "17\t{}\t\t{}\t", "{}  {}", "\u00a0{}", "- \t{}"]
)
@pytest.mark.parametrize("sentence", ["A dog runs.", "A dog sees the cat over the black snow"])
def test_outer_space_and_tabs_stay_and_each_cell_is_alone(shape, sentence):
    if shape == "{}  {}":
        sentence = f"{sentence.rstrip('.')}."
    assert one(shape.replace("{}", sentence)) == shape.replace("{}", one(sentence))
    assert sentences(shape.replace("{}", sentence)) == sentences(sentence) * shape.count("{}")


@pytest.mark.parametrize(
    "label, translation",
    [
        ("The &dog", "&Der Hund"),
        ("The s&now", "Der Sch&nee"),
        ("&1 The dog", "&1 Der Hund"),
        ("The dog &2", "Der Hund &2"),
        ("The c&at %s", "Der K&atze %s"),
        ("&A dog\tCtrl+O", "&Ein Hund\tCtrl+O"),
        ("A dog && a &cat", "&Ein Hund && ein Katze"),
        ("A dog & a cat", "Ein Hund & ein Katze"),
        ("A dog sees www.a.org/?b&c", "Ein Hund sieht www.a.org/?b&c"),
    ],
)
def test_an_accelerators_word_is_translated_whole(label, translation):
    assert one(label) == translation


@pytest.mark.parametrize("line", ["A dog sees R&D", "The dog&cat", "A dog sees &copy;"])
def test_another_ampersand_is_no_accelerator(line):
    assert not re.search(r"(?<!\w)&(?!copy)\w", one(line)) and "&" in one(line)


@pytest.mark.parametrize(
    "message",
    [
        "{n, plural, offset:1 =0 {A dog runs.} one {# dog runs} other {# cat runs}}",
        "A dog sees {n, plural, one {the cat} other {# fish {name}}} over the snow.",
        "{g, select, he {A {n, selectordinal, one {The # dog} other {The # cat}}} other {A fish sleeps.}}",
    ],
)
def test_each_branch_of_a_choice_is_translated_and_its_syntax_stays(message):
    words = dict(A="Ein", dog="Hund", cat="Katze", fish="Fisch", runs="rennt", sees="sieht", sleeps="schläft")
    words |= dict(the="der", The="Der", over="über", snow="Schnee")
    translation = re.sub(r"\w+", lambda word: words.get(word[0], word[0]), message)
    assert one(message) == translation
    assert one(f"<b>{message}</b>", format="html") == f"<b>{translation}</b>"


@pytest.mark.parametrize("message", ["{n, plural, one {A dog} other}", "{n, plural, " * 50 + "}" * 50])
def test_a_broken_choice_keeps_its_braces(message):
    assert re.findall("[{}]", one(message)) == re.findall("[{}]", message)


@pytest.mark.parametrize("garble", ["faithful", "reverses", "is silent"])
@pytest.mark.parametrize("words", [["black", "cat"], ["cat", "cat", "cat"], ["Dr", "says", "the", "snow"]])
def test_an_element_that_had_text_has_text(words, garble):
    links = " ".join(f"<a id={place}>{word}</a>" for place, word in enumerate(words))
    found = re.findall(r"<a id=\d>(.*?)</a>", one(f"<p>A dog sees {links}.</p>", garble, format="html"))
    assert len(found) == len(words) and all(re.search(r"\w", text) for text in found)


@pytest.mark.parametrize("code", ["<img src=a>", "<a href=b><img src=a></a>"])
@pytest.mark.parametrize("shape", ["{0} {1}", "{0}{1}", "{1} {0}", "{1} {0} {1}", "{1}{0} {1}"])
def test_a_code_outside_the_sentences_keeps_its_spaces(shape, code):
    assert one(shape.format(code, "A dog runs."), format="html") == shape.format(code, "Ein Hund rennt.")


@pytest.mark.parametrize("line", ["%s: A dog runs.", "The dog: %s: A cat sleeps."])
def test_an_inner_colon_stays(line):
    assert one(line) == one(line, "knows only full stops") and one(line).count(": ") == line.count(": ")
    assert not any(re.search(": ", sentence) for sentence in sentences(line))


def test_a_code_stands_for_its_word_whatever_the_model_adds_beside_it(monkeypatch):
    monkeypatch.setattr(
        mock("faithful").pipeline("en").model.engine, "garble", lambda text: text.replace("sieht 5", "sieht über 5")
    )
    assert one("A dog sees <code>a</code>.", format="html") == "Ein Hund sieht über <code>a</code>."


@pytest.mark.parametrize("doubled", ["Fisch 5", "5 Fisch"])
def test_a_stand_in_that_is_also_spelled_out_comes_out_once(doubled):
    translator = mock.__wrapped__()
    # To this model, "fish" means five.
    translator.pipeline("en").model.engine.garble = lambda text: re.sub("Fisch 5|5", doubled, text)
    lines = ["A dog sees 5 cat.", "A dog sees 2005 cat.", "A dog sees fish 5 cat."]
    translations = ["Ein Hund sieht 5 Katze.", "Ein Hund sieht 2005 Katze.", f"Ein Hund sieht {doubled} Katze."]
    assert translator.translate(lines, "en") == translations


@pytest.mark.parametrize("end", ["", ":", "…", "...", " ..."])
def test_a_label_is_shown_as_a_sentence_of_known_words_and_keeps_its_case(end):
    assert sentences(f"Sleeps{end}") == ["sleeps ￭."] and one(f"Sleeps{end}") == f"Schläft{end}"


def test_a_quantity_before_a_raised_mark_gets_the_targets_marks():
    assert one("A dog sees 1,250<sup>a</sup> fish.", format="html") == "Ein Hund sieht 1.250<sup>a</sup> Fisch."


def test_two_links_share_a_compound(monkeypatch):
    monkeypatch.setattr(mock("faithful").pipeline("en").model.engine, "garble", lambda text: "Schnee")
    output = one("<b><a>black</a> <i>cat</i></b>", format="html")
    assert re.fullmatch(r"<b><a>\w+</a><i>\w+</i></b>", output) and re.sub("<.*?>", "", output) == "Schnee"


def test_a_term_with_a_capital_matches_no_word_without_one():
    terms = {"Fish": "Fish", "cat": "Miez"}
    assert one("A Cat sees the fish over the Fish.", glossary=terms) == "Ein Miez sieht der Fisch über der Fish."


def test_a_mapping_of_terms_is_built_once_until_it_changes(monkeypatch):
    built, build = [], glossary.Glossary.__init__
    monkeypatch.setattr(glossary.Glossary, "__init__", lambda *args: built.append(build(*args)))
    terms = {"dog": "Wuff"}
    assert [one("A dog runs.", glossary=terms) for _ in range(3)] == ["Ein Wuff rennt."] * 3 and len(built) == 1
    terms["dog"] = "Bello"
    assert one("A dog runs.", glossary=terms) == "Ein Bello rennt."


@pytest.mark.parametrize(
    "line, garble, warning",
    [
        ("Собака бежит по снегу, а кошка спит.", "faithful", "in another language, not in English"),
        ("СОБАКА БЕЖИТ ПО СНЕГУ", "faithful", "not in English"),
        ("UN CHIEN COURT DANS LA NEIGE.", "faithful", "in French, not in English"),
        ("Un chien court dans la neige avec un homme.", "faithful", "in French, not in English"),
        ("Der Hund rennt über der Schnee, der Katze schläft.", "faithful", "in German, not in English"),
        ("The ministry postponed its quarterly audit.", "faithful", "mostly words that the model does not know"),
        ("A dog sees 2005 over the snow.", "drops numbers", "the place of 2005 is a guess"),
        ("A dog sees 2005 over the snow 🐕.", "faithful", None),
        ("A dog runs.", "faithful", None),
        ("42", "is silent", None),
    ],
)
def test_a_warning_says_why_a_line_should_not_be_trusted(line, garble, warning):
    translator = mock(garble)
    (result,) = translator.results([line], "en")
    assert [warning in found for found in result.warnings] == [True] * bool(warning)
    assert translator.pipeline("en").count_doubtful(*translator.outcomes([line], "en", {})) == bool(warning)


def test_a_line_that_fits_the_vocabulary_needs_no_language_identifier(monkeypatch):
    monkeypatch.setattr(detection, "other_language", lambda *args: pytest.fail("the identifier was asked"))
    monkeypatch.setattr(Inspector, "_find_common_words", lambda self: SimpleNamespace(source=set(), target={"over"}))
    translator = mock.__wrapped__()
    assert not translator.results(["dog sleeps over snow."], "en")[0].warnings


def test_a_copied_line_scores_nothing():
    assert [result.score for result in mock().results(["Собака бежит.", "Hund rennt."], "en")] == [0, 0]


def test_translate_ends_with_the_count_of_doubtful_lines(tmp_path, caplog):
    (tmp_path / "in").write_text("one two three\nСобака бежит по снегу.\n\n", encoding="utf-8")
    with caplog.at_level(logging.WARNING):
        main(["translate", str(STORED / "native_model"), "-s=en", f"--input={tmp_path / 'in'}", "--output=/dev/null"])
    assert caplog.messages[-1].startswith("1 of 3 lines should not be trusted")


@pytest.mark.parametrize("name", ENGINES)
def test_every_engine_keeps_facts_marks_and_spacing(name):
    lines = ["  one two 1,250.5 kg three:", "one (two three) four…\tsix five nine.[1]", "one &two three"]
    first, second, third = stored(name).translate(lines, "en")
    assert re.fullmatch(r"  [\w ]*1\.250,5 kg[\w ]*:", first)
    assert re.fullmatch(r"[\w ]*\([\w ]+\)[\w ]*…\t[\w ]+\.\[1\]", second)
    assert re.fullmatch(r"[\w ]*&\w[\w ]*", third)
