"""Train both directions, or one, with tuned settings. Any other flag goes on to fairseq-train."""

import argparse
from pathlib import Path

from ..base import machine
from ..base.errors import require
from ..config.presets import PRESETS, STUDENT


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("data", type=Path, metavar="DATA", help="a folder from `laddernmt prepare`")
    parser.add_argument("--arch", "-a", metavar="NAME", help=", ".join(PRESETS))
    parser.add_argument(
        "--init-from",
        metavar="RUN|CHECKPOINT|hf:NAME",
        help=f"start from this autoregressive teacher's weights; --arch is then {STUDENT} by default",
    )
    parser.add_argument("--out", type=Path, required=True, metavar="RUN", help="a new folder, or a run to resume")
    parser.add_argument(
        "--minutes", type=float, metavar="N", help="the run's whole training time (default for a _tiny model: 10)"
    )
    parser.add_argument(
        "--one-way", action="store_true", help="train only from -s to -t (default: the data's order), twice as fast"
    )
    parser.add_argument(
        "--precision",
        choices=["fp32", "fp16", "bf16"],
        help="default: fp16 on a GPU; on a CPU, bf16 if it has that, or else fp32",
    )


def run(args: argparse.Namespace) -> None:
    require(args.arch or args.init_from, "name the model with --arch, or its teacher with --init-from")
    machine.require_unix()

    from ..training.launch import train

    ours = {"--precision": args.precision, "--user-dir": args.user_dir, "--init-from": args.init_from}
    flags = [*args.fairseq_flags, *(f"{name}={value}" for name, value in ours.items() if value)]
    train(args.data, args.arch or STUDENT, args.out, args.minutes, flags + ["--one-way"] * args.one_way)
