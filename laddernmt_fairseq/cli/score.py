"""Score a translation with BLEU and chrF."""

import argparse
import json
from pathlib import Path

from ..errors import require
from ..text.lines import read_parallel
from .arguments import add_encoding


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--hyp", type=Path, required=True, metavar="FILE", help="the translation")
    parser.add_argument(
        "--ref", type=Path, required=True, action="append", metavar="FILE", help="once for each reference"
    )
    parser.add_argument("--source", type=Path, metavar="FILE", help="the source text; checked to have as many lines")
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    add_encoding(parser)


def run(args: argparse.Namespace) -> None:
    from ..evaluation.scores import score

    rows = list(read_parallel([args.hyp, *args.ref, *([args.source] if args.source else [])], args.encoding))
    require(rows, f"{args.hyp} is empty")
    hypotheses, *references = list(zip(*rows, strict=True))[: 1 + len(args.ref)]
    scores = score(hypotheses, references)
    if args.json:
        print(json.dumps(scores))
        return
    for label, name in ("BLEU", "bleu"), ("chrF", "chrf"):
        print(f"{label} {scores[name]:.2f}  {scores[f'{name}_signature']}")
