#!/usr/bin/env python3
"""Tune a length head's scale on `valid`, over a wider range than validation does, and score `test` with the best.

It prints one JSON object, with a key for each direction.
"""

import argparse
import json
import sys
from pathlib import Path

from laddernmt_fairseq import Translator, UserError
from laddernmt_fairseq.base.languages import default_tokenizer
from laddernmt_fairseq.corpus.sources import find_text
from laddernmt_fairseq.evaluation.scores import Settings
from laddernmt_fairseq.files.lines import read_parallel

SCALES = 1.12, 1.2, 1.35, 1.5, 1.7


def tune(translator: Translator, text: Path, source: str, target: str) -> dict[str, object]:
    """Return each length scale's BLEU on `valid`, the best scale, and its BLEU on `test`."""

    def bleu(split: str, scale: float) -> float:
        rows = read_parallel([find_text(text / split, lang) for lang in (source, target)])
        sources, references = zip(*rows, strict=True)
        outputs = translator.translate(sources, source, split=False, protect=False, length_scale=scale)
        return Settings(default_tokenizer(target)).bleu().score(outputs, [references])

    on_valid = {scale: bleu("valid", scale) for scale in SCALES}
    best = max(SCALES, key=on_valid.__getitem__)
    return {"valid_bleu": on_valid, "scale": best, "test_bleu": bleu("test", best)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path, metavar="RUN|MODEL")
    parser.add_argument("text", type=Path, metavar="TEXT", help="a folder with valid and test in both languages")
    args = parser.parse_args()
    translator = Translator.load(args.model)
    ways = translator.languages, translator.languages[::-1]
    print(json.dumps({"-".join(way): tune(translator, args.text, *way) for way in ways}))


if __name__ == "__main__":
    try:
        main()
    except UserError as error:
        sys.exit(f"tune_length.py: {error}")
