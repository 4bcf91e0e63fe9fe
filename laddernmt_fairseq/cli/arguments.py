"""Arguments that several commands share."""

import argparse
from pathlib import Path
from typing import Any

from ..decoding.options import DEFAULT_LENPEN


class Once(argparse.Action):
    """Store a flag's value, and refuse a second one, which would silently replace it."""

    def __call__(self, parser: argparse.ArgumentParser, args: argparse.Namespace, value: Any, flag: Any = None) -> None:
        given = vars(args).setdefault("given_once", {})
        if given.setdefault(self.dest, value) != value:
            raise argparse.ArgumentError(self, f"takes one value, but got {given[self.dest]} and {value}")
        setattr(args, self.dest, value)


def positive_int(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"must be a whole number of at least 1, not {text}")
    return int(text)


def language_and_file(text: str) -> tuple[str, Path]:
    lang, _, path = text.partition("=")
    if not (lang and path):
        raise argparse.ArgumentTypeError(f"must be LANG=FILE, such as de=news.de, not {text}")
    return lang, Path(path).expanduser()


def add_encoding(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--encoding", action=Once, default="utf-8", metavar="NAME", help="of the input text (default: utf-8)"
    )


def add_lenpen(parser: argparse._ActionsContainer) -> None:
    meaning = "beam search's length penalty: more gives longer output (default: 1)"
    parser.add_argument("--lenpen", type=float, default=DEFAULT_LENPEN, metavar="X", help=meaning)


def add_threads(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--threads", type=positive_int, metavar="N", help="default: one for each core")
