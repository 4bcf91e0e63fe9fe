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
from ..errors import UserError

DEFAULT_BATCH_SIZE = 64

# The types that each decoding option may have, the main one first.
_OPTION_TYPES: dict[str, Any] = {field.name: get_args(field.type) or [field.type] for field in fields(DecodingOptions)}
_TYPE_NAMES = {int: "a whole number", float: "a number", bool: "True or False"}


def as_lines(lines: Iterable[str]) -> list[str]:
    if isinstance(lines, str | bytes) or not isinstance(lines, Iterable):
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


def as_options(keywords: Mapping[str, Any]) -> tuple[DecodingOptions, int]:
    """Return the decoding options and the batch size."""
    refuse_unknown(keywords, ["format", "split", "glossary", "batch_size", *_OPTION_TYPES])
    given = {
        name: as_type(name, value, _OPTION_TYPES[name][0])
        for name, value in keywords.items()
        if name in _OPTION_TYPES and (value is not None or type(None) not in _OPTION_TYPES[name])
    }
    return _decoding_options(**given), as_count("batch_size", keywords.get("batch_size", DEFAULT_BATCH_SIZE))


def refuse_unknown(keywords: Iterable[str], known: Collection[str]) -> None:
    for name in keywords:
        if name not in known:
            raise UserError(f"there is no argument `{name}`; the options are {', '.join(known)}")


_decoding_options = lru_cache(DecodingOptions)


def _show(value: object) -> str:
    return "None" if value is None else f"{type(value).__name__} {reprlib.repr(value)}"
