"""fairseq's iterative decoding of its own non-autoregressive models, on plain tensors."""

import torch
import torch.nn.functional as F
from fairseq.iterative_refinement_generator import IterativeRefinementGenerator
from fairseq.models.nat import CMLMNATransformerModel, FairseqNATModel, NATransformerModel
from torch import Tensor

from .options import DecodingOptions

# fairseq's default for --iter-decode-max-iter.
DEFAULT_REFINEMENTS = 10


def is_one_pass(model: FairseqNATModel) -> bool:
    """Return whether the model has only learned to write from nothing, so that a refinement would spoil its output."""
    return type(model) is NATransformerModel  # CMLM's class is a subclass.


def iterative_search(model: FairseqNATModel, sources: Tensor, options: DecodingOptions) -> list[Tensor]:
    """Return the translation, ending in EOS, of each row of (B, S), which has no padding."""
    usual_refinements = 0 if is_one_pass(model) else DEFAULT_REFINEMENTS
    generator = IterativeRefinementGenerator(
        model.tgt_dict,
        max_iter=usual_refinements if options.refinements is None else options.refinements,
        beam_size=options.candidates,  # So many lengths.
        # Stopped early, CMLM would leave words masked.
        adaptive=options.stop_early and not isinstance(model, CMLMNATransformerModel),
    )
    tokens = F.pad(sources, (1, 0), value=model.bos)  # As the task translation_lev gives them in training.
    lengths = torch.full_like(tokens[:, 0], tokens.size(1))
    found = generator.generate([model], {"net_input": {"src_tokens": tokens, "src_lengths": lengths}})
    return [best["tokens"][1:] for best, *_ in found]
