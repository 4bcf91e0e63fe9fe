"""The three kinds of folder that we write (data, run, model), and their manifests."""

import hashlib
import json
import shutil
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

from ..base.direction import Direction
from ..base.errors import UserError, require
from ..files import atomic
from ..subwords.codec import DEFAULT_TOKENIZER, TOKENIZERS, stored_tokenizer
from ..subwords.vocabulary import dictionary_file
from .checksums import data_digests, digest, unchanged

MANIFEST_FILE = "laddernmt.json"
# The folder in which `distill` keeps its progress.
UNFINISHED = "unfinished"
# Keys of a manifest's details.
# A run's random identifier, which its checkpoints repeat. Not every run has one.
RUN_ID = "id"
# The SHA-256 of a run's training set.
TRAINING_DIGEST = "training_checksum"
# The flags that a run was started with after tuning. The detail "flags" has those that its user gave.
SETTINGS = "settings"
# How an export's model was made. Exports of the first releases lack it.
PROVENANCE = "provenance"
# Only a one-way model has this detail. It lists the source language, which is the first of `langs`.
SOURCE_LANGS = "source_langs"
# The SHA-256 of each of the data's or the engine's files, and the SHA-256 of the rest of the manifest.
FILE_DIGESTS, OWN_DIGEST = "files", "checksum"
# Model formats 1 and 2 have the checksums of their graphs, if any, in this detail.
_GRAPH_DIGESTS = "graphs"

FORMAT_VERSIONS = {"data": 4, "run": 4, "model": 5}
# The version from which each kind of folder must have `FILE_DIGESTS` and `OWN_DIGEST`.
_CHECKSUMS_FROM = {"data": 2, "run": 2, "model": 3}
_MADE_BY = {"data": "laddernmt prepare", "run": "laddernmt train", "model": "laddernmt export"}
# The details that each kind has had from its first version on.
_DETAILS: dict[str, dict[str, type]] = {
    "data": {"tokenizer": object},
    "run": {"tokenizer": object, "arch": str, "flags": dict, "lr_scheduler": list},
    "model": {},
}


@dataclass(frozen=True)
class Manifest:
    """The contents of a folder's laddernmt.json."""

    kind: str
    version: int
    langs: list[str]
    # The SHA-256 of each dictionary and of the tokeniser's file, by name. With other files, a model writes nonsense.
    text_files: dict[str, str]
    details: dict[str, Any] = field(default_factory=dict)

    @property
    def engine(self) -> str:
        """The engine that runs an export."""
        return "onnx" if self.version < 3 else str(self.details.get("engine"))

    @property
    def directions(self) -> list[Direction]:
        """The source and target language of each way that the model translates. A one-way model has only one."""
        both = Direction.both(self.langs)
        return both[:1] if self.details.get(SOURCE_LANGS) == self.langs[:1] else both

    @property
    def tokenizer(self) -> str:
        """The name of the tokeniser whose file the folder may hold."""
        name = self.details.get("tokenizer")
        return name if isinstance(name, str) and name in TOKENIZERS else DEFAULT_TOKENIZER

    @property
    def file_digests(self) -> dict[str, str]:
        """The SHA-256 of each of an export's own files, by name. Format 1 may have none."""
        digests = self.details.get(_GRAPH_DIGESTS if self.version < _CHECKSUMS_FROM["model"] else FILE_DIGESTS)
        return digests if isinstance(digests, dict) else {}

    def without(self, *keys: str) -> "Manifest":
        """Return a copy that lacks these details."""
        return replace(self, details={key: value for key, value in self.details.items() if key not in keys})

    def own_digest(self) -> str:
        return hashlib.sha256(json.dumps(vars(self.without(OWN_DIGEST)), sort_keys=True).encode()).hexdigest()

    def to_json(self) -> str:
        """Return the manifest as it is stored, with its own checksum."""
        stored = replace(self, details=self.details | {OWN_DIGEST: self.own_digest()})
        return json.dumps(asdict(stored), indent=2) + "\n"

    def is_same_work(self, wanted: "Manifest") -> bool:
        """Return whether this folder was begun with the data and settings of `wanted`, and so can be resumed."""
        ignored = [RUN_ID, SETTINGS, FILE_DIGESTS, OWN_DIGEST, *([TRAINING_DIGEST] if self.version == 1 else [])]
        return self.without(*ignored) == replace(wanted, version=self.version).without(*ignored)

    def is_sound(self) -> bool:
        """Return whether the manifest is well-formed and unchanged. It may come from a stranger, and names files."""
        return (
            [type(value) for value in vars(self).values()] == [str, int, list, dict, dict]
            and all(map(is_safe_language, self.langs))
            and len(set(self.langs)) == len(self.langs) == 2
            and set(self.text_files) - {TOKENIZERS[self.tokenizer].file} == set(map(dictionary_file, self.langs))
            and all(key in self.details and isinstance(self.details[key], t) for key, t in _DETAILS[self.kind].items())
            and self._matches_own_digest()
        )

    def _matches_own_digest(self) -> bool:
        is_required = self.version >= _CHECKSUMS_FROM[self.kind]
        files = self.details.get(FILE_DIGESTS, None if is_required and self.kind != "run" else {})
        is_unchecked = not is_required and OWN_DIGEST not in self.details
        return isinstance(files, dict) and (is_unchecked or self.details.get(OWN_DIGEST) == self.own_digest())


def is_safe_language(lang: object) -> bool:
    """Return whether a stored language code is safe to give to fairseq: it is no path, flag or interpolation."""
    return isinstance(lang, str) and lang.isprintable() and not lang.startswith("-") and not {"/", "$"} & set(lang)


def describe(folder: Path, kind: str, langs: list[str], **details: Any) -> Manifest:
    """Return a new manifest, with the checksums of the dictionaries and the tokeniser's file in `folder`."""
    tokenizer = stored_tokenizer(folder) or DEFAULT_TOKENIZER
    names = [*map(dictionary_file, langs), TOKENIZERS[tokenizer].file]
    digests = {name: digest(folder / name) for name in names if (folder / name).exists()}
    return Manifest(kind, FORMAT_VERSIONS[kind], langs, digests, details)


def describe_export(folder: Path, text_folder: Path, run: Manifest, engine: str, details: dict[str, Any]) -> Manifest:
    """Return the manifest of an export of `run`, whose engine's files are in `folder`."""
    files = {path.relative_to(folder).as_posix(): digest(path) for path in sorted(folder.rglob("*")) if path.is_file()}
    return describe(text_folder, "model", run.langs, **run.details | details | {"engine": engine, FILE_DIGESTS: files})


def export_file(folder: Path, name: str) -> Path:
    """Return the path of one of an export's files, which must exist."""
    path = folder / name
    require(path.is_file() and ".." not in Path(name).parts, f"{path} is missing")
    return path


def require_digest(folder: Path, manifest: Manifest, name: str, found: str) -> None:
    """Raise `UserError` unless `found` is the SHA-256 that the manifest lists for the export's file `name`."""
    is_unchecked = manifest.version < _CHECKSUMS_FROM["model"] and not manifest.file_digests
    require(
        is_unchecked or found == manifest.file_digests.get(name),
        f"{folder / name} is damaged, or is from another export",
    )


@contextmanager
def checked_text_files(folder: Path, manifest: Manifest) -> Iterator[None]:
    """Check that the dictionaries and the tokeniser match the manifest, and stay unchanged while the block runs."""
    with unchanged(folder / name for name in [*manifest.text_files, *(each.file for each in TOKENIZERS.values())]):
        _require_text_files(folder, manifest)
        yield


def write_manifest(manifest: Manifest, folder: Path, text_files_from: Path | None = None) -> None:
    """Write the manifest and, to make `folder` self-contained, copy the text files that it lists.

    A data folder's manifest records the binarized files that are there by now.
    """
    if text_files_from is not None:
        for name in manifest.text_files:
            shutil.copyfile(text_files_from / name, folder / name)
    if manifest.kind == "data":
        manifest = replace(manifest, details=manifest.details | {FILE_DIGESTS: data_digests(folder)})
    with atomic.new_file(folder / MANIFEST_FILE) as scratch:
        scratch.write_text(manifest.to_json(), encoding="utf-8")


def new_folder(folder: Path) -> AbstractContextManager[Path]:
    """Write a folder atomically. The manifest is moved in last, so that a partial folder never looks complete."""
    return atomic.new_folder(folder, last=MANIFEST_FILE)


def read_manifest(folder: Path, *kinds: str) -> Manifest:
    """Read the manifest of a folder of one of the `kinds`, and check that its text files are unchanged."""
    manifest = parse_manifest(folder, *kinds)
    _require_text_files(folder, manifest)
    return manifest


def _require_text_files(folder: Path, manifest: Manifest) -> None:
    for name, stored_digest in manifest.text_files.items():
        require((folder / name).is_file(), f"{folder / name} is missing")
        made_by = _MADE_BY[manifest.kind]
        require(digest(folder / name) == stored_digest, f"{folder / name} has changed since `{made_by}` wrote it")
    for name, tokenizer in TOKENIZERS.items():
        is_stray = name != manifest.tokenizer and (folder / tokenizer.file).exists()
        require(not is_stray, f"{folder / tokenizer.file} is of another tokeniser than its folder: remove it")


def parse_manifest(folder: Path, *kinds: str) -> Manifest:
    """Read the manifest of a folder of one of the `kinds`, without looking at the files that it lists."""
    wanted = " or ".join(f"`{_MADE_BY[kind]}`" for kind in kinds)
    path = folder / MANIFEST_FILE
    require(folder.is_dir(), f"{folder}: no such folder")
    require(path.exists(), f"{folder} has no {MANIFEST_FILE}: give a folder made by {wanted}")
    try:
        stored = json.loads(path.read_text(encoding="utf-8"))
        kind, version = stored["kind"], stored["version"]
        newest = FORMAT_VERSIONS[kind]
        require(kind in kinds, f"{folder} is a {kind} folder: give one made by {wanted}")
        require(version <= newest, f"{path} has format {version}: upgrade laddernmt-fairseq to open it")
        manifest = Manifest(**stored)
    except (json.JSONDecodeError, UnicodeError, KeyError, TypeError):
        raise UserError(f"{path} is damaged") from None
    require(manifest.is_sound(), f"{path} is damaged")
    return manifest.without(OWN_DIGEST)


def describe_data(data: Path) -> tuple[list[str], dict[str, Any]]:
    """Return a data folder's languages and details. Data straight from fairseq-preprocess has no tokeniser."""
    require(data.is_dir(), f"{data}: no such folder")
    if (data / MANIFEST_FILE).exists():
        manifest = read_manifest(data, "data")
        return manifest.langs, manifest.details
    require(not (data / UNFINISHED).is_dir(), f"{data} is unfinished: run its `laddernmt distill` command again")
    require(not (data / atomic.SCRATCH).is_dir(), f"{data} is unfinished: run `laddernmt prepare` again")
    indexes = sorted(data.glob("train.*-*.*.idx"))
    require(indexes, f"{data} holds no binarized training set: run `laddernmt prepare` first")
    # A code such as pt-BR holds a hyphen too, so cut the pair at the hyphen where both parts have a file.
    pair = indexes[0].name.split(".")[1]
    cuts = [[pair[:at], pair[at + 1 :]] for at, char in enumerate(pair) if char == "-"]
    langs = max(cuts, key=lambda cut: sum((data / f"train.{pair}.{lang}.idx").exists() for lang in cut))
    require(all(map(is_safe_language, langs)), f"{indexes[0]} names no pair of languages")
    return langs, {"tokenizer": None}


def without_paths(flags: dict[str, Any]) -> dict[str, Any]:
    """Return training flags with each path hidden, since an export may be passed on to other people."""
    return {
        name: ["<path>"] if any(slash in f"{values}" for slash in "/\\") else values for name, values in flags.items()
    }
