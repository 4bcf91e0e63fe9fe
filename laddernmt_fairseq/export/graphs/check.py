"""How far the written graphs are from the torch model."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import torch
from torch import Tensor

from ...inference.onnx_engine import LATENT, OFFSETS, PATH, SCORES, STATES, Graphs, Values
from ...models.nat import NatModel
from ...nn.encoder import Sentences
from ...nn.heads import CtcHead, LengthHead
from ...nn.posteriors import Latent, no_noise
from ..check import check_pairs

# A name, the export's values less the model's, and the spread of the model's.
Comparison = tuple[str, Tensor, Tensor]


@torch.no_grad()
def relative_errors(model: NatModel, lang: str, graphs: Graphs, text_folder: Path) -> dict[str, float]:
    """Return median errors as shares of the values' own spread, in a first pass and a refinement."""
    found = defaultdict(list)
    for source, draft in check_pairs(model, lang, text_folder):
        for name, error, spread in _compare(model, graphs, source, draft):
            found[name].append(error.abs().flatten() / (spread + 1e-6))
    return {name: float(torch.cat(errors).median()) for name, errors in found.items()}


def _compare(model: NatModel, graphs: Graphs, source: Sentences, draft: Sentences) -> Iterator[Comparison]:
    values = graphs.encode(source.tokens.numpy())
    yield "encoder states", torch.tensor(values[STATES]) - source.states, source.states.std()
    yield from _compare_pass(model, source, model.posterior.draw_prior(source, no_noise), graphs.decode(values))
    if LATENT in values:
        latent = model.posterior.infer(source, draft, no_noise).latent
        refined = graphs.decode(graphs.infer(values, draft.tokens.numpy()))
        for name, error, spread in _compare_pass(model, source, latent, refined):
            yield f"refined {name}", error, spread


def _compare_pass(model: NatModel, source: Sentences, latent: Latent, decoded: Values) -> Iterator[Comparison]:
    head, path = model.head_from(source.lang), torch.tensor(decoded[PATH])
    if isinstance(head, LengthHead):
        offsets = head.offset_logits(source, latent)
        yield "length scores", torch.tensor(decoded[OFFSETS]) - offsets, offsets.std()
        # On a near tie the two may choose different lengths, and scores compare only at the same one.
        states = head.states(source, latent, torch.tensor([path.size(1)]))
    else:
        assert isinstance(head, CtcHead)
        states = head.states(source, latent)[0]
    spread = (states @ head.output.table.weight.T).std()
    yield "word scores", torch.tensor(decoded[SCORES]) - head.output.logit_at(states, path), spread
