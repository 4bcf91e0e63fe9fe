"""fairseq's beam search and scoring, on plain tensors."""

import math
from collections.abc import Iterable, Sequence

import torch
from fairseq.models import FairseqEncoderDecoderModel
from fairseq.sequence_generator import SequenceGenerator
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from ..nn.length import pack_left, shift_right
from ..subwords.symbols import PAD
from .options import DEFAULT_LENPEN, LENGTH_SLACK, MAX_LENGTH_RATIO


def padded(sentences: Iterable[Sequence[int]], device: torch.device | str = "cpu") -> Tensor:
    """Return the sentences' tokens as one batch, padded on the right: (B, S)."""
    return pad_sequence(list(map(torch.tensor, sentences)), batch_first=True, padding_value=PAD).to(device)


def beam_search(
    model: FairseqEncoderDecoderModel, sources: Tensor, beam: int, lenpen: float = DEFAULT_LENPEN
) -> list[Tensor]:
    """Return the best translation, ending in EOS, of each row of (B, S)."""
    generator = SequenceGenerator(
        [model],
        model.decoder.dictionary,
        beam,
        MAX_LENGTH_RATIO,
        LENGTH_SLACK,
        len_penalty=lenpen,
        unk_penalty=math.inf,
    )
    net_input = {"src_tokens": _pad_left(sources), "src_lengths": (sources != PAD).sum(1)}
    return [best["tokens"] for best, *_ in generator.generate([model], {"net_input": net_input})]


@torch.no_grad()
def mean_log_probability(model: FairseqEncoderDecoderModel, sources: Tensor, targets: Tensor) -> Tensor:
    """Return the mean log-probability of a token in each of the (B, T) `targets`: (B,)."""
    real = targets != PAD
    output = model(_pad_left(sources), (sources != PAD).sum(1), shift_right(targets))
    log_probs = model.get_normalized_probs(output, log_probs=True).gather(-1, targets[..., None]).squeeze(-1)
    return log_probs.masked_fill(~real, 0).sum(1) / real.sum(1)


def _pad_left(sources: Tensor) -> Tensor:
    """Move the padding to the left. Stock fairseq trains that way, and some of its models depend on it."""
    flipped = sources.flip(1)
    return pack_left(flipped, flipped != PAD, PAD).flip(1)
