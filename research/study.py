#!/usr/bin/env python3
"""Test both papers' claims: train tiny systems for equal numbers of updates, measure them, and write a table.

Runs that have a record are skipped, so the same command resumes. The table covers every record. See study.md.
"""

import argparse
import logging
import os
import re
import shlex
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor
from itertools import repeat, takewhile
from multiprocessing import get_context
from pathlib import Path
from typing import Any, NamedTuple

from laddernmt_fairseq import UserError
from laddernmt_fairseq.base.errors import require
from laddernmt_fairseq.cli.arguments import positive_int
from laddernmt_fairseq.files import atomic
from laddernmt_fairseq.store import folders
from laddernmt_fairseq.training.ranks import LOG_FILE
from results import comparisons
from results.records import current_commit, write_record

# One more layer in each stack costs about what the baseline's posterior networks do.
MORE_LAYERS = "--encoder-layers 4 --decoder-layers 3"
# For runs that near convergence.
REGULARISED = "--dropout 0.1 --weight-decay 0.1"
CAPSULES = {
    "plain": f"dual_transformer_tiny {REGULARISED}",
    "routing": f"dual_capsule_transformer_tiny {REGULARISED} --dual-weight 0",
    "dual": f"dual_capsule_transformer_tiny {REGULARISED}",
}
# The capsules' systems train from scratch, or go on from WARM_START with the same seed.
FROM_SCRATCH, WARM = "capsule_", "warm_"
WARM_START, START_UPDATES = "capsule_plain", 3000
CURVE_INTERVAL = 1000  # Updates between the validations that make a learning curve.
CTC_LADDER = "ladder_fullynat_tiny --kl-weight 0.03"
SYSTEMS = {
    "length_baseline": "vnmt_nat_lanmt_tiny --kl-weight 0.4 --copy-source 0",
    "length_ladder": "ladder_lanmt_tiny",
    "length_ladder_layers": f"ladder_lanmt_tiny {MORE_LAYERS}",
    "length_ladder_rho1": "ladder_lanmt_tiny --share-ratio 1",
    "length_no_latent": "ladder_lanmt_tiny --latent-dim 0 --copy-source 1",
    "length_baseline_alpha1": "vnmt_nat_lanmt_tiny --kl-weight 1 --copy-source 0",
    "length_baseline_alpha10": "vnmt_nat_lanmt_tiny --kl-weight 10 --copy-source 0",
    "length_ladder_alpha10": "ladder_lanmt_tiny --kl-weight 10",
    "ctc_baseline": "vnmt_nat_fullynat_tiny",
    "ctc_ladder": CTC_LADDER,
    "ctc_ladder_layers": f"{CTC_LADDER} {MORE_LAYERS}",
    "ctc_ladder_rho1": f"{CTC_LADDER} --share-ratio 1",
    "ctc_no_latent": "ladder_fullynat_tiny --latent-dim 0",
    "ctc_ladder_paper": "ladder_fullynat_tiny --kl-weight 1.5 --prior-share 0",
    "ctc_ladder_fast": "ladder_fullynat_fast_tiny",
    "dag_ladder": "ladder_dag_tiny",
    "dag_no_latent": "ladder_dag_tiny --latent-dim 0",
    **{family + kind: flags for family in (FROM_SCRATCH, WARM) for kind, flags in CAPSULES.items()},
}
# What --tune tries. Rivals get as many trials as each other, and the best on valid is the one in SYSTEMS.
TRIALS = {
    "length_baseline": [
        "vnmt_nat_lanmt_tiny",
        "vnmt_nat_lanmt_tiny --kl-weight 0.4 --copy-source 0",
        "vnmt_nat_lanmt_tiny --kl-weight 0.2 --prior-share 0.5",
    ],
    "length_ladder": [
        "ladder_lanmt_tiny",
        "ladder_lanmt_tiny --kl-weight 0.7",
        "ladder_lanmt_tiny --kl-weight 0.3 --prior-share 0.5",
    ],
    "ctc_baseline": [
        "vnmt_nat_fullynat_tiny",
        "vnmt_nat_fullynat_tiny --kl-weight 0.03",
        "vnmt_nat_fullynat_tiny --kl-weight 0.5 --prior-share 0",
    ],
    "ctc_ladder": [
        "ladder_fullynat_tiny",
        "ladder_fullynat_tiny --kl-weight 0.03",
        "ladder_fullynat_tiny --kl-weight 1.5 --prior-share 0",
    ],
}


class Job(NamedTuple):
    data: Path
    system: str
    updates: int
    seed: int
    more_flags: list[str]
    trial: int | None = None  # Its number in TRIALS, from 1.
    start_updates: int = START_UPDATES

    @property
    def start(self) -> "Job | None":
        """The run that a warm system goes on from."""
        return self._replace(system=WARM_START, updates=self.start_updates) if self.system.startswith(WARM) else None

    @property
    def options(self) -> list[str]:
        """The architecture and its options."""
        own = TRIALS[self.system][self.trial - 1] if self.trial else SYSTEMS[self.system]
        return [*own.split(), *self.more_flags]

    @property
    def flags(self) -> str:
        """What the seeds of a system must have in common."""
        return shlex.join(self.options) + (f" after {self.start_updates} plain updates" if self.start else "")

    @property
    def name(self) -> Path:
        """The path of the run within --out, and of its record within --records."""
        folder = Path(self.data.resolve().name, comparisons.TRIALS_FOLDER if self.trial else "")
        return folder / f"{self.system}-{self.updates}-{self.trial or self.seed}"


def is_autoregressive(system: str) -> bool:
    return system.startswith((FROM_SCRATCH, WARM))


def without_lists(value: Any) -> Any:
    """Drop the lists by dimension or component, which only the pictures of `analyze` need."""
    if not isinstance(value, dict):
        return value
    return {key: without_lists(item) for key, item in value.items() if not key.startswith("by_")}


def learning_curve(run: Path) -> dict[int, float]:
    """Return the mean BLEU of both directions on `valid`, by the number of updates."""
    from laddernmt_fairseq.info.provenance import logged_validations

    return {int(point["num_updates"]): point["bleu"] for point in logged_validations(run / LOG_FILE) if "bleu" in point}


def finish(job: Job, out: Path, records: Path) -> None:
    """Train a run, measure it and write its record, on one core."""
    logging.getLogger("fairseq").setLevel(logging.WARNING)  # Before the import, which logs.
    from laddernmt_fairseq.analysis import measures
    from results import adequacy

    run, commit = out / job.name, current_commit()
    command = ["train", str(job.data), "--out", str(run), f"--seed={job.seed}"]
    command += [f"--max-update={job.updates}", f"--save-interval-updates={min(job.updates, CURVE_INTERVAL)}"]
    command += ["--distributed-world-size=1"]
    command += ["--arch", *job.options, *(["--finetune-from-model", str(out / job.start.name)] if job.start else [])]
    done = subprocess.run([sys.executable, "-m", "laddernmt_fairseq", *command], capture_output=True, text=True)
    require(done.returncode == 0, f"{run}: {done.stderr.strip().rpartition(os.linesep)[2]}")
    measure = adequacy.measure if is_autoregressive(job.system) else measures.measure
    measured = without_lists(measure(run, job.data, split="valid" if job.trial else None))
    measured["curve"] = learning_curve(run)
    result = {"system": job.system, "flags": job.flags, "updates": job.updates, "measures": measured}
    write_record(records / f"{job.name}.json", shlex.join(["laddernmt", *command]), commit, job.seed, result)
    print(f"{run} is done", file=sys.stderr)


def plan(args: argparse.Namespace, more_flags: list[str]) -> list[Job]:
    known = TRIALS if args.tune else SYSTEMS
    systems = list(filter(args.systems.fullmatch, known))
    require(systems, f"--systems {args.systems.pattern} fits none of {', '.join(known)}")
    require(len({data.resolve().name for data in args.data}) == len(args.data), "give the data folders unlike names")
    for data in args.data:
        folders.read_manifest(data, "data")
    firsts = [
        Job(data, system, args.updates, 1, more_flags, start_updates=args.start_updates)
        for data in args.data
        for system in systems
    ]
    if args.tune:
        return [job._replace(trial=1 + number) for job in firsts for number in range(len(TRIALS[job.system]))]
    return [job._replace(seed=seed) for seed in range(1, args.seeds + 1) for job in firsts]


def is_done(job: Job, records: Path) -> bool:
    if not (path := records / f"{job.name}.json").exists():
        return False
    flags = comparisons.read_result(path).get("flags", job.flags)
    require(flags == job.flags, f"{path} is from `{flags}`, and not `{job.flags}`: move it, or give another folder")
    return True


def stages(jobs: list[Job], out: Path, records: Path) -> list[list[Job]]:
    """Return the jobs that are left: first the others, with the starts that are lacking, and then the warm ones."""
    left = [job for job in jobs if not is_done(job, records)]
    starts = [job.start for job in left if job.start]
    lacking = [job for job in starts if not (is_done(job, records) and (out / job.name).exists())]
    first = {job.name: job for job in lacking + left if not job.start}
    return [list(first.values()), [job for job in left if job.start]]


def report(records: Path, tuning: bool) -> str:
    if tuning:
        return comparisons.trials_table(records)
    results = comparisons.read_results(records)
    capsules = {setting: runs for setting, runs in results.items() if is_autoregressive(setting.system)}
    parallel = {setting: runs for setting, runs in results.items() if setting not in capsules}
    parts = []
    if parallel:
        sharing = comparisons.systems_table(parallel, comparisons.sharing_columns)
        parts += [comparisons.systems_table(parallel), sharing, comparisons.gains_table(parallel)]
    if capsules:
        parts += [comparisons.adequacy_table(capsules), comparisons.adequacy_gains_table(capsules)]
    return "\n".join(parts)


def main() -> None:
    epilog = "Flags after -- go to every training. Give such runs their own --out: records of other flags are refused."
    parser = argparse.ArgumentParser(description=__doc__, epilog=epilog)
    parser.add_argument("data", type=Path, nargs="+", metavar="DATA", help="folders from `laddernmt prepare`")
    parser.add_argument("--out", type=Path, required=True, help="the folder for the runs and table.md")
    parser.add_argument("--records", type=Path, help="the folder for their records; default: OUT")
    parser.add_argument(
        "--systems", type=re.compile, default="(length|ctc)_.*", help=f"a pattern for some of {', '.join(SYSTEMS)}"
    )
    parser.add_argument("--tune", action="store_true", help="run the tuning trials, with one seed, and score valid")
    parser.add_argument("--seeds", type=positive_int, default=3, help="default: %(default)s")
    parser.add_argument("--updates", type=positive_int, default=1000, help="default: %(default)s")
    parser.add_argument(
        "--start-updates",
        type=positive_int,
        default=START_UPDATES,
        help=f"of the {WARM_START} that the {WARM} systems go on from; default: %(default)s",
    )
    parser.add_argument("--jobs", type=positive_int, default=2, help="runs side by side; default: %(default)s")
    own = list(takewhile("--".__ne__, sys.argv[1:]))
    args, more_flags = parser.parse_args(own), sys.argv[len(own) + 2 :]
    records = args.records or args.out
    left = stages(plan(args, more_flags), args.out, records)
    os.environ["OMP_NUM_THREADS"] = "1"
    with ProcessPoolExecutor(args.jobs, get_context("spawn")) as pool:
        for jobs in left:
            list(pool.map(finish, jobs, repeat(args.out), repeat(records)))
    args.out.mkdir(parents=True, exist_ok=True)
    with atomic.new_file(args.out / ("trials.md" if args.tune else "table.md")) as scratch:
        scratch.write_text(text := report(records, args.tune), encoding="utf-8")
    print(text, end="")


if __name__ == "__main__":
    try:
        main()
    except UserError as error:
        sys.exit(f"study.py: {error}")
