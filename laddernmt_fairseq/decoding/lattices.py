"""Runs the native CTC search on a torch model's output, so that a run decodes as its export would."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from ..models.nat import NatModel
from ..native import _engine
from ..nn.heads import EnsembleMember, Prediction
from ..nn.posteriors import no_noise
from ..subwords.batching import batch_by_length
from ..subwords.symbols import BLANK, FIRST_WORD, PAD
from .lm_search import LmSearch, learn_search
from .options import MAX_LM_BEAM, DecodingOptions

if TYPE_CHECKING:
    from .bleu import BleuCounter

BATCH_TOKENS = 512


def to_lattices(log_probs: Tensor, lengths: Tensor) -> list[_engine.Lattice]:
    """Keep the blank and the best few words at each slot of (B, L, V)."""
    scores, words = log_probs[..., FIRST_WORD:].topk(min(_engine.MAX_CANDIDATES, log_probs.size(2) - FIRST_WORD))
    rows = zip(log_probs[..., BLANK].tolist(), (words + FIRST_WORD).tolist(), scores.tolist(), strict=True)
    slots = ([(blank, list(zip(*best, strict=True))) for blank, *best in zip(*row, strict=True)] for row in rows)
    return [_engine.Lattice(row[:length]) for row, length in zip(slots, lengths.tolist(), strict=True)]


def predict(lm_search: LmSearch, options: DecodingOptions, log_probs: Tensor, lengths: Tensor) -> Prediction:
    """Search each row of (B, L, V) with the language model."""
    return _search_rows(lm_search.search(options.ctc_beam, options.blank_penalty), log_probs, lengths)


def prefix_search(log_probs: Tensor, lengths: Tensor, blank_penalty: float, width: int) -> Prediction:
    """Search each row of (B, L, V) without a language model. Every blank on a path costs `blank_penalty`."""
    return _search_rows(_engine.Search(None, min(width, MAX_LM_BEAM), blank_penalty), log_probs, lengths)


def _search_rows(search: _engine.Search, log_probs: Tensor, lengths: Tensor) -> Prediction:
    """Return each row's best output. Its score is the search's objective, divided by the number of slots."""
    outputs, scores = zip(*map(search.best, to_lattices(log_probs, lengths)), strict=True)
    tokens = pad_sequence(list(map(lengths.new_tensor, outputs)), batch_first=True, padding_value=PAD)
    return Prediction(tokens, log_probs.new_tensor(scores) / lengths)


def learn_for_run(model: NatModel, lang: str, data: Path, bleu: "BleuCounter") -> LmSearch:
    """Learn and tune the search from `lang`, as `export` does."""
    model.eval()
    blank_penalty = float(model.head_from(lang).setting)
    return learn_search(data, model.direction_from(lang), partial(_first_pass, model, lang), bleu, blank_penalty)


@torch.no_grad()
def _first_pass(model: NatModel, lang: str, sources: list[list[int]]) -> list[_engine.Lattice]:
    """Return each source's lattice, decoded from the prior's mean."""
    head, lattices = model.head_from(lang), dict[int, _engine.Lattice]()
    for rows in batch_by_length(sources, len(sources), BATCH_TOKENS, padding=False):
        source = model.read(lang, torch.tensor([sources[row] for row in rows], device=head.setting.device))
        member = EnsembleMember(head, source, model.posterior.draw_prior(source, no_noise))
        lattices.update(zip(rows, to_lattices(*head.slot_log_probs([member])), strict=True))
    return [lattices[row] for row in range(len(sources))]
