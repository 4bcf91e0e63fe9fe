"""What the tests of HTML, XML and XLIFF need besides rewriters.py."""

from hypothesis import strategies as st

from laddernmt_fairseq.documents.inline import Role
from tests.support import rewriters

SYNTAX = ["]]>", "]]", "</p>", "&#0;", "\x1b", "\ud800", "\uffff", *"<>&\"'"]


def shown(text):
    """Spell a text with brackets for its pairs of codes, and any other code by its role."""
    brackets = {Role.START: "(", Role.END: ")"}
    return "".join(part if isinstance(part, str) else brackets.get(part.role, part.role.name) for part in text)


def shouted(document):
    """Write a document with its prose in capitals."""
    return document.write(list(map(rewriters.shouted, document.texts)))


@st.composite
def hostile_translators(draw):
    """Draw a translator that shuffles a text, and adds markup's syntax and characters that XML forbids."""
    garble, ends = rewriters.hostile(draw(st.integers())), "".join(draw(st.lists(st.sampled_from(SYNTAX), max_size=4)))
    return lambda text: [ends, *garble(text), ends]
