#!/usr/bin/env python3
"""Show where a native CTC export's time goes on one thread, and what more threads gain. Print one JSON object.

Each figure is from a new process, which translates the text once with the default options. It needs Linux's `perf`.
"""

import argparse
import json
import re
import struct
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np

from laddernmt_fairseq import Translator, native
from laddernmt_fairseq.base import machine
from laddernmt_fairseq.base.direction import Direction
from laddernmt_fairseq.benchmark.system import Workload
from laddernmt_fairseq.benchmark.worker import in_worker
from laddernmt_fairseq.files.lines import read_lines
from laddernmt_fairseq.inference.native_engine import NativeEngine, weights_file

PRODUCTS, PYTHON = "int8 products", "text, in Python"
# The parts of the work, by the names of their functions. The first that fits counts.
PARTS = {
    PRODUCTS: r"ladder::.*product",
    "attention": r"ladder::.*(attend|weighted_sum|average_by_softmax)",
    "norms": r"ladder::.*normalise",
    "choosing words": r"ladder::.*(offer_|::pack|score_part|shortlisted)",
    "search": r"ladder::.*(find_best|LanguageModel|PrefixSearch)|libm\.so",
    "rest of the engine": r"ladder::",
    PYTHON: "",
}


class Job:
    """A loaded model and a text, in a process of their own. Calling it runs one of the methods."""

    def __init__(self, model: Path, lang: str, text: Path, threads: int) -> None:
        self._translator, self._lang, self._lines = Translator.load(model, threads=threads), lang, [*read_lines(text)]
        self._translator.translate(Workload([]).warm_up().calls[0], lang)

    def __call__(self, method: Callable[["Job"], Any]) -> Any:
        return method(self)

    def time(self) -> float:
        """Return the milliseconds for each line."""
        start = time.perf_counter()
        self._translator.translate(self._lines, self._lang)
        return 1000 * (time.perf_counter() - start) / len(self._lines)

    def profile(self) -> tuple[float, dict[str, float], list[list[int]]]:
        """Return the milliseconds for each line, each part's share of them, and all that the engine translated."""
        engine: Any = self._translator.engine
        sources: list[list[int]] = []

        def translate_pinned(some: list[list[int]], *others: Any) -> Any:
            sources.extend(some)
            return NativeEngine.translate_pinned(engine, some, *others)

        engine.translate_pinned = translate_pinned
        with tempfile.TemporaryDirectory() as folder:
            samples = Path(folder, "perf.data")
            with subprocess.Popen(
                ["perf", "record", "-q", "-o", samples, "-p", Path("/proc/self").resolve().name]
            ) as perf:
                time.sleep(1)  # Until it has attached.
                ms = self.time()
                perf.terminate()
            return ms, shares(samples), sources


def shares(samples: Path) -> dict[str, float]:
    script = subprocess.run(["perf", "script", "-i", samples, "-F", "ip,sym,dso"], capture_output=True, check=True)
    lines = script.stdout.decode(errors="replace").splitlines()
    counts = Counter(next(part for part, name in PARTS.items() if re.search(name, line)) for line in lines)
    return {part: counts[part] / len(lines) for part in PARTS}


def read_tensors(file: bytes) -> Iterator[tuple[str, np.ndarray]]:
    """Read what `native.tensors.serialise` wrote."""
    for number in range(*struct.unpack_from("<I", file, 12)):
        name, kind, rows, columns, offset = struct.unpack_from("<104sIII4xQ", file, 16 + 128 * number)
        values = np.frombuffer(file, ["i1", "<i4", "<f4", "<u8"][kind], rows * columns, offset)
        yield name.rstrip(b"\0").decode(), values.reshape(rows, columns)


def multiply_adds(weights: Path, sources: list[list[int]]) -> int:
    """Count the int8 multiply-adds of one pass over the sources."""
    tensors = dict(read_tensors(weights.read_bytes()))
    tokens, upsample, total = sum(map(len, sources)), tensors["upsample"].item(), 0
    for name, matrix in tensors.items():
        if not (name.endswith(".weights") and matrix.dtype == np.int8):
            continue
        if name.startswith("encoder."):
            total += matrix.size * (tokens + len(sources) * len(tensors.get("prefix", ())))
        elif re.fullmatch(r"decoder.*(cross_attention.key_value|copy).weights", name):
            total += matrix.size * tokens
        elif name.startswith(("decoder.", "output.common.")):
            total += matrix.size * upsample * tokens
        elif name.startswith("output.table."):
            words = sum(len(source) * len(np.unique(tensors["output.candidates"][source])) for source in sources)
            total += matrix.shape[1] * upsample * words
    return total


def time_command(model: Path, lang: str, text: Path, threads: int) -> float:
    """Return the seconds of `laddernmt translate`, with its start."""
    command = [sys.executable, "-m", "laddernmt_fairseq", "translate", str(model), "-s", lang, f"--threads={threads}"]
    start = time.perf_counter()
    subprocess.run([*command, "--input", str(text)], capture_output=True, check=True)
    return time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path, metavar="MODEL")
    parser.add_argument("text", type=Path, metavar="FILE")
    parser.add_argument("-s", "--source-lang", default="en", metavar="LANG")
    parser.add_argument("--peak", type=float, required=True, metavar="GMAC/S", help="as int8_peak.cpp prints it")
    parser.add_argument("--repeats", type=int, default=3, help="default: %(default)s")
    args = parser.parse_args()
    job, lines = (args.model, args.source_lang, args.text), sum(1 for _ in read_lines(args.text))

    def in_new_process(method: Callable[[Job], Any], threads: int) -> Any:
        with in_worker("the model", Job, *job, threads) as call:
            return call(method)

    ms, parts, sources = in_new_process(Job.profile, 1)
    (direction,) = (each for each in Direction.both(Translator.load(args.model).languages) if each[0] == job[1])
    rate = multiply_adds(args.model / weights_file(direction), sources) / (1e6 * lines * ms * parts[PRODUCTS])
    counts = sorted({1, machine.core_count()})
    turns = [[(in_new_process(Job.time, n), time_command(*job, n)) for n in counts] for _ in range(args.repeats)]
    by_threads = {
        threads: dict(zip(("ms", "command_seconds"), map(median, zip(*times, strict=True)), strict=True))
        for threads, times in zip(counts, zip(*turns, strict=True), strict=True)
    }
    facts = {"lines": lines, "kernels": native.chosen_kernels(), "peak_gmacs": args.peak, "product_gmacs": rate}
    print(json.dumps(facts | {"shares": parts, "threads": by_threads}))


if __name__ == "__main__":
    main()
