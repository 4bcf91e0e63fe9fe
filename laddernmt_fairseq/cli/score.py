"""Score a translation: BLEU, chrF, TER, and proxies for over- and under-translation."""

import argparse
import json
import logging
import unicodedata
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ..base.errors import require
from ..base.languages import default_tokenizer
from ..files.encoding import ending
from ..files.lines import read_lines, side_by_side
from .arguments import add_encoding

logger = logging.getLogger(__name__)

Lines = tuple[str, ...]

TOKENIZERS = ["13a", "intl", "zh", "char", "none", "moses"]
METRICS = {"bleu": "BLEU", "chrf": "chrF", "ter": "TER"}
# Each proxy's label, and the error that it estimates.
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
    parser.add_argument("--lang", metavar="LANG", help="the translation's language; it chooses the tokeniser")
    parser.add_argument(
        "--tokenize",
        choices=TOKENIZERS,
        help="for BLEU and the proxies (default: 13a; zh for Chinese, and char for other scripts without spaces)",
    )
    parser.add_argument("--lowercase", action="store_true", help="ignore case")
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    add_encoding(parser, "--ref and --source; translations are UTF-8")


def run(args: argparse.Namespace) -> None:
    from ..evaluation.adequacy import proxies
    from ..evaluation.scores import MAX_TER_TOKENS, Settings, score
    from ..evaluation.significance import compare

    hypotheses, references, baseline = _read(args)
    settings = Settings(args.tokenize or _fitting_tokenizer(args.lang, references[0]), args.lowercase, args.lang)

    report: dict[str, Any]
    if args.baseline:
        comparison = compare(hypotheses, baseline, references, settings)
        report = {**comparison.system, **proxies(hypotheses, references, settings)}
        report["baseline"] = {**comparison.baseline, **proxies(baseline, references, settings)}
        report |= {"p_values": comparison.p_values, "bootstrap_signature": comparison.signature}
    else:
        report = {**score(hypotheses, references, settings), **proxies(hypotheses, references, settings)}
    if "ter" not in report:
        logger.warning("warning: TER is left out, since a line has over %d tokens", MAX_TER_TOKENS)
    print(json.dumps(report) if args.json else "\n".join(_lines(report)))


def _fitting_tokenizer(lang: str | None, reference: Lines) -> str:
    by_code, chosen = default_tokenizer(lang or ""), default_tokenizer(lang or "", reference)
    if chosen != by_code:
        logger.info("The references put no spaces between words, so they are scored with --tokenize %s.", chosen)
    return chosen


def _read(args: argparse.Namespace) -> tuple[Lines, list[Lines], Lines]:
    """Return the translation, the references, and the baseline's translation if there is one."""
    # One file of WMT's XML may hold several of these sides.
    roles = [(args.hyp, "hyp"), *((path, "ref") for path in args.ref), (args.baseline, "hyp"), (args.source, "src")]
    keys = {(path, side): (path, side if ending(path) == ".xml" else "src") for path, side in roles if path}
    files = list(dict.fromkeys(keys.values()))
    # `translate` writes UTF-8, whatever it has read.
    paths, named = [path for path, _ in files], [*args.ref, args.source]
    encodings = [args.encoding if path in named else args.encoding and "utf-8" for path in paths]
    rows = list(side_by_side(paths, map(read_lines, paths, encodings, [side for _, side in files])))
    require(rows, f"{args.hyp} is empty")
    read = dict(zip(files, zip(*rows, strict=True), strict=True))
    texts = {role: read[file] for role, file in keys.items()}
    for path in args.ref:
        require(any(map(str.strip, texts[path, "ref"])), f"the reference {path} has only blank lines")
    decomposed = [path for (path, _), lines in read.items() if not unicodedata.is_normalized("NFC", "\n".join(lines))]
    if 0 < len(decomposed) < len(read):
        logger.warning("warning: %s is not all in Unicode's NFC form, so like words may not match", decomposed[0])
    return texts[args.hyp, "hyp"], [texts[path, "ref"] for path in args.ref], texts.get((args.baseline, "hyp"), ())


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
