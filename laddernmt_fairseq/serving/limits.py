"""How much the server takes on. The command line imports this without the `serve` extra."""

from dataclasses import dataclass

# A character beyond the basic plane takes this many, both as JSON's two escapes and percent-encoded.
_MOST_BYTES_PER_CHARACTER = 12
# For a form's boundary and headers around each text, and for the other parameters.
_BYTES_PER_TEXT, _OTHER_BYTES = 200, 10_000
_OTHER_FIELDS = 50


@dataclass(frozen=True)
class Limits:
    characters: int = 100_000  # In all texts of a request.
    texts: int = 1_000  # In a request's list.
    queue: int = 256  # Short requests that wait or run, and as many long ones.
    seconds: int = 15  # To send the headers, and again to send the body.

    @property
    def body_bytes(self) -> int:
        """The size that no request within the other limits exceeds, however it is encoded."""
        return _MOST_BYTES_PER_CHARACTER * self.characters + _BYTES_PER_TEXT * self.texts + _OTHER_BYTES

    @property
    def fields(self) -> int:
        """The most fields in a form."""
        return self.texts + _OTHER_FIELDS
