"""Join and sample aligned text for the recipes. It reads as `laddernmt prepare` does, and writes plain UTF-8.

Usage: copy_text.py append SOURCE TARGET JOINED_SOURCE JOINED_TARGET
       copy_text.py sample LINES|all FOLDER FILE...
"""

import sys
from collections.abc import Iterable
from contextlib import ExitStack
from pathlib import Path

from laddernmt_fairseq import UserError
from laddernmt_fairseq.files.lines import read_parallel


def append(rows: Iterable[tuple[str, ...]], paths: list[Path]) -> None:
    """Add each row's lines to the files, one to each."""
    with ExitStack() as stack:
        files = [stack.enter_context(open(path, "a", encoding="utf-8", newline="\n")) for path in paths]
        for row in rows:
            for file, line in zip(files, row, strict=True):
                print(line, file=file)


def sample(most: int | None, folder: Path, paths: list[Path]) -> None:
    """Put at most that many evenly spaced lines of each file into `folder`. Link to files that are short enough."""
    copies = [folder / path.name.removesuffix(".gz") for path in paths]
    for path in *copies, *(folder / path.name for path in paths):
        path.unlink(missing_ok=True)  # TESTS may name a set twice.
    if most is None or (total := sum(1 for _ in read_parallel(paths))) <= most:
        for path in paths:
            (folder / path.name).symlink_to(path.absolute())
        return
    print(f"{paths[0].name}: taking {most} of {total} lines", file=sys.stderr)
    rows = (row for n, row in enumerate(read_parallel(paths)) if (n + 1) * most // total > n * most // total)
    append(rows, copies)


def main() -> None:
    match sys.argv[1:]:
        case ["append", source, target, joined_source, joined_target]:
            append(read_parallel([Path(source), Path(target)]), [Path(joined_source), Path(joined_target)])
        case ["sample", most, folder, *files]:
            sample(None if most == "all" else int(most), Path(folder), list(map(Path, files)))
        case _:
            sys.exit(__doc__)


if __name__ == "__main__":
    try:
        main()
    except (UserError, OSError) as error:
        sys.exit(f"error: {error}")
