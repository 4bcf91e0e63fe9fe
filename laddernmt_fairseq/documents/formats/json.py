"""String tables in JSON, such as those of i18next, Chrome's extensions and Flutter. Only string values change."""

import json
import re
from collections.abc import Iterator
from functools import partial

from ...base.direction import Direction
from ..document import Document, Malformed
from . import message
from .splicing import Spliced, embedded, line_at, replacement

MAX_DEPTH = 200
_TOKEN = re.compile(r'(?P<string>"[^"\\]*(?:\\.[^"\\]*)*")(?P<colon>\s*:)?|[\[\]{}]')
_ESCAPE = re.compile(r"\\(?:u[0-9a-fA-F]{4}|.)")
# Chrome, Docusaurus and FormatJS keep each message in an object, with notes for its translator.
_MESSAGE_KEYS = {"message", "defaultMessage"}
_NOTE_KEYS = {"description", "placeholders", "meaning", "context", "comment", "id"}
# Flutter's and MediaWiki's metadata, and the usual stand-ins for comments.
_METADATA_KEY = re.compile(r"@@?[\w.-]+|\$schema|\$?_*comment_+|[$_]+comment\w*|//.*")
# Under these keys, a word in small letters is a name for the program.
_TECHNICAL_KEY = re.compile(
    r"(?:.*[_.-]|.*[a-z](?=[A-Z]))?"
    r"(?i:id|key|slug|type|icon|class|classname|colou?r|variant|lang|locale|dir|href|src|url|path|route)"
)
_NOT_PROSE = re.compile(
    r"[a-z][\w+.-]*:[^\s{<%]\S*|[./~#]\S*(?<![.…])"  # An address, a path, or a colour.
    r"|(?=[\w./-]*(?:[\d_]|\w\.\w\w|[a-z]-?[A-Z]|[a-z]/\w+/|[a-z]-[a-z]+-))(?![A-Z][a-z]+-)[\w./-]*\w"  # An id.
    r"|(?:rgb|hsl)a?\([^()]*\)|true|false|null"
    r"|(?=.*(?:YY|yy|MM|mm))(?:\b(?:Do|([YyMDdEHhmsaA])\1*)\b|\W)+",  # The pattern of a date.
    re.ASCII,
)


def read(source: str, direction: Direction) -> Document:
    """Read a table. Ids, addresses, colours and notes for translators are not translated."""
    try:
        has_notes = _has_notes(json.loads(source, parse_int=str))
    except json.JSONDecodeError as error:
        raise Malformed(error.lineno, f"this is not JSON: {error.msg.removesuffix(' at').lower()}") from None
    except RecursionError:
        has_notes = False  # The search for its values refuses it, and knows the line.
    only_ascii = source.isascii() and not all(_decoded(escape).isascii() for escape in _escapes(source))
    slots = []
    for keys, found in _values(source):
        value, key = json.loads(found[0]), keys[-1] if keys else ""
        if keys == ["@@locale"]:
            slots.append(replacement(*found.span(), json.dumps(direction.target.replace("-", "_"))))
        elif (not has_notes or (len(keys) == 2 and key in _MESSAGE_KEYS)) and _is_prose(keys, value):
            quote = partial(_quoted, like=found[0], only_ascii=only_ascii)
            slots.append(embedded(*found.span(), message.read(value, direction), quote))
    return Spliced(source, slots)


def _has_notes(table: object) -> bool:
    entries = [entry for key, entry in table.items() if key[:1] not in "@$"] if isinstance(table, dict) else []
    return bool(entries) and all(
        isinstance(entry, dict) and entry.keys() & _MESSAGE_KEYS and entry.keys() <= _MESSAGE_KEYS | _NOTE_KEYS
        for entry in entries
    )


def _values(source: str) -> Iterator[tuple[list[str], re.Match[str]]]:
    """Find each string value, with the keys that lead to it. An array repeats its own key."""
    keys: list[str] = []
    for found in _TOKEN.finditer(source):
        if found["colon"]:
            keys[-1] = json.loads(found["string"])
        elif found["string"]:
            yield keys, found
        elif found[0] in "]}":
            keys.pop()
        elif len(keys) < MAX_DEPTH:
            keys.append(keys[-1] if keys else "")
        else:
            raise Malformed(line_at(source, found.start()), f"objects and arrays nest more than {MAX_DEPTH} deep")


def _is_prose(keys: list[str], value: str) -> bool:
    if any(map(_METADATA_KEY.fullmatch, keys)) or _NOT_PROSE.fullmatch(value[:200]):
        return False
    return not (keys and re.fullmatch("[a-z-]+", value) and _TECHNICAL_KEY.fullmatch(keys[-1]) and value != keys[-1])


def _escapes(raw: str) -> set[str]:
    return set(_ESCAPE.findall(raw))


def _decoded(escape: str) -> str:
    return json.loads(f'"{escape}"')


def _quoted(value: str, like: str, only_ascii: bool) -> str:
    """Write a string with the escapes that its source has, such as `\\/`, and those that JSON and UTF-8 need."""
    spelling = {_decoded(escape): escape for escape in _escapes(like)}

    def escape(found: re.Match[str]) -> str:
        needed = only_ascii or "\ud800" <= found[0] <= "\udfff"
        return spelling.get(found[0]) or json.dumps(found[0], ensure_ascii=needed)[1:-1]

    return '"' + re.sub("[^A-Za-z0-9 ]", escape, value) + '"'
