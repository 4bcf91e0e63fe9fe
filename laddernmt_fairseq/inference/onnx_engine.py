"""Runs an export in ONNX Runtime. Neither torch nor fairseq is imported."""

import mmap
import os
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import groupby
from pathlib import Path

# Without this, the import starts a thread for telemetry, which a forked child would wait for when it exits.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

import numpy as np
import onnxruntime

from ..base import machine
from ..base.direction import Direction
from ..base.errors import UserError, require
from ..base.exits import delaying_exit
from ..decoding.options import DecodingOptions
from ..decoding.refinement import refine
from ..store import folders
from ..subwords.batching import batch_by_length
from ..subwords.symbols import EOS, FIRST_WORD
from .export_files import default_refinements, load_file
from .forks import ProcessLocal
from .workers import run_batches

# The graphs' inputs and outputs. The graphs share one dictionary of values, under these names.
TOKENS, STATES, PRIOR, LATENT = "tokens", "states", "prior", "latent"
DRAFT, DRAFT_PRIOR = "draft", "draft_prior"
PATH, SCORES, OFFSETS = "path", "scores", "offsets"
Values = dict[str, np.ndarray]

# Small batches keep their activations in the cache.
BATCH_TOKENS = 256


def graph_file(direction: Direction, part: str = "") -> str:
    return ".".join(filter(None, [direction.file_stem, part, "onnx"]))


class Session:
    """One loaded ONNX graph. Threads may share it."""

    def __init__(self, path: Path, settings: onnxruntime.SessionOptions, graph: bytes) -> None:
        try:
            self._session = onnxruntime.InferenceSession(graph, settings, providers=["CPUExecutionProvider"])
        except Exception as error:  # ONNX Runtime's errors have no common base class.
            raise UserError(f"{path} cannot be loaded: {error}") from error
        self.inputs = [value.name for value in self._session.get_inputs()]
        self.outputs = [value.name for value in self._session.get_outputs()]

    def __call__(self, values: Values) -> Values:
        results = self._session.run(self.outputs, {name: values[name] for name in self.inputs})
        return values | dict(zip(self.outputs, results, strict=True))


class _Graph:
    """The bytes of an ONNX file, and their session for each number of threads."""

    def __init__(self, data: mmap.mmap | bytes) -> None:
        self.data = bytes(data)
        self.sessions: dict[int, ProcessLocal[Session]] = {}


class Sessions:
    """An export's graphs. All are read at once, and each becomes a session when it is first needed."""

    def __init__(self, folder: Path, manifest: folders.Manifest) -> None:
        self.folder = folder
        # Format 1 has the one-pass CTC model as a single graph.
        self.single = manifest.version == 1
        parts = [""] if self.single else ["encoder", "decoder", "posterior"]
        names = [graph_file(direction, part) for direction in manifest.directions for part in parts]
        stored = [name for name in names if name in manifest.file_digests or (folder / name).exists()]
        self._graphs = {name: load_file(folder, manifest, name, _Graph) for name in stored}

    def get(self, name: str, threads: int) -> Session:
        if name not in self._graphs:
            raise UserError(f"{self.folder / name} is missing")
        graph = self._graphs[name]
        if threads not in graph.sessions:
            start = partial(_start_session, self.folder / name, graph.data, self.single, threads)
            graph.sessions.setdefault(threads, ProcessLocal(start))
        with delaying_exit():
            return graph.sessions[threads]()


def _start_session(path: Path, graph: bytes, single: bool, threads: int) -> Session:
    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads = threads
    settings.log_severity_level = 3
    # A memory plan for each length of sentence costs more than it saves.
    settings.enable_mem_pattern = False
    # Keep one graph's idle threads from spinning on the cores while the next graph runs.
    settings.add_session_config_entry("session.force_spinning_stop", "1")
    if not single:
        # The graphs are written fused, and what the optimiser would fuse further runs slower.
        settings.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    elif not machine.has_vnni():
        # Format 1 has 8-bit weights, on which such an x86's fastest kernel can overflow.
        settings.add_session_config_entry("session.x64quantprecision", "1")
        if _runtime_version() < (1, 30):
            graph = _with_zero_point_inputs(path, graph)
    return Session(path, settings, graph)


def _runtime_version() -> tuple[int, ...]:
    return tuple(map(int, onnxruntime.__version__.split(".")[:2]))


def _with_zero_point_inputs(path: Path, graph: bytes) -> bytes:
    """Return a graph of format 1 in which each product names its optional zero point, as an empty input.

    Without that, ONNX Runtime before 1.30 aborts when it guards against overflow. Python 3.10 has no newer one.
    """
    import onnx

    try:
        model = onnx.load_from_string(graph)
    except Exception as error:  # A damaged byte can make protobuf raise any kind of error.
        raise UserError(f"{path} cannot be loaded: {error}") from error
    for node in model.graph.node:
        if node.op_type == "MatMulIntegerToFloat" and len(node.input) == 5:
            node.input.append("")
    return model.SerializeToString()


@dataclass(frozen=True)
class OnnxDirection:
    """Runs the graphs of one direction: the encoder, the decoder and the posterior."""

    sessions: Sessions
    direction: Direction
    threads: int

    def encode(self, tokens: np.ndarray) -> Values:
        return {TOKENS: tokens} if self.sessions.single else self._part("encoder")({TOKENS: tokens})

    def decode(self, values: Values) -> Values:
        return self.decoder(values)

    def infer(self, values: Values, draft: np.ndarray) -> Values:
        """Replace the latent by the posterior's mean, given a `draft` of the translation."""
        if LATENT not in values:
            return values
        posterior = self._part("posterior")
        if DRAFT_PRIOR in posterior.inputs:
            reverse = replace(self, direction=self.direction.reverse)
            return posterior(values | {DRAFT_PRIOR: reverse.encode(draft)[PRIOR]})
        return posterior(values | {DRAFT: draft})

    @property
    def decoder(self) -> Session:
        return self._part("" if self.sessions.single else "decoder")

    def _part(self, part: str) -> Session:
        return self.sessions.get(graph_file(self.direction, part), self.threads)


class OnnxEngine:
    def __init__(self, folder: Path, manifest: folders.Manifest, threads: int) -> None:
        self._sessions = Sessions(folder, manifest)
        self._refinements = default_refinements(folder, manifest)
        self._threads = threads

    def check(self, options: DecodingOptions) -> None:
        folder = self._sessions.folder
        require(
            replace(options, refinements=None, stop_early=True, lm=options.lm or None)
            == DecodingOptions(seed=options.seed),
            f"{folder} is an export, which decodes greedily from the latent's mean with its stored settings; "
            "translate with its run to decode in another way",
        )
        require(
            not (options.refinements and self._sessions.single),
            f"{folder} is an export of format 1, which makes one pass; to refine, export its run again",
        )

    def translate(
        self, sources: list[list[int]], direction: Direction, options: DecodingOptions, batch_size: int
    ) -> Iterator[tuple[int, list[list[int]]]]:
        refinements = self._refinements if options.refinements is None else options.refinements
        # With enough work, a single-threaded worker for each core beats threads inside each product.
        workers = self._threads if len(sources) >= 4 * self._threads else 1
        graphs = OnnxDirection(self._sessions, direction, self._threads // workers)
        # Drafts and predicted lengths differ between sentences, and the graphs take no padding.
        rows = 1 if refinements or OFFSETS in graphs.decoder.outputs else min(batch_size, len(sources) // (4 * workers))
        batches = list(batch_by_length(sources, max(1, rows), BATCH_TOKENS, padding=False))

        def run(batch: list[int]) -> list[tuple[int, list[list[int]]]]:
            values = graphs.encode(np.array([sources[row] for row in batch], dtype=np.int64))

            def decode(inputs: Values) -> list[list[int]]:
                return list(map(collapse, graphs.decode(inputs)[PATH].tolist()))

            def next_pass(step: int, rows: list[int], drafts: list[list[int]]) -> list[list[int]]:
                return decode(graphs.infer(values, np.array([[*draft, EOS] for draft in drafts], dtype=np.int64)))

            histories = refine(decode(values), next_pass, refinements, options.stop_early)
            return list(zip(batch, histories, strict=True))

        # Longest first, so that the workers end together.
        for translated in run_batches(run, batches[::-1], workers):
            yield from translated


def collapse(path: list[int]) -> list[int]:
    """Turn a head's path into its output: merge repeated tokens, and then drop the control symbols."""
    return [token for token, _ in groupby(path) if token >= FIRST_WORD]
