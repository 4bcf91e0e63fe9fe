"""Loading an autoregressive teacher from one of our runs, an export, or a checkpoint of stock fairseq."""

from pathlib import Path

from ..base.direction import Direction
from ..base.errors import require
from ..checkpoints.autoregressive import (
    NOT_AUTOREGRESSIVE,
    load_autoregressive,
    require_languages,
    require_same_dictionary,
    wrong_way,
)
from ..decoding.teacher import FairseqTeacher, Teacher
from ..store import folders, lookup
from ..store.allow_list import stored_one_way_source
from ..store.checkpoint_file import read_state
from .ctranslate_engine import CTranslateModel


def load_teachers(paths: dict[Direction, Path], data: Path, threads: int) -> dict[Direction, Teacher]:
    """Load a run, checkpoint or export for each direction. They must have the dictionaries that `data` has."""
    serves_both_ways = len({defining_file(path).resolve() for path in paths.values()}) < len(paths)
    return {
        direction: _load_export(export, data, direction, threads)
        if (export := lookup.find_any_export(path))
        else FairseqTeacher(load_autoregressive(path, data, *direction, serves_both_ways))
        for direction, path in paths.items()
    }


def one_way_source(path: Path) -> str | None:
    """Return the source language of a one-way export, or of a run or checkpoint from --one-way."""
    if export := lookup.find_any_export(path):
        first, *reverse = folders.read_manifest(export, "model").directions
        return None if reverse else first.source
    return stored_one_way_source(read_state(lookup.find_any_checkpoint(path)))


def defining_file(path: Path) -> Path:
    """Return the file that identifies a teacher: an export's manifest, or else the checkpoint."""
    export = lookup.find_any_export(path)
    return export / folders.MANIFEST_FILE if export else lookup.find_any_checkpoint(path)


def _load_export(export: Path, data: Path, direction: Direction, threads: int) -> CTranslateModel:
    manifest = folders.read_manifest(export, "model")
    require(manifest.engine == "ctranslate2", f"{export} {NOT_AUTOREGRESSIVE}")
    require_languages(export, manifest.langs, *direction)
    require(direction in manifest.directions, wrong_way(export, *direction))
    for lang in direction:
        require_same_dictionary(export, [export], data, lang)
    return CTranslateModel(export, manifest, direction, threads)
