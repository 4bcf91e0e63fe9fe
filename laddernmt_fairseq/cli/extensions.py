"""--user-dir: a user's own package of heads, loss terms, posteriors and presets."""

import argparse
from pathlib import Path

from ..base.errors import UserError

# The commands that build a model from a checkpoint or a preset.
COMMANDS = ("train", "average", "export", "translate", "serve", "info", "analyze")


def add_user_dir(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--user-dir", metavar="DIR", help="a Python package of your own, which extends the models")


def import_extension(user_dir: str) -> None:
    """Import a package as fairseq's --user-dir does. Only the command line names one, and never a checkpoint."""
    from fairseq.utils import import_user_module

    try:
        import_user_module(argparse.Namespace(user_dir=user_dir))
    except FileNotFoundError as error:
        if error.errno is None and not Path(user_dir).exists():
            raise UserError(f"--user-dir {user_dir}: no such folder") from None
        raise
