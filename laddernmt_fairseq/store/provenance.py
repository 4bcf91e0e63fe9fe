"""A manifest's record of how its model was made."""

from typing import Any

# The detail of an export's manifest that says what made it. Exports of the first releases lack it.
PROVENANCE = "provenance"
HIDDEN_PATH = "<path>"


def without_paths(flags: dict[str, Any]) -> dict[str, Any]:
    """Return training flags with a placeholder for each value that holds a path."""
    return {
        name: [HIDDEN_PATH] if any(slash in f"{values}" for slash in "/\\") else values
        for name, values in flags.items()
    }
