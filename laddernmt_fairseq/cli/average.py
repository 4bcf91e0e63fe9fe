"""Average the weights of a run's last or best checkpoints."""

import argparse
from pathlib import Path

from .arguments import positive_int


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", type=Path, metavar="RUN", help="a run, or a --save-dir of fairseq-train")
    which = parser.add_mutually_exclusive_group()
    which.add_argument("--last", type=positive_int, metavar="N", help="default: up to 10; of a short run, only its end")
    which.add_argument("--best", type=positive_int, metavar="N", help="by their validation score")
    parser.add_argument("--out", type=Path, metavar="FILE", help="default: RUN/checkpoint_average.pt")
    parser.add_argument("--data", type=Path, help="its data, to tune the average's length on (default: the run's)")


def run(args: argparse.Namespace) -> None:
    from ..training.average import average

    average(args.folder, args.last, args.best, args.out, args.data)
