"""What the pipeline asks of a file format."""

from collections.abc import Sequence
from typing import Protocol

from ..base.errors import UserError
from .inline import Text


class Document(Protocol):
    """A parsed file. A format's module makes one with `read(source: str, direction: Direction)`.

    The `source` has no byte order mark, and if all its lines ended in CRLF they now end in LF. If the format's files
    state their encoding, the module also has a pattern `DECLARATION`, whose first group is that name.
    """

    @property
    def texts(self) -> Sequence[Text]:
        """What is to be translated."""

    def write(self, translations: Sequence[Text]) -> str:
        """Return the file with a translation for each of its `texts`. It may be called again with others."""


class Malformed(UserError):
    """A source that its format cannot read. The caller knows the file's name, and adds it."""

    def __init__(self, line: int, cause: str) -> None:
        super().__init__(line, cause)
        self.line, self.cause = line, cause
        self.row = 0  # Among the sources that were given together.

    def __str__(self) -> str:
        return f"line {self.line}: {self.cause}"
