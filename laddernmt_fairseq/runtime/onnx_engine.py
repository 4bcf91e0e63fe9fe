"""Runs an exported model. Neither torch nor fairseq is imported."""

import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import groupby
from pathlib import Path

import numpy as np
import onnxruntime

from .. import folders, machine
from ..decoding.options import DecodingOptions
from ..errors import UserError, require
from ..text.symbols import BLANK
from .batching import batch_by_length

INPUT, OUTPUT = "tokens", "path"
# The manifest's detail with each graph's SHA-256. Not every export has it.
GRAPH_DIGESTS = "graphs"
# Small batches keep their activations in the cache.
BATCH_TOKENS = 256


def graph_file(source_lang: str, target_lang: str) -> str:
    return f"{source_lang}-{target_lang}.onnx"


class OnnxEngine:
    def __init__(self, folder: Path, manifest: folders.Manifest, threads: int) -> None:
        self._folder = folder
        digests = manifest.details.get(GRAPH_DIGESTS)
        self._digests = digests if isinstance(digests, dict) else {}
        self._threads = threads
        self._sessions: dict[tuple[str, int], onnxruntime.InferenceSession] = {}
        self._loading = threading.Lock()

    def check(self, options: DecodingOptions) -> None:
        one_pass = not options.refinements and options.candidates == 1 and not options.sample
        require(
            one_pass and {options.blank_penalty, options.length_scale, options.beam} == {None},
            f"{self._folder} is an export, which makes one pass from the latent's mean with the stored "
            "blank penalty; translate with its run to decode in another way",
        )

    def translate(
        self, sources: list[list[int]], langs: tuple[str, str], options: DecodingOptions, batch_size: int
    ) -> Iterator[tuple[int, list[list[int]]]]:
        batches = list(batch_by_length(sources, batch_size, BATCH_TOKENS, padding=False))
        # With enough work, a single-threaded worker for each core beats threads inside each product.
        workers = self._threads if len(batches) >= 2 * self._threads else 1
        session = self._session(graph_file(*langs), self._threads // workers)

        def run(batch: list[int]) -> list[tuple[int, list[list[int]]]]:
            (paths,) = session.run(None, {INPUT: np.array([sources[row] for row in batch], dtype=np.int64)})
            return [(row, [collapse(path)]) for row, path in zip(batch, paths.tolist(), strict=True)]

        with ThreadPoolExecutor(workers) as pool:
            for translated in (pool.map if workers > 1 else map)(run, batches):
                yield from translated

    def _session(self, name: str, threads: int) -> onnxruntime.InferenceSession:
        with self._loading:
            if (name, threads) not in self._sessions:
                self._sessions[name, threads] = _open_session(self._folder / name, self._digests.get(name), threads)
            return self._sessions[name, threads]


def collapse(path: list[int]) -> list[int]:
    return [token for token, _ in groupby(path) if token != BLANK]


def session_settings(threads: int) -> onnxruntime.SessionOptions:
    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads = threads
    settings.log_severity_level = 3
    if not machine.has_vnni():
        # On such an x86 the fastest int8 kernel can overflow. This picks a slower, safe one.
        settings.add_session_config_entry("session.x64quantprecision", "1")
    return settings


def _open_session(path: Path, digest: str | None, threads: int) -> onnxruntime.InferenceSession:
    require(path.exists(), f"{path} is missing")
    require(not digest or digest == folders.digest(path), f"{path} is damaged, or is from another export")
    try:
        return onnxruntime.InferenceSession(path, session_settings(threads), providers=["CPUExecutionProvider"])
    except Exception as error:  # ONNX Runtime's errors have no common base class.
        raise UserError(f"{path} cannot be loaded: {error}") from error
