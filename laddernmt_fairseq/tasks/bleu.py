"""Validation's BLEU for one target language, on text as a reader would see it."""

import json
from argparse import Namespace
from functools import cache

import torch
from fairseq.data import Dictionary, encoders
from fairseq.tasks.translation import TranslationConfig
from sacrebleu.metrics import BLEU
from torch import Tensor

from ..text.codec import Codec
from ..text.languages import default_tokenizer
from ..text.symbols import PAD


class BleuCounter:
    def __init__(self, cfg: TranslationConfig, lang: str, dictionary: Dictionary, codec: Codec | None) -> None:
        self._dictionary, self._bpe = dictionary, cfg.eval_bleu_remove_bpe or "@@ "
        self._bleu = BLEU(tokenize="none" if cfg.eval_tokenized_bleu else default_tokenizer(lang), force=True)
        settings = json.loads(cfg.eval_bleu_detok_args or "{}")
        self._detokenizer = codec or encoders.build_tokenizer(Namespace(tokenizer=cfg.eval_bleu_detok, **settings))

    def to_text(self, tokens: Tensor) -> str:
        # A plain word for <unk>, which sacreBLEU would cut into three tokens.
        options = dict(unk_string="UNKNOWNTOKEN", extra_symbols_to_ignore=[PAD])
        return self._detokenizer.decode(self._dictionary.string(tokens.tolist(), self._bpe, **options))

    def statistics(self, candidates: list[list[Tensor]], targets: Tensor) -> Tensor:
        """One row of summable counts for each candidate: the two lengths, the matches and the totals."""

        @cache  # Most sentences come out the same under neighbouring settings.
        def count(hypothesis: str, reference: str) -> list[float]:
            score = self._bleu.corpus_score([hypothesis], [[reference]])
            return [score.sys_len, score.ref_len, *score.counts, *score.totals]

        references = list(map(self.to_text, targets))
        rows = [list(map(count, map(self.to_text, outputs), references)) for outputs in candidates]
        return torch.tensor(rows, dtype=torch.float64).sum(1)
