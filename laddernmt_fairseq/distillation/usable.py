"""Which translations are fit to train on."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from ..base.errors import UserError
from ..corpus.prepare import MAX_TRAINING_SUBWORDS
from ..subwords.symbols import EOS, FIRST_WORD, UNK

SAMPLE_LINES = 32


@dataclass(frozen=True)
class Unusable:
    """Stands for a translation that is not fit to train on."""

    cause: str


Output = list[int] | Unusable


def cleaned(line: Output, words: int, reference_length: int = 0) -> Output:
    """Return a translation with only the vocabulary's `words` and EOS, or else why it is unusable."""
    if isinstance(line, Unusable):
        return line
    tokens = [token for token in line if FIRST_WORD <= token < words]
    if line.count(UNK) > len(tokens):
        return Unusable("the data's vocabulary lacks most of the output, which may be in another script")
    if not tokens:
        return Unusable("the output is empty")
    if len(tokens) > max(MAX_TRAINING_SUBWORDS, reference_length):
        return Unusable(f"the output has over {MAX_TRAINING_SUBWORDS} subwords")
    return [*tokens, EOS]


def count_causes(lines: Iterable[Output]) -> Counter[str]:
    """Count why `cleaned` translations are unusable. The usable ones count under the empty string."""
    return Counter(line.cause if isinstance(line, Unusable) else "" for line in lines)


def require_mostly_usable(causes: Counter[str], name: str) -> None:
    """Refuse the translations of `name` if over half are unusable, and give the commonest cause."""
    total, unusable = causes.total(), causes.total() - causes[""]
    if 2 * unusable > total:
        cause = max(filter(None, causes), key=causes.__getitem__)
        raise UserError(f"{name}: {unusable} of {total} translations are unusable; the commonest cause is that {cause}")


def sample(dataset: Any, count: int = SAMPLE_LINES) -> list[list[int]]:
    """Return a few lines, spread evenly over a fairseq dataset."""
    count = min(count, len(dataset))
    return [dataset[number * len(dataset) // count].tolist() for number in range(count)]
