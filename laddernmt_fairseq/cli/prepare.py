"""Tokenise a parallel corpus, learn BPE, and binarize it for training."""

import argparse
from pathlib import Path

from .arguments import add_encoding, positive_int


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("-s", "--source-lang", required=True, metavar="LANG")
    parser.add_argument("-t", "--target-lang", required=True, metavar="LANG")
    for split in "train", "valid", "test":
        text = "the files P.LANG or P.LANG.sgm, or a file of tab-separated pairs; each may be gzipped"
        parser.add_argument(f"--{split}", type=Path, required=split != "test", metavar="P", help=text)
    parser.add_argument("--out", type=Path, required=True, metavar="DATA", help="a new or empty folder")
    parser.add_argument("--bpe-merges", type=positive_int, metavar="N", help="default: grows with the corpus, to 32000")
    add_encoding(parser)


def run(args: argparse.Namespace) -> None:
    from ..corpus.prepare import prepare

    prefixes = {"train": args.train, "valid": args.valid} | ({"test": args.test} if args.test else {})
    prepare([args.source_lang, args.target_lang], prefixes, args.out, args.bpe_merges, args.encoding)
