"""The XML of WMT's test sets since 2021: one file holds the source, the references and perhaps systems' outputs."""

import logging
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from xml.etree.ElementTree import Element

from ..base.errors import require
from ..base.languages import matching_codes
from .xml_units import read_units

logger = logging.getLogger(__name__)

ROOT = "dataset"


def read_side(path: Path, encoding: str | None, side: str, limit: int) -> Iterator[str]:
    """Yield the segments of each document's <src>, or of its first <ref>, or of its one <hyp>."""
    found = most = 0
    for document in _documents(path, encoding):
        versions = document.findall(side)
        require(versions, f"{path}: the document {document.get('id')} has no <{side}>")
        require(side != "hyp" or len(versions) == 1, f"{path} holds several systems' <hyp>: give one system's")
        found, most = found + 1, max(most, len(versions))
        for segment in _segments(versions[0]):
            require(len(segment) <= limit, f"{path}: a <seg> of {document.get('id')} has over {limit:,} characters")
            yield segment
    require(found, f"{path} holds no <doc>, so it is no test set of WMT's")
    if most > 1:
        logger.warning("%s has %d <%s> for a document; only the first is read.", path, most, side)


def read_pairs(path: Path, langs: list[str], encoding: str | None, skipped: Counter[str]) -> Iterator[tuple[str, ...]]:
    """Pair each source segment with that of the first reference in the other language."""
    for document in _documents(path, encoding):
        versions = [*document.findall("src"), *document.findall("ref")]
        codes = tuple(version.get("lang", "") for version in versions)
        places = [[codes.index(code) for code in matching_codes(lang, codes)] for lang in langs]
        if not all(places) or places[0][0] == places[1][0]:
            skipped[f"documents in {' and '.join(dict.fromkeys(codes))}"] += 1
            continue
        first, second = (_segments(versions[found[0]]) for found in places)
        require(len(first) == len(second), f"{path}: the sides of the document {document.get('id')} differ in length")
        yield from zip(first, second, strict=True)


def _documents(path: Path, encoding: str | None) -> Iterator[Element]:
    """Yield each <doc> but those of test suites, which have no reference and are not scored."""
    return (document for document in read_units(path, encoding, "doc") if "testsuite" not in document.attrib)


def _segments(version: Element) -> list[str]:
    return ["".join(segment.itertext()).strip().replace("\n", " ") for segment in version.iter("seg")]
