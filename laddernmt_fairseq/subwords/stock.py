"""The tokeniser of data from `fairseq-preprocess`: what fairseq's --tokenizer and --bpe do, or else nothing."""

import base64
import json
import logging
from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from ..base.errors import UserError, require
from ..base.exits import delaying_exit
from .bpe import read_codes
from .merges import CONTINUES, Merges
from .pieces import SPACE, are_pieces, open_model
from .symbols import CONTROL_SYMBOLS, FIRST_WORD, UNK, count_words
from .tokenizer import MAX_WORD_CHARACTERS
from .vocabulary import Vocabulary, dictionary_file

logger = logging.getLogger(__name__)

# The flag that names the file for each choice of --bpe.
BPE_FILE_FLAGS = {"subword_nmt": "--bpe-codes", "fastbpe": "--bpe-codes", "sentencepiece": "--sentencepiece-model"}
# In a file's name, this stands for each language's code.
LANG = "{lang}"
# The given codes or model must be able to make this share of a dictionary. The right ones make nearly all of it.
MIN_FIT = 0.8


@dataclass(frozen=True)
class StockFlags:
    """The flags of fairseq's that say how raw text became the subwords of a corpus."""

    bpe: str | None = None  # The file implies it.
    bpe_codes: Path | None = None
    sentencepiece_model: Path | None = None
    tokenizer: str | None = None
    moses_no_dash_splits: bool = False
    moses_no_escape: bool = False

    def __post_init__(self) -> None:
        files = {"--bpe-codes": self.bpe_codes, "--sentencepiece-model": self.sentencepiece_model}
        require(not all(files.values()), f"give {' or '.join(files)}, not both")
        if self.bpe is not None:
            require(self.bpe in BPE_FILE_FLAGS, f"--bpe must be {' or '.join(BPE_FILE_FLAGS)}, not {self.bpe}")
            require(files[BPE_FILE_FLAGS[self.bpe]], f"--bpe {self.bpe} needs {BPE_FILE_FLAGS[self.bpe]}")
        require(self.tokenizer in (None, "moses"), f"--tokenizer must be moses, not {self.tokenizer}")
        has_moses_flag = self.moses_no_dash_splits or self.moses_no_escape
        require(self.tokenizer == "moses" or not has_moses_flag, "the --moses flags need --tokenizer moses")

    def require_none(self, model: Path) -> None:
        """Refuse these flags for a model that has a tokeniser."""
        given = [f"--{name.replace('_', '-')}" for name, value in vars(self).items() if value]
        advice = "Only a run on data from fairseq-preprocess takes that, and its export stores it"
        require(not given, f"{model} cannot change its tokeniser: leave out {' and '.join(given)}. {advice}")


class StockTokenizer:
    """One language's tokeniser. The `file` holds those of both."""

    file = "stock_tokenizer.json"

    def __init__(self, lang: str, codes: str | None, model: bytes | None, moses: dict[str, bool] | None) -> None:
        self._bpe = Merges(codes) if codes else None
        self._processor = open_model(model) if model else None
        self._moses = _open_moses(lang, **moses) if moses else None
        # Otherwise the text must be tokenised already, or even cut into subwords.
        self.reads_raw_text, self.cuts_words = bool(model or moses), bool(model or codes)

    @classmethod
    def load(cls, folder: Path, lang: str) -> "StockTokenizer":
        try:
            stored = json.loads((folder / cls.file).read_bytes())
            model = base64.b64decode(stored["sentencepiece_models"].get(lang, ""))
            return cls(lang, stored["bpe_codes"].get(lang), model, stored["moses"])
        except (AttributeError, LookupError, RuntimeError, TypeError, ValueError, SystemExit):  # subword-nmt exits.
            raise UserError(f"{folder / cls.file} is damaged") from None

    def fixed_subwords(self) -> list[str]:
        return []

    @delaying_exit()
    def split(self, line: str) -> list[str]:
        line = line.encode(errors="replace").decode()  # SentencePiece takes no lone surrogate.
        if self._moses:
            line = self._moses[0](line)
        if self._bpe:
            line = " ".join(self._apply_bpe(self._bpe, line))
        elif self._processor:
            line = " ".join(self._processor.encode(line, out_type=str))
        return [CONTROL_SYMBOLS[UNK] if word in CONTROL_SYMBOLS else word for word in line.split()]

    def join(self, text: str) -> str:
        if self._bpe:
            text = f"{text} ".replace(f"{CONTINUES} ", "").rstrip()
        elif self._processor:
            text = text.replace(" ", "").replace(SPACE, " ").strip()
        return self._moses[1](text.split()) if self._moses else text

    def pieces_of(self, symbol: str) -> list[str]:
        return [symbol]

    def has_space_between(self, before: str, after: str) -> bool:
        return after.startswith(SPACE) if self._processor else not before.endswith(CONTINUES)

    @staticmethod
    def _apply_bpe(bpe: Merges, line: str) -> list[str]:
        words, most = line.strip("\r\n ").split(" "), MAX_WORD_CHARACTERS
        return bpe.split(word[start : start + most] for word in words for start in range(0, len(word), most))


def write_stock_tokenizer(flags: StockFlags, folder: Path, langs: list[str], source_langs: Collection[str]) -> None:
    """Store the tokeniser beside the dictionaries in `folder`. Refuse a file that does not fit a source's."""
    pattern, codes, models, made = flags.bpe_codes or flags.sentencepiece_model, {}, {}, {}
    for lang in langs if pattern else []:
        path = Path(str(pattern).replace(LANG, lang))
        if flags.bpe_codes:
            codes[lang] = read_codes(path)
            made[lang] = {merge.replace(" ", "").removesuffix("</w>") for merge in codes[lang].split("\n")}
        else:
            model = path.read_bytes()
            models[lang], made[lang] = base64.b64encode(model).decode(), _pieces_in(model, path)
    words = {lang: _words(folder, lang) for lang in made}
    for lang in filter(made.__contains__, source_langs):
        # A joined dictionary holds what both languages' files make.
        known = set[str]().union(*(made[each] for each in made if words[each] == words[lang]))
        fitting = sum(len(stem := word.removesuffix(CONTINUES)) == 1 or stem in known for word in words[lang])
        require(
            fitting >= MIN_FIT * len(words[lang]),
            f"{pattern} makes only {fitting} of the {len(words[lang])} subwords in {dictionary_file(lang)}: give the "
            f"file that cut the training text. If each language had its own, write {LANG} for the code in its name",
        )
    moses = dict(aggressive_dash_splits=not flags.moses_no_dash_splits, escape=not flags.moses_no_escape)
    stored = dict(bpe_codes=codes, sentencepiece_models=models, moses=moses if flags.tokenizer == "moses" else None)
    (folder / StockTokenizer.file).write_text(json.dumps(stored, ensure_ascii=False) + "\n", encoding="utf-8")


def takes_subwords(folder: Path, lang: str) -> bool:
    """Return whether a model's words are cut into subwords, but it has no file with which to cut them."""
    if not (folder / StockTokenizer.file).exists() or StockTokenizer.load(folder, lang).cuts_words:
        return False
    words = _words(folder, lang)
    return are_pieces(words) or any(word.endswith(CONTINUES) for word in words)


def warn_if_takes_subwords(model: Path, folder: Path, lang: str) -> None:
    if takes_subwords(folder, lang):
        advice = "For text, translate or export its run with --bpe-codes or --sentencepiece-model"
        logger.warning("%s takes and gives subwords. %s.", model, advice)


def _words(folder: Path, lang: str) -> list[str]:
    symbols = Vocabulary.load(folder, lang).symbols
    return symbols[FIRST_WORD : count_words(symbols)]


def _pieces_in(model: bytes, path: Path) -> set[str]:
    try:
        processor = open_model(model)
        return set(map(processor.id_to_piece, range(processor.get_piece_size())))
    except RuntimeError:
        raise UserError(f"{path} is not a SentencePiece model") from None


def _open_moses(lang: str, aggressive_dash_splits: bool, escape: bool) -> tuple[Callable[[str], str], Any]:
    """Return the functions that tokenise a line and that join a list of tokens."""
    try:
        import sacremoses
    except ModuleNotFoundError:
        raise UserError("this tokeniser needs a package that is missing: pip install sacremoses") from None
    options = dict(aggressive_dash_splits=aggressive_dash_splits, escape=escape, return_str=True)
    return partial(sacremoses.MosesTokenizer(lang).tokenize, **options), sacremoses.MosesDetokenizer(lang).detokenize
