"""The way that a translation goes."""

from collections.abc import Sequence
from typing import NamedTuple


class Direction(NamedTuple):
    """From one language to another, by their codes."""

    source: str
    target: str

    @classmethod
    def both(cls, langs: Sequence[str]) -> list["Direction"]:
        """Return the two directions of a language pair, the one from its first language first."""
        return [cls(*langs), cls(*langs).reverse]

    @property
    def reverse(self) -> "Direction":
        return Direction(self.target, self.source)

    @property
    def file_stem(self) -> str:
        """Its name in stored files, such as en-de."""
        return f"{self.source}-{self.target}"

    @property
    def log_key(self) -> str:
        """Its name in fairseq's log, such as en_de."""
        return f"{self.source}_{self.target}"
