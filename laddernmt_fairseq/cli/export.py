"""Write a run's model in int8, to translate fast and without torch."""

import argparse
import logging
from pathlib import Path

logger = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", type=Path, metavar="RUN", help="a run folder, or a checkpoint in one")
    parser.add_argument("--out", type=Path, required=True, metavar="MODEL", help="a new or empty folder")


def run(args: argparse.Namespace) -> None:
    from ..runtime.export import export

    export(args.model, args.out)
    logger.info("Exported %s to %s.", args.model, args.out)
