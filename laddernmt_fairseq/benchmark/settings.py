"""The settings that a system may try before it is timed with the best of them. The likeliest comes first."""

from .system import EngineSettings, System

# Large batches read the weights less often. But a batch's shortlist is the union of its sentences' lists.
CTRANSLATE2_BATCH_TOKENS, SHORTLIST_BATCH_TOKENS = (2048, 512, 1024, 4096), (512, 256, 1024, 2048)
FAIRSEQ_BATCH_TOKENS = (1024, 512, 4096)
GPU_BATCH_TOKENS = (4096, 16384)


def candidates(system: System, batched: bool, threads: int, device: str) -> list[EngineSettings]:
    """Return the engine settings that are worth trying for this system."""
    if system.engine == "laddernmt":
        return [EngineSettings(threads, device=device)]
    if device != "cpu":
        if batched:
            return [EngineSettings(threads, 1, tokens, device, half=True) for tokens in GPU_BATCH_TOKENS]
        return [EngineSettings(threads, device=device, half=half) for half in (True, False)]
    if not batched:
        return [EngineSettings(count) for count in sorted({threads, 1}, reverse=True)]
    if system.engine == "fairseq":
        return [EngineSettings(threads, 1, tokens) for tokens in FAIRSEQ_BATCH_TOKENS]
    # A worker for each core beats threads inside each product.
    sizes = SHORTLIST_BATCH_TOKENS if system.shortlist else CTRANSLATE2_BATCH_TOKENS
    return [EngineSettings(1, threads, tokens) for tokens in sizes]
