"""The training set as an outside system translated it."""

from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

from ..base.errors import require
from ..corpus.coverage import Coverage
from ..corpus.prepare import dropped_lines
from ..files.lines import read_lines
from ..store.folders import describe_data
from ..subwords.codec import segmenter
from ..subwords.symbols import count_words
from ..subwords.vocabulary import Vocabulary
from .usable import cleaned, count_causes, require_mostly_usable


def read_translations(path: Path, encoding: str | None, data: Path, lang: str, references: Any) -> Iterator[list[int]]:
    """The tokens for each of the training set's `references`. The file may still have lines that `prepare` dropped."""
    pairs = len(references)
    skipped = _lines_to_skip(path, encoding, data, pairs)
    segment = segmenter(data, lang)
    vocabulary = Vocabulary.load(data, lang)

    def tokens() -> Iterator[list[int]]:
        lines = enumerate(islice(read_lines(path, encoding), pairs + len(skipped)), start=1)
        return (vocabulary.to_ids(segment(line)) for number, line in lines if number not in skipped)

    coverage, words = Coverage(), count_words(vocabulary.symbols)
    causes = count_causes(
        cleaned(coverage.add(line), words, size) for line, size in zip(tokens(), references.sizes, strict=True)
    )
    if describe_data(data)[1]["tokenizer"]:
        coverage.require_known(str(path), data)
    else:
        coverage.require_known(str(path), data, "for data from fairseq-preprocess, cut it into the same subwords first")
    require_mostly_usable(causes, str(path))
    return tokens()


def _lines_to_skip(path: Path, encoding: str | None, data: Path, pairs: int) -> set[int]:
    """The number of lines tells which kind of file this is. Blank lines at its end may or may not count."""
    count = last_text = 0
    for count, line in enumerate(read_lines(path, encoding), start=1):
        last_text = count if line.strip() else last_text
    dropped = dropped_lines(data)
    fits_kept, fits_raw = (last_text <= lines <= count for lines in (pairs, pairs + len(dropped)))
    before_dropping = f" ({pairs + len(dropped)} before `prepare` dropped some)" if dropped else ""
    sizes = f"{path} has {count} lines, but the training set in {data} has {pairs}{before_dropping}"
    require(fits_kept or fits_raw, sizes)
    require(
        not (fits_kept and fits_raw and any(number <= last_text for number in dropped)),
        f"{sizes}. Either fits, as the file ends in blank lines: remove those that are no translations",
    )
    return set() if fits_kept else dropped
