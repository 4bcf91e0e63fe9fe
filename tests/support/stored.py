"""The text that every stored example translates exactly."""

from laddernmt_fairseq import Translator
from tests.support.files import lines_of
from tests.support.paths import STORED

TEXT = {lang: lines_of(STORED / f"text.{lang}") for lang in ("en", "de")}


def assert_exact_output(model):
    translator = Translator.load(model)
    assert translator.translate(TEXT["en"], "en") == TEXT["de"] and translator.translate(TEXT["de"], "de") == TEXT["en"]
