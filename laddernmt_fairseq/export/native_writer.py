"""Write a model for the native engine, check it against torch, and add a CTC search's language models."""

import logging
from collections import defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F

from .. import native
from ..base import machine
from ..base.direction import Direction
from ..base.errors import UserError
from ..decoding.lm_search import LatticesOf, LmSearch
from ..inference.native_engine import LM_SEARCHES, LOST_TO_GREEDY, lm_file, weights_file
from ..models.nat import NatModel
from ..native import _engine
from ..native.tensors import serialise
from ..nn.encoder import Sentences
from ..nn.heads import CtcHead, Head, LengthHead
from ..nn.posteriors import Latent, no_noise
from ..store import folders
from ..subwords.symbols import BLANK, EOS, FIRST_WORD
from .calibration import Samples, measure_ranges
from .check import CHOICES, TOLERANCE, Comparison, check_pairs, require_close, summarise
from .engines import head_details
from .native_weights import direction_tensors
from .shortlist import Shortlist

logger = logging.getLogger(__name__)

# Gives the search for a direction, whose lattices it may use for tuning.
LearnSearch = Callable[[Direction, LatticesOf], LmSearch]


@torch.no_grad()
def write_native(
    model: NatModel,
    text_folder: Path,
    out: Path,
    manifest: folders.Manifest,
    shortlists: dict[str, Shortlist] | None = None,
    tolerance: float = TOLERANCE,
    learn_search: LearnSearch | None = None,
    samples: Samples | None = None,
) -> None:
    with folders.new_folder(out) as folder:
        ranges, shortlists = measure_ranges(model.eval(), text_folder, samples), shortlists or {}
        for four_pairs_fit in True, False:  # The finer rounding is for a model that fails the check with the faster.
            stored, engines, errors = {}, {}, {}
            for lang in model.source_langs:
                tensors = direction_tensors(model, lang, ranges, shortlists.get(lang), four_pairs_fit)
                (folder / weights_file(model.direction_from(lang))).write_bytes(file := serialise(tensors))
                stored[lang] = _load(file)
            for lang, own in stored.items():
                reverse = stored.get(model.other(lang))
                engines[lang] = _engine.Engine(own, reverse, machine.core_count(), native.chosen_kernels())
                errors[lang] = relative_errors(model, lang, engines[lang], text_folder, shortlists.get(lang), samples)
            if all(error <= tolerance for each in errors.values() for error in each.values()):
                break
        searches = {}
        for lang, engine in engines.items():
            other = model.other(lang)
            require_close(lang, errors[lang], tolerance)
            if learn_search:
                search = learn_search(model.direction_from(lang), engine.lattices)
                (folder / lm_file(other)).write_bytes(search.file)
                searches[lang] = _describe_search(search, other)
        details = head_details(model) | {"shortlist": bool(shortlists), LM_SEARCHES: searches}
        described = folders.describe_export(folder, text_folder, manifest, "native", details)
        folders.write_manifest(described, folder, text_folder)


def _describe_search(search: LmSearch, target: str) -> dict[str, Any]:
    """Return the search's entry in the manifest. Its BLEU is that of what the export does by default."""
    bleu = search.greedy_bleu if search.loses_to_greedy else search.bleu
    entry = dict(lm_weight=search.lm_weight, length_bonus=search.length_bonus, bleu=bleu and round(bleu, 2))
    if search.loses_to_greedy:
        logger.warning("Into %s, the export decodes greedily, which scores higher on valid than the search.", target)
        entry[LOST_TO_GREEDY] = True
    return entry


def _load(file: bytes) -> _engine.Model:
    try:
        return _engine.Model(file)
    except ValueError as error:
        raise UserError(f"the native engine cannot run this model, whose {error}: nothing was written") from None


def relative_errors(
    model: NatModel,
    lang: str,
    engine: _engine.Engine,
    text_folder: Path,
    shortlist: Shortlist | None = None,
    samples: Samples | None = None,
) -> dict[str, float]:
    """Return the engine's errors in standard deviations of the logits, in a first pass and in a refinement."""
    head, found = model.head_from(lang), defaultdict(list)
    for source, draft in check_pairs(model, lang, text_folder, samples):
        tokens = source.tokens.tolist()
        words = range(FIRST_WORD, head.output.words) if shortlist is None else shortlist.words(tokens[0]).tolist()
        passes = {"": (model.posterior.draw_prior(source, no_noise), engine.lattices(tokens))}
        if model.cfg.latent_dim:
            latent = model.posterior.infer(source, draft, no_noise).latent
            passes["refined "] = latent, engine.lattices(tokens, draft.tokens[:, :-1].tolist())
        for prefix, (latent, (lattice,)) in passes.items():
            for name, errors, std in _compare(lattice, head, source, latent, list(words)):
                found[prefix + name].append(errors.abs() / (std + 1e-6))
    return summarise(found)


def _compare(
    lattice: _engine.Lattice, head: Head, source: Sentences, latent: Latent, words: list[int]
) -> Iterator[Comparison]:
    """Compare one sentence's lattice with the model's logits, of which the engine may choose among the `words`."""
    blanks, candidates = zip(*lattice.slots, strict=True)
    if isinstance(head, LengthHead):
        offsets = head.offset_logits(source, latent)[0]
        same_length = head.lengths_for(source, torch.arange(len(offsets)), 1.0) == len(blanks)
        yield "lengths", offsets.max() - offsets.masked_fill(~same_length, -torch.inf).amax(0, True), offsets.std()
        # On a near tie the two may choose different lengths, so the words are compared at the engine's.
        states, blank_symbols = head.states(source, latent, torch.tensor([len(blanks)])), [BLANK, EOS]
    else:
        assert isinstance(head, CtcHead)
        states, blank_symbols = head.states(source, latent)[0], [BLANK]
    logits = F.linear(states[0], *head.output.matrix())
    chosen, scores = map(torch.tensor, zip(*(best for best, *_ in candidates), strict=True))
    # Only the spread within a slot counts. What all of a slot's logits share would hide the errors.
    of_chosen, std = logits[range(len(logits)), chosen], logits.std(1).mean()
    yield "word scores", scores - of_chosen, std
    yield "blank scores", torch.tensor(blanks) - logits[:, blank_symbols].amax(1), std
    yield CHOICES, logits[:, words].amax(1) - of_chosen, std
