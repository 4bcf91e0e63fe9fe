"""Translate the training set both ways with a teacher, for a student to learn from."""

import argparse
from pathlib import Path

from ..decoding.options import DEFAULT_BEAM
from ..errors import require
from .arguments import add_encoding, add_threads, positive_int


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("data", type=Path, metavar="DATA", help="a folder from `laddernmt prepare`")
    origin = parser.add_mutually_exclusive_group(required=True)
    origin.add_argument(
        "--teacher",
        type=Path,
        metavar="RUN|MODEL",
        help="an autoregressive run, export or checkpoint, ours or fairseq's",
    )
    origin.add_argument(
        "--translations", type=Path, metavar="P", help="P.LANG is the training set, already translated into LANG"
    )
    parser.add_argument(
        "--reverse-teacher", type=Path, metavar="RUN", help="the teacher from the data's second language to its first"
    )
    parser.add_argument("--out", type=Path, required=True, metavar="KD_DATA", help="a new folder, or one to finish")
    parser.add_argument("--beam", type=positive_int, default=DEFAULT_BEAM, metavar="N", help="default: %(default)s")
    add_threads(parser)
    parser.add_argument("--device", choices=["cpu", "cuda"], help="default: all GPUs, if there are any")
    add_encoding(parser)


def run(args: argparse.Namespace) -> None:
    require(args.teacher or not args.reverse_teacher, "--reverse-teacher needs --teacher")
    from ..distillation.distill import distill_teacher, distill_translations

    if args.teacher:
        distill_teacher(args.data, args.teacher, args.reverse_teacher, args.out, args.beam, args.threads, args.device)
    else:
        distill_translations(args.data, args.translations, args.out, args.encoding)
