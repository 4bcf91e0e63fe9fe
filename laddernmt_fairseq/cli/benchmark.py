"""Time the exported base model against stock fairseq's Transformer, one sentence at a time."""

import argparse
import json
from pathlib import Path

from .. import machine
from .arguments import add_encoding, add_threads, positive_int


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--input", type=Path, metavar="FILE", help="text to translate (default: synthetic sentences)")
    parser.add_argument(
        "--ref", type=Path, metavar="FILE", help="its translation, which sets the baseline's output length"
    )
    parser.add_argument(
        "--sentences", type=positive_int, default=40, metavar="N", help="how many to time (default: 40)"
    )
    parser.add_argument("--repeats", type=positive_int, default=3, metavar="N", help="default: 3")
    parser.add_argument(
        "--capsules", action="store_true", help="instead, compare the capsule Transformer with the plain one"
    )
    add_threads(parser)
    add_encoding(parser)
    parser.add_argument("--json", action="store_true", help="print one JSON object")


def run(args: argparse.Namespace) -> None:
    from ..evaluation.benchmark import benchmark, read_text
    from ..evaluation.capsule_cost import capsule_cost

    text = read_text(args.input, args.ref, args.encoding)
    measure = capsule_cost if args.capsules else benchmark
    result = measure(text, args.sentences, args.repeats, args.threads or machine.core_count())
    if args.json:
        print(json.dumps(result))
        return
    print(f"{result['sentences']} sentences of {result['text']}, {result['mean_subwords']:.1f} subwords on average.")
    batch = "beam 5" if args.capsules else "batch 1"
    print(f"Base size, random weights, {batch}, raw text; {result['threads']} threads on {result['processor']}.")
    print(f"\n{'system':<36}{'ms a sentence':>14}{'range':>18}{'speed-up':>10}")
    for row in result["systems"]:
        spread = f"{row['min_ms']:.1f} to {row['max_ms']:.1f}"
        print(f"{row['name']:<36}{row['median_ms']:>14.1f}{spread:>18}{row['speed_up']:>9.2f}x")
    if step := result.get("training_step"):
        print(f"\nMemory of a training step, with {step['tokens']} tokens in sentences of {step['sentence_tokens']}:")
        for arch, gb in step["gb"].items():
            print(f"{arch:<36}{gb:>11.2f} GB")
