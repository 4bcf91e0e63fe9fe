"""Measuring the work of a native export's search, which, unlike the forward pass, depends on the weights' values."""

from statistics import fmean

from ..store import folders, lookup
from ..subwords.batching import split_line
from ..subwords.codec import Codec
from ..subwords.vocabulary import Vocabulary
from .system import System, Workload

MAX_LINES = 200


def search_effort(system: System, workload: Workload) -> dict[str, float]:
    """Return the mean number of candidate words at a slot, if the system searches with a language model."""
    export = lookup.find_any_export(system.path) if system.engine == "laddernmt" else None
    if not export or (manifest := folders.read_manifest(export, "model")).engine != "native":
        return {}
    from ..inference.native_engine import LM_SEARCHES, NativeEngine

    if not manifest.details[LM_SEARCHES]:
        return {}
    codec, vocabulary = Codec.load(export, system.direction.source), Vocabulary.load(export, system.direction.source)
    lines = [line for call in workload.calls for line in call][:MAX_LINES]
    sources = [vocabulary.to_ids(piece) for line in lines for piece in split_line(line, codec)]
    lattices = NativeEngine(export, manifest, threads=1).direction(system.direction).lattices(sources)
    return {"candidates": fmean(len(words) for lattice in lattices for _, words in lattice.slots)}
