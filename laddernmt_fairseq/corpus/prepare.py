"""From raw parallel text to a fairseq data-bin folder."""

import logging
import math
import re
import subprocess
import sys
import tempfile
from collections import Counter, defaultdict
from collections.abc import Iterable
from itertools import chain
from pathlib import Path

from tqdm import tqdm

from .. import folders
from ..errors import require
from ..text.codec import CODES_FILE, Codec, learn_codes
from ..text.lines import read_parallel
from ..text.tokenizer import tokenize

logger = logging.getLogger(__name__)

# Longer training pairs are mostly misaligned, and attention's cost grows with the square.
MAX_TRAINING_SUBWORDS = 250
# The numbers of the raw training lines that were left out. `distill --translations` skips them too.
DROPPED_FILE = "dropped.txt"


def default_merges(pairs: int) -> int:
    """About 4,000 for 30,000 pairs, 10,000 for 200,000, and at most 32,000."""
    return min(32_000, round(24 * math.sqrt(pairs)))


def prepare(
    langs: list[str], prefixes: dict[str, Path], out: Path, merges: int | None, encoding: str = "utf-8"
) -> None:
    """`prefixes` maps "train", "valid" and perhaps "test" to P, for the files P.<lang>[.gz]."""
    for lang in langs:
        require(re.fullmatch(r"\w+", lang), f"'{lang}' cannot name a language: use letters, digits and _, as in pt_BR")
    require(langs[0] != langs[1], f"-s and -t are both {langs[0]}")
    files = {split: [find_text(prefix, lang) for lang in langs] for split, prefix in prefixes.items()}
    with folders.new_folder(out) as data, tempfile.TemporaryDirectory(dir=data) as scratch:
        words, pairs = _count_words(files["train"], encoding)
        for split in files.keys() - {"train"}:
            require(sum(1 for _ in read_parallel(files[split], encoding)), f"{files[split][0]} is empty")
        codes = learn_codes(words, merges or default_merges(pairs))
        (data / CODES_FILE).write_text(codes, encoding="utf-8")

        codec, known, sizes = Codec(codes), Counter[str](), {}
        for split, paths in files.items():
            rows = tqdm(read_parallel(paths, encoding), f"segmenting {split}", unit=" pairs", leave=False, disable=None)
            if split == "train":
                segmented = _usable(([codec.subwords(line) for line in row] for row in rows), known, data)
            else:
                known_only = Codec(codes, known)
                segmented = ([known_only.subwords(line) for line in row] for row in rows)
            sizes[split] = _write(segmented, [Path(scratch, f"{split}.{lang}") for lang in langs])
            require(sizes[split], f"{paths[0]} and {paths[1]} hold no pair to train on")

        _binarize(langs, Path(scratch), files, data)
        folders.write_manifest(folders.describe(data, "data", langs, pairs=sizes, tokenizer="joiner"), data)
    logger.info("Prepared %s: %s; %d subwords.", out, ", ".join(f"{n} {s} pairs" for s, n in sizes.items()), len(known))


def dropped_lines(data: Path) -> set[int]:
    path = data / DROPPED_FILE
    return set(map(int, path.read_text().split())) if path.exists() else set()


def find_text(prefix: Path, lang: str) -> Path:
    plain = Path(f"{prefix}.{lang}")
    found = [path for path in (plain, Path(f"{plain}.gz")) if path.exists()]
    require(found, f"{plain}: no such file, plain or gzipped; check the prefix and the language '{lang}'")
    return found[0]


def _count_words(paths: list[Path], encoding: str) -> tuple[Counter[str], int]:
    words, pairs = Counter[str](), 0
    for row in tqdm(read_parallel(paths, encoding), "counting words", unit=" pairs", leave=False, disable=None):
        pairs += 1
        for line in row:
            words.update(tokenize(line))
    require(words, f"{paths[0]} and {paths[1]} hold no pair to train on")
    return words, pairs


def _usable(pairs: Iterable[list[list[str]]], known: Counter[str], data: Path) -> Iterable[list[list[str]]]:
    """The pairs that are fit for training. Their subwords are counted into `known`."""
    dropped = defaultdict(list)
    for number, pair in enumerate(pairs, start=1):
        if not all(pair):
            dropped["an empty side"].append(number)
        elif max(map(len, pair)) > MAX_TRAINING_SUBWORDS:
            dropped[f"more than {MAX_TRAINING_SUBWORDS} subwords"].append(number)
        else:
            known.update(pair[0] + pair[1])
            yield pair
    for reason, numbers in dropped.items():
        logger.info("Dropped %d training pairs with %s.", len(numbers), reason)
    if dropped:
        (data / DROPPED_FILE).write_text("".join(f"{number}\n" for number in sorted(chain(*dropped.values()))))


def _write(pairs: Iterable[list[list[str]]], paths: list[Path]) -> int:
    count = 0
    with open(paths[0], "w", encoding="utf-8") as first, open(paths[1], "w", encoding="utf-8") as second:
        for source, target in pairs:
            print(*source, file=first)
            print(*target, file=second)
            count += 1
    return count


def _binarize(langs: list[str], segmented: Path, splits: Iterable[str], data: Path) -> None:
    logger.info("Binarizing with fairseq-preprocess.")
    command = [sys.executable, "-m", "fairseq_cli.preprocess", "-s", langs[0], "-t", langs[1], "--joined-dictionary"]
    command += ["--destdir", str(data), *(f"--{split}pref={segmented / split}" for split in splits)]
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(f"fairseq-preprocess failed:\n{done.stderr}")
    (data / "preprocess.log").unlink(missing_ok=True)
