"""The direction of a translation."""

from collections.abc import Sequence
from typing import NamedTuple


class Direction(NamedTuple):
    """The codes of a source and a target language."""

    source: str
    target: str

    @classmethod
    def both(cls, langs: Sequence[str]) -> list["Direction"]:
        """Return the two directions of a language pair, starting with `langs[0]` to `langs[1]`."""
        return [cls(*langs), cls(*langs).reverse]

    @property
    def reverse(self) -> "Direction":
        return Direction(self.target, self.source)

    @property
    def file_stem(self) -> str:
        """The direction's name in stored files, such as en-de."""
        return f"{self.source}-{self.target}"

    @property
    def log_key(self) -> str:
        """The direction's name in fairseq's log, such as en_de."""
        return f"{self.source}_{self.target}"
