"""A registry of named parts, such as heads, to which an extension can add."""

from collections.abc import Callable
from typing import Generic, TypeVar

from .errors import UserError, require

Part = TypeVar("Part")


class Registry(dict[str, Part], Generic[Part]):
    """Maps names to parts of one `kind`. Looking up an unknown name is a `UserError` that lists the known ones."""

    def __init__(self, kind: str) -> None:
        super().__init__()
        self.kind = kind

    def register(self, name: str) -> Callable[[Part], Part]:
        """Return a decorator that adds a part under `name`."""
        require(name.isidentifier(), f"'{name}' cannot name a {self.kind}: use letters, digits and _")
        require(name not in self, f"there is already a {self.kind} called {name}")
        return lambda part: self.setdefault(name, part)

    def __missing__(self, name: str) -> Part:
        known = f" (known: {', '.join(self)})" if self else ""
        raise UserError(f"the {self.kind} '{name}' is unknown{known}: name the package that adds it with --user-dir")
