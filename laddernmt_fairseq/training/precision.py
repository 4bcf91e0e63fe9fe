"""The `fairseq-train` flags that stand behind --precision."""

from ..base import machine
from ..base.errors import require

# The launcher's own flag, which fairseq never sees.
PRECISION_FLAG = "--precision"
_FLAGS_OF = {
    "fp32": [],
    # Flattened, the weights would lose their shapes, and the run could not resume in another precision.
    "fp16": ["--fp16", "--fp16-no-flatten-grads"],
    "bf16": ["--cpu-bf16"],
}
_TPU_FLAGS = ("--bf16", "--memory-efficient-bf16", "--tpu")
_MEMORY_EFFICIENT = "--memory-efficient-fp16"


def precision_flags(given: dict[str, list[str]], gpus: int) -> list[str]:
    """Return the flags for the precision that the user picked, or else for the fastest one here."""
    for flag in _TPU_FLAGS:
        require(flag not in given, f"{flag} is for TPUs in fairseq: pick the precision with {PRECISION_FLAG}")
    has_stock_optimizer = given.get("--optimizer", ["muon"]) not in (["muon"], ["fused_adam"])
    require(
        _MEMORY_EFFICIENT not in given or has_stock_optimizer,
        f"{_MEMORY_EFFICIENT} needs --optimizer adam: or else leave it out, and use {PRECISION_FLAG} fp16",
    )
    stock = [flag for flag in ("--fp16", "--amp", _MEMORY_EFFICIENT, "--cpu-bf16") if flag in given]
    if precision := "".join(given.get(PRECISION_FLAG, [])):
        clashing = [flag for flag in stock if flag not in _FLAGS_OF[precision]]
        require(not clashing, f"{PRECISION_FLAG} {precision} contradicts {' and '.join(clashing)}")
        require(not (gpus and precision == "bf16"), f"{PRECISION_FLAG} bf16 is for CPUs: on a GPU, use fp16 or fp32")
        return _FLAGS_OF[precision]
    if given.keys() & {"--amp", _MEMORY_EFFICIENT}:
        return []
    return _FLAGS_OF["fp16" if gpus or "--fp16" in given else "bf16" if machine.has_fast_bf16() else "fp32"]
