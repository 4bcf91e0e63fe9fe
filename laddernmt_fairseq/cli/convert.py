"""Turn a Hugging Face translator into a fast model, given only text in the source language."""

import argparse
import math
import time
from pathlib import Path

from ..base import machine
from ..base.direction import Direction
from ..base.errors import require
from ..base.signals import stops_as_interrupts
from .arguments import add_encoding


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("teacher", metavar="hf:NAME", help="a T5, Marian, M2M-100 or NLLB model's name or folder")
    parser.add_argument("-s", "--source-lang", required=True, metavar="LANG")
    parser.add_argument("-t", "--target-lang", required=True, metavar="LANG")
    files = dict(type=Path, action="extend", nargs="+", metavar="FILE")
    for flag, meaning in {
        "--text": "raw text in the source language, like what the model is to translate",
        "--target-text": "raw text in the target language, for the search's language model",
    }.items():
        parser.add_argument(flag, required=flag == "--text", help=f"{meaning}; repeatable", **files)  # type: ignore[arg-type]
    parser.add_argument("--minutes", type=float, metavar="N", help="for the whole conversion (default: 30)")
    parser.add_argument("--out", type=Path, required=True, metavar="DIR", help="a new folder, or one to go on with")
    add_encoding(parser)


def run(args: argparse.Namespace) -> None:
    started = time.monotonic()
    machine.require_unix()
    require(args.teacher.startswith("hf:"), f"the teacher must be hf:NAME or hf:FOLDER, not {args.teacher}")
    require(args.minutes is None or 0 < args.minutes < math.inf, f"--minutes must be more than 0, not {args.minutes}")
    from ..conversion.convert import ConvertOptions, convert

    teacher, direction = args.teacher.removeprefix("hf:"), Direction(args.source_lang, args.target_lang)
    options = ConvertOptions(teacher, direction, args.text, args.target_text or [], args.minutes, args.encoding)
    with stops_as_interrupts():
        report = convert(args.out, options, started)
    print(f"The model is {args.out / 'model'}. Its teacher translated {report['translated']:,} sentences.")
    scores = f"BLEU {report['bleu']:.1f}, chrF {report['chrf']:.1f}"
    print(f"Against the teacher's translations of {report['held_out']} held-out sentences: {scores}")
    for name in "teacher", "student":
        speed, hardware = report[name]["sentences_per_second"], report[name]["on"]
        print(f"The {name}, in batches on {hardware}: {speed:,.0f} sentences a second")
