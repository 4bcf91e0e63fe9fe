"""Keeping `user_dir="laddernmt_fairseq"` working in a program that has already imported this package."""

import importlib
import os


class PackagePath(list[str]):
    """The package's `__path__`.

    For a package that is already imported, fairseq only asks whether its --user-dir is in this list, as a string, and
    then registers nothing. So this answers for any spelling of the folder, and registers the plugin when asked.
    """

    def __contains__(self, folder: object) -> bool:
        is_ours = isinstance(folder, str) and os.path.realpath(folder) in map(os.path.realpath, self)
        if is_ours:
            importlib.import_module(".extend", __package__)
        return is_ours
