"""What this machine offers."""

import os
import platform
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path

OWN_CGROUPS, CGROUP_ROOT = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")


def core_count() -> int:
    """Return how many cores this process may keep busy, within a container's CPU quota."""
    return min([_physical_cores(), *(max(1, round(quota)) for quota in _cpu_quotas())])


def _cpu_quotas() -> Iterator[float]:
    """Yield the quota, in cores, of this process's control group and of each one above it."""
    groups = OWN_CGROUPS.read_text().splitlines() if OWN_CGROUPS.exists() else []
    for _, controllers, name in (line.split(":", 2) for line in groups):
        if controllers and "cpu" not in controllers.split(","):
            continue
        # Version 2 of control groups names no controllers.
        files = ["cpu.cfs_quota_us", "cpu.cfs_period_us"] if controllers else ["cpu.max"]
        group = Path(name.lstrip("/"))
        for folder in group, *group.parents:
            with suppress(OSError, ValueError):  # No such file, or "max".
                words = " ".join((CGROUP_ROOT / controllers / folder / file).read_text() for file in files).split()
                quota, period = map(int, words)
                if quota > 0:
                    yield quota / period


def _physical_cores() -> int:
    """Count the cores that this process may run on, taking a core's hardware threads as one."""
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


def gpu_id(number: int) -> str:
    """Return a GPU's UUID, which is the same in every process."""
    import torch

    return str(torch.cuda.get_device_properties(number).uuid)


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
