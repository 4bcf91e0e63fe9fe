"""Iterative refinement, latent search and --score-reference, behind fairseq's generator interface."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache
from statistics import fmean
from typing import Any

import torch
from fairseq.models import FairseqEncoderDecoderModel
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from ..base.errors import require
from ..models.nat import NatModel
from ..nn.encoder import Sentences
from ..nn.heads import EnsembleMember, Prediction
from ..nn.posteriors import Noise, no_noise
from ..subwords.symbols import EOS, PAD
from .noise import SentenceNoise
from .options import DecodingOptions
from .refinement import refine
from .teacher import FairseqTeacher, Teacher

logger = logging.getLogger(__name__)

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


@cache  # Once, and not for each batch.
def warn_of_nothing_to_draw() -> None:
    logger.warning("This model has no latent, so sampling, a latent search and a reranker cannot change its output.")


@dataclass(eq=False)
class RefinementGenerator:
    source_lang: str
    options: DecodingOptions
    retain_history: bool = False
    rerank: bool = False
    lm_search: CtcSearch | None = None
    setting: float | None = None  # Replaces the head's stored blank penalty or length scale.
    eos = EOS  # The stock tools strip this from each hypothesis.

    def __post_init__(self) -> None:
        require(not self.rerank or self.options.candidates > 1, "a reranker needs --iter-decode-with-beam 2 or more")

    def generate(
        self, models: list[Any], sample: dict[str, Any], prefix_tokens: Any = None, constraints: Any = None
    ) -> list[list[dict[str, Any]]]:
        """Return each sentence's hypotheses, best first. This is fairseq's entry point."""
        teacher = None
        if self.rerank:
            *models, reranker = models
            require(
                models and isinstance(reranker, FairseqEncoderDecoderModel),
                "--iter-decode-with-external-reranker needs --path STUDENT:TEACHER, with an autoregressive teacher",
            )
            reranker.eval()
            teacher = FairseqTeacher(reranker)
        require(prefix_tokens is None, "--prefix-size needs an autoregressive model")
        require(constraints is None, "--constraints needs an autoregressive model")
        require(all(isinstance(model, NatModel) for model in models), "an ensemble's models must all be parallel ones")
        heads = sorted({model.cfg.head for model in models})
        require(len(heads) == 1, f"an ensemble's models must have the same head, not {' and '.join(heads)}")
        for model in models:
            model.eval()
        sources = [model.read(self.source_lang, sample["net_input"]["src_tokens"]) for model in models]
        candidates = self.search_together(models, sources, teacher)
        return [[self._hypothesis(history) for history in histories] for histories in candidates]

    def search(self, model: NatModel, source: Sentences, teacher: Teacher | None = None) -> list[list[list[Draft]]]:
        """Return the draft of every pass, for each sentence and each of its latents, the best latent first."""
        return self.search_together([model], [source], teacher)

    @torch.no_grad()
    def search_together(
        self, models: Sequence[NatModel], sources: Sequence[Sentences], teacher: Teacher | None = None
    ) -> list[list[list[Draft]]]:
        """Do `search` for an ensemble. `sources` holds the same batch as each model reads it."""
        if self.options.draws and not any(model.cfg.latent_dim for model in models):
            warn_of_nothing_to_draw()
        count, tokens = self.options.candidates, sources[0].tokens
        rows = torch.arange(len(tokens) * count, device=tokens.device)
        histories = self._refine(models, [source.select(rows // count) for source in sources], draws=rows % count)
        if teacher is not None:
            histories = rescore(teacher, tokens[rows // count], histories)
        return [
            sorted(histories[start : start + count], key=lambda history: -float(history[-1].score))
            for start in range(0, len(histories), count)
        ]

    def _refine(self, models: Sequence[NatModel], sources: Sequence[Sentences], draws: Tensor) -> list[list[Draft]]:
        """Decode from the prior, and then from the posterior given the last output."""
        heads, options = [model.head_from(self.source_lang) for model in models], self.options
        options.require_head(heads[0].setting_name, heads[0].has_ctc_slots)
        stored = fmean(float(head.setting) for head in heads) if self.setting is None else self.setting
        setting = options.setting(heads[0].setting_name, stored)

        def first_member(model: NatModel, source: Sentences) -> EnsembleMember:
            head = model.head_from(source.lang)
            return EnsembleMember(
                head, source, model.posterior.draw_prior(source, self._noise(source, draws, 0, head.search_noise))
            )

        def next_pass(step: int, unfinished: list[int], drafts: list[Draft]) -> list[Draft]:
            rows, members = draws.new_tensor(unfinished), []
            for model, head, batch in zip(models, heads, sources, strict=True):
                source, last = batch.select(rows), model.read(model.other(batch.lang), stack_tokens(drafts))
                noise = self._noise(source, draws[rows], step, head.search_noise)
                members.append(EnsembleMember(head, source, model.posterior.infer(source, last, noise).latent))
            return self._predict(members, setting)

        first_pass = self._predict(list(map(first_member, models, sources)), setting)
        refinements = heads[0].default_refinements if options.refinements is None else options.refinements
        return refine(first_pass, next_pass, refinements, options.stop_early, lambda a, b: a.tokens.equal(b.tokens))

    def _predict(self, members: Sequence[EnsembleMember], setting: float) -> list[Draft]:
        head, source, latent = members[0]
        if self.lm_search:
            return to_drafts(self.lm_search(self.options, *head.slot_log_probs(members)))
        if self.options.ctc_beam:
            from .lattices import prefix_search  # It needs the compiled module.

            return to_drafts(prefix_search(*head.slot_log_probs(members), setting, self.options.ctc_beam))
        if members[1:]:
            return to_drafts(head.predict_together(members, setting))
        return to_drafts(head.predict(source, latent, setting))

    def _noise(self, source: Sentences, draws: Tensor, step: int, search_noise: float) -> Noise:
        """Return the latent's noise for this pass.

        Sampling draws at every pass. A search draws only at the first, and closer to the mean.
        """
        options = self.options
        if not (options.sample or (options.candidates > 1 and step == 0)):
            return no_noise
        default_scale = 1.0 if options.sample else search_noise
        return SentenceNoise(
            source, draws, (options.seed, step), default_scale if options.noise is None else options.noise
        )

    def _hypothesis(self, history: list[Draft]) -> dict[str, Any]:
        found = hypothesis(history[-1].tokens, history[-1].score) | {"steps": len(history) - 1}
        if self.retain_history:
            found["history"] = [{"tokens": draft.tokens} for draft in history]
        return found


class ReferenceScorer:
    """Gives each reference its log-likelihood for each token, with the latent at the prior's mean."""

    # The stock tools strip this from each hypothesis.
    eos = EOS

    def __init__(self, source_lang: str) -> None:
        self.source_lang = source_lang

    @torch.no_grad()
    def generate(self, models: list[Any], sample: dict[str, Any], **_: Any) -> list[list[dict[str, Any]]]:
        """Return each sentence's reference, with its score, as its only hypothesis. This is fairseq's entry point."""
        require(len(models) == 1, "--score-reference takes one parallel model, not an ensemble")
        require(sample.get("target") is not None, "--score-reference needs references: use fairseq-generate")
        (model,) = models
        model.eval()
        source = model.read(self.source_lang, sample["net_input"]["src_tokens"])
        target = model.read(model.other(self.source_lang), sample["target"])
        latent = model.posterior.draw_prior(source, no_noise)
        scores = model.head_from(self.source_lang).log_likelihood(source, latent, target) / target.lengths
        references = (tokens[tokens != PAD] for tokens in target.tokens)
        return [[hypothesis(tokens, score)] for tokens, score in zip(references, scores, strict=True)]


def hypothesis(tokens: Tensor, score: Tensor) -> dict[str, Any]:
    """Return a hypothesis in fairseq's form. No score belongs to one token alone, so each gets the mean."""
    positional_scores = score.repeat(len(tokens))
    return dict(tokens=tokens, score=score, positional_scores=positional_scores, attention=None, alignment=None)
