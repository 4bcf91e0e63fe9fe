"""The list of the docs' tables. Each is a function of the folder of records, and goes by that function's name."""

from collections.abc import Callable, Iterable
from pathlib import Path

from results.records import read_record

TABLES: dict[str, Callable[[Path], str]] = {}


def table(function: Callable[[Path], str]) -> Callable[[Path], str]:
    TABLES[function.__name__] = function
    return function


def origin(paths: Iterable[Path]) -> str:
    """Return the line under a table that says where its records were measured."""
    records = [read_record(path) for path in paths]
    processors, commits = ({str(getattr(record, name)) for record in records} for name in ("processor", "commit"))
    return f"\nProcessor: {', '.join(sorted(processors))}. Commit: {', '.join(sorted(commits))}.\n"
