"""The benchmark's sentences, and a vocabulary for models with random weights."""

import logging
import random
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from typing import Any

from ..base.direction import Direction
from ..base.errors import require
from ..corpus.binary import split_prefix, write_split
from ..corpus.synthetic import random_pair
from ..files.lines import read_parallel
from ..store import folders
from ..subwords.batching import MAX_SUBWORDS
from ..subwords.bpe import CODES_FILE, JoinerBpe, learn_codes
from ..subwords.codec import Codec
from ..subwords.symbols import FIRST_WORD
from ..subwords.tokenizer import tokenize
from ..subwords.vocabulary import Vocabulary, dictionary_file
from .system import Workload

logger = logging.getLogger(__name__)

LANGS = Direction("src", "tgt")
VOCABULARY_SIZE = 32_768
# On a test set of 3,000 news pairs, this cuts about as finely as 32K merges learned on a training corpus.
MERGES = 10_000
MAX_WORDS = 100


@dataclass(frozen=True)
class Text:
    name: str
    pairs: list[tuple[str, str]]
    has_reference: bool = True
    codes: str | None = None  # The BPE for it, if that is not to be learned from the text itself.


def read_text(source: Path | None, reference: Path | None, encoding: str | None) -> Text:
    """Read the sentences, or make synthetic ones. Without a reference, the output's length is the source's."""
    if source is None:
        rng = random.Random(1)
        doubles = [(random_pair(rng), random_pair(rng)) for _ in range(1000)]
        return Text("synthetic text", [(f"{a[0]} {b[0]}", f"{a[1]} {b[1]}") for a, b in doubles])
    rows = read_parallel([source, reference] if reference else [source], encoding)
    pairs = [(row[0], row[-1]) for row in rows if all(0 < len(tokenize(line)) <= MAX_WORDS for line in row)]
    require(pairs, f"{source} has no line of 1 to {MAX_WORDS} words")
    return Text(source.name, pairs, reference is not None)


def sample(pairs: list[Any], count: int) -> list[Any]:
    """Pick `count` pairs at even steps through the lengths of `pair[0]`, in a seeded order.

    So even a few stand for the whole text.
    """
    count = min(count, len(pairs))
    by_length = sorted(pairs, key=lambda pair: len(pair[0]))
    chosen = [by_length[(2 * number + 1) * len(pairs) // (2 * count)] for number in range(count)]
    return random.Random(1).sample(chosen, count)


class Corpus:
    """A text as a data folder, with the BPE `codes`. Unused words bring its dictionary to `size`."""

    def __init__(self, text: Text, folder: Path, codes: str, size: int = 0) -> None:
        self.name, self.folder, self.codes = text.name, folder, codes
        folder.mkdir()
        (folder / CODES_FILE).write_text(codes, encoding="utf-8")
        codec = Codec(JoinerBpe(codes))
        segmented = [list(map(codec.subwords, pair)) for pair in text.pairs]
        words = [
            word for word, _ in Counter(word for pair in segmented for side in pair for word in side).most_common()
        ]
        if size:
            words = [*words, *(f"unused_{number}" for number in range(size))][: size - FIRST_WORD]
        self.vocabulary = Vocabulary(words)
        # A source line, its tokens and its reference's tokens. `Translator` would cut a longer line into pieces.
        self.rows = [
            (line, *map(self.vocabulary.to_ids, pair))
            for (line, _), pair in zip(text.pairs, segmented, strict=True)
            if max(map(len, pair)) <= MAX_SUBWORDS
        ]
        require(self.rows, f"{text.name} has no line of at most {MAX_SUBWORDS} subwords")
        _, self.sources, self.targets = zip(*self.rows, strict=True)
        for lang, lines in zip(LANGS, (self.sources, self.targets), strict=True):
            (folder / dictionary_file(lang)).write_text("".join(f"{word} 1\n" for word in words), encoding="utf-8")
            write_split(split_prefix(folder, "train", list(LANGS), lang), lines, len(self.vocabulary.symbols))
        folders.write_manifest(folders.describe(folder, "data", list(LANGS), tokenizer="joiner"), folder)

    @classmethod
    def at_base_size(cls, text: Text, folder: Path) -> "Corpus":
        if not (codes := text.codes):
            logger.info("Learning BPE from %s", text.name)
            codes = learn_codes(Counter(word for pair in text.pairs for word in tokenize(" ".join(pair))), MERGES)
        return cls(text, folder, codes, VOCABULARY_SIZE)

    def workload(self, count: int, batched: bool) -> Workload:
        lines, _, targets = zip(*sample(self.rows, count), strict=True)
        return Workload.of(lines, batched, [len(target) - 1 for target in targets])

    def describe(self, count: int) -> dict[str, Any]:
        """Return the number and the mean lengths of the sentences in a workload of `count`."""
        _, sources, targets = zip(*sample(self.rows, count), strict=True)
        return {
            "text": self.name,
            "sentences": len(sources),
            "mean_subwords": fmean(map(len, sources)) - 1,
            "mean_reference_subwords": fmean(map(len, targets)) - 1,
        }
