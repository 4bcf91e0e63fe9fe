"""The `laddernmt` command. Each module here has `add_arguments` and `run`, and imports heavy code late."""

import argparse
import logging
import os
import sys
from importlib import import_module
from typing import Any, NoReturn

from ..base.errors import UserError
from ..base.installation import explain_missing
from ..base.release import __version__
from . import extensions
from .outputs import require_harmless_outputs

# Each is the module of its name. --help lists them in this order.
COMMANDS = (
    *("demo", "convert", "prepare", "train", "distill", "average", "export"),
    *("translate", "serve", "info", "score", "analyze", "heatmap", "benchmark"),
)


class _StoreOnce(argparse.Action):
    """Store a flag's value, and refuse another one, which would silently replace it."""

    given = False

    def __call__(self, parser: argparse.ArgumentParser, args: argparse.Namespace, value: Any, flag: Any = None) -> None:
        if self.given and (earlier := getattr(args, self.dest)) != value:
            raise argparse.ArgumentError(self, f"may be given only once, but got {earlier} and then {value}")
        self.given = True
        setattr(args, self.dest, value)


class _Parser(argparse.ArgumentParser):
    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self.register("action", None, _StoreOnce)  # For every argument that names no other action.

    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: error: {message} (see --help)\n")


def _parse(argv: list[str] | None) -> argparse.Namespace:
    parser = _Parser(prog="laddernmt", description="Fast two-way translation with LadderNMT.")
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(dest="command", required=True)
    for name in COMMANDS:
        module = import_module(f".{name}", __name__)
        command = commands.add_parser(name, help=module.__doc__, description=module.__doc__, allow_abbrev=False)
        module.add_arguments(command)
        if name in extensions.COMMANDS:
            extensions.add_user_dir(command)
        command.set_defaults(run=module.run, user_dir=None)
    args, args_left = parser.parse_known_args(argv)
    if args_left and args.command != "train":
        parser.error(f"unrecognized arguments: {' '.join(args_left)}")
    args.fairseq_flags = args_left
    return args


def _log_to_stderr() -> None:
    # With a root handler in place, importing fairseq does not send its own log to standard output.
    logging.basicConfig(level=logging.WARNING, format="%(message)s", stream=sys.stderr)
    logging.getLogger("laddernmt_fairseq").setLevel(logging.INFO)


def _drop_output() -> None:
    """Point standard output at the null device, so that Python's flush at exit raises no second error."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def main(argv: list[str] | None = None) -> None:
    args = _parse(argv)
    _log_to_stderr()
    try:
        require_harmless_outputs(args)
        if args.user_dir:
            extensions.import_extension(args.user_dir)
        args.run(args)
        sys.stdout.flush()
    except BrokenPipeError:
        _drop_output()  # The reader has gone, as after `| head`.
        sys.exit(141)
    except ModuleNotFoundError as error:
        sys.exit(f"laddernmt {args.command}: error: {explain_missing(error)}")
    except (UserError, OSError) as error:
        try:
            sys.stdout.flush()
        except OSError:
            _drop_output()
        sys.exit(f"laddernmt {args.command}: error: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
