"""Write a run's model in int8, to translate fast and without torch."""

import argparse
import logging
from pathlib import Path

logger = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", type=Path, metavar="RUN", help="a run folder, or a checkpoint in one")
    parser.add_argument("--out", type=Path, required=True, metavar="MODEL", help="a new or empty folder")
    parser.add_argument(
        "--shortlist",
        action=argparse.BooleanOptionalAction,
        help="score only the words that suit each sentence (default: for the _fast presets, and with --data)",
    )
    parser.add_argument("--data", type=Path, metavar="DATA", help="for the shortlist (default: where the run trained)")
    parser.add_argument(
        "--tolerance",
        type=float,
        metavar="X",
        help="the most that the scores may differ from the model's, as a share of their spread (default: 0.1)",
    )


def run(args: argparse.Namespace) -> None:
    from ..export.run import TOLERANCE, export

    export(args.model, args.out, args.shortlist, args.data, TOLERANCE if args.tolerance is None else args.tolerance)
    logger.info("Exported %s to %s.", args.model, args.out)
