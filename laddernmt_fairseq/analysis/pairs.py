"""The sentence pairs on which a run is measured."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch.nn.utils.rnn import pad_sequence

from .. import folders
from ..corpus import binary
from ..errors import require
from ..inference.batching import MAX_SUBWORDS, batch_by_length
from ..models.nat import NatModel
from ..nn.encoder import Sentences
from ..text.symbols import PAD
from ..text.vocabulary import dictionary_file

MIN_PAIRS = 10
BATCH_TOKENS = {"cpu": 1024, "cuda": 8192}
# CCA and the classifiers are fitted on other sentences than those that they are scored on.
FITTED_ON = {"test": "valid", "valid": "train"}


@dataclass(frozen=True)
class Pairs:
    """For each language, the tokens of each sentence, ending in EOS."""

    lines: dict[str, list[list[int]]]

    def __len__(self) -> int:
        return len(next(iter(self.lines.values())))

    def select(self, rows: list[int]) -> "Pairs":
        return Pairs({lang: [lines[row] for row in rows] for lang, lines in self.lines.items()})

    def batches(self, model: NatModel, source_lang: str) -> Iterator[tuple[list[int], Sentences, Sentences]]:
        """Row numbers, their sources and their targets, on the model's device."""
        device = next(model.parameters()).device
        most = BATCH_TOKENS[device.type]

        def read(lang: str, rows: list[int]) -> Sentences:
            lines = [torch.tensor(self.lines[lang][row]) for row in rows]
            return model.read(lang, pad_sequence(lines, batch_first=True, padding_value=PAD).to(device))

        for rows in batch_by_length(self.lines[source_lang], most, most, padding=True):
            yield rows, read(source_lang, rows), read(model.other(source_lang), rows)


def spread_out(count: int, most: int) -> list[int]:
    """At most `most` of `count` rows, evenly spaced, since a corpus may be sorted."""
    return np.linspace(0, count - 1, min(count, most)).round().astype(int).tolist()


def has_split(data: Path, split: str) -> bool:
    return any(data.glob(f"{split}.*.idx"))


def require_same_text(data: Path, run: folders.Manifest, name: Path) -> None:
    """Under other dictionaries, the same token numbers are other words."""
    langs, _ = folders.describe_data(data)
    require(set(langs) == set(run.langs), f"{name} translates {'-'.join(run.langs)}, but {data} is {'-'.join(langs)}")
    require(
        all(folders.digest(data / file) == run.text_files[file] for file in map(dictionary_file, langs)),
        f"{data} has other dictionaries than {name}: give the data that the run was trained on",
    )


def read_pairs(data: Path, split: str, langs: list[str], most: int) -> Pairs:
    """Pairs with a side that is empty, or too long to translate in one piece, are left out."""
    require(has_split(data, split), f"{data} has no {split} split")
    binary.require_whole(data)
    sides = {lang: binary.read_split(data, split, langs, lang) for lang in langs}
    require(len(set(map(len, sides.values()))) == 1, f"the two sides of {data}'s {split} split differ in length")
    subwords = np.stack([side.sizes for side in sides.values()]) - 1
    usable = np.flatnonzero(((subwords > 0) & (subwords <= MAX_SUBWORDS)).all(0))
    rows = usable[spread_out(len(usable), most)].tolist()
    require(len(rows) >= MIN_PAIRS, f"an analysis needs {MIN_PAIRS} pairs of {data}'s {split} split, not {len(rows)}")
    return Pairs({lang: [side[row].tolist() for row in rows] for lang, side in sides.items()})
