"""Remembering a frozen encoder's states, which on a CPU cost nearly half of an update."""

from collections.abc import Callable

import torch
from torch import Tensor

from ..base import machine

# The share of the machine's memory that all ranks together may fill.
MEMORY_SHARE = 0.25


class StateCache:
    """Holds each batch's states in fp16, until its room is used up. fairseq makes the same batches in each epoch."""

    def __init__(self) -> None:
        ranks = torch.distributed.get_world_size() if torch.distributed.is_initialized() else 1
        self._room = MEMORY_SHARE * machine.memory_bytes() / ranks
        self._states: dict[tuple[int, bytes], Tensor] = {}

    def states(self, tokens: Tensor, encode: Callable[[Tensor], Tensor]) -> Tensor:
        """Return `encode(tokens)`. It is rounded the first time too, so that the cache changes no result."""
        key = len(tokens), tokens.numpy().tobytes()
        if (states := self._states.get(key)) is None:
            states = encode(tokens).half()
            if states.nbytes <= self._room:
                self._states[key], self._room = states, self._room - states.nbytes
        return states.float()
