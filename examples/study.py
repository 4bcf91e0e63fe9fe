#!/usr/bin/env python3
"""Test LadderNMT's claims: train tiny systems for equal numbers of updates, measure them, and write a table.

Finished runs are skipped, so the same command resumes. The table covers every result in OUT. docs/study.md reads it.
"""

import argparse
import json
import logging
import os
import re
import statistics
import subprocess
import sys
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from itertools import repeat, takewhile
from multiprocessing import get_context
from pathlib import Path
from typing import Any, NamedTuple

from scipy.stats import ttest_ind

from laddernmt_fairseq import UserError, atomic, folders
from laddernmt_fairseq.cli.arguments import positive_int
from laddernmt_fairseq.errors import require

# One more layer in each stack costs about what the baseline's posterior networks do.
MORE_LAYERS = "--encoder-layers 4 --decoder-layers 3"
SYSTEMS = {
    "length_baseline": "vnmt_nat_lanmt_tiny",
    "length_ladder": "ladder_lanmt_tiny",
    "length_ladder_layers": f"ladder_lanmt_tiny {MORE_LAYERS}",
    "length_ladder_rho1": "ladder_lanmt_tiny --share-ratio 1",
    "length_no_latent": "ladder_lanmt_tiny --latent-dim 0 --copy-source 1",
    "length_baseline_alpha1": "vnmt_nat_lanmt_tiny --kl-weight 1",
    "length_baseline_alpha10": "vnmt_nat_lanmt_tiny --kl-weight 10",
    "length_ladder_alpha10": "ladder_lanmt_tiny --kl-weight 10",
    "ctc_baseline": "vnmt_nat_fullynat_tiny",
    "ctc_ladder": "ladder_fullynat_tiny",
    "ctc_ladder_layers": f"ladder_fullynat_tiny {MORE_LAYERS}",
    "ctc_ladder_rho1": "ladder_fullynat_tiny --share-ratio 1",
    "ctc_no_latent": "ladder_fullynat_tiny --latent-dim 0",
    "ctc_ladder_paper": "ladder_fullynat_tiny --kl-weight 1.5 --prior-share 0",
    "ctc_ladder_fast": "ladder_fullynat_fast_tiny",
}
# What the claims compare, within each head.
RIVALS = {"ladder": ["baseline", "ladder_rho1", "no_latent"], "ladder_layers": ["ladder"]}

# Each seed's measures, by data, updates and system.
Results = dict[tuple[str, int, str], list[Any]]


class Job(NamedTuple):
    data: Path
    system: str
    updates: int
    seed: int
    out: Path

    @property
    def run(self) -> Path:
        return self.out / self.data.resolve().name / f"{self.system}-{self.updates}-{self.seed}"

    @property
    def result(self) -> Path:
        return self.run.with_suffix(".json")


def finish(job: Job, more_flags: list[str]) -> None:
    """Train a run and measure it, on one core."""
    logging.getLogger("fairseq").setLevel(logging.WARNING)  # Before the import, which logs.
    from laddernmt_fairseq.analysis.measures import measure

    arch, *flags = SYSTEMS[job.system].split()
    flags += [f"--max-update={job.updates}", f"--save-interval-updates={job.updates}", f"--seed={job.seed}"]
    command = [sys.executable, "-m", "laddernmt_fairseq", "train", job.data, "--arch", arch, "--out", job.run]
    done = subprocess.run([*command, *flags, "--distributed-world-size=1", *more_flags], capture_output=True, text=True)
    require(done.returncode == 0, f"{job.run}: {done.stderr.strip().rpartition(os.linesep)[2]}")
    result = {"system": job.system, "updates": job.updates, "measures": measure(job.run, job.data)}
    with atomic.new_file(job.result) as scratch:
        scratch.write_text(json.dumps(result, indent=1))
    print(f"{job.run} is done", file=sys.stderr)


def run_all(jobs: list[Job], workers: int, more_flags: list[str]) -> None:
    os.environ["OMP_NUM_THREADS"] = "1"
    with ProcessPoolExecutor(workers, get_context("spawn")) as pool:
        list(pool.map(finish, jobs, repeat(more_flags)))


def both_ways(value: Callable[[Any], float]) -> Callable[[Any], float]:
    return lambda measures: statistics.mean(map(value, measures["directions"].values()))


def bleu(direction: Any, system: str) -> float:
    """As the system decodes by default."""
    return (system.startswith("length") and direction["bleu"].get("refined")) or direction["bleu"]["prior"]


def columns(system: str) -> dict[str, tuple[Callable[[Any], float], int]]:
    """Each column's value for one run, and its decimals."""
    return {
        "BLEU →": (lambda m: bleu(m["directions"]["-".join(m["langs"])], system), 1),
        "BLEU ←": (lambda m: bleu(m["directions"]["-".join(m["langs"][::-1])], system), 1),
        "mean": (both_ways(lambda way: bleu(way, system)), 1),
        "posterior − prior": (both_ways(lambda way: way["bleu"]["posterior"] - way["bleu"]["prior"]), 1),
        "KL": (both_ways(lambda way: way["latent"]["kl_per_sentence"]), 1),
        "CCA": (lambda m: m["sharing"]["samples"]["cca"]["score"], 2),
        "target / source": (both_ways(lambda way: way["sensitivity"]["inferred"]["ratio"]), 2),
    }


def cell(runs: list[Any], value: Callable[[Any], float], decimals: int) -> str:
    """The mean over the seeds, and their standard deviation."""
    try:
        values = [float(value(measures)) for measures in runs]
    except TypeError:  # A measure that the system does not have is None.
        return ""
    spread = f" ± {statistics.stdev(values):.{decimals}f}" if len(values) > 1 else ""
    return f"{statistics.mean(values):.{decimals}f}{spread}"


def markdown(head: list[str], rows: list[list[str]]) -> str:
    return "".join(f"| {' | '.join(row)} |\n" for row in [head, ["---"] * len(head), *rows])


def read_results(out: Path) -> Results:
    results = [(path.parent.name, json.loads(path.read_text())) for path in sorted(out.glob("*/*-*-*.json"))]
    results.sort(key=lambda found: (found[0], found[1]["updates"], list(SYSTEMS).index(found[1]["system"])))
    groups = defaultdict(list)
    for data, result in results:
        groups[data, result["updates"], result["system"]].append(result["measures"])
    return dict(groups)


def systems_table(results: Results) -> str:
    rows = []
    for (data, updates, system), runs in results.items():
        facts = [data, str(updates), system, str(len(runs)), f"{runs[0]['parameters'] / 1e6:.2f}M"]
        rows.append([*facts, *(cell(runs, *column) for column in columns(system).values())])
    return markdown(["data", "updates", "system", "seeds", "parameters", *columns("")], rows)


def gain(scores: list[float], rivals: list[float]) -> list[str]:
    """The difference of the means and, given several seeds of each, Welch's 95% interval for it."""
    difference = f"{statistics.mean(scores) - statistics.mean(rivals):+.2f}"
    if min(len(scores), len(rivals)) < 2:
        return [difference, ""]
    low, high = ttest_ind(scores, rivals, equal_var=False).confidence_interval()
    return [difference, f"{low:+.2f} to {high:+.2f}"]


def gains_table(results: Results) -> str:
    rows = []
    for (data, updates, system), runs in results.items():
        head, _, kind = system.partition("_")
        mean_bleu = columns(system)["mean"][0]
        for rival in (f"{head}_{name}" for name in RIVALS.get(kind, [])):
            if rival_runs := results.get((data, updates, rival)):
                scores = ([mean_bleu(measures) for measures in each] for each in (runs, rival_runs))
                rows.append([data, str(updates), system, rival, *gain(*scores)])
    return markdown(["data", "updates", "system", "against", "mean BLEU gained", "95% interval"], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, epilog="Flags after -- go to every training.")
    parser.add_argument("data", type=Path, nargs="+", metavar="DATA", help="folders from `laddernmt prepare`")
    parser.add_argument("--out", type=Path, required=True, help="the folder for the runs, their results and table.md")
    parser.add_argument("--systems", type=re.compile, default=".*", help=f"a pattern for some of {', '.join(SYSTEMS)}")
    parser.add_argument("--seeds", type=positive_int, default=3, help="default: %(default)s")
    parser.add_argument("--updates", type=positive_int, default=1000, help="default: %(default)s")
    parser.add_argument("--jobs", type=positive_int, default=2, help="runs side by side; default: %(default)s")
    own = list(takewhile("--".__ne__, sys.argv[1:]))
    args, more_flags = parser.parse_args(own), sys.argv[len(own) + 2 :]
    systems = list(filter(args.systems.fullmatch, SYSTEMS))
    require(systems, f"--systems {args.systems.pattern} fits none of {', '.join(SYSTEMS)}")
    require(len({data.resolve().name for data in args.data}) == len(args.data), "give the data folders unlike names")
    for data in args.data:
        folders.read_manifest(data, "data")
    seeds = range(1, args.seeds + 1)
    jobs = [Job(data, name, args.updates, seed, args.out) for seed in seeds for data in args.data for name in systems]
    run_all([job for job in jobs if not job.result.exists()], args.jobs, more_flags)
    results = read_results(args.out)
    with atomic.new_file(args.out / "table.md") as scratch:
        scratch.write_text(text := f"{systems_table(results)}\n{gains_table(results)}", encoding="utf-8")
    print(text, end="")


if __name__ == "__main__":
    try:
        main()
    except UserError as error:
        sys.exit(f"study.py: {error}")
