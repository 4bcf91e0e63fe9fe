"""Turning a batch of pairs into fairseq's samples for one direction, and adding up their losses."""

from collections import Counter
from collections.abc import Iterable
from typing import Any

from torch import Tensor

from ..nn.length import pack_left, shift_right
from ..subwords.symbols import EOS, PAD

Sample = dict[str, Any]
# What a criterion returns: the loss, the sample size and the logging output.
Result = tuple[Any, int, dict[str, Any]]


def oriented(source_lang: str, source: Tensor, target: Tensor, both_ways: bool = False) -> Sample:
    """Return a sample that names its source language. The (B, S) and (B, T) tokens may be padded on either side."""
    source, target = (pack_left(tokens, tokens != PAD, PAD) for tokens in (source, target))
    net_input = dict(src_tokens=source, src_lengths=(source != PAD).sum(1), prev_output_tokens=shift_right(target))
    return {
        "net_input": {"source_lang": source_lang, **net_input},
        "target": target,
        "ntokens": int((target != PAD).sum()),
        "both_ways": both_ways,
    }


def emptied(hypothesis: dict[str, Any]) -> dict[str, Any]:
    """Return one of fairseq's hypotheses with no token but the end of the sentence."""
    alignment = hypothesis["alignment"]
    return hypothesis | {
        "tokens": hypothesis["tokens"].new_tensor([EOS]),
        "score": hypothesis["positional_scores"].new_zeros(()),
        "positional_scores": hypothesis["positional_scores"].new_zeros(1),
        "alignment": None if alignment is None else alignment[:0],
    }


def add_up(results: Iterable[Result]) -> Result:
    """Sum the losses, the sample sizes and the logging outputs."""
    losses, sizes, logs = zip(*results, strict=True)
    total = Counter[str]()
    for log in logs:
        for key, value in log.items():
            total[key] = total[key] + value
    return sum(losses), sum(sizes), dict(total)
