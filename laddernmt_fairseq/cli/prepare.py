"""Read a parallel corpus, cut it into subwords, and binarize it for training."""

import argparse
from pathlib import Path

from ..base.direction import Direction
from ..base.errors import require
from ..base.languages import require_language_pair
from ..subwords.codec import DEFAULT_TOKENIZER, LEARNED_TOKENIZERS
from .arguments import add_encoding, positive_int


def _two_columns(text: str) -> list[str]:
    columns = [name.strip() for name in text.split(",")]
    if len(columns) != 2 or not all(columns):
        raise argparse.ArgumentTypeError(f"must be two names or numbers, such as 2,3, not {text}")
    return columns


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("-s", "--source-lang", required=True, metavar="LANG")
    parser.add_argument("-t", "--target-lang", required=True, metavar="LANG")
    for split, text in {
        "train": "the files P.LANG, or one TMX, PO, CSV, TSV, JSON lines or WMT XML file; each may be gzipped",
        "valid": "the same (default: a sample that is held out of --train)",
        "test": "the same",
    }.items():
        options = dict(action="extend", nargs="+", type=Path, required=split == "train", metavar="P")
        parser.add_argument(f"--{split}", help=f"{text}; repeatable", **options)  # type: ignore[arg-type]
    parser.add_argument("--out", type=Path, required=True, metavar="DATA", help="a new or empty folder")
    parser.add_argument(
        "--columns",
        type=_two_columns,
        metavar="A,B",
        help="a table's columns for -s and -t, by name or from 1 (default: by its heading, or else 1,2)",
    )
    parser.add_argument("--tokenizer", choices=list(LEARNED_TOKENIZERS), help=f"default: {DEFAULT_TOKENIZER}")
    subwords = parser.add_mutually_exclusive_group()
    subwords.add_argument(
        "--bpe-merges", type=positive_int, metavar="N", help="default: grows with the corpus, to 32000"
    )
    subwords.add_argument(
        "--vocabulary",
        metavar="RUN|MODEL|DATA|hf:NAME",
        help="reuse its subwords, to adapt a model or to start from it",
    )
    add_encoding(parser)


def run(args: argparse.Namespace) -> None:
    from ..corpus.prepare import prepare

    prefixes = {split: paths for split in ("train", "valid", "test") if (paths := getattr(args, split))}
    langs, options = [args.source_lang, args.target_lang], dict(columns=args.columns, tokenizer=args.tokenizer)
    if args.vocabulary and args.vocabulary.startswith("hf:"):
        require(not args.tokenizer, f"{args.vocabulary} brings its own tokeniser: leave out --tokenizer")
        require_language_pair(langs)
        from ..distillation.hub import HubModel
        from ..distillation.hub_vocabulary import read_tokenizers

        options["teacher"] = read_tokenizers(HubModel(args.vocabulary.removeprefix("hf:")), Direction(*langs))
    elif args.vocabulary:
        options["vocabulary"] = Path(args.vocabulary)
    prepare(langs, prefixes, args.out, args.bpe_merges, args.encoding, **options)
