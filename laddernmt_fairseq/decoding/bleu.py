"""Validation's BLEU for one target language, on text as a reader would see it."""

import json
from argparse import Namespace
from collections.abc import Callable, Sequence
from functools import cache

import torch
from fairseq.data import Dictionary, encoders
from fairseq.data.data_utils import post_process
from fairseq.tasks.translation import TranslationConfig
from sacrebleu.metrics import BLEU
from torch import Tensor

from ..base.languages import default_tokenizer
from ..subwords.codec import Codec
from ..subwords.detokenizer import Detokenizer
from ..subwords.pieces import are_pieces, pieces_to_text

Sentences = Sequence[Sequence[int]]


def bleu_from_counts(counts: list[int]) -> float:
    return BLEU.compute_bleu(counts[2:6], counts[6:], counts[0], counts[1], smooth_method="exp").score


def _stock_join(cfg: TranslationConfig, dictionary: Dictionary) -> Callable[[str], str]:
    """Return the function that joins the subwords of stock data, as fairseq's --eval-bleu flags ask."""
    marker, settings = cfg.eval_bleu_remove_bpe or "@@ ", json.loads(cfg.eval_bleu_detok_args or "{}")
    tokenizer = encoders.build_tokenizer(Namespace(tokenizer=cfg.eval_bleu_detok, **settings))
    # Stock data does not say how it was cut. The flag's bare form means "@@ ", which pieces never hold.
    pieces = marker in ("@@ ", "sentencepiece") and are_pieces(dictionary.symbols)
    return lambda text: tokenizer.decode(pieces_to_text(text) if pieces else post_process(text, marker))


class BleuCounter:
    def __init__(self, cfg: TranslationConfig, lang: str, dictionary: Dictionary, codec: Codec | None) -> None:
        self._bleu = BLEU(tokenize="none" if cfg.eval_tokenized_bleu else default_tokenizer(lang), force=True)
        self.to_text = Detokenizer(dictionary.symbols, codec.decode if codec else _stock_join(cfg, dictionary))

    def statistics(self, candidates: list[list[Tensor]], targets: Tensor) -> Tensor:
        """Return a row of summable counts for each candidate: the two lengths, the matches and the totals."""
        count = self._counter(targets.tolist())
        return torch.tensor([count([row.tolist() for row in outputs]) for outputs in candidates], dtype=torch.float64)

    def scorer(self, targets: Sentences) -> Callable[[Sentences], float]:
        """Return a function that gives the BLEU of a translation of the text."""
        count = self._counter(targets)
        return lambda outputs: bleu_from_counts(count(outputs))

    def _counter(self, targets: Sentences) -> Callable[[Sentences], list[int]]:
        references = list(map(self.to_text, targets))

        @cache  # Most sentences come out the same under neighbouring settings.
        def count_row(row: int, tokens: tuple[int, ...]) -> list[int]:
            score = self._bleu.corpus_score([self.to_text(tokens)], [[references[row]]])
            return [score.sys_len, score.ref_len, *score.counts, *score.totals]

        def count(outputs: Sentences) -> list[int]:
            rows = [count_row(row, tuple(tokens)) for row, tokens in enumerate(outputs)]
            return list(map(sum, zip(*rows, strict=True)))

        return count
