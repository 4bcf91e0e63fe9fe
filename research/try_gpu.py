#!/usr/bin/env python3
"""Try the GPU path within ten minutes, without a network, and write a record. See results.md."""

import argparse
import json
import os
import shlex
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import torch

from laddernmt_fairseq import UserError
from laddernmt_fairseq.base import machine
from laddernmt_fairseq.base.errors import require
from laddernmt_fairseq.corpus.synthetic import write_corpus
from results.records import current_commit, write_record

ROOT = Path(__file__).resolve().parent.parent
SECONDS, SEED = 570, 1
# The share of the time left that a step may take, so that one which hangs leaves some for the others.
STEP_SHARE = 2 / 3
# The synthetic grammar is easy, so a model that stays below this has not learnt.
LEAST_BLEU = 50
SMALL_MODEL = ["--embed-dim=32", "--ffn-dim=64", "--attention-head-dim=16", "--encoder-layers=1", "--decoder-layers=1"]
FAILED_TAGS = ("failure", "error")

Result = dict[str, Any]


@dataclass(frozen=True)
class Trial:
    folder: Path
    small: bool
    deadline: float

    @property
    def device(self) -> str:
        return "cpu" if self.small else "cuda"

    def run(self, module: str, *words: object, cwd: Path | None = None) -> str:
        """Run a Python module and return its output. At the deadline, stop it and all that it has started."""
        command = [sys.executable, "-m", module, *map(str, words)]
        with subprocess.Popen(command, cwd=cwd or self.folder, stdout=subprocess.PIPE, start_new_session=True) as job:
            try:
                output = job.communicate(timeout=self.deadline - time.monotonic())[0].decode()
            except (subprocess.TimeoutExpired, KeyboardInterrupt):
                os.killpg(job.pid, signal.SIGKILL)
                print(job.communicate()[0].decode(errors="replace"), file=sys.stderr)
                raise
        if job.returncode:
            print(output, file=sys.stderr)
        require(not job.returncode, f"{module} {words[0]} ended with status {job.returncode}")
        return output

    def laddernmt(self, *words: object) -> str:
        return self.run("laddernmt_fairseq", *words)

    def train(self, run: str, updates: int, ranks: int) -> None:
        """Train on a synthetic corpus in fp16, or go on training."""
        if not (self.folder / "data").exists():
            write_corpus(self.folder, {"train": 500 if self.small else 20_000, "valid": 20, "test": 200})
            self.laddernmt("prepare", "-s=en", "-t=de", "--train=train", "--valid=valid", "--out=data")
        flags = [f"--max-update={updates}", f"--seed={SEED}", f"--distributed-world-size={ranks}", "--precision=fp16"]
        flags += ["--cpu", "--max-tokens=256", "--fp16-init-scale=1", *SMALL_MODEL] if self.small else []
        self.laddernmt("train", "data", "--arch=ladder_fullynat_tiny", f"--out={run}", *flags)

    def bleu(self, run: str) -> float:
        self.laddernmt("translate", run, "-s=en", f"--device={self.device}", "--input=test.en", f"--output={run}.de")
        bleu = json.loads(self.laddernmt("score", f"--hyp={run}.de", "--ref=test.de", "--json"))["bleu"]
        require(self.small or bleu >= LEAST_BLEU, f"the model has not learnt: {bleu:.1f} BLEU")
        return bleu


def latency(trial: Trial) -> Result:
    """Time one sentence at a time at base size, as the paper does, with random weights and synthetic text."""
    less = ["--systems", "fairseq", "ladder_fullynat_fast", "--sentences=1", "--repeats=1"] if trial.small else []
    return json.loads(trial.laddernmt("benchmark", f"--device={trial.device}", "--parts=single", "--json", *less))


def training_and_resuming(trial: Trial) -> Result:
    half = 2 if trial.small else 200
    for updates in half, 2 * half:
        trial.train("one", updates, ranks=1)
    log = (trial.folder / "one" / "train.log").read_text(encoding="utf-8")
    require(f"@ {half} updates)" in log.partition("Loaded checkpoint")[2].partition("\n")[0], "the run began anew")
    return {"updates": 2 * half, "bleu": trial.bleu("one")}


def training_on_two(trial: Trial) -> Result:
    updates = 2 if trial.small else 400
    trial.train("two", updates, ranks=2)
    return {"updates": updates, "bleu": trial.bleu("two")}


def tests(trial: Trial) -> Result:
    report = trial.folder / "tests.xml"
    flags = ["-m=gpu", f"--junitxml={report}", *([] if trial.small else ["--numprocesses=4"])]
    result: Result = {}
    try:
        trial.run("pytest", "tests/inference/test_gpu.py", "tests/training/test_distributed.py", *flags, cwd=ROOT)
    except UserError as error:
        result["failure"] = str(error)
    return result | outcomes(report)


def outcomes(report: Path) -> Result:
    """Count the tests in a JUnit report, and give the message of each that failed."""
    cases = list(ElementTree.parse(report).iter("testcase"))
    failed = {case.get("name"): part.get("message") for case in cases for part in case if part.tag in FAILED_TAGS}
    skipped = sum(case.find("skipped") is not None for case in cases)
    return {"passed": len(cases) - skipped - len(failed), "skipped": skipped, "failed": failed}


def attempt(step: Callable[[Trial], Result], trial: Trial) -> Result:
    """Run a step. A failure is a result too, and must not cost the steps after it."""
    start = time.monotonic()
    try:
        result = step(trial)
    except subprocess.TimeoutExpired:
        result = {"failure": "its time ran out"}
    except Exception as error:
        result = {"failure": f"{type(error).__name__}: {error}"}
    print(f"{step.__name__}: {result.get('failure', 'done')}", flush=True)
    return result | {"seconds": round(time.monotonic() - start)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("record", type=Path, help="the file to write, such as research/records/gpu/h100.json")
    parser.add_argument("--small", action="store_true", help="run a little of each step on the CPU, to try the script")
    args = parser.parse_args()
    count = 0 if args.small else torch.cuda.device_count()
    if not args.small and (reason := machine.why_no_gpu(count)):
        sys.exit(f"try_gpu.py: no GPU is usable: {reason}. --small tries the script on the CPU")
    gpus = [torch.cuda.get_device_name(number) for number in range(count)]
    steps = [tests, latency, training_and_resuming, *([training_on_two] if args.small or len(gpus) > 1 else [])]
    command, commit = shlex.join(["research/try_gpu.py", *sys.argv[1:]]), current_commit()
    done: dict[str, Result] = {}
    with tempfile.TemporaryDirectory() as folder:
        end = time.monotonic() + SECONDS
        for step in steps:
            now, share = time.monotonic(), 1 if step is steps[-1] else STEP_SHARE
            trial = Trial(Path(folder), args.small, now + share * (end - now))
            done[step.__name__] = attempt(step, trial)
            write_record(args.record, command, commit, SEED, {"gpus": gpus, "torch": torch.__version__, "steps": done})
    sys.exit(any("failure" in result for result in done.values()))


if __name__ == "__main__":
    main()
