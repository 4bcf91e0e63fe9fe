"""CUDA graphs, and sharing a GPU between threads."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel

from ..base.errors import UserError
from ..decoding.options import OptionError
from .forks import ProcessLocal

Function = Callable[..., tuple[Tensor, ...]]

# All models share this lock, since a process can capture only one graph at a time.
_TURN = ProcessLocal(threading.Lock)
# cuDNN's attention is left out, since it builds a kernel for each new shape.
_ATTENTION = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]


@contextmanager
def gpu_turn() -> Iterator[None]:
    """Wait until no other thread is translating on a GPU, and keep the others out during this block."""
    try:
        torch.cuda.init()
    except RuntimeError as error:  # A forked child cannot use its parent's GPU, and torch says what to do instead.
        raise UserError(str(error)) from None
    with _TURN(), sdpa_kernel(_ATTENTION):
        try:
            yield
        except torch.cuda.OutOfMemoryError as error:
            raise OptionError("the GPU is out of memory: free some, or lower `batch_size`") from error


class _Captured(NamedTuple):
    graph: torch.cuda.CUDAGraph
    inputs: list[Tensor]
    outputs: tuple[Tensor, ...]


class CudaGraphs:
    """Captures a function as a CUDA graph for each shape of input, and replays that. Call it within `gpu_turn`."""

    def __init__(self, device: str) -> None:
        self._device = device
        self._stream = torch.cuda.Stream(device)
        self._pool = torch.cuda.graph_pool_handle()
        self._captured = ProcessLocal(dict[tuple[object, ...], _Captured])

    def __call__(self, name: str, function: Function, *inputs: Tensor) -> tuple[Tensor, ...]:
        key = name, *(tensor.shape for tensor in inputs)
        captured = self._captured()
        if key not in captured:
            captured[key] = self._capture(function, [tensor.to(self._device, copy=True) for tensor in inputs])
        graph, buffers, outputs = captured[key]
        for buffer, tensor in zip(buffers, inputs, strict=True):
            buffer.copy_(tensor)
        graph.replay()
        # The graphs share their memory, so the next one may write over these.
        return tuple(output.clone() for output in outputs)

    def _capture(self, function: Function, inputs: list[Tensor]) -> _Captured:
        # Libraries set themselves up at their first call, which must not happen in the capture.
        self._stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(self._stream):
            function(*inputs)
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph, self._pool, self._stream, capture_error_mode="thread_local"):
            outputs = function(*inputs)
        return _Captured(graph, inputs, outputs)
