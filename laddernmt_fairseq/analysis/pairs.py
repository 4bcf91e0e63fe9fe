"""Read and batch the sentence pairs on which a run is measured."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ..base.errors import require
from ..corpus import binary
from ..decoding.beam import padded
from ..models.nat import NatModel
from ..nn.encoder import Sentences
from ..store import checksums, folders
from ..subwords.batching import MAX_SUBWORDS, batch_by_length
from ..subwords.vocabulary import dictionary_file

MIN_PAIRS = 10
BATCH_TOKENS = {"cpu": 1024, "cuda": 8192}
# For each split that can be scored, the other split on which CCA and the classifiers are fitted.
FITTING_SPLIT = {"test": "valid", "valid": "train"}


@dataclass(frozen=True)
class Pairs:
    """Sentence pairs: for each language, the token ids of each sentence, ending in EOS."""

    lines: dict[str, list[list[int]]]

    def __len__(self) -> int:
        return len(next(iter(self.lines.values())))

    def batches(self, model: NatModel, source_lang: str) -> Iterator[tuple[list[int], Sentences, Sentences]]:
        """Yield each batch's row numbers, sources and targets, on the model's device."""
        device = next(model.parameters()).device
        max_tokens = BATCH_TOKENS[device.type]

        def read(lang: str, rows: list[int]) -> Sentences:
            return model.read(lang, padded((self.lines[lang][row] for row in rows), device))

        for rows in batch_by_length(self.lines[source_lang], max_tokens, max_tokens, padding=True):
            yield rows, read(source_lang, rows), read(model.other(source_lang), rows)


def evenly_spaced(count: int, limit: int) -> list[int]:
    """Pick at most `limit` of `count` row numbers, evenly spaced, because a corpus may be sorted."""
    return np.linspace(0, count - 1, min(count, limit)).round().astype(int).tolist()


def has_split(data: Path, split: str) -> bool:
    return any(data.glob(f"{split}.*.idx"))


def require_same_dictionaries(data: Path, run: folders.Manifest, path: Path) -> None:
    """Refuse data whose languages or dictionaries are not the run's: its token ids would stand for other words."""
    langs, _ = folders.describe_data(data)
    require(set(langs) == set(run.langs), f"{path} translates {'-'.join(run.langs)}, but {data} is {'-'.join(langs)}")
    require(
        all(checksums.digest(data / file) == run.text_files[file] for file in map(dictionary_file, langs)),
        f"{data} has other dictionaries than {path}: give the data that the run was trained on",
    )


def read_pairs(data: Path, split: str, langs: list[str], limit: int) -> Pairs:
    """Read at most `limit` evenly spaced pairs of a split.

    A pair is left out if either side is empty, or too long to translate in one piece.
    """
    require(has_split(data, split), f"{data} has no {split} split")
    binary.require_whole(data)
    sides = {lang: binary.read_split(data, split, langs, lang) for lang in langs}
    require(len(set(map(len, sides.values()))) == 1, f"the two sides of {data}'s {split} split differ in length")
    lengths = np.stack([side.sizes for side in sides.values()]) - 1  # Without EOS.
    usable = np.flatnonzero(((lengths > 0) & (lengths <= MAX_SUBWORDS)).all(0))
    rows = usable[evenly_spaced(len(usable), limit)].tolist()
    require(len(rows) >= MIN_PAIRS, f"an analysis needs {MIN_PAIRS} pairs of {data}'s {split} split, not {len(rows)}")
    return Pairs({lang: [side[row].tolist() for row in rows] for lang, side in sides.items()})
