"""Iterative refinement and latent search, behind fairseq's generator interface."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import torch
from fairseq.models import FairseqEncoderDecoderModel
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from ..errors import require
from ..models.nat import NatModel
from ..nn.encoder import Sentences
from ..nn.heads import CtcHead, Head, Prediction
from ..nn.posteriors import Latent, Noise, no_noise
from ..text.symbols import EOS, PAD
from .ctc_search import prefix_search
from .noise import SentenceNoise
from .options import DecodingOptions
from .teacher import FairseqTeacher, Teacher

# Finds the best output of each row, given a CTC head's (B, L, V) log-probabilities and the rows' lengths.
CtcSearch = Callable[[DecodingOptions, Tensor, Tensor], Prediction]


@dataclass(frozen=True)
class Draft:
    """One pass's translation of one sentence."""

    tokens: Tensor  # (T,), ending in EOS
    score: Tensor


def to_drafts(prediction: Prediction) -> list[Draft]:
    eos = prediction.tokens.new_tensor([EOS])
    rows = zip(prediction.tokens, prediction.scores, strict=True)
    return [Draft(torch.cat([tokens[tokens != PAD], eos]), score) for tokens, score in rows]


def stack_tokens(drafts: list[Draft]) -> Tensor:
    return pad_sequence([draft.tokens for draft in drafts], batch_first=True, padding_value=PAD)


def rescore(teacher: Teacher, sources: Tensor, histories: list[list[Draft]]) -> list[list[Draft]]:
    """Give each last draft the teacher's score in place of its own."""
    targets = [history[-1].tokens.tolist() for history in histories]
    scores = torch.tensor(teacher.score([source[source != PAD].tolist() for source in sources], targets))
    return [[*drafts, replace(last, score=score)] for (*drafts, last), score in zip(histories, scores, strict=True)]


class RefinementGenerator:
    # The stock tools strip this from each hypothesis.
    eos = EOS

    def __init__(
        self,
        source_lang: str,
        options: DecodingOptions,
        retain_history: bool = False,
        rerank: bool = False,
        lm_search: CtcSearch | None = None,
    ) -> None:
        require(not rerank or options.candidates > 1, "a reranker needs --iter-decode-with-beam 2 or more")
        self.rerank = rerank
        self.source_lang = source_lang
        self.options = options
        self.retain_history = retain_history
        self.lm_search = lm_search

    def generate(
        self, models: list[Any], sample: dict[str, Any], prefix_tokens: Any = None, constraints: Any = None
    ) -> list[list[dict[str, Any]]]:
        """fairseq's entry point: each sentence's hypotheses, best first."""
        teacher = None
        if self.rerank:
            *models, reranker = models
            require(
                models and isinstance(reranker, FairseqEncoderDecoderModel),
                "--iter-decode-with-external-reranker needs --path STUDENT:TEACHER, with an autoregressive teacher",
            )
            reranker.eval()
            teacher = FairseqTeacher(reranker)
        require(len(models) == 1, "these models do not decode as an ensemble: give --path one checkpoint")
        require(prefix_tokens is None, "--prefix-size needs an autoregressive model")
        require(constraints is None, "--constraints needs an autoregressive model")
        (model,) = models
        model.eval()
        candidates = self.search(model, model.read(self.source_lang, sample["net_input"]["src_tokens"]), teacher)
        return [[self._hypothesis(history) for history in histories] for histories in candidates]

    @torch.no_grad()
    def search(self, model: NatModel, source: Sentences, teacher: Teacher | None = None) -> list[list[list[Draft]]]:
        """For each sentence and each of its latents, best first, the draft of every pass."""
        count = self.options.candidates
        rows = torch.arange(len(source.tokens) * count, device=source.tokens.device)
        histories = self._refine(model, source.select(rows // count), draws=rows % count)
        if teacher is not None:
            histories = rescore(teacher, source.tokens[rows // count], histories)
        return [
            sorted(histories[start : start + count], key=lambda history: -float(history[-1].score))
            for start in range(0, len(histories), count)
        ]

    def _refine(self, model: NatModel, source: Sentences, draws: Tensor) -> list[list[Draft]]:
        """Decode from the prior, then from the posterior given the last output, until it holds still."""
        head = model.head_from(source.lang)
        options = self.options
        setting = options.setting(head.setting_name, float(head.setting))
        latent = model.posterior.draw_prior(source, self._noise(source, draws, 0, head.search_noise))
        histories = [[draft] for draft in self._predict(head, source, latent, setting)]
        active = list(range(len(histories)))
        refinements = head.default_refinements if options.refinements is None else options.refinements
        for step in range(1, refinements + 1):
            rows = draws.new_tensor(active)
            unfinished = source.select(rows)
            last = stack_tokens([histories[row][-1] for row in active])
            noise = self._noise(unfinished, draws[rows], step, head.search_noise)
            latent = model.posterior.infer(unfinished, model.read(model.other(source.lang), last), noise).latent
            for row, draft in zip(active, self._predict(head, unfinished, latent, setting), strict=True):
                histories[row].append(draft)
            if options.stop_early:
                active = [row for row in active if not histories[row][-1].tokens.equal(histories[row][-2].tokens)]
            if not active:
                break
        return histories

    def _predict(self, head: Head, source: Sentences, latent: Latent, setting: float) -> list[Draft]:
        if isinstance(head, CtcHead) and (self.lm_search or self.options.ctc_beam):
            states, lengths = head.states(source, latent)
            log_probs = head.output.log_probs(states)
            if self.lm_search:
                return to_drafts(self.lm_search(self.options, log_probs, lengths))
            return to_drafts(prefix_search(log_probs, lengths, setting, self.options.ctc_beam or 1))
        return to_drafts(head.predict(source, latent, setting))

    def _noise(self, source: Sentences, draws: Tensor, step: int, search_noise: float) -> Noise:
        """Sampling draws at every pass. A search draws only its starting points, closer to the mean."""
        options = self.options
        if not (options.sample or (options.candidates > 1 and step == 0)):
            return no_noise
        default_scale = 1.0 if options.sample else search_noise
        return SentenceNoise(
            source, draws, (options.seed, step), default_scale if options.noise is None else options.noise
        )

    def _hypothesis(self, history: list[Draft]) -> dict[str, Any]:
        final = history[-1]
        hypothesis = {
            "tokens": final.tokens,
            "score": final.score,
            # Merging repeats leaves no score that belongs to one token, so each gets the mean.
            "positional_scores": final.score.repeat(len(final.tokens)),
            "steps": len(history) - 1,
            "attention": None,
            "alignment": None,
        }
        if self.retain_history:
            hypothesis["history"] = [{"tokens": draft.tokens} for draft in history]
        return hypothesis
