"""Measure how one or more runs use their latent, and write an HTML report with pictures and numbers."""

import argparse
from importlib.util import find_spec
from pathlib import Path

from ..base.errors import require
from .arguments import add_threads, positive_int


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("runs", type=Path, nargs="+", metavar="RUN", help="a non-autoregressive run or checkpoint")
    parser.add_argument("--data", type=Path, required=True, help="data with the runs' dictionaries")
    parser.add_argument("--out", type=Path, required=True, metavar="DIR", help="a new folder, for report.html")
    parser.add_argument("--split", choices=["test", "valid"], help="the split to score (default: test, or else valid)")
    parser.add_argument(
        "--sentences", type=positive_int, default=500, metavar="N", help="use at most N pairs (default: 500)"
    )
    parser.add_argument("--seed", type=int, default=1, metavar="N", help="the random seed (default: 1)")
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    add_threads(parser)


def run(args: argparse.Namespace) -> None:
    import torch

    installed = find_spec("sklearn") and find_spec("matplotlib")
    require(installed, "this needs the `analyze` extra (scikit-learn, umap-learn and matplotlib)")
    from ..analysis.report import write_report

    if args.threads:
        torch.set_num_threads(args.threads)
    options = dict(split=args.split, sentences=args.sentences, device=args.device, seed=args.seed)
    write_report(args.runs, args.data, args.out, **options)
