"""Write a run's model in int8, to translate fast and without torch."""

import argparse
import logging
from pathlib import Path

from .arguments import add_encoding, add_stock_flags, language_and_file, stock_flags

logger = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", type=Path, metavar="RUN", help="a run folder, or a checkpoint in one")
    parser.add_argument("--out", type=Path, required=True, metavar="MODEL", help="a new or empty folder")
    parser.add_argument(
        "--engine",
        choices=["native", "onnx", "ctranslate2"],
        help="default: native, or ctranslate2 for dual_transformer; onnx needs the extra of that name",
    )
    parser.add_argument(
        "--lm",
        action=argparse.BooleanOptionalAction,
        help="search with an n-gram model of the training targets (default: for a CTC head in the native engine)",
    )
    parser.add_argument(
        "--lm-text",
        type=language_and_file,
        action="append",
        default=[],
        metavar="LANG=FILE",
        help="more raw text for that model, one sentence a line; repeatable",
    )
    add_encoding(parser)
    parser.add_argument(
        "--shortlist",
        action=argparse.BooleanOptionalAction,
        help="score only the words that suit a sentence (default: for most _fast presets, students, and with --data)",
    )
    parser.add_argument(
        "--data",
        type=Path,
        action="append",
        metavar="DATA",
        help="for the language model, the shortlist and calibration (default: where the run trained); repeatable",
    )
    parser.add_argument(
        "--tolerance",
        type=float,
        metavar="X",
        help="the most that the scores may differ from the model's, in standard deviations (default: 0.1)",
    )
    add_stock_flags(parser)


def run(args: argparse.Namespace) -> None:
    from ..export.check import TOLERANCE
    from ..export.run import ExportOptions, export

    tolerance = TOLERANCE if args.tolerance is None else args.tolerance
    data, *more = args.data or [None]
    options = ExportOptions(
        args.engine, args.shortlist, data, args.lm, args.lm_text, args.encoding, tolerance, more, stock_flags(args)
    )
    export(args.model, args.out, options)
    logger.info("Exported %s to %s.", args.model, args.out)
