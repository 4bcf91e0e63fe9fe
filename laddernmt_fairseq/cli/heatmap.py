"""Show how a capsule model moves each source word from Future to Past as it translates a sentence."""

import argparse
import json
from dataclasses import asdict
from pathlib import Path


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", type=Path, metavar="RUN", help="a run or checkpoint of dual_capsule_transformer")
    parser.add_argument("-s", "--source-lang", required=True, metavar="LANG")
    parser.add_argument("--text", required=True, metavar="SENTENCE")
    parser.add_argument("--translation", metavar="SENTENCE", help="default: the model's own")
    parser.add_argument("--out", type=Path, metavar="FILE", help="a .png, .svg or .pdf (default: print JSON)")


def run(args: argparse.Namespace) -> None:
    from ..evaluation.heatmap import draw, routing_shares

    routing = routing_shares(args.model, args.source_lang, args.text, args.translation)
    if args.out:
        draw(routing, args.out)
    else:
        print(json.dumps(asdict(routing), ensure_ascii=False))
