"""Choosing the direction in which a task translates."""

import logging
from pathlib import Path

from ..base.direction import Direction
from ..base.errors import require
from ..store import folders

logger = logging.getLogger(__name__)


def choose_direction(folder: Path, source: str | None, target: str | None) -> Direction:
    """Return the source and the target language. One implies the other; the default is the folder's order."""
    if source and target and source != target:
        return Direction(source, target)
    has_manifest = (folder / folders.MANIFEST_FILE).exists()
    manifest = folders.parse_manifest(folder, "data", "run") if has_manifest else None
    langs = manifest.langs if manifest else folders.describe_data(folder)[0]
    if source and source == target:
        # The hub replaces one of a checkpoint's two languages, and so gives the same one twice.
        require(manifest and manifest.kind == "run", f"-s and -t are both {source}")
        assert manifest
        trained_from = manifest.details["flags"].get("--source-lang", langs)[0]
        source, target = (None, target) if source == trained_from else (source, None)
        logger.warning("One language was given twice; taking it as the %s.", "source" if source else "target")
    for lang in filter(None, (source, target)):
        require(lang in langs, f"{folder} holds {' and '.join(langs)}, not '{lang}'")
    forward = Direction(*langs)
    return forward.reverse if source == forward.target or target == forward.source else forward
