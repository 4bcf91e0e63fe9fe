"""From raw parallel text to a fairseq data-bin folder."""

import logging
import math
import tempfile
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain, compress
from pathlib import Path
from typing import Any

import numpy as np

from ..base.errors import require
from ..base.languages import require_language_pair
from ..files.columns import Wanted
from ..store import folders
from ..subwords.codec import DEFAULT_TOKENIZER, LEARNED_TOKENIZERS, TEACHER_TOKENIZER, Codec
from ..subwords.symbols import FIRST_WORD, count_words
from ..subwords.teacher_pieces import UNKNOWN, TeacherPieces, write_teacher_pieces
from ..subwords.vocabulary import Vocabulary, dictionary_file
from .binary import split_prefix, write_split
from .coverage import MAX_UNKNOWN_SHARE, Coverage
from .earlier import reuse_vocabulary
from .inspection import Inspection, require_same_order
from .sources import RawCorpus, find_corpus
from .splits import Split, hold_out, report_repeats, showing, without_overlap

logger = logging.getLogger(__name__)

# Longer training pairs are mostly misaligned, and attention's cost grows with the square.
MAX_TRAINING_SUBWORDS = 250
# The numbers of the raw training pairs that were left out. `distill --translations` skips them too.
DROPPED_FILE = "dropped.txt"
# The prefix of the validation set's text, if it was taken from the training set.
HELD_OUT = "held-out"


def default_merges(pairs: int) -> int:
    """About 4,000 for 30,000 pairs, 10,000 for 200,000, and at most 32,000."""
    return min(32_000, round(24 * math.sqrt(pairs)))


def prepare(
    langs: list[str],
    prefixes: Mapping[str, Path | list[Path]],
    out: Path,
    merges: int | None,
    encoding: str | None = None,
    *,
    columns: Wanted = None,
    tokenizer: str | None = None,
    vocabulary: Path | None = None,
    teacher: Mapping[str, TeacherPieces] | None = None,
) -> None:
    """`prefixes` maps "train", and perhaps "valid" and "test", to one or several P that `find_corpus` knows.

    The subwords are learned, unless they are those of a stored `vocabulary` or of a `teacher`, by language.
    """
    require_language_pair(langs)

    def find(prefix: Path) -> RawCorpus:
        is_ours = prefix.name == HELD_OUT and (prefix.parent / folders.MANIFEST_FILE).exists()
        return find_corpus(prefix, langs, "utf-8" if is_ours else encoding, columns)

    corpora = {name: list(map(find, [given] if isinstance(given, Path) else given)) for name, given in prefixes.items()}
    details: dict[str, Any] = {"tokenizer": TEACHER_TOKENIZER if teacher else tokenizer or DEFAULT_TOKENIZER}
    with folders.new_folder(out) as data, tempfile.TemporaryDirectory(dir=data) as scratch:
        if vocabulary:
            details = reuse_vocabulary(vocabulary, langs, tokenizer, data)
        # Every file is read before the slow steps, so that a fault shows early.
        inspections = {name: list(map(Inspection, found)) for name, found in corpora.items()}
        splits = {name: Split.read(found, Path(scratch, name)) for name, found in inspections.items()}
        require_same_order(list(chain(*inspections.values())))
        train = splits.pop("train")
        no_pair = f"{' and '.join(map(str, corpora['train']))}: no pair to train on"
        require(train.is_whole.any(), no_pair)
        free = without_overlap(train, dict(reversed(splits.items())))  # Of the two, `test` matters more.
        if "valid" not in splits:
            splits = {"valid": _held_out(train, splits.get("test"), langs, data, Path(scratch, "valid"))} | splits
            shared = free & train.shares_a_sentence_with(splits["valid"])
            free &= ~shared
            message = "Held out %d pairs as valid, and dropped %d more that share a sentence with them."
            logger.info(message, len(splits["valid"]), shared.sum() - len(splits["valid"]))
            require(train.is_whole[free].any(), f"{no_pair} once some are held out; give --valid")

        if vocabulary:
            codecs = [Codec.load(data, lang) for lang in langs]
        elif teacher:
            teacher[langs[1]].learn_words(pair[1] for pair in showing(compress(train, free), "finding whole words"))
            write_teacher_pieces(teacher, data)
            codecs = [Codec(teacher[lang]) for lang in langs]
        else:
            lines = chain.from_iterable(showing(compress(train, free), "learning subwords"))
            learned = LEARNED_TOKENIZERS[details["tokenizer"]].learn(lines, merges or default_merges(free.sum()), data)
            codecs = [Codec(learned)] * 2
        segmented = Path(scratch, "segmented")
        counts, kept = _segment(train, free, codecs, segmented)
        require(kept.any(), no_pair)
        if not kept.all():
            (data / DROPPED_FILE).write_text("".join(f"{row + 1}\n" for row in np.flatnonzero(~kept)))
        report_repeats(train.prints[kept])
        if teacher:
            for lang, own_counts in zip(langs, counts, strict=True):
                _write_dictionaries(own_counts, teacher[lang].fixed_subwords(), [lang], data)
        elif not vocabulary:
            _write_dictionaries(counts[0] + counts[1], codecs[0].tokenizer.fixed_subwords(), langs, data)

        for side, lang in enumerate(langs):
            with open(segmented, encoding="utf-8", newline="\n") as rows:
                subwords = (row[:-1].split("\t")[side].split(" ") for row in rows)
                coverage = _binarize(subwords, data, "train", langs, lang)
            if vocabulary or (teacher and coverage.unknown):
                _report_coverage(coverage, lang, vocabulary or "the teacher")
            codec = Codec.load(data, lang)
            for name, split in splits.items():
                _binarize((codec.subwords(pair[side]) for pair in split), data, name, langs, lang)
        sizes = {"train": int(kept.sum())} | {name: len(split) for name, split in splits.items()}
        folders.write_manifest(folders.describe(data, "data", langs, pairs=sizes, **details), data)
        symbols = count_words(Vocabulary.load(data, langs[1]).symbols) - FIRST_WORD
    pairs = ", ".join(f"{size} {name} pairs" for name, size in sizes.items())
    logger.info("Prepared %s: %s; %d subwords.", out, pairs, symbols)


def dropped_lines(data: Path) -> set[int]:
    path = data / DROPPED_FILE
    numbers = path.read_bytes().split() if path.exists() else []
    require(all(map(bytes.isdigit, numbers)), f"{path} is damaged")
    return set(map(int, numbers))


def _report_coverage(coverage: Coverage, lang: str, vocabulary: Path | str) -> None:
    logger.info("In the training text in %s, %s to %s.", lang, coverage, vocabulary)
    if coverage.share > MAX_UNKNOWN_SHARE:
        logger.warning("warning: a model can neither read nor write those, so a new vocabulary may do better")


def _held_out(train: Split, test: Split | None, langs: list[str], data: Path, scratch: Path) -> Split:
    """Return a validation set from the training pairs, and keep its text in `data` for the user to score."""
    valid = Split(compress(train, hold_out(train, test)), scratch)
    for side, lang in enumerate(langs):
        (data / f"{HELD_OUT}.{lang}").write_text("".join(f"{pair[side]}\n" for pair in valid), encoding="utf-8")
    return valid


def _segment(train: Split, free: np.ndarray, codecs: list[Codec], out: Path) -> tuple[list[Counter[str]], np.ndarray]:
    """Write the subwords of the `free` pairs that are fit for training. Return each side's counts, and a mask."""
    counts, dropped, kept = [Counter[str]() for _ in codecs], defaultdict(list), free.copy()
    with open(out, "w", encoding="utf-8", newline="\n") as file:
        for row, pair in compress(enumerate(showing(train, "segmenting")), free):
            sides = [codec.subwords(line) for codec, line in zip(codecs, pair, strict=True)]
            if not all(sides):
                dropped["an empty side"].append(row)
            elif max(map(len, sides)) > MAX_TRAINING_SUBWORDS:
                dropped[f"more than {MAX_TRAINING_SUBWORDS} subwords"].append(row)
            elif UNKNOWN in sides[1]:
                dropped["a character that the teacher cannot write"].append(row)
            else:
                for own_counts, subwords in zip(counts, sides, strict=True):
                    own_counts.update(subwords)
                file.write("\t".join(map(" ".join, sides)) + "\n")
    for reason, rows in dropped.items():
        logger.info("Dropped %d training pairs with %s; the first is pair %d.", len(rows), reason, rows[0] + 1)
        kept[rows] = False
    return counts, kept


def _write_dictionaries(counts: Counter[str], unseen: Iterable[str], langs: list[str], data: Path) -> None:
    from fairseq.data import Dictionary  # Late, so that a faulty file is refused before torch has loaded.

    dictionary = Dictionary()
    for subword, count in (dict.fromkeys(unseen, 0) | counts).items():
        dictionary.add_symbol(subword, count)
    dictionary.finalize()
    for lang in langs:
        dictionary.save(str(data / dictionary_file(lang)))


def _binarize(lines: Iterator[list[str]], data: Path, split: str, langs: list[str], lang: str) -> Coverage:
    """Write the files of fairseq-preprocess, which would take several times as long."""
    vocabulary, coverage = Vocabulary.load(data, lang), Coverage()
    tokens = map(coverage.add, map(vocabulary.to_ids, showing(lines, f"binarizing {split}.{lang}")))
    write_split(split_prefix(data, split, langs, lang), tokens, len(vocabulary.symbols))
    return coverage
