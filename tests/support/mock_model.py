"""A `Translator` round a word-by-word engine, for tests of what the pipeline does with a model's output."""

import re
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

from laddernmt_fairseq import Translator
from laddernmt_fairseq.subwords.bpe import CODES_FILE, JoinerBpe, learn_codes
from laddernmt_fairseq.subwords.codec import Codec
from laddernmt_fairseq.subwords.symbols import EOS
from laddernmt_fairseq.subwords.tokenizer import count_tokens
from laddernmt_fairseq.subwords.vocabulary import Vocabulary
from tests.support.paths import STORED

ENGINES = ["native_model", "model", "ctc_model", "refining_model", "ctranslate2_model", "run"]

WORDS = dict(A="Ein", a="ein", The="Der", the="der", dog="Hund", cat="Katze", black="schwarzer", runs="rennt")
WORDS |= dict(sleeps="schläft", fish="Fisch", sees="sieht", snow="Schnee", over="über", Dr="Doktor", says="sagt")


class Dictionary:
    """An engine that translates word by word, and puts "black" after the next word. It may `garble` the result."""

    def __init__(self, vocabulary, garble):
        self.vocabulary, self.garble, self.sources = vocabulary, garble, []

    def check(self, options):
        pass

    def translate(self, sources, langs, options, batch_size):
        table = WORDS if langs[0] == "en" else {de: en for en, de in WORDS.items()}
        for row, source in enumerate(sources):
            self.sources.append(self.vocabulary.to_text(source))
            text = " ".join(table.get(word, word) for word in self.sources[-1].split())
            text = self.garble(re.sub(r"(schwarzer) (\w+)", r"\2 \1", text))
            yield row, [[token for token in self.vocabulary.to_ids(text.split()) if token != EOS]]


GARBLES = {
    "faithful": lambda text: text,
    "drops numbers": lambda text: re.sub(r"\d", "", text),
    "doubles numbers": lambda text: re.sub(r"(\d+)", r"\1 \1", text),
    "spells out five": lambda text: text.replace("5", "Fisch"),
    "reverses": lambda text: " ".join(text.split()[::-1]),
    "knows only full stops": lambda text: re.sub(r"( ￭?[.,:?!])*$", " ￭.", text, count=1),
    "drops an opening mark": lambda text: re.sub(r"""[("']￭ """, "", text, count=1),
    "adds a bracket": lambda text: f"{text} ￭)",
    "is silent": lambda text: "",
}


@cache
def mock(garble="faithful"):
    marks = ['a "a" a-a a\'s a, a. a? a! a: (a) 5. "a."', "a 'a' a & a a&a"]
    lines = [*WORDS, *WORDS.values(), *"3456789", *marks] * 2
    codes = learn_codes(count_tokens(lines), 1000)
    symbols = list(dict.fromkeys(subword for line in lines for subword in Codec(JoinerBpe(codes)).subwords(line)))
    with TemporaryDirectory() as name:
        (Path(name) / CODES_FILE).write_text(codes, encoding="utf-8")
        for lang in "en", "de":
            (Path(name) / f"dict.{lang}.txt").write_text("".join(f"{word} 1\n" for word in symbols), encoding="utf-8")
        return Translator(Path(name), ["en", "de"], Dictionary(Vocabulary(symbols), GARBLES[garble]))


@cache
def stored(name):
    return Translator.load(STORED / name, threads=1)


def one(line, garble="faithful", **options):
    return mock(garble).translate([line], "en", **options)[0]


def sentences(line, **options):
    """Return what the model is given."""
    engine = mock("faithful").pipeline("en").model.engine
    engine.sources.clear()
    one(line, **options)
    return [source for source in engine.sources if not re.fullmatch(r"(.+) \S*, \1 \S*\.", source)]
