"""gettext's PO catalogues."""

import gettext
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path

from babel import UnknownLocaleError
from babel.messages import Catalog
from babel.messages.plurals import get_plural
from babel.messages.pofile import PoFileError, read_po, unescape

from ...base.errors import UserError, require
from ...base.languages import Language, code_of_name, matching_codes
from ...files.lines import plain_lines

_DECLARATION = re.compile(r"Content-Type:[^\n]*charset=([\w.:-]+)", re.IGNORECASE)
_LINE = re.compile(r'|#.*|(?:msg\w+(?:\[\d+\])?\s+)?".*"', re.DOTALL)
_FORMULA = re.compile(r"\bplural\s*=([^;]*)")
# Arabic has the most plural forms, so any catalogue fits its six.
_ROOMIEST_LOCALE = "ar"
# The numbers whose forms translate a message's singular and plural. Two would give some languages' dual.
_SINGULAR_AND_PLURAL = 1, 3


def read_pairs(path: Path, langs: list[str], encoding: str | None, skipped: Counter[str]) -> Iterator[tuple[str, ...]]:
    """Give each finished entry's message and translation, in the order of `langs`. A plural gives two pairs."""
    catalog, header = _read_catalog(path, encoding)
    lang = _translated_language(path, header.get("language", ""), langs)
    order = 1 if lang == langs[1] else -1
    plural_forms = cache(lambda: _plural_forms(path, header.get("plural-forms", ""), lang))
    for message in catalog:
        if not message.id:
            continue
        if isinstance(message.id, str):
            pairs = [(message.id, str(message.string or ""))]
        else:
            forms = dict(enumerate(message.string or ()))
            pairs = [(text, forms.get(form, "")) for text, form in zip(message.id, plural_forms(), strict=True)]
        translated = [pair[::order] for pair in pairs if pair[1].strip()]
        if not translated:
            skipped["untranslated entries"] += 1
        elif message.fuzzy:
            skipped["fuzzy entries"] += 1
        else:
            yield from translated


def _read_catalog(path: Path, encoding: str | None) -> tuple[Catalog, dict[str, str]]:
    """Return the catalogue, and its header's fields by their names in lower case."""
    lines = list(plain_lines(path, encoding, _DECLARATION))
    for number, line in enumerate(lines, start=1):
        # Babel takes a line's last character for the closing quote, whatever it is.
        require(_LINE.fullmatch(line.strip()), f"{path}, line {number}: this is no line of a PO file; check its quotes")
    header = _take_header(lines)
    try:
        return read_po(lines, locale=_ROOMIEST_LOCALE, ignore_obsolete=True, abort_invalid=True), header
    except PoFileError as error:
        cause = str(error).rpartition(" on ")[0]
        raise UserError(f"{path}, line {error.lineno + 1}: this is not a PO file ({cause})") from None
    except (ValueError, IndexError):
        raise UserError(f"{path} is not a whole PO file: check it with msgfmt") from None


def _take_header(lines: list[str]) -> dict[str, str]:
    """Return the header's fields, and blank its lines: Babel refuses an unusual date, language or plural rule."""
    strings: list[str] = []
    for number, line in enumerate(map(str.strip, lines)):
        if strings and line.startswith("msg") and not line.startswith("msgstr"):
            break
        if line.startswith("msgstr") or (strings and line.startswith('"')):
            keyword, quote, rest = line.partition('"')
            strings.append(unescape(quote + rest))
            lines[number] = f'{keyword}""'
        elif line.startswith(("msg", '"')) and line.split() not in (["msgid", '""'], ['""']):
            break  # The first entry is a message, so there is no header.
    fields = (field.partition(":") for field in "".join(strings).splitlines())
    return {name.strip().lower(): value.strip() for name, _, value in fields}


def _plural_forms(path: Path, rule: str, lang: str) -> list[int]:
    """Return the places of a message's singular and plural among its translations."""
    found = _FORMULA.search(rule)
    formula = found[1] if found and found[1].strip() != "EXPRESSION" else _usual_formula(lang)
    try:
        return list(map(gettext.c2py(formula), _SINGULAR_AND_PLURAL))
    except (ValueError, SyntaxError, ArithmeticError):
        raise UserError(f"{path}: the header's Plural-Forms has no valid formula; check it with msgfmt") from None


def _usual_formula(lang: str) -> str:
    """Return a language's plural rule, for a header that is missing or is still the template's."""
    with suppress(UnknownLocaleError, ValueError):
        return get_plural(Language.of(lang).language).plural_expr
    return "n != 1"


def _translated_language(path: Path, stated: str, langs: list[str]) -> str:
    """Return the language of the `msgstr`. If the header does not say, it is that of -t, unless that is English."""
    if not stated:
        return langs[0] if Language.of(langs[1]).language == "en" else langs[1]
    found = matching_codes(code_of_name(stated, langs) or stated, tuple(langs))
    require(found, f"{path} holds translations into {stated}, not into {langs[0]} or {langs[1]}")
    return found[-1]
