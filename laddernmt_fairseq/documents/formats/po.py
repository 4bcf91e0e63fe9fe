"""Catalogues and templates of gettext. Empty messages are filled and marked fuzzy, and all else stays as it is.

The file is scanned here because polib and Babel give no positions, and write all of a catalogue anew.
"""

import gettext
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import NamedTuple

from babel.messages.plurals import DEFAULT_PLURAL, PLURALS

from ...base.direction import Direction
from ...base.languages import Language, code_of_name, matching_codes
from ..document import Document, Malformed
from . import message
from .message import Syntax
from .splicing import Composite, Spliced, embedded, line_at, replacement

DECLARATION = re.compile(r'^msgid ""\s+msgstr (?:".*\n){0,40}?".*?charset=(?!CHARSET)([\w.:-]+)', re.M)
_STRING = re.compile(r'"([^"\\\n]*(?:\\.[^"\\\n]*)*)"')
_TOKEN = re.compile(
    rf"\s*(?:(?P<comment>#[^\r\n]*)|(?P<field>(?P<keyword>msgctxt|msgid_plural|msgid|msgstr(?:\[\d\d?\])?|domain)"
    rf"(?P<strings>(?:\s*{_STRING.pattern})+))|(?P<other>\S.*)|\Z)"
)
_ESCAPES = re.compile(r'(?P<bytes>(?:\\[0-7]{1,3}|\\x[0-9a-fA-F]{1,2})+)|\\(?P<letter>[abfnrtv"\\])|\\.')
_LETTERS = dict(zip('abfnrtv"\\', '\a\b\f\n\r\t\v"\\', strict=True))
_PRINTF = (
    r"%(?:\{\w+\}|(?:\d+\$|\([^()]{0,100}\)|<(?!PRI)\w+>)?[-+ #0']{0,5}(?:\d{1,9}|\*(?:\d+\$)?)?"
    r"(?:\.(?:\d+|\*(?:\d+\$)?)?)?(?:<PRI\w+>|(?:hh|ll|[hlLqjzZt])?[a-zA-Z@])|[<>'])"
)
_BRACES = r"\{(?:[^{}]|\{[^{}]*\})*\}"
_SYNTAXES = {
    **dict.fromkeys(("c", "objc", "php", "perl", "awk"), Syntax(_PRINTF, "%", positions=True)),
    **dict.fromkeys(("python", "javascript", "java-printf", "ruby", "lua", "tcl", "go", "elisp"), Syntax(_PRINTF, "%")),
    "gcc-internal": Syntax(_PRINTF, "%"),
    **dict.fromkeys(("python-brace", "csharp", "rust", "c++"), Syntax(_BRACES, "{}")),
    "java": Syntax(_BRACES, "'"),
}
_PLACEHOLDERS = Syntax(rf"%L?\d(?![\d$])|{_PRINTF.replace(' #0', '#0')}|{_BRACES}|\$\w+")
_ACCESS_KEY = re.compile(r"_[A-Z][a-z]|[A-Z][^_]* _[A-Za-z]|(?:[A-Z][^_]* )?[A-Z][a-z]*_[a-z]")


class _Field(NamedTuple):
    value: str
    start: int
    end: int


@dataclass
class _Entry:
    """A message. Its `flags` are the comment that starts with `#,`, or the empty place where that would stand."""

    flags: _Field
    fields: dict[str, _Field] = field(default_factory=dict)

    @property
    def forms(self) -> list[_Field]:
        return [found for keyword, found in self.fields.items() if keyword.startswith("msgstr")]

    @property
    def flag_names(self) -> list[str]:
        return re.findall(r"[^\s,#]+", self.flags.value)

    @property
    def next_keywords(self) -> list[str]:
        """The keywords that may come next. An empty one stands for the end of the entry."""
        if "msgid" not in self.fields:
            return ["msgid"] if self.fields else ["msgid", "msgctxt", ""]
        if "msgid_plural" in self.fields:
            return [f"msgstr[{len(self.forms)}]", *[""] * bool(self.forms)]
        return [""] if self.forms else ["msgstr", "msgid_plural"]


class _Plurals(NamedTuple):
    """A language's plural forms: how many there are, which serves n = 1, and whether that serves nothing else."""

    forms: int
    singular: int
    only_one: bool


def read(source: str, direction: Direction) -> Document:
    """Read a catalogue. Its header comes to name the target language, and that language's plural forms."""
    entries = list(_entries(source))
    header = next(
        (entry for entry in entries if not entry.fields["msgid"].value and "msgctxt" not in entry.fields), None
    )
    old = header.forms[0].value if header else ""
    is_template = not _names_target(source, header, direction)
    new = _completed(old, direction.target, is_template, any("msgid_plural" in entry.fields for entry in entries))
    plurals = _plurals(new) or _Plurals(2, 0, True)
    slots = [] if header or not entries else [replacement(0, 0, f'msgid ""\nmsgstr {_quoted(new)}\n\n')]
    for entry in entries:
        if entry is header and new != old:
            # A template's header is fuzzy until a language is filled in, and tools pass over such a catalogue.
            if is_template and entry.flag_names == ["fuzzy"]:
                slots.append(replacement(entry.flags.start, source.index("\n", entry.flags.end) + 1, ""))
            slots.append(replacement(entry.forms[0].start, entry.forms[0].end, f"msgstr {_quoted(new)}"))
        elif entry.fields["msgid"].value and not all(form.value for form in entry.forms):
            if "fuzzy" not in entry.flag_names:
                flags = f"#, fuzzy,{entry.flags.value[2:]}".rstrip(", ") if entry.flags.value else "#, fuzzy\n"
                slots.append(replacement(entry.flags.start, entry.flags.end, flags))
            filled = _filled(entry, plurals, direction)
            slots.append(embedded(entry.forms[0].start, entry.forms[-1].end, filled, always=True))
    return Spliced(source, slots)


def _entries(source: str) -> Iterator[_Entry]:
    entry, flags = None, None
    for found in _TOKEN.finditer(source):
        keyword, comment = found["keyword"], found["comment"]
        start = found.start(found.lastgroup) if found.lastgroup else found.start()
        if found["other"]:
            is_cut = found["other"].startswith(('"', "msg"))
            cause = "a string has a quote too few or too many" if is_cut else "this is no line of a gettext catalogue"
            raise Malformed(line_at(source, start), cause)
        if entry and keyword not in entry.next_keywords:
            if "" not in entry.next_keywords:
                raise Malformed(line_at(source, start), f"{entry.next_keywords[0]} is missing")
            yield entry
            entry = None
        if comment and comment.startswith("#~"):  # The flags so far were those of an obsolete entry.
            flags = None
        elif comment and comment.startswith("#,"):
            # Some tools write several lines of flags. gettext heeds the last.
            flags = _Field(comment, start, found.end())
        elif comment and comment.startswith("#|"):
            flags = flags or _Field("", start, start)
        elif keyword and keyword != "domain":
            if not entry:
                entry, flags = _Entry(flags or _Field("", start, start)), None
            if keyword not in entry.next_keywords:
                raise Malformed(line_at(source, start), f"{keyword} has no msgid before it")
            try:
                value = _ESCAPES.sub(_unescaped, "".join(_STRING.findall(found["strings"])))
            except ValueError as error:
                raise Malformed(line_at(source, start), str(error)) from None
            entry.fields[keyword] = _Field(value, start, found.end())


def _unescaped(found: re.Match[str]) -> str:
    if found["bytes"]:
        numbers = [int(code[1:], 16) if code[0] == "x" else int(code, 8) for code in found[0].split("\\")[1:]]
        return bytes(number % 256 for number in numbers).decode(errors="surrogateescape")
    if not found["letter"]:
        raise ValueError(f"{found[0]} is no escape that gettext knows")
    return _LETTERS[found["letter"]]


def _quoted(value: str) -> str:
    """Write a string as gettext does: on one line if it is short, or else in lines after an empty one."""
    letters = {character: letter for letter, character in _LETTERS.items()}

    def escape(found: re.Match[str]) -> str:
        return "\\" + letters.get(found[0], f"{ord(found[0]) % 256:03o}")

    lines = re.findall(r".{0,76}\n|.{1,76}\Z|.{0,75} |[^\n ]+[\n ]?", value)
    if len(lines) != 1 or len(value) > 68:
        lines.insert(0, "")
    return "\n".join('"' + re.sub(r'["\\\x00-\x1f\udc80-\udcff]', escape, line) + '"' for line in lines)


def _header_field(header: str, name: str) -> str:
    found = re.search(rf"^{name}:(.*)", header, re.M | re.I)
    return found[1].strip() if found else ""


def _names_target(source: str, header: _Entry | None, direction: Direction) -> bool:
    """Return whether the header names the target language. Refuse one that names another."""
    language = _header_field(header.forms[0].value, "Language") if header else ""
    if not header or language.upper() in ("", "LANGUAGE", "LL", "LL_CC"):
        return False
    if matching_codes(direction.target, (language, code_of_name(language, direction) or language)):
        return True
    start = max(header.forms[0].start, source.find("Language:", header.forms[0].start, header.forms[0].end))
    raise Malformed(
        line_at(source, start),
        f"this is the catalogue for {language}, but the translation is into {direction.target}. "
        "To use it as a template, empty its Language field",
    )


def _completed(header: str, target: str, is_template: bool, has_plurals: bool) -> str:
    """Return a header with the language, the encoding and the plural forms that the filled messages need."""
    changes = {}
    if is_template:
        changes["Language"] = target.replace("-", "_")
    if not re.search("charset=utf-8", header, re.I):
        changes["Content-Type"] = "text/plain; charset=UTF-8"
    if not _plurals(header) and (is_template or has_plurals or _header_field(header, "Plural-Forms")):
        language, _, region = Language.of(target)
        count, formula = PLURALS.get(f"{language}_{region}") or PLURALS.get(language, DEFAULT_PLURAL)
        changes["Plural-Forms"] = f"nplurals={count}; plural={formula};"
    for name, value in changes.items():
        header, found = re.subn(rf"(?im)^{name}:.*", f"{name}: {value}", header)
        if not found:
            header = f"{header.rstrip()}\n{name}: {value}\n".lstrip()
    return header


def _plurals(header: str) -> _Plurals | None:
    """Read the header's plural forms. Return None if it has none that are valid."""
    if found := re.match(r"nplurals=\s*(\d\d?)\s*;\s*plural=([^;]+)", _header_field(header, "Plural-Forms")):
        with suppress(ValueError, ZeroDivisionError):
            forms = list(map(gettext.c2py(found[2].strip()), range(1001)))
            if all(0 <= form < int(found[1]) for form in forms):
                return _Plurals(int(found[1]), forms[1], forms.count(forms[1]) == 1)
    return None


def _filled(entry: _Entry, plurals: _Plurals, direction: Direction) -> Document:
    """Return the entry's msgstr lines, with a translation in each that is empty."""
    names = (flag.removeprefix("possible-").removesuffix("-format") for flag in entry.flag_names)
    syntax = next((_SYNTAXES[name] for name in names if name in _SYNTAXES), message.UNKNOWN)
    singular = entry.fields["msgid"].value
    sources = {"msgstr": singular}
    if "msgid_plural" in entry.fields:
        plural = entry.fields["msgid_plural"].value
        sources = {f"msgstr[{form}]": plural for form in range(plurals.forms)}
        if plurals.forms > 1 and _serves(singular, plural, plurals.only_one, syntax):
            sources[f"msgstr[{plurals.singular}]"] = singular
    kept = {key: found.value for key, found in entry.fields.items() if key.startswith("msgstr") and found.value}
    wanted = list(dict.fromkeys(source for keyword, source in sources.items() if keyword not in kept))

    def join(translations: list[str]) -> str:
        translated = dict(zip(wanted, translations, strict=True))
        forms = {keyword: translated.get(source, "") for keyword, source in sources.items()} | kept
        return "\n".join(f"{keyword} {_quoted(value)}" for keyword, value in forms.items())

    return Composite([_message(source, direction, syntax) for source in wanted], join)


def _message(source: str, direction: Direction, syntax: Syntax) -> Document:
    """Read a message. GTK marks a label's access key with `_`, which the pipeline knows as `&`."""
    if len(source) > 80 or source.count("_") != 1 or "&" in source or not _ACCESS_KEY.match(source):
        return message.read(source, direction, syntax, wrapped=True)
    label = message.read(source.replace("_", "&"), direction, syntax)
    return Composite([label], lambda written: re.sub(r"&(?=\w)(?!\w+;)", "_", written[0]))


def _serves(singular: str, plural: str, only_one: bool, syntax: Syntax) -> bool:
    """Return whether the singular can fill the form for n = 1. "One dog" cannot if that form is also for 21."""
    known = syntax != message.UNKNOWN
    given, needed = (
        [found[0] for found in message.directives(text, syntax if known else _PLACEHOLDERS)]
        for text in (singular, plural)
    )
    if not only_one and Counter(needed) - Counter(given):
        return False
    if not known:
        return True
    # The program passes the plural's arguments. C may leave out the last ones, and any language those with names.
    given_in_turn, in_turn = (list(filter(message.takes_next_argument, found)) for found in (given, needed))
    return set(given) <= set(needed) and given_in_turn == in_turn[: len(given_in_turn) if syntax.positions else None]
