"""Checking the arguments of `Translator`'s methods. Each `as_...` converts a value, or refuses it by name."""

import os
import reprlib
from collections import deque
from collections.abc import Collection, Iterable, Mapping
from dataclasses import fields
from functools import lru_cache
from numbers import Integral, Real
from pathlib import Path
from typing import Any, get_args

from ..base.errors import UserError
from ..decoding.options import DecodingOptions, OptionError, require_option
from ..documents.formats import ENDINGS
from ..documents.glossary import Glossary
from ..documents.model import Request
from ..subwords.codec import Side
from ..subwords.stock import StockFlags
from .text_model import DEFAULT_BATCH_SIZE, Decoding

# The types that each decoding option may have, the main one first.
_OPTION_TYPES: dict[str, Any] = {field.name: get_args(field.type) or [field.type] for field in fields(DecodingOptions)}
_KEYWORDS = ["format", "split", "protect", "glossary", "batch_size", *_OPTION_TYPES]
_STOCK_FILES = "bpe_codes", "sentencepiece_model"
_DEFAULT_REQUEST = Request(Decoding())
_decoding_options = lru_cache(DecodingOptions)
_KEPT_GLOSSARIES = 8
_built_glossaries = deque[tuple[dict[str, str], Glossary]](maxlen=_KEPT_GLOSSARIES)
_TYPE_NAMES = {int: "a whole number", float: "a number", bool: "True or False"}


def as_lines(lines: Iterable[str]) -> list[str]:
    if isinstance(lines, (str, bytes)) or not isinstance(lines, (list, Iterable)):
        given = "one string" if isinstance(lines, str) else _describe(lines)
        raise UserError(f"`lines` must be a list of lines, not {given}")
    lines = list(lines)
    for row, line in enumerate(lines):
        if not isinstance(line, str):
            raise UserError(f"`lines[{row}]` must be a string, not {_describe(line)}")
    return lines


def as_path(name: str, value: object) -> Path:
    if not isinstance(value, str | os.PathLike):
        raise OptionError(f"`{name}` must be a path, not {_describe(value)}")
    return Path(value)


def as_count(name: str, value: object) -> int:
    if (count := as_type(name, value, int)) < 1:
        raise OptionError(f"`{name}` must be at least 1, not {count}")
    return count


def as_type(name: str, value: Any, kind: type) -> Any:
    """Check that a value is a bool, an int or a float, as `kind` says, and convert it. NumPy's types count too."""
    fits = value in (False, True) if kind is bool else isinstance(value, Integral if kind is int else Real)
    if not fits:
        raise OptionError(f"`{name}` must be {_TYPE_NAMES[kind]}, not {_describe(value)}")
    return kind(value)


def as_format(value: object) -> str:
    if not (isinstance(value, str) and value in ENDINGS):
        raise OptionError(f"`format` must be one of {', '.join(ENDINGS)}, not {_describe(value)}")
    return value


def as_stock_flags(keywords: Mapping[str, Any]) -> StockFlags:
    """Check the keyword arguments of `load` that are fairseq's flags for a tokeniser."""
    paths = {name: as_path(name, keywords[name]).absolute() for name in _STOCK_FILES if keywords.get(name)}
    return StockFlags(**{**keywords, **paths})


def with_stock_defaults(keywords: Mapping[str, Any], source: Side) -> dict[str, Any]:
    """Return the options of a call to a model whose data is from `fairseq-preprocess`.

    As in fairseq, its plain lines go to it whole and unaltered. Text that is tokenised already always does.
    """
    is_plain = keywords.get("format", "text") == "text" and keywords.get("glossary") is None
    if source.reads_raw_text:
        return {"split": not is_plain, "protect": not is_plain, **keywords}
    require_option(
        is_plain,
        "this model reads tokenised text, so it takes no `glossary`, and no `format` but text. "
        "For raw text, give its run --tokenizer moses or --sentencepiece-model",
    )
    return {**keywords, "split": False, "protect": False}


def as_request(keywords: Mapping[str, Any], langs: tuple[str, str], source_lang: str) -> Request:
    """Check the keyword arguments of a call to translate, and return them as a `Request`."""
    if not keywords:
        return _DEFAULT_REQUEST
    refuse_unknown(keywords, _KEYWORDS)
    given = {
        name: as_type(name, value, _OPTION_TYPES[name][0])
        for name, value in keywords.items()
        if name in _OPTION_TYPES and (value is not None or type(None) not in _OPTION_TYPES[name])
    }
    return Request(
        Decoding(_decoding_options(**given), as_count("batch_size", keywords.get("batch_size", DEFAULT_BATCH_SIZE))),
        format=as_format(keywords.get("format", "text")),
        split=as_type("split", keywords.get("split", True), bool),
        protect=as_type("protect", keywords.get("protect", True), bool),
        glossary=_as_glossary(keywords.get("glossary"), langs, source_lang),
    )


def _as_glossary(value: object, langs: tuple[str, str], source_lang: str) -> Glossary | None:
    if value is None or isinstance(value, Glossary):
        return value
    if isinstance(value, Mapping):
        # Reuse a glossary with equal terms. Comparing is far quicker than building, and notices an edited mapping.
        if built := next((glossary for terms, glossary in list(_built_glossaries) if terms == value), None):
            return built
        if all(isinstance(text, str) for pair in value.items() for text in pair):
            _built_glossaries.appendleft((dict(value), built := Glossary(value.items())))
            return built
    if not isinstance(value, str | os.PathLike):
        raise OptionError(f"`glossary` must be a path, or a mapping of strings to strings, not {_describe(value)}")
    path = Path(value)
    if not path.is_file():
        return Glossary.read(path, langs, source_lang)
    return _read_glossary(path.absolute(), langs, source_lang, (path.stat().st_mtime_ns, path.stat().st_size))


@lru_cache(_KEPT_GLOSSARIES)
def _read_glossary(path: Path, langs: tuple[str, str], source_lang: str, version: object) -> Glossary:
    """Read a glossary file. `version` is only part of the cache's key, so that a changed file is read again."""
    return Glossary.read(path, langs, source_lang)


def refuse_unknown(keywords: Iterable[str], known: Collection[str]) -> None:
    for name in keywords:
        if name not in known:
            raise UserError(f"there is no argument `{name}`; the options are {', '.join(known)}")


def _describe(value: object) -> str:
    return "None" if value is None else f"{type(value).__name__} {reprlib.repr(value)}"
