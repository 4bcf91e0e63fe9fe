"""Say what a data folder, a run or an export is, and what made it."""

import argparse
import json
import textwrap
from pathlib import Path
from typing import Any

from ..info.facts import describe

_LABEL_WIDTH, _TEXT_WIDTH = 14, 86
# Stands for the spaces within an entry, so that lines break only between entries.
_GLUE = "\N{NO-BREAK SPACE}"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", type=Path, metavar="DATA|RUN|MODEL", help="or a checkpoint, or an average")
    parser.add_argument("--json", action="store_true", help="print one JSON object, with null for what is not recorded")


def run(args: argparse.Namespace) -> None:
    facts = describe(args.folder)
    if args.json:
        print(json.dumps(facts, indent=2))
        return
    for name, value in facts.items():
        label, text = ("size", _format_size(value)) if name == "bytes" else (name, _format(value))
        lines = textwrap.wrap(text, _TEXT_WIDTH, break_long_words=False, break_on_hyphens=False)
        print(label.ljust(_LABEL_WIDTH) + ("\n" + " " * _LABEL_WIDTH).join(lines).replace(_GLUE, " "))


def _format(value: Any) -> str:
    """Format a value for display. Control characters are escaped, since the manifest may be hostile."""
    if isinstance(value, dict):
        entries = (f"{_format(name)} {_format_entry(entry)}".strip() for name, entry in value.items())
        return ", ".join(entry.replace(" ", _GLUE) for entry in entries) or "none"
    if isinstance(value, list):
        return " ".join(map(_format, value))
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, int):
        return f"{value:,}"
    if value is None:
        return "not recorded"
    return str(value) if str(value).isprintable() else ascii(value)


def _format_entry(value: Any) -> str:
    return f"({_format(value)})" if isinstance(value, dict) else _format(value)


def _format_size(size: int) -> str:
    return f"{size / 1e6:,.1f} MB" if size >= 1e6 else f"{size / 1e3:.1f} kB"
