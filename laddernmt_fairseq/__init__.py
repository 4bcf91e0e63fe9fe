"""LadderNMT for fairseq. Importing the package loads neither torch nor fairseq."""

from .documents.pipeline import Translation
from .errors import UserError
from .inference.translator import Translator
from .user_dir import PackagePath

__all__ = ["Translation", "Translator", "UserError"]
__version__ = "0.1.0"
__path__ = PackagePath(__path__)
