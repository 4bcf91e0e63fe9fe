"""Translate the training set both ways with a teacher, for a student to learn from."""

import argparse
from dataclasses import fields
from pathlib import Path

from ..base.errors import require
from ..decoding.options import DEFAULT_BEAM, require_lenpen
from .arguments import add_encoding, add_lenpen, add_threads, language_and_file, positive_int


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("data", type=Path, metavar="DATA", help="a folder from `laddernmt prepare`")
    origin = parser.add_mutually_exclusive_group(required=True)
    origin.add_argument(
        "--teacher",
        metavar="RUN|MODEL|hf:NAME",
        help="an autoregressive run, export or checkpoint, ours or fairseq's; or a Hugging Face model's name or folder",
    )
    origin.add_argument(
        "--translations",
        type=Path,
        metavar="P",
        help="P.LANG is the training set, already translated into LANG",
    )
    parser.add_argument(
        "--reverse-teacher",
        metavar="RUN|MODEL|hf:NAME",
        help="the teacher from the data's second language to its first",
    )
    parser.add_argument(
        "--monolingual",
        action="append",
        type=language_and_file,
        default=[],
        metavar="LANG=FILE",
        help="raw text for the teacher to translate, which then serves both directions; repeatable",
    )
    parser.add_argument("--out", type=Path, required=True, metavar="KD_DATA", help="a new folder, or one to finish")
    parser.add_argument("--beam", type=positive_int, default=DEFAULT_BEAM, metavar="N", help="default: %(default)s")
    add_lenpen(parser)
    add_threads(parser)
    parser.add_argument("--device", choices=["cpu", "cuda"], help="default: all GPUs, if there are any")
    add_encoding(parser)


def run(args: argparse.Namespace) -> None:
    require(args.teacher or not args.reverse_teacher, "--reverse-teacher needs --teacher")
    require(args.teacher or not args.monolingual, "--monolingual needs --teacher")
    require_lenpen(args.lenpen)
    from ..distillation.distill import Teaching, distill_teacher, distill_translations

    if args.translations:
        distill_translations(args.data, args.translations, args.out, args.encoding)
    else:
        options = Teaching(**{field.name: getattr(args, field.name) for field in fields(Teaching)})
        distill_teacher(args.data, args.out, options)
