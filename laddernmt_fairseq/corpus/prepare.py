"""From raw parallel text to a fairseq data-bin folder."""

import logging
import math
import re
import tempfile
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path
from typing import TypeVar

from fairseq.data import Dictionary
from tqdm import tqdm

from .. import folders
from ..errors import require
from ..text.codec import CODES_FILE, Codec, learn_codes
from ..text.tokenizer import count_tokens
from ..text.vocabulary import Vocabulary, dictionary_file
from .binary import split_prefix, write_split
from .sources import RawCorpus, find_corpus

logger = logging.getLogger(__name__)

# Longer training pairs are mostly misaligned, and attention's cost grows with the square.
MAX_TRAINING_SUBWORDS = 250
# The numbers of the raw training pairs that were left out. `distill --translations` skips them too.
DROPPED_FILE = "dropped.txt"

T = TypeVar("T")
Pair = list[list[str]]


def default_merges(pairs: int) -> int:
    """About 4,000 for 30,000 pairs, 10,000 for 200,000, and at most 32,000."""
    return min(32_000, round(24 * math.sqrt(pairs)))


def prepare(
    langs: list[str], prefixes: dict[str, Path], out: Path, merges: int | None, encoding: str = "utf-8"
) -> None:
    """`prefixes` maps "train", "valid" and perhaps "test" to P, for the files that `find_corpus` knows."""
    for lang in langs:
        require(re.fullmatch(r"\w+", lang), f"'{lang}' cannot name a language: use letters, digits and _, as in pt_BR")
    require(langs[0] != langs[1], f"-s and -t are both {langs[0]}")
    corpora = {split: find_corpus(prefix, langs, encoding) for split, prefix in prefixes.items()}
    train = corpora.pop("train")
    with folders.new_folder(out) as data:
        # Every file is read once before the slow steps, so that a fault shows early.
        sizes = {split: _count_pairs(corpus) for split, corpus in ({"train": train} | corpora).items()}
        words = count_tokens(chain.from_iterable(_showing(train, "counting words")))
        codes = learn_codes(words, merges or default_merges(sizes["train"]))
        (data / CODES_FILE).write_text(codes, encoding="utf-8")

        known = Counter[str]()
        with tempfile.TemporaryFile("w+", encoding="utf-8", dir=data) as segmented:
            sizes["train"] = 0
            for pair in _usable(_segment(train, Codec(codes)), data):
                known.update(chain(*pair))
                segmented.write("\t".join(map(" ".join, pair)) + "\n")
                sizes["train"] += 1
            require(known, f"{train}: no pair to train on")
            _write_dictionaries(known, langs, data)
            for side, lang in enumerate(langs):
                segmented.seek(0)
                _binarize((row.split("\t")[side].split() for row in segmented), data, "train", langs, lang)
        codec = Codec(codes, known)
        for split, corpus in corpora.items():
            for side, lang in enumerate(langs):
                _binarize((codec.subwords(pair[side]) for pair in corpus), data, split, langs, lang)
        folders.write_manifest(folders.describe(data, "data", langs, pairs=sizes, tokenizer="joiner"), data)
    logger.info("Prepared %s: %s; %d subwords.", out, ", ".join(f"{n} {s} pairs" for s, n in sizes.items()), len(known))


def dropped_lines(data: Path) -> set[int]:
    path = data / DROPPED_FILE
    numbers = path.read_bytes().split() if path.exists() else []
    require(all(map(bytes.isdigit, numbers)), f"{path} is damaged")
    return set(map(int, numbers))


def _showing(items: Iterable[T], label: str) -> Iterable[T]:
    return tqdm(items, label, unit=" pairs", leave=False, disable=None)


def _count_pairs(corpus: RawCorpus) -> int:
    pairs = sum(1 for _ in corpus)
    require(pairs, f"{corpus.paths[0]} is empty")
    return pairs


def _segment(corpus: RawCorpus, codec: Codec) -> Iterator[Pair]:
    return ([codec.subwords(line) for line in pair] for pair in _showing(corpus, "segmenting"))


def _usable(pairs: Iterable[Pair], data: Path) -> Iterator[Pair]:
    """The pairs that are fit for training."""
    dropped = defaultdict(list)
    for number, pair in enumerate(pairs, start=1):
        if not all(pair):
            dropped["an empty side"].append(number)
        elif max(map(len, pair)) > MAX_TRAINING_SUBWORDS:
            dropped[f"more than {MAX_TRAINING_SUBWORDS} subwords"].append(number)
        else:
            yield pair
    for reason, numbers in dropped.items():
        logger.info("Dropped %d training pairs with %s; the first is pair %d.", len(numbers), reason, numbers[0])
    if dropped:
        (data / DROPPED_FILE).write_text("".join(f"{number}\n" for number in sorted(chain(*dropped.values()))))


def _write_dictionaries(counts: Counter[str], langs: list[str], data: Path) -> None:
    dictionary = Dictionary()
    for subword, count in counts.items():
        dictionary.add_symbol(subword, count)
    dictionary.finalize()
    for lang in langs:
        dictionary.save(str(data / dictionary_file(lang)))


def _binarize(lines: Iterable[list[str]], data: Path, split: str, langs: list[str], lang: str) -> None:
    """The files of fairseq-preprocess, which would take several times as long."""
    vocabulary = Vocabulary.load(data, lang)
    tokens = map(vocabulary.to_ids, _showing(lines, f"binarizing {split}.{lang}"))
    write_split(split_prefix(data, split, langs, lang), tokens, len(vocabulary.symbols))
