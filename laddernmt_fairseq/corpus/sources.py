"""The raw files that a prefix stands for."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from ..errors import UserError
from ..text.lines import read_parallel
from ..text.table import read_pairs


@dataclass(frozen=True)
class RawCorpus:
    """Gives its pairs, as often as it is asked."""

    paths: list[Path]  # A file for each language, or one table.
    langs: list[str]
    encoding: str

    def __iter__(self) -> Iterator[tuple[str, ...]]:
        if len(self.paths) == 1:
            return read_pairs(self.paths[0], self.langs, self.encoding)
        return read_parallel(self.paths, self.encoding)

    def __str__(self) -> str:
        return " and ".join(map(str, self.paths))


def find_corpus(prefix: Path, langs: list[str], encoding: str) -> RawCorpus:
    has_text = any(_existing(prefix, _endings(lang)) for lang in langs)
    if not has_text and (table := _existing(prefix, ["", ".tsv"])):
        return RawCorpus([table], langs, encoding)
    return RawCorpus([find_text(prefix, langs[0]), find_text(prefix, langs[1], "ref")], langs, encoding)


def find_text(prefix: Path, lang: str, role: str = "src") -> Path:
    if path := _existing(prefix, _endings(lang, role)):
        return path
    raise UserError(f"{prefix}.{lang}: no such file, plain or gzipped; check the prefix and the language '{lang}'")


def _endings(lang: str, role: str = "src") -> list[str]:
    """Those with a role are WMT's, as in newstest2014-deen-src.en.sgm."""
    return [f".{lang}", f".{lang}.txt", f".{lang}.sgm", *(f"-{name}.{lang}.sgm" for name in (role, "src", "ref"))]


def _existing(prefix: Path, endings: list[str]) -> Path | None:
    paths = (Path(f"{prefix}{ending}{packed}") for ending in endings for packed in ("", ".gz"))
    return next((path for path in paths if path.is_file()), None)
