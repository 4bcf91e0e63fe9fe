"""Translators that need no model, for the tests of file formats. FUZZ=N tries N new examples for each property."""

import random

from hypothesis import settings

from laddernmt_fairseq.base.direction import Direction
from laddernmt_fairseq.documents.inline import Role, written
from tests.support import strategies

EN_DE = Direction("en", "de")
tried = settings(strategies.tried, max_examples=strategies.FUZZ or 60)
SYNTAX = [
    *"*_`~[]()<>#|\\!&\"'$%{}-+=:. \n\r\t\0\x04é犬",
    *("**", "\n\n", "-->", "<b>", "</i>", "&amp;", "{\\an8}", "%s", "{0}", "1. ", "- ", "# ", "[^1]", "[x] ", "---"),
    *("[a](b)", "[ref]", "```", "<!--", "    ", "word", "two words", "http://a.org/*b*"),
]


def rewrite(module, source, translate, direction=EN_DE):
    document = module.read(source, direction)
    return document.write([translate(text) for text in document.texts])


def texts(module, source):
    """Return the texts that a file gives up, with each code in ⟦brackets⟧."""
    return [
        written(part if isinstance(part, str) else f"⟦{part.raw}⟧" for part in text)
        for text in module.read(source, EN_DE).texts
    ]


def replacing(old, new):
    return lambda text: [part.replace(old, new) if isinstance(part, str) else part for part in text]


def shouted(text):
    return [part.upper() if isinstance(part, str) else part for part in text]


def backwards(text):
    return _flat(_tree(text)[::-1])


def hostile(seed):
    """Return a translator that shuffles what each pair of codes holds, and adds syntax of every format to the prose."""
    chance = random.Random(seed)

    def garbled(nodes):
        result = []
        for node in chance.sample(nodes, len(nodes)):
            if isinstance(node, list):
                result.append([node[0], *garbled(node[1:-1]), node[-1]])
            elif isinstance(node, str):
                pieces = [node, *chance.choices(SYNTAX, k=chance.randrange(4))]
                result.append("".join(chance.sample(pieces, len(pieces))))
            else:
                result.append(node)
        return result

    return lambda text: _flat(garbled(_tree(text)))


def _tree(text):
    stack = [[]]
    for part in text:
        role = getattr(part, "role", None)
        if role is Role.START:
            stack.append([])
        stack[-1].append(part)
        if role is Role.END:
            pair = stack.pop()
            stack[-1].append(pair)
    [nodes] = stack
    return nodes


def _flat(nodes):
    return [part for node in nodes for part in (_flat(node) if isinstance(node, list) else [node])]
