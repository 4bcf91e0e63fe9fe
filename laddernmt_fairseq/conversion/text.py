"""The sentences that the teacher translates."""

import logging
from collections.abc import Iterable, Iterator
from hashlib import blake2b
from pathlib import Path

from ..base import detection
from ..base.errors import UserError, require
from ..distillation.hub import split_sentences
from ..files.lines import is_on_disk, read_lines
from ..subwords.tokenizer import normalize

logger = logging.getLogger(__name__)

# The sentences are held in memory, so a larger text is sampled.
MAX_SENTENCES = 3_000_000
MIN_SENTENCES = 100
# Training would drop a much longer sentence, after it has cost the teacher more than any other.
MAX_CHARACTERS = 600
_SAMPLE_LINES = 50


def read_sentences(files: list[Path], encoding: str | None, lang: str) -> list[str]:
    """Return the files' different sentences, shuffled by their checksums, so that any first part is a fair sample."""
    sentences, too_long = set[str](), 0
    for path in files:
        for line in _checked_lines(path, encoding, lang):
            for sentence in split_sentences(line):
                if len(sentence) > MAX_CHARACTERS:
                    too_long += 1
                else:
                    sentences.add(sentence)
            if len(sentences) > 2 * MAX_SENTENCES:
                sentences = set(_sample(sentences))
    if too_long:
        logger.info("Left out %d sentences of more than %d characters.", too_long, MAX_CHARACTERS)
    found = f"{' and '.join(map(str, files))}: {len(sentences)} different sentences"
    require(len(sentences) >= MIN_SENTENCES, f"{found} are too few; give at least {MIN_SENTENCES}, and better 100,000")
    return _sample(sentences)


def count_characters(files: list[Path], encoding: str | None, lang: str) -> int:
    """Return the size of a text that is read again later, and refuse it now if it is faulty."""
    for path in files:
        require(is_on_disk(path) or not path.exists(), f"{path} is read twice, so it must be a regular file")
    return sum(len(line) for path in files for line in _checked_lines(path, encoding, lang))


def _checked_lines(path: Path, encoding: str | None, lang: str) -> Iterator[str]:
    """Yield a file's normalised lines. At its end, refuse it if it is empty or clearly in another language."""
    lines = set[str]()
    for line in filter(None, map(normalize, read_lines(path, encoding))):
        lines.add(line[: detection.SAMPLE_CHARACTERS])
        if len(lines) > 20 * _SAMPLE_LINES:
            lines = set(_sample(lines, _SAMPLE_LINES))
        yield line
    require(lines, f"{path} holds no text")
    sample = _sample(lines, _SAMPLE_LINES)
    others = [other for line in sample if (other := detection.other_language(line, [lang]))]
    if 2 * len(others) > len(sample):
        found, wanted = map(detection.language_name, [max(others, key=others.count), lang])
        raise UserError(f"{path} is in {found}, not in {wanted}")


def _sample(lines: Iterable[str], size: int | None = None) -> list[str]:
    return sorted(lines, key=lambda line: blake2b(line.encode(), digest_size=8).digest())[: size or MAX_SENTENCES]
