#!/usr/bin/env python3
"""Translate a parallel text both ways with a run or an export. Print its training and its scores as one JSON object."""

import argparse
import json
import sys
from pathlib import Path
from typing import Any

from laddernmt_fairseq import Translator, UserError
from laddernmt_fairseq.base.languages import default_tokenizer
from laddernmt_fairseq.cli.arguments import add_lenpen
from laddernmt_fairseq.corpus.sources import find_text
from laddernmt_fairseq.evaluation.scores import Settings
from laddernmt_fairseq.files.lines import read_parallel
from laddernmt_fairseq.info.facts import describe

# A wider range than validation tries.
LENGTH_SCALES = 1.12, 1.2, 1.35, 1.5, 1.7


def bleu(translator: Translator, text: Path, source: str, target: str, **options: Any) -> float:
    """Translate each line of a parallel text whole, and return the BLEU. The options go to `translate`."""
    sources, references = zip(*read_parallel([find_text(text, lang) for lang in (source, target)]), strict=True)
    outputs = translator.translate(sources, source, split=False, **options)
    return Settings(default_tokenizer(target)).bleu().score(outputs, [references])


def tune_length(
    translator: Translator, valid: Path, test: Path, source: str, target: str, **options: Any
) -> dict[str, object]:
    """Return each length scale's BLEU on `valid`, the best scale, and its BLEU on `test`."""

    def at(scale: float, text: Path) -> float:
        return bleu(translator, text, source, target, length_scale=scale, **options)

    on_valid = {scale: at(scale, valid) for scale in LENGTH_SCALES}
    best = max(on_valid, key=on_valid.__getitem__)
    return {"valid_bleu": on_valid, "scale": best, "test_bleu": at(best, test)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path, metavar="RUN|MODEL")
    parser.add_argument("text", type=Path, metavar="PREFIX", help="such as text/valid, for valid.en and valid.de")
    parser.add_argument("--no-protect", action="store_true", help="as in `laddernmt translate`")
    parser.add_argument(
        "--tune-length", type=Path, metavar="PREFIX", help="also score with the length scale that is best on this text"
    )
    add_lenpen(parser)
    args = parser.parse_args()
    translator, facts = Translator.load(args.model), describe(args.model)
    pairs = translator.languages, translator.languages[::-1]
    ways = {f"{source}-{target}": (source, target) for source, target in pairs if source in translator.source_languages}
    options: dict[str, Any] = dict(protect=not args.no_protect, lenpen=args.lenpen)

    def scores(lm: bool | None) -> dict[str, float]:
        return {name: bleu(translator, args.text, *way, lm=lm, **options) for name, way in ways.items()}

    result = {name: facts[name] for name in ("architecture", "flags", "training")} | {"bleu": scores(lm=None)}
    if facts.get("export", {}).get("language_model"):
        result["greedy_bleu"] = scores(lm=False)
    if args.tune_length:
        texts = args.tune_length, args.text
        result["length_scales"] = {name: tune_length(translator, *texts, *way, **options) for name, way in ways.items()}
    print(json.dumps(result))


if __name__ == "__main__":
    try:
        main()
    except UserError as error:
        sys.exit(f"measure_model.py: {error}")
