"""What the page and the pictures call the JSON's keys."""

from typing import Any

VIEWS = {
    "samples": "samples",
    "means": "means",
    "shared_samples": "samples, shared dimensions",
    "shared_means": "means, shared dimensions",
}
CONTROLS = {"score": "trained model", "untrained": "untrained model", "shuffled": "shuffled pairs"}
DECODINGS = {"posterior": "posterior", "prior": "prior", "refined": "prior, refined", "zero": "zeroed"}


def arrow(run: dict[str, Any], way: str) -> str:
    """A language's own name may hold a hyphen."""
    first, second = run["langs"]
    return f"{first} → {second}" if way == f"{first}-{second}" else f"{second} → {first}"
