"""HTML pages and fragments, and fragments with the inline tags of XML or XLIFF."""

from .fragments import read_fragments, with_declaration
from .page import read, visible_text
from .tokens import DECLARATION

__all__ = ["DECLARATION", "read", "read_fragments", "visible_text", "with_declaration"]
