"""Run `fairseq-train` processes, keep their log, and show their progress."""

import ctypes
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
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from threading import Thread
from time import monotonic
from typing import Any, TextIO

from ..base import machine
from ..base.errors import UserError
from ..base.signals import stops_as_interrupts
from .flags import Flags

logger = logging.getLogger(__name__)

LOG_FILE = "train.log"
REPORT_SECONDS = 15
_PR_SET_PDEATHSIG = 1
_STATS = re.compile(r"\| (?P<tag>\w+) \| (?P<json>\{\".*\})$")
_TRACEBACK = re.compile(r"\[rank\d+\]:(?= Traceback)")
_HYDRA_SYNTAX = re.compile(r"\$\{|\\'|\\$")
_REFUSAL = re.compile(r"(?:UserError|^(?:\[rank\d+\]: )?\S+: error): (.*)")


class TrainingFailed(OSError):
    """fairseq-train stopped for a reason other than a refused option."""


def backend_flags(gpus: int) -> Flags:
    """Return the flags for distributed training.

    fairseq's default DDP wrapper crashes on CPUs, and on GPUs it allows no weight without a gradient.
    """
    return {"--distributed-backend": ["nccl" if gpus else "gloo"], "--ddp-backend": ["legacy_ddp"]}


def open_log(run: Path) -> TextIO:
    """Open the run's log, and lock it against a second trainer.

    The ranks inherit the lock, so it holds for as long as any of them lives.
    """
    log = (run / LOG_FILE).open("a", encoding="utf-8", buffering=1)
    try:
        fcntl.flock(log, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        log.close()
        raise UserError(f"{run} is being trained by another process") from None
    except OSError:
        pass  # Some cluster file systems have no locks.
    return log


def run_on_this_machine(flags: list[str], ranks: int, gpus: int, log: TextIO) -> None:
    """Train with `ranks` local processes. fairseq spawns one for each GPU, but on CPUs we start them ourselves."""
    env = _environment(max(1, machine.core_count() // ranks), gpus)
    env.setdefault("GLOO_SOCKET_IFNAME", "lo0" if sys.platform == "darwin" else "lo")
    # With these, in an sbatch script, fairseq would wait for ranks on all the nodes of the allocation.
    env = {name: value for name, value in env.items() if name not in ("SLURM_JOB_NODELIST", "SLURM_STEP_NODELIST")}
    if ranks == 1:
        return _run_ranks([flags], env, log)
    with tempfile.TemporaryDirectory() as folder:
        # Without it, fairseq takes --distributed-port for a Slurm job, and starts no rank.
        rendezvous = ["--distributed-init-method", Path(folder, "ranks").as_uri()]
        if gpus:
            return _run_ranks([flags if rendezvous[0] in flags else [*flags, *rendezvous]], env, log)
        flags = [*flags, *rendezvous, "--distributed-no-spawn"]
        _run_ranks([[*flags, "--distributed-rank", str(rank)] for rank in range(ranks)], env, log)


def run_job_task(flags: list[str], threads: int, gpus: int, log: TextIO | None) -> None:
    """Train as one task of a cluster job.

    Only task 0 has a log. It also serves the store in `flags`, so the ranks are told to join that as clients, as under
    torchrun.
    """
    as_clients = {"TORCHELASTIC_USE_AGENT_STORE": "True", "TORCHELASTIC_RESTART_COUNT": "0"}
    _run_ranks([flags], _environment(threads, gpus) | as_clients, log)


def _run_ranks(flags_of_ranks: list[list[str]], env: dict[str, str], log: TextIO | None) -> None:
    """Start the ranks, and follow their joint output. If one fails, or we are stopped, end the others."""
    processes: list[subprocess.Popen[Any]] = []

    def end_all() -> None:
        for process in processes:
            process.terminate()
        for process in processes:
            process.wait()

    def watch(process: subprocess.Popen[bytes]) -> None:
        if process.wait():
            end_all()

    with stops_as_interrupts(), ExitStack() as stack:
        stack.callback(end_all)
        read_end, write_end = os.pipe()
        lock = [log.fileno()] if log else []
        start = partial(subprocess.Popen, stdout=write_end, stderr=write_end, env=env, pass_fds=lock)
        for flags in flags_of_ranks:
            command = [sys.executable, "-m", "fairseq_cli.train", *(_safe_for_hydra(word, stack) for word in flags)]
            processes.append(start(command, preexec_fn=_kill_when_parent_dies()))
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
        # With no log to look into, show the whole traceback.
        name, count = (log.name, 3) if log else ("its output", 40)
        ending = "".join(_first_failure(list(last_lines))[-count:]).rstrip()
        raise TrainingFailed(f"fairseq-train failed (exit codes {codes}); from {name}:\n{ending}")


def _safe_for_hydra(word: str, stack: ExitStack) -> str:
    """Return a flag's value as it is or, for a path that Hydra would misread, a temporary link to that path."""
    if not (_HYDRA_SYNTAX.search(word) and os.path.exists(word)):
        return word
    link = Path(stack.enter_context(tempfile.TemporaryDirectory()), "link")
    link.symlink_to(os.path.abspath(word))
    return str(link)


def _first_failure(lines: list[str]) -> list[str]:
    """Return the lines of the rank that failed first, if torch marked them. The others only say that they lost it."""
    mark = next((match[0] for match in map(_TRACEBACK.match, lines) if match), "")
    return [line for line in lines if line.startswith(mark)]


def _kill_when_parent_dies() -> Callable[[], object] | None:
    """Return a `preexec_fn` that makes Linux kill a rank when the launcher dies, so no run stays locked."""
    return partial(ctypes.CDLL(None).prctl, _PR_SET_PDEATHSIG, signal.SIGKILL) if sys.platform == "linux" else None


def _environment(threads: int, gpus: int) -> dict[str, str]:
    defaults = {
        "OMP_NUM_THREADS": str(threads),
        "PYTHONUNBUFFERED": "1",
        # Keep glibc from returning each step's tensors to the system, only to fault them in again.
        "MALLOC_TRIM_THRESHOLD_": str(2**30),
        "MALLOC_MMAP_THRESHOLD_": str(2**25),
    }
    # Even with --cpu, fairseq moves the gradient's norm to a GPU if it sees one.
    return defaults | dict(os.environ) | ({} if gpus else {"CUDA_VISIBLE_DEVICES": ""})


def _follow(output: Iterable[str], log: TextIO | None) -> deque[str]:
    """Copy the ranks' output to the log, show warnings and progress, and return the last lines."""
    last_lines: deque[str] = deque(maxlen=500)
    last_report = -float("inf")
    warnings: set[str] = set()
    for line in output:
        if log:
            log.write(line)
        if " | WARNING | " in line and (not log or " | laddernmt_fairseq." in line):
            # Each rank gives the same warnings, and fairseq repeats some.
            warning = line.rstrip().split(" | ", 3)[-1]
            if warning not in warnings:
                logger.warning("%s", warning)
            warnings.add(warning)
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
