"""LadderNMT for fairseq. Importing the package loads neither torch nor fairseq."""

import importlib
import os

from .base.errors import UserError
from .base.release import __version__
from .documents.pipeline import Translation
from .inference.translator import Translator

__all__ = ["Translation", "Translator", "UserError", "__version__"]


class _PackagePath(list[str]):
    """The package's `__path__`, which keeps `user_dir="laddernmt_fairseq"` working once the package is imported.

    For a package that is already imported, fairseq only asks whether its --user-dir is in this list, as a string, and
    then registers nothing. So this answers for any spelling of the folder, and registers the plugin when asked.
    """

    def __contains__(self, folder: object) -> bool:
        is_ours = isinstance(folder, str) and os.path.realpath(folder) in map(os.path.realpath, self)
        if is_ours:
            importlib.import_module(".extend", __name__)
        return is_ours


__path__ = _PackagePath(__path__)
