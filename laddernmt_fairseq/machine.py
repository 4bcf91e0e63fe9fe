"""What this machine offers."""

import os
import platform
from functools import cache
from pathlib import Path


def core_count() -> int:
    """The cores that this process may use, counting a core's hardware threads once."""
    if not hasattr(os, "sched_getaffinity"):
        return os.cpu_count() or 1
    cpus = os.sched_getaffinity(0)
    try:
        return len(
            {Path(f"/sys/devices/system/cpu/cpu{cpu}/topology/thread_siblings_list").read_text() for cpu in cpus}
        )
    except OSError:
        return len(cpus)


def gpu_count() -> int:
    import torch

    return torch.cuda.device_count()


def _cpu_info(key: str) -> str:
    path = Path("/proc/cpuinfo")
    lines = path.read_text().splitlines() if path.exists() else []
    return next((line.partition(":")[2].strip() for line in lines if line.startswith(key)), "")


@cache
def has_fast_bf16() -> bool:
    return not {"avx512_bf16", "amx_bf16"}.isdisjoint(_cpu_info("flags").split())


def has_vnni() -> bool:
    return not {"avx512_vnni", "avx_vnni"}.isdisjoint(_cpu_info("flags").split())


def processor_name() -> str:
    return _cpu_info("model name") or platform.processor() or platform.machine()
