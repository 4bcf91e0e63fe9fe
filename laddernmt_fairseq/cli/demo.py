"""Train, export and try a small translator on a synthetic English-German corpus."""

import argparse
import logging
import tempfile
import time
from contextlib import nullcontext
from pathlib import Path

from ..base import machine
from ..base.signals import stops_as_interrupts
from ..files import atomic
from ..files.lines import read_lines
from ..inference.translator import Translator

logger = logging.getLogger(__name__)

SIZES = {"train": 20_000, "valid": 200, "test": 500}
# Training ends at the first of these limits, so that a slow machine finishes too.
UPDATES, MINUTES = 300, 2.5


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--out", type=Path, metavar="DIR", help="keep the corpus, data, run and model here")


def run(args: argparse.Namespace) -> None:
    machine.require_unix()
    with stops_as_interrupts(), nullcontext(args.out) if args.out else tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        atomic.require_vacant(folder)
        _build(folder)
        _show(folder)
    if args.out:
        print(f"\nTry it: echo 'The cat sees a dog.' | laddernmt translate {args.out / 'model'} -s en")


def _build(folder: Path) -> None:
    from ..corpus.prepare import prepare
    from ..corpus.synthetic import write_corpus
    from ..export.engines import require_some_engine
    from ..export.run import export
    from ..training.launch import train

    require_some_engine()
    logger.info("[1/3] Generating a synthetic English-German corpus from a small grammar.")
    prepare(["en", "de"], write_corpus(folder / "corpus", SIZES), folder / "data", merges=None)
    logger.info("[2/3] Training both directions.")
    train(folder / "data", "ladder_fullynat_tiny", folder / "run", MINUTES, ["--max-update", str(UPDATES)])
    logger.info("[3/3] Exporting to int8.")
    export(folder / "run", folder / "model")


def _show(folder: Path) -> None:
    from ..evaluation.scores import score

    translator = Translator.load(folder / "model")
    texts = {lang: list(read_lines(folder / "corpus" / f"test.{lang}")) for lang in ("en", "de")}
    print(f"\nThe exported model on {SIZES['test']} synthetic sentences that it did not train on.")
    print("The grammar is small, so these scores say nothing about real text.")
    for source, target in ("en", "de"), ("de", "en"):
        translator.translate(texts[source][:50], source)  # Load the model before the clock starts.
        start = time.perf_counter()
        translations = translator.translate(texts[source], source)
        speed = len(translations) / (time.perf_counter() - start)
        bleu = score(translations, [texts[target]])["bleu"]
        print(f"\n{source} -> {target}: BLEU {bleu:.1f}, {speed:,.0f} sentences a second")
        for sentence, translation in zip(texts[source][:3], translations, strict=False):
            print(f"  {sentence}\n    {translation}")
