#!/usr/bin/env python3
"""Translate a parallel text both ways with a run or an export. Print its training and its scores as one JSON object."""

import argparse
import json
import sys
from pathlib import Path

from laddernmt_fairseq import Translator, UserError
from laddernmt_fairseq.base.languages import default_tokenizer
from laddernmt_fairseq.cli.arguments import add_lenpen
from laddernmt_fairseq.corpus.sources import find_text
from laddernmt_fairseq.evaluation.scores import Settings
from laddernmt_fairseq.files.lines import read_parallel
from laddernmt_fairseq.info.facts import describe


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path, metavar="RUN|MODEL")
    parser.add_argument("text", type=Path, metavar="PREFIX", help="such as text/valid, for valid.en and valid.de")
    parser.add_argument("--no-protect", action="store_true", help="as in `laddernmt translate`")
    add_lenpen(parser)
    args = parser.parse_args()
    translator, facts = Translator.load(args.model), describe(args.model)
    langs = translator.languages
    rows = read_parallel([find_text(args.text, lang) for lang in langs])
    text = dict(zip(langs, zip(*rows, strict=True), strict=True))

    def bleu(source: str, target: str, lm: bool | None) -> float:
        options = dict(split=False, protect=not args.no_protect, lenpen=args.lenpen, lm=lm)
        outputs = translator.translate(text[source], source, **options)
        return Settings(default_tokenizer(target)).bleu().score(outputs, [text[target]])

    def both_ways(lm: bool | None = None) -> dict[str, float]:
        return {f"{source}-{target}": bleu(source, target, lm) for source, target in (langs, langs[::-1])}

    result = {name: facts[name] for name in ("architecture", "flags", "training")} | {"bleu": both_ways()}
    if facts.get("export", {}).get("language_model"):
        result["greedy_bleu"] = both_ways(lm=False)
    print(json.dumps(result))


if __name__ == "__main__":
    try:
        main()
    except UserError as error:
        sys.exit(f"measure_model.py: {error}")
