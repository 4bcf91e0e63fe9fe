"""Comparing the written graphs with the torch model."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import torch

from ...inference.onnx_engine import LATENT, OFFSETS, PATH, SCORES, STATES, OnnxDirection, Values
from ...models.nat import NatModel
from ...nn.encoder import Sentences
from ...nn.heads import CtcHead, LengthHead
from ...nn.posteriors import Latent, no_noise
from ...subwords.symbols import BLANK, EOS, FIRST_WORD
from ..check import CHOICES, Comparison, check_pairs, summarise
from ..shortlist import Shortlist


@torch.no_grad()
def relative_errors(
    model: NatModel, lang: str, graphs: OnnxDirection, text_folder: Path, shortlist: Shortlist | None = None
) -> dict[str, float]:
    """Return the errors in standard deviations of the model's values, in a first pass and a refinement."""
    found = defaultdict(list)
    for source, draft in check_pairs(model, lang, text_folder):
        all_words = range(FIRST_WORD, model.head_from(lang).output.words)
        words = list(all_words) if shortlist is None else shortlist.words(source.tokens[0].tolist()).tolist()
        for name, error, std in _compare(model, graphs, source, draft, words):
            found[name].append(error.abs().flatten() / (std + 1e-6))
    return summarise(found)


def _compare(
    model: NatModel, graphs: OnnxDirection, source: Sentences, draft: Sentences, words: list[int]
) -> Iterator[Comparison]:
    values = graphs.encode(source.tokens.numpy())
    yield "encoder states", torch.tensor(values[STATES]) - source.states, source.states.std()
    yield from _compare_pass(model, source, model.posterior.draw_prior(source, no_noise), graphs.decode(values), words)
    if LATENT in values:
        latent = model.posterior.infer(source, draft, no_noise).latent
        refined = graphs.decode(graphs.infer(values, draft.tokens.numpy()))
        for name, error, std in _compare_pass(model, source, latent, refined, words):
            yield f"refined {name}", error, std


def _compare_pass(
    model: NatModel, source: Sentences, latent: Latent, decoded: Values, words: list[int]
) -> Iterator[Comparison]:
    """Compare one decoding with the model's, which may choose among the `words`."""
    head, path = model.head_from(source.lang), torch.tensor(decoded[PATH])
    if isinstance(head, LengthHead):
        offsets = head.offset_logits(source, latent)
        yield "length scores", torch.tensor(decoded[OFFSETS]) - offsets, offsets.std()
        # On a near tie the two may choose different lengths, and scores compare only at the same one.
        states = head.states(source, latent, torch.tensor([path.size(1)]))
        symbols, blank_penalty = [BLANK, EOS], 0.0
    else:
        assert isinstance(head, CtcHead)
        states = head.states(source, latent)[0]
        symbols, blank_penalty = [BLANK], float(head.setting)
    logits = states @ head.output.table.weight.T
    std = logits.std()
    yield "word scores", torch.tensor(decoded[SCORES]) - head.output.logit_at(states, path), std
    logits[..., BLANK] -= blank_penalty
    yield CHOICES, logits[..., [*symbols, *words]].amax(-1) - logits.gather(-1, path[..., None])[..., 0], std
