"""Telling a text's language."""

import pytest

from laddernmt_fairseq.base.detection import label_of, language_name, other_language, probabilities

SENTENCES = {
    "en": "The children are playing in the garden behind the house.",
    "de": "Die Kinder spielen im Garten hinter dem Haus.",
    "es": "Los niños están jugando en el jardín detrás de la casa.",
    "fr": "Les enfants jouent dans le jardin derrière la maison.",
    "nl": "De kinderen spelen in de tuin achter het huis.",
    "ru": "Дети играют в саду, который находится за домом.",
    "zh": "孩子们在房子后面的花园里玩。",
}


@pytest.mark.parametrize("lang", SENTENCES)
def test_another_language_is_named_and_an_expected_one_is_not(lang):
    assert other_language(SENTENCES[lang], [other for other in SENTENCES if other != lang]) == lang
    assert other_language(SENTENCES[lang], [lang]) is None
    assert sum(probabilities(SENTENCES[lang]).values()) == pytest.approx(1, abs=1e-3)


@pytest.mark.parametrize(
    "text", ["", "12345", "🙂 !", "OK", "Hi", "Hotel", "Tom", "https://example.org/a?b=1", "x86_64", "hahahaha lol"]
)
def test_a_text_that_leaves_doubt_is_in_no_other_language(text):
    assert other_language(text, ["en"]) is other_language(text, ["de"]) is None


def test_full_width_letters_are_not_taken_for_chinese():
    assert other_language("".join(chr(ord(letter) + 0xFEE0) for letter in "Welcome"), ["en"]) is None


def test_nothing_is_claimed_beside_a_language_that_the_identifier_lacks():
    assert other_language(SENTENCES["es"], ["en", "src"]) is None


def test_languages_are_known_by_any_code():
    labels = {"deu": "de", "ger": "de", "EN-us": "en", "pt_BR": "pt", "cmn": "zh", "zho_Hant": "zh", "yue_Hant": "yue"}
    labels |= {"nb": "no", "nob_Latn": "no", "fil": "tl", "tl": "tl", "arb": "ar", "sr_Latn": "sr", "iw": "he"}
    labels |= dict.fromkeys(["src", "tgt", "x1", "hi_Latn"])
    assert {code: label_of(code) for code in labels} == labels
    names = ["German", "Portuguese (BR)", "Greek", "Chinese (Hans)", "src", "tgt", "x1"]
    assert list(map(language_name, ["deu", "pt_BR", "el", "cmn_Hans", "src", "tgt", "x1"])) == names
