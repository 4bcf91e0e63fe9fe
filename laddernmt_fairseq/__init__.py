"""LadderNMT for fairseq. Importing the package loads neither torch nor fairseq."""

from .errors import UserError
from .inference.translator import Translator

__all__ = ["Translator", "UserError"]
__version__ = "0.1.0"
