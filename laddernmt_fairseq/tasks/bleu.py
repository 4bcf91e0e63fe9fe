"""Validation's BLEU for one target language, on text as a reader would see it."""

import json
from argparse import Namespace
from collections.abc import Iterable, Iterator, Sequence
from functools import cache

import torch
from fairseq.data import Dictionary, encoders
from fairseq.tasks.translation import TranslationConfig
from sacrebleu.metrics import BLEU
from torch import Tensor

from ..text.codec import Codec
from ..text.languages import default_tokenizer
from ..text.symbols import PAD

Sentences = Sequence[Sequence[int]]


def bleu_from_counts(counts: list[int]) -> float:
    return BLEU.compute_bleu(counts[2:6], counts[6:], counts[0], counts[1], smooth_method="exp").score


class BleuCounter:
    def __init__(self, cfg: TranslationConfig, lang: str, dictionary: Dictionary, codec: Codec | None) -> None:
        self._dictionary, self._bpe = dictionary, cfg.eval_bleu_remove_bpe or "@@ "
        self._bleu = BLEU(tokenize="none" if cfg.eval_tokenized_bleu else default_tokenizer(lang), force=True)
        settings = json.loads(cfg.eval_bleu_detok_args or "{}")
        self._detokenizer = codec or encoders.build_tokenizer(Namespace(tokenizer=cfg.eval_bleu_detok, **settings))

    def to_text(self, tokens: Sequence[int]) -> str:
        # A plain word for <unk>, which sacreBLEU would cut into three tokens.
        options = dict(unk_string="UNKNOWNTOKEN", extra_symbols_to_ignore=[PAD])
        return self._detokenizer.decode(self._dictionary.string(tokens, self._bpe, **options))

    def statistics(self, candidates: list[list[Tensor]], targets: Tensor) -> Tensor:
        """Return a row of summable counts for each candidate: the two lengths, the matches and the totals."""
        outputs = ([tokens.tolist() for tokens in candidate] for candidate in candidates)
        return torch.tensor(list(self._count(outputs, targets.tolist())), dtype=torch.float64)

    def scores(self, candidates: Iterable[Sentences], targets: Sentences) -> list[float]:
        """Return the BLEU of each candidate translation of a text."""
        return list(map(bleu_from_counts, self._count(candidates, targets)))

    def _count(self, candidates: Iterable[Sentences], targets: Sentences) -> Iterator[list[int]]:
        references = list(map(self.to_text, targets))

        @cache  # Most sentences come out the same under neighbouring settings.
        def count(row: int, tokens: tuple[int, ...]) -> list[int]:
            score = self._bleu.corpus_score([self.to_text(tokens)], [[references[row]]])
            return [score.sys_len, score.ref_len, *score.counts, *score.totals]

        for outputs in candidates:
            rows = [count(row, tuple(tokens)) for row, tokens in enumerate(outputs)]
            yield list(map(sum, zip(*rows, strict=True)))
