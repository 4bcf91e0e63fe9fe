"""What a run of the benchmark is to measure. This file needs no torch."""

from dataclasses import dataclass

PARTS = ("single", "batched", "fastest", "start", "models", "training")
OURS = ("ladder_fullynat", "ladder_lanmt", "ladder_fullynat_fast")
# The same models in ONNX Runtime, for comparison.
IN_ONNX = {"ladder_fullynat_onnx": "ladder_fullynat", "ladder_lanmt_onnx": "ladder_lanmt"}


@dataclass(frozen=True)
class CTranslateSetUp:
    shallow: bool  # One decoder layer.
    beam: int
    shortlist: bool

    @property
    def name(self) -> str:
        search = f"beam {self.beam}" if self.beam > 1 else "greedy"
        return f"CTranslate2, {search}{', 1 decoder layer' * self.shallow}{', shortlist' * self.shortlist}, int8"


CTRANSLATE2 = {
    f"ct2_{key}{'_shortlist' * shortlist}": CTranslateSetUp(shallow, beam, shortlist)
    for key, shallow, beam in [("beam", False, 5), ("greedy", False, 1), ("shallow", True, 1)]
    for shortlist in (False, True)
}
SYSTEMS = ("fairseq", *OURS, *IN_ONNX, *CTRANSLATE2)
# The fastest CTranslate2 set-up, and our model with the same encoder.
FASTEST = ("ct2_shallow_shortlist", "ladder_fullynat_fast")
# The FASTEST pair, and trained models at batch 1, are timed on this many times as many sentences.
LONG = 10


@dataclass(frozen=True)
class BenchmarkPlan:
    parts: tuple[str, ...]
    systems: tuple[str, ...]
    sentences: int  # at batch 1
    batched_sentences: int
    repeats: int
    threads: int
    device: str
    tune: bool  # Whether fairseq, too, tries all its settings.
    update_tokens: int  # of base-size training
