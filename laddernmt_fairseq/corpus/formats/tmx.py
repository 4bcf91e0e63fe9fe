"""Translation memories in TMX."""

import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from xml.etree.ElementTree import Element

from ...base.errors import require
from ...base.languages import matching_codes
from ...files.xml_units import read_units

_LANG = "{http://www.w3.org/XML/1998/namespace}lang"
# These hold the original document's markup, not text. The paired ones may stand inside a word.
_PAIRED_CODES, _LONE_CODES = {"bpt", "ept", "it"}, {"ph", "ut", "x"}
# A lone code leaves this, which no XML holds. Between two words it was mostly a line break or a tab.
_GAP = "\0"
_GAP_BETWEEN_WORDS = re.compile(rf"(?<=[\w.,:;!?]){_GAP}+(?=\w)")


def read_pairs(path: Path, langs: list[str], encoding: str | None, skipped: Counter[str]) -> Iterator[tuple[str, ...]]:
    """Give the two languages of each unit that has both, without inline markup."""
    for number, unit in enumerate(read_units(path, encoding, "tu"), start=1):
        # TMX 1.1 has `lang`. Of two variants in one language, the first counts.
        segments = {tuv.get(_LANG) or tuv.get("lang", ""): tuv.find("seg") for tuv in reversed(unit.findall("tuv"))}
        codes = tuple(sorted(segments))
        first, second = (matching_codes(lang, codes) for lang in langs)
        if not (first and second) or first == second:
            skipped[f"units with only {', '.join(codes) or 'no language'}"] += 1
            continue
        for lang, found in zip(langs, (first, second), strict=True):
            require(len(found) == 1, f"{path}, unit {number}: {lang} may be {' or '.join(found)}; name one in -s or -t")
        yield _text(segments[first[0]]), _text(segments[second[0]])


def _text(segment: Element | None) -> str:
    if segment is None or len(segment) == 0:
        return "" if segment is None else segment.text or ""
    for code in list(segment.iter()):
        if code.tag in _PAIRED_CODES | _LONE_CODES:
            code.text, code[:] = _GAP * (code.tag in _LONE_CODES), []
    return _GAP_BETWEEN_WORDS.sub(" ", "".join(segment.itertext())).replace(_GAP, "")
