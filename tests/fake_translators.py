"""Translators of a document's texts that need no model, for the tests of the markup formats."""

import os

from hypothesis import settings
from hypothesis import strategies as st

from laddernmt_fairseq.direction import Direction
from laddernmt_fairseq.documents.inline import Role

EN_DE = Direction("en", "de")
ROUNDS = int(os.environ.get("FUZZ", 0))
tried = settings(max_examples=ROUNDS or 60, derandomize=not ROUNDS, deadline=None, database=None)

SYNTAX = [
    "<",
    ">",
    "&",
    '"',
    "'",
    "]]>",
    "]]",
    "</p>",
    "<!--",
    "&#0;",
    "\\",
    "\0",
    "\x1b",
    "\r",
    "\n",
    "\ud800",
    "\uffff",
]
hostile_prose = st.lists(st.sampled_from([*SYNTAX, " a"]), min_size=1, max_size=5).map("".join)


def shown(text):
    """Spell a text with brackets for its pairs of codes, and any other code by its role."""
    brackets = {Role.START: "(", Role.END: ")"}
    return "".join(part if isinstance(part, str) else brackets.get(part.role, part.role.name) for part in text)


def shouted(document):
    """Write a document with its prose in capitals."""
    return document.write(
        [[part.upper() if isinstance(part, str) else part for part in text] for text in document.texts]
    )


def hostile(text, prose, random):
    """Put `prose` between all parts of a text, and shuffle the parts within each pair of codes."""
    levels = [[]]
    for part in text:
        role = None if isinstance(part, str) else part.role
        if role is Role.START:
            levels.append([[part]])
        elif role is Role.END:
            start, *inner = levels.pop()
            random.shuffle(inner)
            levels[-1].append([*start, prose, *(each for group in inner for each in group), part])
        else:
            levels[-1].append([part, prose])
    random.shuffle(levels[0])
    return [prose, *(each for group in levels[0] for each in group)]
