#!/usr/bin/env python3
"""Train a Transformer, CMLM and our three heads at equal size and time, and benchmark them. Print one JSON object.

Each trains on one core, in the direction of the data's first language. A run that is finished is not trained again.
"""

import argparse
import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from laddernmt_fairseq import Translator
from laddernmt_fairseq.store import folders
from laddernmt_fairseq.subwords.stock import StockFlags
from measure_model import bleu

OURS = {
    "length": "ladder_lanmt_tiny",  # It refines through its latent, which needs both directions.
    "transformer": "dual_transformer_tiny --one-way",
    "ctc": "ladder_fullynat_tiny --one-way",
    "dag": "ladder_dag_tiny --one-way",
}
# The sizes, the optimiser, the schedule and the batch of our tiny presets.
CMLM = (
    "--task translation_lev --arch cmlm_transformer --noise random_mask --criterion nat_loss --label-smoothing 0.1 "
    "--encoder-embed-dim 128 --encoder-ffn-embed-dim 256 --encoder-attention-heads 2 --decoder-attention-heads 2 "
    "--encoder-layers 3 --decoder-layers 2 --share-all-embeddings --dropout 0 --optimizer muon --adam-betas (0.9,0.98) "
    "--clip-norm 1 --lr-scheduler trapezoid --max-tokens 1536 --required-batch-size-multiple 1 --num-workers 0 "
    "--no-epoch-checkpoints --save-interval 1000000 --disable-validation --log-format json --cpu"
)
PRE_NORM = "--encoder-normalize-before --decoder-normalize-before --pred-length-offset"
# Three trials, as each system of the study has. The last has the form that fairseq recommends for CMLM.
CMLM_TRIALS = [
    f"{PRE_NORM} --lr 8e-3 --weight-decay 0.1",
    f"{PRE_NORM} --lr 4e-3",
    "--apply-bert-init --encoder-learned-pos --decoder-learned-pos --lr 4e-3 --weight-decay 0.01",
]
REFINEMENTS, LENGTHS = (3, 9), 3
CHECKPOINT = "checkpoint_last.pt"


def train(name: str, data: Path, run: Path, minutes: float) -> None:
    if (run / CHECKPOINT).exists():
        return
    if name in OURS:
        minutes *= 1 if "--one-way" in OURS[name] else 2
        command = ["laddernmt_fairseq", "train", str(data), "--arch", *OURS[name].split(), f"--out={run}"]
        command += [f"--minutes={minutes}", "--distributed-world-size=1", "--save-interval-updates=1000000"]
    else:
        source, target = folders.read_manifest(data, "data").langs
        command = ["fairseq_cli.train", str(data), "--user-dir=laddernmt_fairseq", "-s", source, "-t", target]
        command += [*CMLM.split(), *CMLM_TRIALS[int(name[-1])].split()]
        command += [f"--stop-time-hours={minutes / 60}", f"--save-dir={run}"]
    environment = os.environ | {"OMP_NUM_THREADS": "1"}
    subprocess.run([sys.executable, "-m", *command], stdout=sys.stderr, env=environment, check=True)


def size_and_updates(checkpoint: Path) -> dict[str, int]:
    from laddernmt_fairseq.checkpoints.stock import open_run_or_stock
    from laddernmt_fairseq.store.checkpoint_file import read_state

    with open_run_or_stock(checkpoint, None, StockFlags()) as run:
        parameters = sum(weights.numel() for weights in run.model.parameters())
    return {"parameters": parameters, "updates": read_state(checkpoint)["optimizer_history"][-1]["num_updates"]}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, metavar="DATA", help="a folder from `laddernmt prepare`")
    parser.add_argument("text", type=Path, metavar="TEXT", help="a folder with its raw `valid` and `test`")
    parser.add_argument("--out", type=Path, required=True, help="the folder for the runs")
    parser.add_argument("--minutes", type=float, default=3, help="for each direction of a model; default: %(default)s")
    parser.add_argument("--jobs", type=int, default=2, help="runs side by side; default: %(default)s")
    args = parser.parse_args()
    trials = {f"cmlm{number}": flags for number, flags in enumerate(CMLM_TRIALS)}
    with ThreadPoolExecutor(args.jobs) as pool:
        list(pool.map(lambda name: train(name, args.data, args.out / name, args.minutes), [*OURS, *trials]))

    source, target = folders.read_manifest(args.data, "data").langs
    decoding: dict[str, Any] = dict(refinements=REFINEMENTS[-1], candidates=LENGTHS)
    on_valid = {
        name: bleu(Translator.load(args.out / name / CHECKPOINT), args.text / "valid", source, target, **decoding)
        for name in trials
    }
    runs = {name: args.out / name / CHECKPOINT for name in [*OURS, max(trials, key=on_valid.__getitem__)]}
    command = [sys.executable, "-m", "laddernmt_fairseq", "benchmark", "--parts=models", "--json", "-s", source]
    command += [f"--input={args.text}/test.{source}", f"--ref={args.text}/test.{target}", "--sentences=5"]
    command += ["--systems=fairseq"]
    command += [*(f"--model={run}" for run in runs.values()), f"--iter-decode-with-beam={LENGTHS}"]
    timed = subprocess.run([*command, "--iter-decode-max-iter", *map(str, REFINEMENTS)], stdout=subprocess.PIPE)
    timed.check_returncode()
    result = {"minutes": args.minutes, "cmlm_trials": {trials[name]: score for name, score in on_valid.items()}}
    result["runs"] = {name: size_and_updates(run) for name, run in runs.items()}
    print(json.dumps(result | json.loads(timed.stdout)))


if __name__ == "__main__":
    main()
