#!/usr/bin/env python3
"""Write the docs' tables from records/. A page marks the place of each with <!-- table: NAME --> and <!-- end -->."""

import argparse
import difflib
import re
import sys
from collections.abc import Callable, Iterable
from pathlib import Path
from statistics import median

from laddernmt_fairseq import UserError, atomic
from laddernmt_fairseq.analysis import study
from laddernmt_fairseq.errors import require
from laddernmt_fairseq.evaluation.records import read_record
from laddernmt_fairseq.evaluation.tables import markdown

ROOT = Path(__file__).resolve().parent.parent
START = "<!-- table:"
BLOCK = re.compile(r"(?P<start><!-- table: (?P<name>\S+) -->\n)(?:(?!<!-- ).)*(?P<end><!-- end -->)", re.DOTALL)


def origin(paths: Iterable[Path]) -> str:
    """Return the line under a table that says where its records were measured."""
    records = [read_record(path) for path in paths]
    processors, commits = ({str(getattr(record, name)) for record in records} for name in ("processor", "commit"))
    return f"\nProcessor: {', '.join(sorted(processors))}. Commit: {', '.join(sorted(commits))}.\n"


def study_trials(records: Path) -> str:
    return study.trials_table(records / "study") + origin(records.glob(f"study/*/{study.TRIALS_FOLDER}/*.json"))


def study_sharing(records: Path) -> str:
    return study.trials_table(records / "study", study.sharing_columns)


def median_and_range(times: list[float]) -> str:
    return f"{median(times):.3g} ({min(times):.3g} to {max(times):.3g})"


def public_teacher(records: Path) -> str:
    path = records / "public_teacher.json"
    result, rows = read_record(path).result, []
    labels = {
        "teacher": ["t5-small, greedy", "CTranslate2, int8"],
        "student": ["the student", "native, with the search"],
        "control": ["the same on the raw data", "native, with the search"],
    }
    for name, label in labels.items():
        system = result["systems"][name]
        size = f"{system['mb'] - system.get('ngrams_mb', 0):.0f}"
        size += f" + {system['ngrams_mb']:.0f} of n-grams" if "ngrams_mb" in system else ""
        times = (median_and_range(system[kind]) for kind in ("single_ms", "batched_ms"))
        rows.append([*label, f"{system['bleu']:.1f}", f"{system['chrf']:.1f}", size, *times])
    gain = result["systems"]["student"]["bleu"] - result["systems"]["control"]["bleu"]
    return (
        markdown(["model", "engine", "BLEU", "chrF", "MB", "ms a sentence, batch 1", "batched"], rows)
        + f"\nDistillation gains {gain:.1f} BLEU, with p = {result['p_values']['bleu']:.3f} in a paired bootstrap.\n"
        + origin([path])
    )


TABLES: dict[str, Callable[[Path], str]] = {
    table.__name__: table for table in (study_trials, study_sharing, public_teacher)
}


def with_tables(page: Path, text: str, records: Path) -> str:
    """Return the text of a page, with each of its tables written anew."""

    def block(match: re.Match[str]) -> str:
        require(match["name"] in TABLES, f"{page}: there is no table called {match['name']}")
        return match["start"] + TABLES[match["name"]](records) + match["end"]

    written, count = BLOCK.subn(block, text)
    require(count == text.count(START), f"{page}: a table's mark is misspelt, or has no <!-- end -->")
    return written


def update(root: Path, check: bool) -> bool:
    """Write the tables or, with `check`, show what would change. Return whether they were up to date."""
    texts = {page: page.read_text(encoding="utf-8") for page in [root / "README.md", *sorted(root.glob("docs/*.md"))]}
    placed = {match["name"] for text in texts.values() for match in BLOCK.finditer(text)}
    written = {page: with_tables(page, text, root / "records") for page, text in texts.items()}
    require(TABLES.keys() <= placed, f"no page has the table {', '.join(TABLES.keys() - placed)}")
    stale = [page for page in texts if written[page] != texts[page]]
    for page in stale:
        if check:
            sides = (text.splitlines(keepends=True) for text in (texts[page], written[page]))
            sys.stdout.writelines(difflib.unified_diff(*sides, str(page), "the records", n=0))
        else:
            with atomic.new_file(page) as scratch:
                scratch.write_text(written[page], encoding="utf-8")
    return not stale


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--check", action="store_true", help="write nothing, and fail if a table would change")
    args = parser.parse_args()
    if not update(ROOT, args.check) and args.check:
        sys.exit("tables.py: the docs differ from the records; run scripts/tables.py")


if __name__ == "__main__":
    try:
        main()
    except UserError as error:
        sys.exit(f"tables.py: {error}")
