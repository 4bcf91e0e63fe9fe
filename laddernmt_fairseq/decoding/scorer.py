"""`fairseq-generate --score-reference` for the parallel models."""

from typing import Any

import torch

from ..base.errors import require
from ..nn.posteriors import no_noise
from ..subwords.symbols import EOS, PAD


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


def hypothesis(tokens: torch.Tensor, score: torch.Tensor) -> dict[str, Any]:
    """Return a hypothesis in fairseq's form. No score belongs to one token alone, so each gets the mean."""
    positional_scores = score.repeat(len(tokens))
    return dict(tokens=tokens, score=score, positional_scores=positional_scores, attention=None, alignment=None)
