"""How much of a text a vocabulary does not know."""

import logging
from dataclasses import dataclass
from pathlib import Path

from ..base.errors import require
from ..subwords.symbols import UNK

logger = logging.getLogger(__name__)

# Text that suits a vocabulary has well under 1% of unknown subwords, or a few percent in Chinese.
MAX_UNKNOWN_SHARE = 0.1


@dataclass
class Coverage:
    subwords: int = 0
    unknown: int = 0

    def add(self, line: list[int]) -> list[int]:
        """Count a line that ends in EOS, and return it."""
        self.subwords += max(0, len(line) - 1)
        self.unknown += line.count(UNK)
        return line

    @property
    def share(self) -> float:
        return self.unknown / max(1, self.subwords)

    def __str__(self) -> str:
        return f"{self.unknown:,} of {self.subwords:,} subwords ({self.share:.2%}) are unknown"

    def require_known(self, name: str, vocabulary: Path, advice: str = "check its language and encoding") -> None:
        """Report the unknown share of the text `name`, and refuse it if that is large."""
        require(self.share <= MAX_UNKNOWN_SHARE, f"{name}: {self} to {vocabulary}; {advice}")
        logger.info("%s: %s.", name, self)
