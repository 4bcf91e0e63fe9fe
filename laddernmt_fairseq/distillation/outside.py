"""The training set as an outside system translated it."""

from collections.abc import Iterator
from pathlib import Path

from ..corpus.prepare import dropped_lines
from ..errors import require
from ..text.codec import CODES_FILE, Codec
from ..text.lines import read_lines
from ..text.vocabulary import Vocabulary


def read_translations(path: Path, encoding: str, data: Path, lang: str, pairs: int) -> Iterator[list[int]]:
    """The tokens for each of the data's training `pairs`. The file may still have the lines that `prepare` dropped.

    Data straight from fairseq-preprocess has no BPE codes, so its translations must be cut into subwords already.
    """
    count, dropped = sum(1 for _ in read_lines(path, encoding)), dropped_lines(data)
    before_dropping = f" ({pairs + len(dropped)} before `prepare` dropped some)" if dropped else ""
    require(
        count in (pairs, pairs + len(dropped)),
        f"{path} has {count} lines, but the training set in {data} has {pairs}{before_dropping}",
    )
    skipped = dropped if count > pairs else set()
    segment = Codec.load(data, lang).subwords if (data / CODES_FILE).exists() else str.split
    vocabulary = Vocabulary.load(data, lang)
    lines = enumerate(read_lines(path, encoding), start=1)
    return (vocabulary.to_ids(segment(line)) for number, line in lines if number not in skipped)
