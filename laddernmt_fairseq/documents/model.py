"""What a caller asks of the pipeline, and what the pipeline asks of a model, whatever engine runs it."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Protocol, TypeVar

from ..subwords.codec import Side
from .glossary import Glossary

# A sentence's tokens, in as many pieces as its length needs.
Encoded = list[list[int]]
Draft = TypeVar("Draft")


@dataclass(frozen=True)
class Request:
    """A caller's options."""

    decoding: Any  # Only the model reads it.
    format: str = "text"
    split: bool = True
    protect: bool = True
    glossary: Glossary | None = None


class Model(Protocol):
    """One direction of a model."""

    source: Side
    target: Side

    @property
    def part_size(self) -> int | None:
        """If it translates in the background, the number of lines that keeps it busy for a moment."""

    def check(self, decoding: Any) -> None:
        """Refuse the ways of decoding that the model lacks."""

    def encode(self, text: str) -> Encoded: ...

    def drafts(
        self, sentences: Sequence[Encoded], decoding: Any, stand_ins: Sequence[Collection[str]] = ()
    ) -> Iterator[list[str]]:
        """Begin to translate, and give the text of each pass for each sentence when it is asked for.

        If it can, it writes each of a sentence's stand-ins once.
        """

    def translate(self, texts: Iterable[str]) -> list[str]:
        """Translate with the model's own settings, so that what we learn of it does not depend on the caller."""


def at_pass(drafts: Sequence[Draft], step: int) -> Draft:
    """Return the draft of a pass. A sentence that stopped early keeps its last one."""
    return drafts[min(step, len(drafts) - 1)]


def by_pass(each: Sequence[Sequence[Draft]]) -> list[list[Draft]]:
    """Turn the drafts of each of several sentences into the sentences of each pass."""
    return [[at_pass(drafts, step) for drafts in each] for step in range(max(map(len, each), default=1))]
