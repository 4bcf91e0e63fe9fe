"""Computing validation's BLEU on detokenised text, from counts that can be summed over batches and ranks."""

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
    # A bare --eval-bleu-remove-bpe means "@@ " even for SentencePiece's data, so the symbols must decide.
    pieces = marker in ("@@ ", "sentencepiece") and are_pieces(dictionary.symbols)
    return lambda text: tokenizer.decode(pieces_to_text(text) if pieces else post_process(text, marker))


class BleuCounter:
    """Counts the n-gram matches of translations into one language."""

    def __init__(self, cfg: TranslationConfig, lang: str, dictionary: Dictionary, codec: Codec | None) -> None:
        self._bleu = BLEU(tokenize="none" if cfg.eval_tokenized_bleu else default_tokenizer(lang), force=True)
        self.to_text = Detokenizer(dictionary.symbols, codec.decode if codec else _stock_join(cfg, dictionary))

    def statistics(self, candidates: list[list[Tensor]], targets: Tensor) -> Tensor:
        """Return a row for each candidate translation of a batch: both lengths, then the n-gram matches and totals."""
        count = self._counter(targets.tolist())
        return torch.tensor([count([row.tolist() for row in outputs]) for outputs in candidates], dtype=torch.float64)

    def scorer(self, targets: Sentences) -> Callable[[Sentences], float]:
        """Return a function that gives a translation's corpus BLEU against the `targets`."""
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
