"""The three kinds of folder that we write (data, run, model), and their manifests."""

import hashlib
import json
import shutil
from contextlib import AbstractContextManager
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

from . import atomic
from .errors import UserError, require
from .text.codec import CODES_FILE
from .text.vocabulary import dictionary_file

MANIFEST_FILE = "laddernmt.json"
# The folder in which `distill` keeps its progress.
UNFINISHED = "unfinished"
# A random detail of a run, which its checkpoints repeat. Not every run has it.
RUN_ID = "id"
FORMAT_VERSIONS = {"data": 1, "run": 1, "model": 3}
# From model format 3 on, the details hold the SHA-256 of each of the engine's files, and that of the manifest's rest.
FILE_DIGESTS, OWN_DIGEST = "files", "checksum"
_MADE_BY = {"data": "laddernmt prepare", "run": "laddernmt train", "model": "laddernmt export"}
# The details that each kind has had from its first version on.
_DETAILS: dict[str, dict[str, type]] = {
    "data": {"tokenizer": object},
    "run": {"tokenizer": object, "arch": str, "flags": dict, "lr_scheduler": list},
    "model": {},
}


@dataclass(frozen=True)
class Manifest:
    kind: str
    version: int
    langs: list[str]
    # SHA-256 of the dictionaries and the BPE codes: with other ones, a model writes nonsense.
    text_files: dict[str, str]
    details: dict[str, Any] = field(default_factory=dict)

    @property
    def engine(self) -> str:
        """The engine that runs an export."""
        return "onnx" if self.version < 3 else str(self.details.get("engine"))

    def own_digest(self) -> str:
        details = {key: value for key, value in self.details.items() if key != OWN_DIGEST}
        return hashlib.sha256(json.dumps(vars(self) | {"details": details}, sort_keys=True).encode()).hexdigest()

    def to_json(self) -> str:
        return json.dumps(asdict(self), indent=2) + "\n"

    def is_sound(self) -> bool:
        """It may come from a stranger, and it names files."""
        return (
            [type(value) for value in vars(self).values()] == [str, int, list, dict, dict]
            and all(isinstance(lang, str) and lang.isprintable() and "/" not in lang for lang in self.langs)
            and len(set(self.langs)) == len(self.langs) == 2
            and set(self.text_files) - {CODES_FILE} == set(map(dictionary_file, self.langs))
            and all(key in self.details and isinstance(self.details[key], t) for key, t in _DETAILS[self.kind].items())
            and self._matches_own_digest()
        )

    def _matches_own_digest(self) -> bool:
        if self.version < 3 and OWN_DIGEST not in self.details:
            return True
        return isinstance(self.details.get(FILE_DIGESTS), dict) and self.details.get(OWN_DIGEST) == self.own_digest()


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


def describe_export(folder: Path, text_folder: Path, run: Manifest, engine: str, details: dict[str, Any]) -> Manifest:
    """Return the manifest of an export of `run`, whose engine's files are in `folder`."""
    files = {path.relative_to(folder).as_posix(): digest(path) for path in sorted(folder.rglob("*")) if path.is_file()}
    details = run.details | details | {"engine": engine, FILE_DIGESTS: files}
    manifest = describe(text_folder, "model", run.langs, **details)
    return replace(manifest, details=details | {OWN_DIGEST: manifest.own_digest()})


def checked_file(folder: Path, manifest: Manifest, name: str) -> Path:
    """Return the path of one of an export's files, once it has matched its checksum."""
    path = folder / name
    require(path.is_file() and ".." not in Path(name).parts, f"{path} is missing")
    require(digest(path) == manifest.details[FILE_DIGESTS].get(name), f"{path} is damaged, or is from another export")
    return path


def write_manifest(manifest: Manifest, folder: Path, text_files_from: Path | None = None) -> None:
    """Write the manifest and, to make `folder` self-contained, copy the text files that it lists."""
    if text_files_from is not None:
        for name in manifest.text_files:
            shutil.copyfile(text_files_from / name, folder / name)
    with atomic.new_file(folder / MANIFEST_FILE) as scratch:
        scratch.write_text(manifest.to_json(), encoding="utf-8")


def new_folder(folder: Path) -> AbstractContextManager[Path]:
    """The manifest comes last, so that the folder does not look whole before it is."""
    return atomic.new_folder(folder, last=MANIFEST_FILE)


def read_manifest(folder: Path, *kinds: str) -> Manifest:
    """Open a folder of one of the `kinds`, and check that its text files are unchanged."""
    wanted = " or ".join(f"`{_MADE_BY[kind]}`" for kind in kinds)
    path = folder / MANIFEST_FILE
    require(folder.is_dir(), f"{folder}: no such folder")
    require(path.exists(), f"{folder} has no {MANIFEST_FILE}: give a folder made by {wanted}")
    try:
        stored = json.loads(path.read_text(encoding="utf-8"))
        kind, version = stored["kind"], stored["version"]
        newest = FORMAT_VERSIONS[kind]
        require(kind in kinds, f"{folder} is a {kind} folder: give one made by {wanted}")
        require(version <= newest, f"{folder} has format {version}: upgrade laddernmt-fairseq to open it")
        manifest = Manifest(**stored)
    except (json.JSONDecodeError, UnicodeError, KeyError, TypeError):
        raise UserError(f"{path} is damaged") from None
    require(manifest.is_sound(), f"{path} is damaged")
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
    require(not (data / atomic.SCRATCH).is_dir(), f"{data} is unfinished: run `laddernmt prepare` again")
    indexes = sorted(data.glob("train.*-*.*.idx"))
    require(indexes, f"{data} holds no binarized training set: run `laddernmt prepare` first")
    return indexes[0].name.split(".")[1].split("-", 1), {"tokenizer": None}


def find_export(path: Path) -> Path | None:
    """The export that `path` is, or holds a file of. None for a run or a checkpoint."""
    folder = path.parent if path.is_file() else path
    if path.is_file() and (path.suffix == ".pt" or not (folder / MANIFEST_FILE).exists()):
        return None
    return folder if read_manifest(folder, "run", "model").kind == "model" else None


def find_any_export(path: Path) -> Path | None:
    """The same, but for a teacher, which may lie in any folder, such as a --save-dir of fairseq-train."""
    folder = path.parent if path.is_file() else path
    if (path.is_file() and path.suffix == ".pt") or not (folder / MANIFEST_FILE).exists():
        return None
    return folder if read_manifest(folder, *FORMAT_VERSIONS).kind == "model" else None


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
