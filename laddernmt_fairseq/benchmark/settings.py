"""The settings that a system may try before it is timed with the best of them. The likeliest comes first."""

from .system import Settings, System

# Small batches stay in the cache, and keep a batch's shortlist short. Large ones read the weights less often.
BATCH_TOKENS = {"ctranslate2": (512, 256, 1024, 2048), "fairseq": (1024, 4096)}
GPU_BATCH_TOKENS = (4096, 16384)


def candidates(system: System, batched: bool, threads: int, device: str) -> list[Settings]:
    if system.engine == "laddernmt":
        return [Settings(threads, device=device)]
    if device != "cpu":
        if batched:
            return [Settings(threads, 1, tokens, device, half=True) for tokens in GPU_BATCH_TOKENS]
        return [Settings(threads, device=device, half=half) for half in (True, False)]
    if not batched:
        return [Settings(count) for count in sorted({threads, 1}, reverse=True)]
    # CTranslate2 is fastest with a worker for each core. fairseq has no workers.
    each, workers = (1, threads) if system.engine == "ctranslate2" else (threads, 1)
    return [Settings(each, workers, tokens) for tokens in BATCH_TOKENS[system.engine]]
