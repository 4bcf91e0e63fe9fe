"""Checking what a Python caller gives to `Translator`."""

import os
import reprlib
from collections.abc import Collection, Iterable, Mapping
from dataclasses import fields
from functools import lru_cache
from numbers import Integral, Real
from pathlib import Path
from typing import Any, get_args

from ..decoding.option_errors import OptionError
from ..decoding.options import DecodingOptions
from ..documents.glossary import Glossary
from ..errors import UserError
from .one_way import DEFAULT_BATCH_SIZE, Decoding
from .pipeline import Request

FORMATS = "text", "html"

# The types that each decoding option may have, the main one first.
_OPTION_TYPES: dict[str, Any] = {field.name: get_args(field.type) or [field.type] for field in fields(DecodingOptions)}
_KEYWORDS = ["format", "split", "protect", "glossary", "batch_size", *_OPTION_TYPES]
_DEFAULT_REQUEST = Request(Decoding(), html=False, split=True, protect=True, glossary=None)
_TYPE_NAMES = {int: "a whole number", float: "a number", bool: "True or False"}


def as_lines(lines: Iterable[str]) -> list[str]:
    if isinstance(lines, (str, bytes)) or not isinstance(lines, Iterable):
        raise UserError(
            f"`lines` must be a list of lines, not {'one string' if isinstance(lines, str) else _show(lines)}"
        )
    lines = list(lines)
    for row, line in enumerate(lines):
        if not isinstance(line, str):
            raise UserError(f"`lines[{row}]` must be a string, not {_show(line)}")
    return lines


def as_path(name: str, value: object) -> Path:
    if not isinstance(value, str | os.PathLike):
        raise OptionError(f"`{name}` must be a path, not {_show(value)}")
    return Path(value)


def as_count(name: str, value: object) -> int:
    if (count := as_type(name, value, int)) < 1:
        raise OptionError(f"`{name}` must be at least 1, not {count}")
    return count


def as_type(name: str, value: Any, kind: type) -> Any:
    """Return a flag or a number, which may be NumPy's, as Python's own `kind`."""
    fits = value in (False, True) if kind is bool else isinstance(value, Integral if kind is int else Real)
    if not fits:
        raise OptionError(f"`{name}` must be {_TYPE_NAMES[kind]}, not {_show(value)}")
    return kind(value)


def as_request(keywords: Mapping[str, Any], langs: tuple[str, str], source_lang: str) -> Request:
    if not keywords:
        return _DEFAULT_REQUEST
    refuse_unknown(keywords, _KEYWORDS)
    given = {
        name: as_type(name, value, _OPTION_TYPES[name][0])
        for name, value in keywords.items()
        if name in _OPTION_TYPES and (value is not None or type(None) not in _OPTION_TYPES[name])
    }
    if (format := keywords.get("format", "text")) not in FORMATS:
        raise OptionError(f"`format` must be {' or '.join(FORMATS)}, not {_show(format)}")
    return Request(
        Decoding(_decoding_options(**given), as_count("batch_size", keywords.get("batch_size", DEFAULT_BATCH_SIZE))),
        html=format == "html",
        split=as_type("split", keywords.get("split", True), bool),
        protect=as_type("protect", keywords.get("protect", True), bool),
        glossary=_as_glossary(keywords.get("glossary"), langs, source_lang),
    )


def _as_glossary(value: object, langs: tuple[str, str], source_lang: str) -> Glossary | None:
    if value is None or isinstance(value, Glossary):
        return value
    if isinstance(value, Mapping) and all(isinstance(text, str) for pair in value.items() for text in pair):
        return Glossary(value.items())
    if not isinstance(value, str | os.PathLike):
        raise OptionError(f"`glossary` must be a path, or a mapping of strings to strings, not {_show(value)}")
    path = Path(value)
    if not path.is_file():
        return Glossary.read(path, langs, source_lang)
    return _read_glossary(path.absolute(), langs, source_lang, (path.stat().st_mtime_ns, path.stat().st_size))


@lru_cache(8)
def _read_glossary(path: Path, langs: tuple[str, str], source_lang: str, version: object) -> Glossary:
    """Read a file once for each `version` of it."""
    return Glossary.read(path, langs, source_lang)


def refuse_unknown(keywords: Iterable[str], known: Collection[str]) -> None:
    for name in keywords:
        if name not in known:
            raise UserError(f"there is no argument `{name}`; the options are {', '.join(known)}")


_decoding_options = lru_cache(DecodingOptions)


def _show(value: object) -> str:
    return "None" if value is None else f"{type(value).__name__} {reprlib.repr(value)}"
