"""The three kinds of folder that we write (data, run, model), and writing them safely."""

import hashlib
import json
import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from .errors import UserError, require
from .text.codec import CODES_FILE
from .text.vocabulary import dictionary_file

MANIFEST_FILE = "laddernmt.json"
# The folder in which `distill` keeps its progress.
UNFINISHED = "unfinished"
FORMAT_VERSIONS = {"data": 1, "run": 1, "model": 1}
_MADE_BY = {"data": "laddernmt prepare", "run": "laddernmt train", "model": "laddernmt export"}


@dataclass(frozen=True)
class Manifest:
    kind: str
    version: int
    langs: list[str]
    # SHA-256 of the dictionaries and the BPE codes: with other ones, a model writes nonsense.
    text_files: dict[str, str]
    details: dict[str, Any] = field(default_factory=dict)

    def to_json(self) -> str:
        return json.dumps(asdict(self), indent=2) + "\n"


def digest(path: Path) -> str:
    sha = hashlib.sha256()
    with open(path, "rb") as file:
        while block := file.read(2**20):
            sha.update(block)
    return sha.hexdigest()


def describe(folder: Path, kind: str, langs: list[str], **details: Any) -> Manifest:
    """The manifest that fits the text files in `folder`."""
    names = [*map(dictionary_file, langs), CODES_FILE]
    digests = {name: digest(folder / name) for name in names if (folder / name).exists()}
    return Manifest(kind, FORMAT_VERSIONS[kind], langs, digests, details)


def write_manifest(manifest: Manifest, folder: Path, text_files_from: Path | None = None) -> None:
    """Write the manifest and, to make `folder` self-contained, copy the text files that it lists."""
    if text_files_from is not None:
        for name in manifest.text_files:
            shutil.copyfile(text_files_from / name, folder / name)
    (folder / MANIFEST_FILE).write_text(manifest.to_json(), encoding="utf-8")


def read_manifest(folder: Path, *kinds: str) -> Manifest:
    """Open a folder of one of the `kinds`, and check that its text files are unchanged."""
    wanted = " or ".join(f"`{_MADE_BY[kind]}`" for kind in kinds)
    path = folder / MANIFEST_FILE
    require(folder.is_dir(), f"{folder}: no such folder")
    require(path.exists(), f"{folder} has no {MANIFEST_FILE}: give a folder made by {wanted}")
    try:
        stored = json.loads(path.read_text(encoding="utf-8"))
        kind, version = stored["kind"], stored["version"]
        require(kind in kinds, f"{folder} is a {kind} folder: give one made by {wanted}")
        require(
            version <= FORMAT_VERSIONS[kind], f"{folder} has format {version}: upgrade laddernmt-fairseq to open it"
        )
        manifest = Manifest(**stored)
    except (json.JSONDecodeError, UnicodeError, KeyError, TypeError):
        raise UserError(f"{path} is damaged") from None
    for name, stored_digest in manifest.text_files.items():
        require((folder / name).exists(), f"{folder / name} is missing")
        require(
            digest(folder / name) == stored_digest, f"{folder / name} has changed since `{_MADE_BY[kind]}` wrote it"
        )
    return manifest


def describe_data(data: Path) -> tuple[list[str], dict[str, Any]]:
    """The languages and the manifest's details. Data straight from fairseq-preprocess has no tokeniser."""
    require(data.is_dir(), f"{data}: no such folder")
    if (data / MANIFEST_FILE).exists():
        manifest = read_manifest(data, "data")
        return manifest.langs, manifest.details
    require(not (data / UNFINISHED).is_dir(), f"{data} is unfinished: run its `laddernmt distill` command again")
    indexes = sorted(data.glob("train.*-*.*.idx"))
    require(indexes, f"{data} holds no binarized training set: run `laddernmt prepare` first")
    return indexes[0].name.split(".")[1].split("-", 1), {"tokenizer": None}


def is_vacant(folder: Path) -> bool:
    return not folder.exists() or (folder.is_dir() and not any(folder.iterdir()))


def require_vacant(folder: Path) -> None:
    require(is_vacant(folder), f"{folder} already holds other work: choose another --out, or remove it")


def _scratch_beside(path: Path) -> Path:
    return path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}.partial")


@contextmanager
def new_folder(folder: Path) -> Iterator[Path]:
    """Yield a scratch folder that becomes `folder` only if the block succeeds."""
    require_vacant(folder)
    folder = folder.resolve()
    existed = folder.exists()
    # An empty folder of the user's is kept: it may be a mount point, or their shell's.
    scratch = _scratch_beside(folder / "contents" if existed else folder)
    scratch.mkdir(parents=True)
    try:
        yield scratch
        if existed:
            # The manifest goes last, so that the folder does not look whole before it is.
            for path in sorted(scratch.iterdir(), key=lambda path: path.name == MANIFEST_FILE):
                path.rename(folder / path.name)
        else:
            scratch.rename(folder)
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


@contextmanager
def new_file(path: Path) -> Iterator[Path]:
    """Yield a scratch file that replaces `path` only if the block succeeds."""
    if path.exists() and not path.is_file():
        yield path  # A device or a pipe cannot be replaced.
        return
    require(path.parent.is_dir(), f"{path.parent}: no such folder")
    scratch = _scratch_beside(path.resolve())
    try:
        yield scratch
        os.replace(scratch, path.resolve())
    finally:
        scratch.unlink(missing_ok=True)


def find_export(path: Path) -> Path | None:
    """The export that `path` is, or holds a file of. None for a run or a checkpoint."""
    folder = path.parent if path.is_file() else path
    if path.is_file() and (path.suffix == ".pt" or not (folder / MANIFEST_FILE).exists()):
        return None
    return folder if read_manifest(folder, "run", "model").kind == "model" else None


def find_checkpoint(run: Path) -> Path:
    """`run` itself if it is a file, or else the run's best checkpoint, or else its last."""
    if not run.is_file():
        read_manifest(run, "run")
    return find_any_checkpoint(run)


def find_any_checkpoint(run: Path) -> Path:
    """The same, but the folder may also be a --save-dir of fairseq-train."""
    require(run.exists(), f"{run}: no such run or checkpoint")
    found = [path for path in (run, run / "checkpoint_best.pt", run / "checkpoint_last.pt") if path.is_file()]
    require(found, f"{run} holds no checkpoint yet")
    return found[0]
