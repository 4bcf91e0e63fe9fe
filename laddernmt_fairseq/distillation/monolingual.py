"""Text in one language, which a teacher's translation turns into pairs."""

import logging
from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from ..base.errors import require
from ..corpus.binary import read_split, split_prefix, write_split
from ..corpus.coverage import Coverage
from ..corpus.prepare import MAX_TRAINING_SUBWORDS
from ..files.lines import read_lines
from ..subwords.codec import segmenter
from ..subwords.symbols import UNK
from ..subwords.vocabulary import Vocabulary

logger = logging.getLogger(__name__)

_SPLIT = "monolingual"


def binarize(files: list[Path], encoding: str | None, data: Path, langs: list[str], lang: str, folder: Path) -> Any:
    """Write the usable lines of the `files` into `folder`, and return them as a fairseq dataset."""
    lines = (line for path in files for line in _tokens(path, encoding, data, lang) if not _fault(line))
    write_split(split_prefix(folder, _SPLIT, langs, lang), lines, len(Vocabulary.load(data, lang).symbols))
    return read_split(folder, _SPLIT, langs, lang)


def require_usable(path: Path, encoding: str | None, data: Path, lang: str) -> None:
    """Read the file once before the slow steps, and report how well it fits the vocabulary."""
    coverage, faults = Coverage(), Counter[str]()
    for line in _tokens(path, encoding, data, lang):
        coverage.add(line)
        faults[_fault(line)] += 1
    coverage.require_known(str(path), data)
    require(faults.pop("", 0), f"{path} has no line to train on")
    for fault, count in faults.items():
        logger.info("Dropped %d lines of %s with %s.", count, path, fault)


def _tokens(path: Path, encoding: str | None, data: Path, lang: str) -> Iterable[list[int]]:
    subwords = filter(None, map(segmenter(data, lang), read_lines(path, encoding)))
    return map(Vocabulary.load(data, lang).to_ids, subwords)


def _fault(line: list[int]) -> str:
    """Say why a line is not fit to be a target, if it is not."""
    if len(line) > MAX_TRAINING_SUBWORDS + 1:
        return f"more than {MAX_TRAINING_SUBWORDS} subwords"
    return "an unknown character" if UNK in line else ""
