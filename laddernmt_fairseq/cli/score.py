"""Score a translation: BLEU, chrF, TER, and proxies for over- and under-translation."""

import argparse
import json
import logging
import unicodedata
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ..errors import require
from ..text.languages import default_tokenizer, mostly_chinese
from ..text.lines import read_parallel
from .arguments import add_encoding

logger = logging.getLogger(__name__)

TOKENIZERS = ["13a", "intl", "zh", "char", "none", "moses"]
METRICS = {"bleu": "BLEU", "chrf": "chrF", "ter": "TER"}
# Each one's label, and what it stands in for.
PROXIES = {
    "otem": ("OTEM-2", "over-translation"),
    "utem": ("UTEM-4", "under-translation"),
    "insertion_rate": ("insertions", "over-translation"),
    "deletion_rate": ("deletions", "under-translation"),
    "repeat_rate": ("repeats", "over-translation"),
    "length_ratio": ("length-ratio", "over-translation above 1, under-translation below"),
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--hyp", type=Path, required=True, metavar="FILE", help="the translation")
    parser.add_argument(
        "--ref", type=Path, required=True, action="append", metavar="FILE", help="once for each reference"
    )
    parser.add_argument("--baseline", type=Path, metavar="FILE", help="another system's translation, to test against")
    parser.add_argument("--source", type=Path, metavar="FILE", help="the source text; checked to have as many lines")
    parser.add_argument("--lang", metavar="LANG", help="the translation's language; zh chooses the zh tokeniser")
    parser.add_argument(
        "--tokenize", choices=TOKENIZERS, help="for BLEU and the proxies (default: 13a, or zh with --lang zh)"
    )
    parser.add_argument("--lowercase", action="store_true", help="ignore case")
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    add_encoding(parser)


def run(args: argparse.Namespace) -> None:
    from ..evaluation.adequacy import proxies
    from ..evaluation.scores import MAX_TER_TOKENS, Settings, score
    from ..evaluation.significance import compare

    settings = Settings(args.tokenize or default_tokenizer(args.lang or ""), args.lowercase, args.lang)
    texts = _read(args)
    hypotheses, references = texts[args.hyp], [texts[path] for path in args.ref]
    if not args.tokenize and settings.tokenizer != "zh" and mostly_chinese(references[0]):
        logger.warning("warning: the references look Chinese, which 13a does not split into words; add --lang zh")

    report: dict[str, Any]
    if args.baseline:
        comparison = compare(hypotheses, texts[args.baseline], references, settings)
        report = {**comparison.system, **proxies(hypotheses, references, settings)}
        report["baseline"] = {**comparison.baseline, **proxies(texts[args.baseline], references, settings)}
        report |= {"p_values": comparison.p_values, "bootstrap_signature": comparison.signature}
    else:
        report = {**score(hypotheses, references, settings), **proxies(hypotheses, references, settings)}
    if "ter" not in report:
        logger.warning("warning: TER is left out, since a line has over %d tokens", MAX_TER_TOKENS)
    print(json.dumps(report) if args.json else "\n".join(_lines(report)))


def _read(args: argparse.Namespace) -> dict[Path, tuple[str, ...]]:
    paths = list(dict.fromkeys(filter(None, [args.hyp, *args.ref, args.baseline, args.source])))
    rows = list(read_parallel(paths, args.encoding))
    require(rows, f"{args.hyp} is empty")
    texts = dict(zip(paths, zip(*rows, strict=True), strict=True))
    for path in args.ref:
        require(any(map(str.strip, texts[path])), f"the reference {path} has only blank lines")
    decomposed = [path for path, lines in texts.items() if not all(unicodedata.is_normalized("NFC", x) for x in lines)]
    if 0 < len(decomposed) < len(texts):
        logger.warning("warning: %s is not all in Unicode's NFC form, so like words may not match", decomposed[0])
    return texts


def _lines(report: dict[str, Any]) -> Iterator[str]:
    metrics = {name: label for name, label in METRICS.items() if name in report}
    for name, label in metrics.items():
        yield f"{label} {report[name]:.2f}  {report[f'{name}_signature']}"
    for name, (label, fault) in PROXIES.items():
        yield f"{label} {_number(name, report)}  proxy for {fault}"
    if "baseline" in report:
        yield f"\nPaired bootstrap  {report['bootstrap_signature']}"
        yield f"{'':12}{'hyp':>9}{'baseline':>10}{'p':>8}"
        for name, label in (metrics | {name: label for name, (label, _) in PROXIES.items()}).items():
            p_value = f"{report['p_values'][name]:8.4f}" if name in METRICS else ""
            yield f"{label:12}{_number(name, report):>9}{_number(name, report['baseline']):>10}{p_value}"


def _number(name: str, scores: dict[str, Any]) -> str:
    return format(scores[name], ".3f" if name == "length_ratio" else ".2f")
