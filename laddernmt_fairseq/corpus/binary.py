"""fairseq's binarized files, read by language and written in constant memory."""

import shutil
import struct
import tempfile
from collections.abc import Iterable
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np

from ..base.errors import UserError, require
from ..store import checksums, folders
from ..subwords.symbols import EOS
from ..subwords.vocabulary import Vocabulary

# The split in which each language holds the translations into it, line by line with "train".
DISTILLED_SPLIT = "distilled"
# fairseq's "mmap" index: its magic bytes, version 1, and the code of the tokens' type.
_HEADER = b"MMIDIDX\x00\x00" + struct.pack("<Q", 1)
_TYPE_CODES = {np.uint16: 8, np.int32: 4}
# The bytes of a token, for each of fairseq's codes for an integer type.
_WIDTHS = {1: 1, 2: 1, 3: 2, 4: 4, 5: 8, 8: 2, 9: 4, 10: 8}
# The magic bytes of its other kinds of index: "lazy" or "cached", and "huffman".
_OTHER_MAGICS = (b"TNTIDX\x00\x00", b"HUFFIDX\x00\x00")


def split_prefix(folder: Path, split: str, langs: list[str], lang: str) -> Path:
    return folder / f"{split}.{langs[0]}-{langs[1]}.{lang}"


def target_split(folder: Path) -> str:
    """Return the split that a model learns to write: a student writes as its teacher does."""
    return DISTILLED_SPLIT if any(folder.glob(f"{DISTILLED_SPLIT}.*.idx")) else "train"


def find_split(folder: Path, split: str, langs: list[str], lang: str) -> Path:
    """Return the prefix of one language's files, whichever way round they name the pair."""
    prefixes = [split_prefix(folder, split, order, lang) for order in (langs, langs[::-1])]
    found = [prefix for prefix in prefixes if Path(f"{prefix}.idx").exists()]
    made_by = "laddernmt distill" if split == DISTILLED_SPLIT else "laddernmt prepare"
    require(found, f"{prefixes[0]}.idx is missing: give a folder made by `{made_by}`")
    shard = found[0].with_name(found[0].name.replace(split, f"{split}1", 1) + ".idx")
    require(not shard.exists(), f"{shard}: this takes a split in one piece; binarize it without shards")
    return found[0]


def read_split(folder: Path, split: str, langs: list[str], lang: str) -> Any:
    """Return one language's lines, as a fairseq dataset."""
    from fairseq.data import indexed_dataset  # The launcher uses this module, and can spare torch.

    prefix = str(find_split(folder, split, langs, lang))
    # The older format would otherwise come as a cache, which must be filled first.
    kind = indexed_dataset.infer_dataset_impl(prefix)
    return indexed_dataset.make_dataset(prefix, "lazy" if kind == "cached" else kind, fix_lua_indexing=True)


def read_tokens(folder: Path, split: str, langs: list[str], lang: str) -> np.ndarray:
    """Return one language's lines as one array, in which each ends in EOS. The usual format stays on the disk."""
    prefix = find_split(folder, split, langs, lang)
    with open(f"{prefix}.idx", "rb") as index:
        header = index.read(len(_HEADER) + 1)
    kinds = [kind for kind, code in _TYPE_CODES.items() if header == _HEADER + bytes([code])]
    path = Path(f"{prefix}.bin")
    require(path.stat().st_size, f"{path} is empty")
    if kinds:
        tokens: np.ndarray = np.memmap(path, kinds[0], "r")
    else:
        lines = read_split(folder, split, langs, lang)
        tokens = np.concatenate([lines[number].int().numpy() for number in range(len(lines))])
    in_range = tokens.min() >= EOS and tokens.max() < len(Vocabulary.load(folder, lang).symbols)
    require(in_range and tokens[-1] == EOS, f"{path} is damaged, or does not belong to its dictionary")
    return tokens


def read_lines_of(folder: Path, split: str, langs: list[str], lang: str) -> list[list[int]]:
    """Return the tokens of each line of a small split."""
    tokens = read_tokens(folder, split, langs, lang)
    return [line.tolist() for line in np.split(tokens, np.flatnonzero(tokens == EOS)[:-1] + 1)]


def require_whole(folder: Path) -> None:
    """Refuse a data folder whose binarized files are damaged, missing or mixed up."""
    if (folder / folders.MANIFEST_FILE).exists():
        _require_checksums(folder, folders.parse_manifest(folder, "data").details.get(folders.FILE_DIGESTS, {}))
    for path in sorted(folder.glob("*.idx")):
        _require_sound_index(path)


def _require_checksums(folder: Path, stored: dict[str, str]) -> None:
    """Compare the files with their stored checksums. A split may be removed or binarized anew, but only as a whole."""
    found = checksums.data_digests(folder) if stored else {}
    for _, group in groupby(sorted(stored), key=lambda name: name.partition(".")[0]):
        names = list(group)
        changed = [name for name in names if found.get(name) != stored[name]]
        is_replaced = changed == names and len(names) > 1 and len({name in found for name in names}) == 1
        if changed and not is_replaced:
            fault = "is damaged, or is from other data" if changed[0] in found else "is missing"
            raise UserError(f"{folder / changed[0]} {fault}")


def _require_sound_index(path: Path) -> None:
    """Check that an index of the usual kind agrees with itself and with its tokens' file."""
    damaged = f"{path} is damaged or cut short"
    with open(path, "rb") as index:
        if (header := index.read(len(_HEADER))).startswith(_OTHER_MAGICS):
            return
        code, lines = struct.unpack("<BQ", index.read(9).ljust(9, b"\xff"))
        require(header == _HEADER and code in _WIDTHS and path.stat().st_size == index.tell() + 12 * lines, damaged)
        lengths, starts = np.fromfile(index, np.int32, lines), np.fromfile(index, np.int64, lines)
    sizes = lengths.astype(np.int64) * _WIDTHS[code]
    require((sizes >= 0).all() and np.array_equal(starts, sizes.cumsum() - sizes), damaged)
    tokens = path.with_suffix(".bin")
    require(tokens.is_file(), f"{tokens} is missing")
    require(tokens.stat().st_size == sizes.sum(), f"{tokens} is cut short, or does not belong to {path.name}")


def write_split(prefix: Path, lines: Iterable[Iterable[int]], vocabulary_size: int) -> None:
    """fairseq's own builder keeps lists with an entry for each line."""
    token_type = np.uint16 if vocabulary_size <= 2**16 else np.int32
    with (
        open(f"{prefix}.bin", "wb") as tokens,
        open(f"{prefix}.idx", "wb") as index,
        tempfile.TemporaryFile(dir=prefix.parent) as offsets,
    ):
        index.write(_HEADER + struct.pack("<B", _TYPE_CODES[token_type]))
        count_at = index.tell()
        index.write(struct.pack("<Q", 0))
        for line in lines:
            array = np.asarray(line, dtype=token_type)
            index.write(struct.pack("<i", len(array)))
            offsets.write(struct.pack("<q", tokens.tell()))
            tokens.write(array.tobytes())
        count = offsets.tell() // 8
        offsets.seek(0)
        shutil.copyfileobj(offsets, index)
        index.seek(count_at)
        index.write(struct.pack("<Q", count))
