"""What an element passes on to its content: whether it is translated, its language, and whether its spaces count."""

import re
from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import NamedTuple

from ....base.direction import Direction
from ....base.languages import Language, closest_code, is_one_language
from ...inline import Role
from ..splicing import Slot
from .items import Item, set_attribute

_LANGUAGE_ATTRIBUTES = "xml:lang", "lang"
# The codes for "undetermined" and "several" say nothing about a text.
_LANGUAGE = re.compile(r"(?!und\b|mul\b)[a-z]{2,3}(?:[-_@][a-z\d]{1,8}){0,5}", re.I)
_KEEPS_SPACE = re.compile(r"white-space\s*:\s*(?:pre|break-spaces)", re.I)
_ANSWERS = {"yes": True, "true": True, "no": False, "false": False}


def is_language(code: str) -> bool:
    return bool(_LANGUAGE.fullmatch(code))


@lru_cache(256)
def is_source(code: str, direction: Direction) -> bool:
    """Return whether a file's language code stands for the source language, as `en-GB` does for `en`."""
    return closest_code(code, direction) == direction.source


@lru_cache(256)
def are_languages(direction: Direction) -> bool:
    """Return whether a model's codes can be held against a file's, which they cannot if they are `src` and `tgt`."""
    return all(is_one_language(code) and code not in ("src", "tgt", "trg") for code in direction)


def language_tag(code: str) -> str:
    """Return a model's language code as BCP 47 writes it: `pt-BR` for `pt_br`."""
    return "-".join(filter(None, Language.of(code)))


def stated_translate(tag: Item) -> bool | None:
    """Return what a tag says about translating it, in the words of HTML, ITS, Android or XLIFF."""
    if tag.get("mtype") == "protected" or "notranslate" in tag.get("class").lower().split():
        return False
    for name, attribute in tag.attributes.items():
        if name.rpartition(":")[2] in ("translate", "translatable"):
            return _ANSWERS.get(attribute.value.lower() or "yes")
    return None


class _Scope(NamedTuple):
    wanted: bool = True
    foreign: bool = False


@dataclass
class Scopes:
    """Settles which items are translated. It takes each that has been through `nest`, in order."""

    direction: Direction
    verbatim: Container[str]  # The elements whose content is code, unless they ask to be translated.
    roots: Container[Item]  # The user knows the source language better than these do: templates leave them wrong.
    # The translated tags whose own attributes may be too.
    tags: list[Item] = field(default_factory=list)

    def settle(self, items: Sequence[Item]) -> None:
        scopes: dict[Item | None, _Scope] = {None: _Scope()}
        overruled = set()
        for item in items:
            wanted, foreign = scopes[item.parent]
            item.keeps_space |= bool(item.parent and item.parent.keeps_space)
            stated = None
            if item.attributes or item in self.roots:
                stated = stated_translate(item)
                wanted = wanted if stated is None else stated
                if language := self.language(item).lower():
                    if item in self.roots:
                        overruled.add(language)
                    foreign = not (language in overruled or is_source(language, self.direction))
                if space := item.get("xml:space"):
                    item.keeps_space = space == "preserve"
                item.keeps_space |= bool(_KEEPS_SPACE.search(item.get("style")))
                if wanted and not foreign:
                    self.tags.append(item)
            if item.name in self.verbatim and not stated:
                wanted = False
            item.translated = wanted and not foreign
            if item.role in (Role.START, Role.OPENING):
                scopes[item] = _Scope(wanted, foreign)
                # It is no part of a sentence with the untranslated text round it.
                item.block |= item.translated and bool(item.parent and not item.parent.translated)

    def language(self, tag: Item) -> str:
        """Return the language that a tag states, if any."""
        code = next(filter(is_language, map(tag.get, _LANGUAGE_ATTRIBUTES)), "")
        return code if code and are_languages(self.direction) else ""

    def relabel(self, source: str) -> Iterator[Slot]:
        """Give the slots that name the target language where a translated element named the source."""
        for tag in self.tags:
            for name in _LANGUAGE_ATTRIBUTES:
                if tag.translated and is_language(tag.get(name)) and self.language(tag):
                    yield set_attribute(source, tag, name, language_tag(self.direction.target))
