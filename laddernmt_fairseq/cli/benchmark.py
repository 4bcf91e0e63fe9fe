"""Time our models against fairseq and CTranslate2: translating, starting and training."""

import argparse
import json
from dataclasses import replace
from pathlib import Path

from ..base import machine
from ..base.errors import require
from ..benchmark.plan import LONG, PARTS, SYSTEMS, BenchmarkPlan
from ..decoding.options import require_lenpen
from ..subwords.bpe import read_codes
from ..subwords.stock import LANG
from .arguments import add_encoding, add_lenpen, add_stock_flags, add_threads, positive_int, stock_flags

SENTENCES, CAPSULE_SENTENCES = 10, 3
BATCHED_SENTENCES = {"cpu": 64, "cuda": 500}
GPU_PARTS = ("single", "batched", "models")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--input", type=Path, metavar="FILE", help="text to translate (default: synthetic sentences)")
    parser.add_argument(
        "--ref",
        type=Path,
        metavar="FILE",
        help="its translation: for BLEU, and for the length of a random peer's output",
    )
    parser.add_argument("--parts", nargs="+", choices=PARTS, metavar="PART", help=f"{', '.join(PARTS)} (default: all)")
    parser.add_argument(
        "--systems", nargs="+", choices=SYSTEMS, metavar="NAME", help=f"{', '.join(SYSTEMS)} (default: all)"
    )
    parser.add_argument(
        "--sentences",
        type=positive_int,
        metavar="N",
        help=f"how many to time at batch 1 (default: {SENTENCES}; with --capsules: {CAPSULE_SENTENCES})",
    )
    parser.add_argument(
        "--batched-sentences",
        type=positive_int,
        metavar="N",
        help=f"default: {BATCHED_SENTENCES['cpu']}, or {BATCHED_SENTENCES['cuda']} on a GPU; "
        f"the part `fastest` takes {LONG} times as many",
    )
    parser.add_argument("--repeats", type=positive_int, default=3, metavar="N", help="default: 3")
    parser.add_argument("--tune", action="store_true", help="let fairseq, too, search for its best settings")
    parser.add_argument(
        "--update-tokens", type=positive_int, default=1024, metavar="N", help="in base-size training (default: 1024)"
    )
    parser.add_argument(
        "--capsules", action="store_true", help="instead, compare the capsule Transformer with the plain one"
    )
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu", help="cuda times the torch models")
    add_threads(parser)
    add_encoding(parser)
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    parser.add_argument("--plot", type=Path, metavar="FILE", help="also draw the result: .png, .svg or .pdf")
    own = parser.add_argument_group("trained models")
    own.add_argument(
        "--model",
        type=Path,
        action="append",
        default=[],
        metavar="PATH",
        help="a run, an export or a checkpoint; repeatable",
    )
    own.add_argument("-s", "--source-lang", metavar="LANG")
    own.add_argument("--model-input", type=Path, metavar="FILE", help="their text (default: --input)")
    own.add_argument("--model-ref", type=Path, metavar="FILE", help="its translation, for BLEU")
    own.add_argument(
        "--data",
        type=Path,
        metavar="DATA",
        help="the folder that they were trained on: for a stock checkpoint, and for CTranslate2's shortlist",
    )
    add_lenpen(own)
    own.add_argument(
        "--iter-decode-max-iter",
        type=int,
        nargs="+",
        default=[],
        metavar="N",
        help="time fairseq's CMLM or Levenshtein Transformer with each of these numbers of refinements (default: 10)",
    )
    own.add_argument(
        "--iter-decode-with-beam",
        type=positive_int,
        default=1,
        metavar="N",
        help="the lengths that fairseq's models try",
    )
    add_stock_flags(parser, codes_also="; also for the random models (default: learned from --input)")


def run(args: argparse.Namespace) -> None:
    machine.require_unix()

    from ..benchmark import plot, report

    plan = _plan(args)
    if args.plot:
        plot.require_drawable(args.plot)

    from ..benchmark.suite import benchmark, benchmark_capsules
    from ..benchmark.text import read_text
    from ..benchmark.trained_models import TrainedModels

    text = read_text(args.input, args.ref, args.encoding)
    if args.bpe_codes and LANG not in str(args.bpe_codes):
        text = replace(text, codes=read_codes(args.bpe_codes))
    if args.capsules:
        result = benchmark_capsules(text, plan)
    else:
        model_text = read_text(args.model_input, args.model_ref, args.encoding) if args.model_input else text
        models = TrainedModels(
            args.model,
            args.source_lang,
            args.data,
            args.lenpen,
            stock_flags(args),
            args.iter_decode_max_iter,
            args.iter_decode_with_beam,
            plan.systems,
        )
        result = benchmark(text, plan, models, model_text)
    require(any(report.sections(result)), "these --parts and --systems leave nothing to time")
    print(json.dumps(result) if args.json else report.table(result), flush=True)
    if args.plot:
        plot.draw(result, args.plot)


def _plan(args: argparse.Namespace) -> BenchmarkPlan:
    require(args.input or not args.ref, "--ref needs --input")
    require(args.model_input or not args.model_ref, "--model-ref needs --model-input")
    require_lenpen(args.lenpen)
    possible = PARTS if args.device == "cpu" else GPU_PARTS
    parts = args.parts or possible
    require(set(parts) <= set(possible), f"--device cuda has only the --parts {', '.join(possible)}")
    if args.model:
        require(args.source_lang, "--model needs -s, the language of the input")
        require(args.input or args.model_input, "--model needs --input, or --model-input")
        require("models" in parts, "--model needs `models` among the --parts")
    else:
        require(not (args.source_lang or args.model_input or args.data), "-s, --model-input and --data need --model")
    others = args.parts or args.systems or args.model or args.batched_sentences or args.device != "cpu"
    require(
        not (args.capsules and others), "--capsules takes no --parts, --systems, --model, --batched-sentences or GPU"
    )
    return BenchmarkPlan(
        tuple(parts),
        tuple(dict.fromkeys(args.systems or SYSTEMS)),
        args.sentences or (CAPSULE_SENTENCES if args.capsules else SENTENCES),
        args.batched_sentences or BATCHED_SENTENCES[args.device],
        args.repeats,
        args.threads or machine.core_count(),
        args.device,
        args.tune or args.device != "cpu",
        args.update_tokens,
    )
