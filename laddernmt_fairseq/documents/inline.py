"""A text with its inline codes: what a format gives up to be translated, and what it takes back."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from enum import Enum, auto
from itertools import groupby


class Role(Enum):
    """How a code follows the words of its text."""

    # Two codes round some words, such as <b> and </b>. Within a text each has its partner, and the pairs nest.
    START = auto()
    END = auto()
    # It takes the place of a word, as a variable or a piece of program code does.
    WORD = auto()
    # It is no part of the grammar, as a footnote's mark. It goes with the word that it touches, or else the next one.
    MARK = auto()
    # A mark that always goes with the next word, such as a start tag without its end.
    OPENING = auto()
    # A mark that parts two words even with no space beside it, such as <br>.
    BREAK = auto()


@dataclass(frozen=True, eq=False)
class Code:
    """Markup within a text. The translation holds this very object, exactly once."""

    raw: str
    role: Role


# Its strings are prose, with no escapes. Tabs, line feeds and the spaces at its ends stay where they are, and what
# stands between them is translated alone. So a format in which they are mere spaces must give them as spaces.
Text = list[str | Code]


def prose(text: Iterable[str | Code]) -> str:
    """Return a text without its codes."""
    return "".join(part for part in text if isinstance(part, str))


def written(text: Iterable[str | Code], escape: Callable[[str], str] = str) -> str:
    """Return a text with its prose escaped, and its codes as they were read."""
    return "".join(escape(part) if isinstance(part, str) else part.raw for part in text)


def joined(parts: Iterable[str | Code]) -> Text:
    """Return the parts as a text with no empty string, and with no two strings side by side."""
    text: Text = []
    for is_code, group in groupby(filter(None, parts), lambda part: isinstance(part, Code)):
        run = list(group)
        text += run if is_code else [prose(run)]
    return text
