"""Tuned `fairseq-train` settings for each kind of architecture."""

from dataclasses import dataclass, replace


@dataclass(frozen=True)
class Recipe:
    optimizer: str
    lr: float
    warmup_updates: int
    tokens_per_update: int  # over all ranks
    save_interval_updates: int
    averaged_checkpoints: int
    # A rough figure for two cores, from which a run that is limited by time spaces its checkpoints.
    cpu_updates_per_minute: float
    # On a CPU the output layer is a third of the work, so the parallel models sample its words.
    cpu_softmax_samples: int
    # The most CPU ranks that pay. Wider matrices share out well among the threads of one rank.
    cpu_ranks: int = 1
    # The time limit if the user gives no limit. Without one, the run follows the paper's schedule.
    default_minutes: float | None = None
    weight_decay: float = 0.0
    smooths_labels: bool = True
    # The fewest updates between checkpoints. Each costs a validation, which for most models is worth about ten updates.
    min_save_interval: int = 50
    # Validation holds each slot's scores for the whole vocabulary.
    valid_tokens: int = 1024

    def for_one_way(self) -> "Recipe":
        """Return the settings for one direction, whose updates take half the time."""
        return replace(self, cpu_updates_per_minute=2 * self.cpu_updates_per_minute)

    def for_fine_tuning(self) -> "Recipe":
        """Return the settings for weights that are trained already: a lower rate, reached sooner, in a shorter run."""
        return replace(
            self,
            lr=self.lr / 2,
            warmup_updates=max(10, self.warmup_updates // 10),
            default_minutes=self.default_minutes and self.default_minutes / 5,
        )


_BASE = Recipe(
    "fused_adam",
    lr=7e-4,
    warmup_updates=4000,
    tokens_per_update=8192,
    save_interval_updates=2000,
    averaged_checkpoints=10,
    cpu_updates_per_minute=1,
    cpu_softmax_samples=4096,
)
_TINY = Recipe(
    "muon",
    lr=6e-3,
    warmup_updates=50,
    tokens_per_update=1536,
    save_interval_updates=1250,
    averaged_checkpoints=3,
    cpu_updates_per_minute=140,
    cpu_softmax_samples=512,
    cpu_ranks=4,
    default_minutes=10,
)
_SMALL = replace(
    _TINY,
    lr=5e-3,
    weight_decay=0.1,
    tokens_per_update=2048,
    cpu_updates_per_minute=80,
    cpu_softmax_samples=1024,
    default_minutes=120,
)
_STUDENT = Recipe(
    "fused_adam",
    lr=1.5e-3,
    warmup_updates=30,
    tokens_per_update=768,
    save_interval_updates=5000,
    averaged_checkpoints=1,
    cpu_updates_per_minute=50,
    cpu_softmax_samples=1536,
    default_minutes=30,
    min_save_interval=1000,
    valid_tokens=256,
    smooths_labels=False,
)

RECIPES = {
    "base": _BASE,
    "wmt_en_fi": replace(_BASE, tokens_per_update=4096),
    "wmt_en_tr": replace(_BASE, tokens_per_update=4096, lr=5e-4),
    "tiny": _TINY,
    "tiny_ctc": replace(_TINY, lr=8e-3, weight_decay=0.1),
    "small": _SMALL,
    "student": _STUDENT,
}
