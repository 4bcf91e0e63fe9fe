#!/usr/bin/env python3
"""Start `laddernmt serve`, send it one sentence a request from many clients, and check every answer. For Linux."""

import argparse
import asyncio
import json
import re
import statistics
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Iterator
from itertools import cycle, islice
from pathlib import Path

import aiohttp

from laddernmt_fairseq import Translator
from laddernmt_fairseq.cli.arguments import positive_int
from laddernmt_fairseq.files.lines import read_lines
from laddernmt_fairseq.serving.limits import Limits


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path, metavar="MODEL")
    parser.add_argument("-s", "--source-lang", required=True, metavar="LANG")
    parser.add_argument("--input", type=Path, required=True, metavar="FILE", help="its lines are sent in a cycle")
    parser.add_argument("--requests", type=positive_int, default=100_000, metavar="N")
    parser.add_argument("--clients", type=positive_int, default=16, metavar="N")
    parser.add_argument("--long", type=int, default=0, metavar="N", help="more clients, which send the longest text")
    parser.add_argument("--auto", action="store_true", help="let the server detect the language, and count its misses")
    return parser.parse_args()


class Load:
    def __init__(self, args: argparse.Namespace) -> None:
        self.args, self.translator = args, Translator.load(args.model)
        lines = [line for line in read_lines(args.input) if line.strip() and len(line.splitlines()) == 1]
        lines = lines[: args.requests]
        self.pairs = list(zip(lines, self.translator.translate(lines, args.source_lang), strict=True))
        (target,) = set(self.translator.languages) - {args.source_lang}
        self.languages = {"source": "auto" if args.auto else args.source_lang, "target": target}
        self.counts = Counter(wrong=0, misdetected=0, long_requests=0)
        self.seconds: list[float] = []
        self.memory: list[float] = []

    async def ask(self, session: aiohttp.ClientSession, text: str, expected: str) -> None:
        async with session.post("/translate", json={"q": text, **self.languages}) as response:
            answer = await response.json()
        if "detectedLanguage" in answer and answer["detectedLanguage"]["language"] != self.args.source_lang:
            self.counts["misdetected"] += 1
        elif answer.get("translatedText") != expected:
            self.counts["wrong"] += 1

    async def client(self, session: aiohttp.ClientSession, pairs: Iterator[tuple[str, str]], pid: int) -> None:
        for text, expected in pairs:
            start = time.perf_counter()
            await self.ask(session, text, expected)
            self.seconds.append(time.perf_counter() - start)
            if len(self.seconds) % max(1, self.args.requests // 10) == 0:
                self.memory.append(resident_megabytes(pid))

    async def long_client(self, session: aiohttp.ClientSession, text: str, expected: str) -> None:
        while len(self.seconds) < self.args.requests:
            await self.ask(session, text, expected)
            self.counts["long_requests"] += 1

    async def run(self, url: str, pid: int) -> dict[str, object]:
        # One line is the hardest case, since the server cannot slice it.
        long_text = " ".join(text for text, _ in islice(cycle(self.pairs), Limits.characters))[: Limits.characters]
        (long_expected,) = self.translator.translate([long_text], self.args.source_lang)
        pairs = islice(cycle(self.pairs), self.args.requests)
        async with aiohttp.ClientSession(url, connector=aiohttp.TCPConnector(limit=0)) as session:
            long = asyncio.gather(*(self.long_client(session, long_text, long_expected) for _ in range(self.args.long)))
            start = time.perf_counter()
            await asyncio.gather(*(self.client(session, pairs, pid) for _ in range(self.args.clients)))
            elapsed = time.perf_counter() - start
            await long
        percentiles = statistics.quantiles(self.seconds, n=100, method="inclusive")
        latencies = {"median_ms": percentiles[49], "p99_ms": percentiles[98], "max_ms": max(self.seconds)}
        return {
            "requests": len(self.seconds),
            "requests_a_second": round(len(self.seconds) / elapsed),
            **{name: round(1000 * seconds, 1) for name, seconds in latencies.items()},
            **self.counts,
            "server_mb_after_each_tenth": self.memory,
        }


def resident_megabytes(pid: int) -> float:
    kibibytes = re.findall(r"VmRSS:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[0]
    return round(int(kibibytes) * 1024 / 1e6, 1)


def main() -> None:
    args = parse_arguments()
    load = Load(args)
    command = [sys.executable, "-m", "laddernmt_fairseq", "serve", str(args.model), "--port=0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            for line in server.stderr or []:
                print(line, end="", file=sys.stderr)
                if url := re.search(r"http://\S+", line):
                    print(json.dumps(asyncio.run(load.run(url[0], server.pid))))
                    sys.exit(load.counts["wrong"] > 0)
            sys.exit("The server did not start.")
        finally:
            server.terminate()


if __name__ == "__main__":
    main()
