"""The raw files that a prefix stands for."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from ..base.errors import UserError, require
from ..files import sgml, table, wmt
from ..files.columns import ColumnCheck, Wanted
from ..files.encoding import ending
from ..files.lines import read_parallel
from ..files.xml_units import root_name
from .formats import jsonl, po, tmx

_JSON_ENDINGS = (".jsonl", ".ndjson", ".json")
# What a prefix may leave out of the name of a file that holds both languages.
_PAIRED_ENDINGS = ("", ".tsv", ".csv", ".tmx", ".po", ".jsonl", ".xml")


@dataclass(frozen=True)
class RawCorpus:
    paths: list[Path]  # A file for each language, or one that holds both.
    langs: list[str]
    encoding: str | None
    columns: Wanted = None

    def pairs(self, skipped: Counter[str]) -> Iterator[tuple[str, ...]]:
        """Give the pairs, and count the file's entries that are none in `skipped`, by their kind."""
        if len(self.paths) == 2:
            return read_parallel(self.paths, self.encoding)
        path, langs, encoding = self.paths[0], self.langs, self.encoding
        root = root_name(path, encoding)
        if root == "tmx" or ending(path) == ".tmx":
            return tmx.read_pairs(path, langs, encoding, skipped)
        if root == wmt.ROOT:
            return wmt.read_pairs(path, langs, encoding, skipped)
        if ending(path) in (".po", ".pot"):
            return po.read_pairs(path, langs, encoding, skipped)
        if ending(path) in _JSON_ENDINGS:
            return jsonl.read_pairs(path, langs, encoding, skipped, self.columns)
        both = f"give the prefix P of the files P.{langs[0]}{ending(path)} and P.{langs[1]}{ending(path)}"
        require(root not in sgml.ROOTS, f"{path} holds one language: {both}")
        is_xml = root and ending(path) in (".xml", ".xlf", ".xliff", ".sdlxliff", ".tbx")
        require(not is_xml, f"{path} holds <{root}>, which is not TMX or a test set: export it as TMX")
        return table.read_pairs(path, langs, encoding, self.columns, ColumnCheck(path, langs))

    def __str__(self) -> str:
        return " and ".join(map(str, self.paths))


def find_corpus(prefix: Path, langs: list[str], encoding: str | None, columns: Wanted = None) -> RawCorpus:
    has_text = any(_existing(prefix, _endings(lang)) for lang in langs)
    if not has_text and (paired := _existing(prefix, _PAIRED_ENDINGS)):
        return RawCorpus([paired], langs, encoding, columns)
    return RawCorpus([find_text(prefix, langs[0]), find_text(prefix, langs[1], "ref")], langs, encoding)


def find_text(prefix: Path, lang: str, role: str = "src") -> Path:
    if path := _existing(prefix, _endings(lang, role)):
        return path
    raise UserError(f"{prefix}.{lang}: no such file, plain or gzipped; check the prefix and the language '{lang}'")


def _endings(lang: str, role: str = "src") -> tuple[str, ...]:
    """Those with a role are WMT's, as in newstest2014-deen-src.en.sgm."""
    test_sets = (f"-{name}.{lang}.{kind}" for name in (role, "src", "ref") for kind in ("sgm", "xml"))
    return (f".{lang}", f".{lang}.txt", f".{lang}.sgm", f".{lang}.xml", *test_sets)


def _existing(prefix: Path, endings: tuple[str, ...]) -> Path | None:
    paths = (Path(f"{prefix}{ending}{packed}") for ending in endings for packed in ("", ".gz"))
    return next((path for path in paths if path.is_file()), None)
