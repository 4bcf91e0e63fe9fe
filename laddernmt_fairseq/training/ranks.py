"""Run `fairseq-train` processes, keep their log, and show their progress."""

import fcntl
import json
import logging
import os
import re
import signal
import subprocess
import sys
import tempfile
from collections import deque
from collections.abc import Iterable
from contextlib import ExitStack
from pathlib import Path
from threading import Thread
from time import monotonic
from typing import TextIO

from ..errors import UserError

logger = logging.getLogger(__name__)

LOG_FILE = "train.log"
REPORT_SECONDS = 15
_STATS = re.compile(r"\| (?P<tag>\w+) \| (?P<json>\{\".*\})$")
_REFUSAL = re.compile(r"(?:UserError|^\S+: error): (.*)")


class TrainingFailed(OSError):
    """fairseq-train stopped for a reason other than a refused option."""


def cpu_rank_flags(rank: int, init_method: str) -> list[str]:
    """Without a GPU fairseq spawns no ranks itself, and its default DDP wrapper crashes."""
    return [
        *("--distributed-rank", str(rank)),
        *("--distributed-init-method", init_method, "--distributed-backend", "gloo"),
        *("--distributed-no-spawn", "--ddp-backend", "legacy_ddp"),
    ]


def open_log(run: Path) -> TextIO:
    """The log is also the run's lock. The ranks inherit it, so it holds for as long as any of them lives."""
    log = (run / LOG_FILE).open("a", encoding="utf-8", buffering=1)
    try:
        fcntl.flock(log, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        log.close()
        raise UserError(f"{run} is being trained by another process") from None
    return log


def run_ranks(flags: list[str], cpu_ranks: int, threads: int, log: TextIO) -> None:
    """All ranks write to one pipe. If one fails, or we are stopped, the others are ended."""
    processes: list[subprocess.Popen[bytes]] = []

    def end_all() -> None:
        for process in processes:
            process.terminate()
        for process in processes:
            process.wait()

    def watch(process: subprocess.Popen[bytes]) -> None:
        if process.wait():
            end_all()

    with ExitStack() as stack:
        meeting_point = Path(stack.enter_context(tempfile.TemporaryDirectory()), "ranks").as_uri()
        for number in signal.SIGTERM, signal.SIGHUP:
            if signal.getsignal(number) == signal.SIG_DFL:  # Under nohup, a hang-up stays ignored.
                signal.signal(number, signal.default_int_handler)
                stack.callback(signal.signal, number, signal.SIG_DFL)
        stack.callback(end_all)
        read_end, write_end = os.pipe()
        for rank in range(cpu_ranks):
            rank_flags = cpu_rank_flags(rank, meeting_point) if cpu_ranks > 1 else []
            command = [sys.executable, "-m", "fairseq_cli.train", *flags, *rank_flags]
            processes.append(
                subprocess.Popen(
                    command, stdout=write_end, stderr=write_end, env=_environment(threads), pass_fds=[log.fileno()]
                )
            )
        os.close(write_end)
        for process in processes:
            Thread(target=watch, args=[process], daemon=True).start()
        with open(read_end, encoding="utf-8", errors="replace") as output:
            last_lines = _follow(output, log)
        codes = [process.wait() for process in processes]
    if any(codes):
        for line in last_lines:
            if refusal := _REFUSAL.search(line):
                raise UserError(refusal[1])
        ending = "".join(list(last_lines)[-3:]).rstrip()
        raise TrainingFailed(f"fairseq-train failed (exit codes {codes}); {log.name} ends with:\n{ending}")


def _environment(threads: int) -> dict[str, str]:
    defaults = {
        "OMP_NUM_THREADS": str(threads),
        "PYTHONUNBUFFERED": "1",
        "GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo",
        # Or else glibc hands each step's tensors back to the system, and faults them in again.
        "MALLOC_TRIM_THRESHOLD_": str(2**30),
        "MALLOC_MMAP_THRESHOLD_": str(2**25),
    }
    return defaults | dict(os.environ)


def _follow(output: Iterable[str], log: TextIO) -> deque[str]:
    last_lines: deque[str] = deque(maxlen=500)
    last_report = -float("inf")
    for line in output:
        log.write(line)
        last_lines.append(line)
        if not (match := _STATS.search(line)):
            continue
        stats = {key.removeprefix(f"{match['tag']}_"): value for key, value in json.loads(match["json"]).items()}
        if "bleu" in stats:
            scores = [f"{key.removeprefix('bleu_')} {value}" for key, value in stats.items() if key.startswith("bleu_")]
            logger.info("update %s: BLEU on %s: %s", stats["num_updates"], match["tag"], ", ".join(scores))
        elif match["tag"] == "train_inner" and monotonic() - last_report > REPORT_SECONDS:
            last_report = monotonic()
            done = f" ({float(stats['progress']):.0%})" if "progress" in stats else ""
            logger.info("update %s%s: loss %s, %s tokens/s", stats["num_updates"], done, stats["loss"], stats["wps"])
    return last_lines
