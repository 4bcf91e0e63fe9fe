"""The labels that the page and the pictures show for the keys of report.json."""

from typing import Any

VIEW_LABELS = {
    "samples": "samples",
    "means": "means",
    "shared_samples": "samples, shared dimensions",
    "shared_means": "means, shared dimensions",
}
CCA_LABELS = {"score": "trained model", "untrained": "untrained model", "shuffled": "shuffled pairs"}
DECODING_LABELS = {"posterior": "posterior", "prior": "prior", "refined": "prior, refined", "zero": "zeroed"}


def direction_label(run: dict[str, Any], direction: str) -> str:
    """Return "en → de" for "en-de". The key is not split, because a language code may itself contain a hyphen."""
    first, second = run["langs"]
    return f"{first} → {second}" if direction == f"{first}-{second}" else f"{second} → {first}"
