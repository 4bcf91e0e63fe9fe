"""Score a translation with BLEU and chrF."""

import argparse
import json
import logging
from pathlib import Path

from ..errors import require
from ..text.lines import read_parallel
from .arguments import add_encoding

logger = logging.getLogger(__name__)

TOKENIZERS = ["13a", "intl", "zh", "char", "none", "moses"]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--hyp", type=Path, required=True, metavar="FILE", help="the translation")
    parser.add_argument(
        "--ref", type=Path, required=True, action="append", metavar="FILE", help="once for each reference"
    )
    parser.add_argument("--source", type=Path, metavar="FILE", help="the source text; checked to have as many lines")
    parser.add_argument("--lang", metavar="LANG", help="the translation's language; zh chooses the zh tokeniser")
    parser.add_argument("--tokenize", choices=TOKENIZERS, help="for BLEU (default: 13a, or zh with --lang zh)")
    parser.add_argument("--lowercase", action="store_true", help="ignore case")
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    add_encoding(parser)


def run(args: argparse.Namespace) -> None:
    from ..evaluation.scores import Settings, default_tokenizer, mostly_chinese, score

    settings = Settings(args.tokenize or default_tokenizer(args.lang or ""), args.lowercase, args.lang)
    rows = list(read_parallel([args.hyp, *args.ref, *([args.source] if args.source else [])], args.encoding))
    require(rows, f"{args.hyp} is empty")
    hypotheses, *references = list(zip(*rows, strict=True))[: 1 + len(args.ref)]
    if not args.tokenize and settings.tokenizer != "zh" and mostly_chinese(references[0]):
        logger.warning("warning: the references look Chinese, which 13a does not split into words; add --lang zh")
    scores = score(hypotheses, references, settings)
    if args.json:
        print(json.dumps(scores))
        return
    for label, name in ("BLEU", "bleu"), ("chrF", "chrf"):
        print(f"{label} {scores[name]:.2f}  {scores[f'{name}_signature']}")
