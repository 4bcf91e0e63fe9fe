"""The facts that `laddernmt info` prints. torch is imported only to open a checkpoint."""

from pathlib import Path
from typing import Any

from ..base.errors import require
from ..store import checksums, folders, lookup
from ..subwords.vocabulary import dictionary_file

# Plain values, as for JSON. None stands for a fact that the folder does not hold.
Facts = dict[str, Any]


def describe(path: Path) -> Facts:
    """Return the facts of a data folder, a run, an export, a checkpoint or an average."""
    require(path.exists(), f"{path}: no such folder")
    if path.is_file():
        if path.suffix != ".pt" and (lookup.folder_of(path) / folders.MANIFEST_FILE).exists():
            return describe(lookup.folder_of(path))
        return _describe_checkpoint(path)
    if not (path / folders.MANIFEST_FILE).exists() and any(path.glob("train.*.idx")):
        langs, details = folders.describe_data(path)  # Straight from fairseq-preprocess.
        return _describe_data(path, folders.Manifest("data", 0, langs, {}, details))
    manifest = folders.read_manifest(path, *folders.FORMAT_VERSIONS)
    if manifest.kind == "data":
        return _describe_data(path, manifest)
    if manifest.kind == "model":
        return _describe_export(path, manifest)
    if any(path.glob("checkpoint_[bl]*st.pt")):
        return _describe_checkpoint(path)
    return _describe_folder(path, manifest) | {"engine": "torch", "checkpoint": None} | _describe_model(manifest)


def _describe_folder(folder: Path, manifest: folders.Manifest) -> Facts:
    return {
        "kind": manifest.kind,
        "format": manifest.version or None,
        "languages": manifest.langs,
        "bytes": _size(folder),
        "tokenizer": manifest.details.get("tokenizer"),
        "vocabulary": {lang: (folder / dictionary_file(lang)).read_bytes().count(b"\n") for lang in manifest.langs},
    }


def _describe_data(folder: Path, manifest: folders.Manifest) -> Facts:
    data = {"pairs": manifest.details.get("pairs"), "distilled": any(folder.glob("distilled.*.idx"))}
    return _describe_folder(folder, manifest) | {"data": data}


def _describe_export(folder: Path, manifest: folders.Manifest) -> Facts:
    details = manifest.details
    for name in manifest.file_digests:
        folders.require_digest(folder, manifest, name, checksums.digest(folders.export_file(folder, name)))
    searches = _section(details, "lm_search_from")
    tuned = {f"bleu_{way.log_key}": _section(searches, way.source).get("bleu") for way in manifest.directions}
    export = {
        "language_model": bool(searches),
        **({"validation": tuned} if any(tuned.values()) else {}),
        "shortlist": bool(details.get("shortlist")),
        "release": _section(details, folders.PROVENANCE).get("release"),
    }
    engine = {"engine": manifest.engine, "export": export}
    return _describe_folder(folder, manifest) | engine | _describe_model(manifest)


def _describe_checkpoint(path: Path) -> Facts:
    from ..checkpoints.runs import open_run
    from .provenance import manifest_with_provenance

    with open_run(path) as run:
        manifest = manifest_with_provenance(run, path)
        stored = {"bytes": _size(path), "engine": "torch", "checkpoint": lookup.find_checkpoint(path).name}
        return _describe_folder(run.text_folder, manifest) | stored | _describe_model(manifest)


def _describe_model(manifest: folders.Manifest) -> Facts:
    details, provenance = manifest.details, _section(manifest.details, folders.PROVENANCE)
    return {
        "architecture": details.get("arch"),
        "directions": [direction.file_stem for direction in manifest.directions],
        "parameters": provenance.get("parameters"),
        "data": {"pairs": provenance.get("pairs"), "distilled": "distillation" in details},
        "validation": provenance.get("validation"),
        "training": provenance.get("training"),
        "flags": folders.without_paths(_section(details, "flags")),
        "model": provenance.get("model"),
    }


def _section(details: dict[str, Any], name: str) -> dict[str, Any]:
    """Return a detail if it is a mapping, and else an empty one, since a stranger's manifest may hold anything."""
    return details[name] if isinstance(details.get(name), dict) else {}


def _size(path: Path) -> int:
    files = [path] if path.is_file() else filter(Path.is_file, path.rglob("*"))
    return sum(file.stat().st_size for file in files)
