"""Arguments that several commands share."""

import argparse
from pathlib import Path

from ..decoding.options import DEFAULT_LENPEN
from ..subwords.stock import BPE_FILE_FLAGS, LANG, StockFlags


def positive_int(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"must be a whole number of at least 1, not {text}")
    return int(text)


def language_and_file(text: str) -> tuple[str, Path]:
    lang, _, path = text.partition("=")
    if not (lang and path):
        raise argparse.ArgumentTypeError(f"must be LANG=FILE, such as de=news.de, not {text}")
    return lang, Path(path).expanduser()


def add_encoding(parser: argparse.ArgumentParser, of: str = "the input text") -> None:
    parser.add_argument("--encoding", metavar="NAME", help=f"of {of} (default: what a file declares, or else UTF-8)")


def add_lenpen(parser: argparse._ActionsContainer) -> None:
    meaning = "beam search's length penalty: more gives longer output (default: 1)"
    parser.add_argument("--lenpen", type=float, default=DEFAULT_LENPEN, metavar="X", help=meaning)


def add_stock_flags(parser: argparse.ArgumentParser, codes_also: str = "") -> None:
    group = parser.add_argument_group("a model of fairseq-preprocess's data (the flags of fairseq-interactive)")
    each = f"{LANG} in its name stands for each language"
    group.add_argument("--bpe", choices=BPE_FILE_FLAGS, help="default: by the file; with none, it takes subwords")
    group.add_argument("--bpe-codes", type=Path, metavar="FILE", help=f"{each}{codes_also}")
    group.add_argument("--sentencepiece-model", type=Path, metavar="FILE", help=each)
    group.add_argument("--tokenizer", metavar="moses", help="run Moses' tokeniser before BPE")
    group.add_argument("--moses-no-dash-splits", action="store_true", help="keep a hyphen in its word")
    group.add_argument("--moses-no-escape", action="store_true", help="do not write ' as &apos; and so on")


def stock_flags(args: argparse.Namespace) -> StockFlags:
    return StockFlags(**{name: getattr(args, name) for name in vars(StockFlags())})


def add_threads(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--threads", type=positive_int, metavar="N", help="default: one for each core")
