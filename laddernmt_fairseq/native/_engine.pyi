from collections.abc import Sequence
from mmap import mmap

Tokens = Sequence[int]
# The blank's logit, and each word with its logit.
Slot = tuple[float, Sequence[tuple[int, float]]]
# Words that an output must hold exactly once, each with the place of the source token that it translates.
Pins = Sequence[tuple[int, int]]

MAX_CANDIDATES: int

def usable_kernels() -> list[str]: ...

class Model:
    source_size: int
    target_size: int
    has_length_head: bool
    def __init__(self, file: bytes | mmap) -> None: ...

class LanguageModel:
    def __init__(self, file: bytes | mmap) -> None: ...
    def score(self, words: Tokens) -> list[float]: ...

class Lattice:
    slots: list[Slot]
    def __init__(self, slots: Sequence[Slot]) -> None: ...

class Search:
    def __init__(
        self,
        lm: LanguageModel | None = None,
        beam: int = 0,
        blank_penalty: float = 0,
        lm_weight: float = 0,
        length_bonus: float = 0,
        floor: float = ...,
        length_scale: float = 1,
    ) -> None: ...
    def best(self, lattice: Lattice) -> tuple[list[int], float]: ...

class Translations:
    def __init__(
        self,
        engine: Engine,
        sources: Sequence[Tokens],
        search: Search,
        refinements: int,
        stop_early: bool,
        batch_size: int,
        pins: Sequence[Pins],
    ) -> None: ...
    def results_within(self, seconds: float) -> list[list[list[int]]] | None: ...

class Engine:
    def __init__(self, model: Model, reverse: Model | None, threads: int, kernels: str = "") -> None: ...
    def translate(
        self,
        sources: Sequence[Tokens],
        search: Search,
        refinements: int,
        stop_early: bool,
        batch_size: int,
        pins: Sequence[Pins] = ...,
    ) -> list[list[list[int]]]: ...
    def lattices(
        self, sources: Sequence[Tokens], drafts: Sequence[Tokens] = ..., length_scale: float = 1
    ) -> list[Lattice]: ...
