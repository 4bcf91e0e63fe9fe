"""Time `Translator.translate` with its defaults in this install and in another, such as an older release.

The two take turns, so that a machine whose speed drifts slows both alike.
"""

import argparse
import statistics
import subprocess
import sys

# Times the lines of a file in calls of the size that it reads, for as long as it reads one.
WORKER = """
import sys, time
from pathlib import Path
from laddernmt_fairseq import Translator
from laddernmt_fairseq.files.lines import read_lines

model, lang, path, threads = sys.argv[1:]
translator, lines = Translator.load(model, threads=int(threads)), list(read_lines(Path(path)))[:1000]
for size in map(int, sys.stdin):
    start = time.perf_counter()
    for first in range(0, len(lines), size):
        translator.translate(lines[first : first + size], lang)
    print(1e6 * (time.perf_counter() - start) / len(lines), flush=True)
"""


def microseconds(worker: subprocess.Popen[str], size: int) -> float:
    assert worker.stdin and worker.stdout
    print(size, file=worker.stdin, flush=True)
    return float(worker.stdout.readline())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("python", help="the other install's interpreter")
    parser.add_argument("model")
    parser.add_argument("lang")
    parser.add_argument("file", help="its first 1,000 lines are timed")
    parser.add_argument("--threads", default="1")
    parser.add_argument("--turns", type=int, default=15)
    args = parser.parse_args()
    command = ["-I", "-c", WORKER, args.model, args.lang, args.file, args.threads]
    pipes = dict(stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
    with (
        subprocess.Popen([args.python, *command], **pipes) as other,
        subprocess.Popen([sys.executable, *command], **pipes) as ours,
    ):
        for size in 1000, 1:
            # The first turn fills the caches.
            _, *turns = [(microseconds(other, size), microseconds(ours, size)) for _ in range(1 + args.turns)]
            before, now = map(statistics.median, zip(*turns, strict=True))
            low, ratio, high = statistics.quantiles((b / a for a, b in turns), n=4)
            print(
                f"{size} lines a call: {before:.0f} and now {now:.0f} µs a line, {ratio:.2f}× ({low:.2f} to {high:.2f})"
            )


if __name__ == "__main__":
    main()
