"""What a caller asks of the pipeline."""

from dataclasses import dataclass
from typing import Any

from .glossary import Glossary


@dataclass(frozen=True)
class Request:
    """A caller's options."""

    decoding: Any  # Only the model reads it.
    format: str = "text"
    split: bool = True
    protect: bool = True
    glossary: Glossary | None = None
