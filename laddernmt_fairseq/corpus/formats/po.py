"""gettext's PO catalogues."""

import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from babel.messages import Catalog
from babel.messages.pofile import PoFileError, read_po

from ...errors import UserError, require
from ...text.languages import Language, code_of_name, matching_codes
from ...text.lines import plain_lines

_DECLARATION = re.compile(r"Content-Type:[^\n]*charset=([\w.:-]+)", re.IGNORECASE)
_LINE = re.compile(r'|#.*|(?:msg\w+(?:\[\d+\])?\s+)?".*"', re.DOTALL)
_LANGUAGE = re.compile(r'"Language: *([^\\"]*)')
# Babel refuses a header whose date, language or plural rule is unusual, and none of them matters here.
_HEADER_FIELD = re.compile(r'\s*"(?:POT-Creation-Date|PO-Revision-Date|Language|Content-Type|Plural-Forms):')
# Arabic has the most plural forms, so any catalogue fits its six. They are for 0, 1, 2, few, many and the rest.
_ROOMIEST_LOCALE = "ar"


def read_pairs(path: Path, langs: list[str], encoding: str | None, skipped: Counter[str]) -> Iterator[tuple[str, ...]]:
    """Give each finished entry's message and translation, in the order of `langs`. A plural gives two pairs."""
    catalog, stated = _read_catalog(path, encoding)
    order = 1 if _translated_language(path, stated, langs) == langs[1] else -1
    for message in catalog:
        if not message.id:
            continue
        if isinstance(message.id, str):
            pairs = [(message.id, str(message.string or ""))]
        else:
            forms = list(message.string or ())
            pairs = list(zip(message.id, forms[1:4:2] if forms[-1] else forms[:2], strict=True))
        translated = [pair[::order] for pair in pairs if pair[1].strip()]
        if not translated:
            skipped["untranslated entries"] += 1
        elif message.fuzzy:
            skipped["fuzzy entries"] += 1
        else:
            yield from translated


def _read_catalog(path: Path, encoding: str | None) -> tuple[Catalog, str]:
    """Return the catalogue, and the language that its header states."""
    lines, stated = list(plain_lines(path, encoding, _DECLARATION)), ""
    for number, line in enumerate(lines, start=1):
        # Babel takes a line's last character for the closing quote, whatever it is.
        require(_LINE.fullmatch(line.strip()), f"{path}, line {number}: this is no line of a PO file; check its quotes")
    for number, line in enumerate(lines):
        if line.startswith("msgid") and line.strip() != 'msgid ""':
            break
        if _HEADER_FIELD.match(line):
            language = _LANGUAGE.search(line)
            stated, lines[number] = language[1].strip() if language else stated, '""'
    try:
        return read_po(lines, locale=_ROOMIEST_LOCALE, ignore_obsolete=True, abort_invalid=True), stated
    except PoFileError as error:
        cause = str(error).rpartition(" on ")[0]
        raise UserError(f"{path}, line {error.lineno + 1}: this is not a PO file ({cause})") from None
    except (ValueError, IndexError):
        raise UserError(f"{path} is not a whole PO file: check it with msgfmt") from None


def _translated_language(path: Path, stated: str, langs: list[str]) -> str:
    """Return the language of the `msgstr`. If the header does not say, it is that of -t, unless that is English."""
    if not stated:
        return langs[0] if Language.of(langs[1]).language == "en" else langs[1]
    found = matching_codes(code_of_name(stated, langs) or stated, tuple(langs))
    require(found, f"{path} holds translations into {stated}, not into {langs[0]} or {langs[1]}")
    return found[-1]
