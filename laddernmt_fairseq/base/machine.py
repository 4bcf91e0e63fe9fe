"""This machine's cores, instruction sets and GPUs."""

import logging
import os
import platform
import re
import shutil
import subprocess
import sys
import warnings
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path

from .errors import UserError

logger = logging.getLogger(__name__)

OWN_CGROUPS, CGROUP_ROOT = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")


def require_unix() -> None:
    """Refuse to train on Windows, which lacks the locks and signals that keep a run and its ranks safe."""
    if sys.platform == "win32":
        raise UserError("on Windows this command needs WSL: run `wsl --install`, and install laddernmt-fairseq there")


def core_count() -> int:
    """Return how many cores this process may keep busy, within a container's CPU quota."""
    quotas = _cgroup_limits("cpu", ["cpu.cfs_quota_us", "cpu.cfs_period_us"], ["cpu.max"])
    return min([_physical_cores(), *(max(1, round(quota / period)) for quota, period in quotas if quota > 0)])


def memory_bytes() -> int:
    """Return the machine's memory, within the limit of a container or a cluster job."""
    limits = [limit for limit, *_ in _cgroup_limits("memory", ["memory.limit_in_bytes"], ["memory.max"])]
    return min([os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"), *limits])


def _cgroup_limits(controller: str, version_1: list[str], version_2: list[str]) -> Iterator[list[int]]:
    """Yield the numbers in a controller's files, for this process's control group and each one above it."""
    groups = OWN_CGROUPS.read_text().splitlines() if OWN_CGROUPS.exists() else []
    for _, controllers, name in (line.split(":", 2) for line in groups):
        if controllers and controller not in controllers.split(","):
            continue
        files = version_1 if controllers else version_2  # Version 2 names no controllers.
        group = Path(name.lstrip("/"))
        for folder in group, *group.parents:
            with suppress(OSError, ValueError):  # No such file, or "max".
                words = " ".join((CGROUP_ROOT / controllers / folder / file).read_text() for file in files).split()
                yield list(map(int, words))


def _physical_cores() -> int:
    """Count the cores that this process may run on, taking a core's hardware threads as one."""
    if sys.platform == "darwin":
        return _fast_mac_cores()
    if not hasattr(os, "sched_getaffinity"):
        return os.cpu_count() or 1
    cpus = os.sched_getaffinity(0)
    try:
        return len(
            {Path(f"/sys/devices/system/cpu/cpu{cpu}/topology/thread_siblings_list").read_text() for cpu in cpus}
        )
    except OSError:
        return len(cpus)


@cache
def _fast_mac_cores() -> int:
    """Count a Mac's performance cores. Threads wait for each other, so an efficiency core would slow them all."""
    for name in "hw.perflevel0.physicalcpu", "hw.physicalcpu":  # The first is missing before macOS 12.
        with suppress(OSError, ValueError, subprocess.CalledProcessError):
            return int(subprocess.check_output(["/usr/sbin/sysctl", "-n", name], stderr=subprocess.DEVNULL))
    return os.cpu_count() or 1


def why_no_gpu(gpus: int = 1) -> str | None:
    """Return why torch cannot compute on the first `gpus` GPUs, or None if it can.

    This runs no trial on a GPU, since that would hold GPU memory until the process ends.
    """
    import torch

    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # torch warns of the same causes, at length.
            if torch.cuda.is_available():
                return next(filter(None, map(_why_no_kernels, range(gpus))), None)
            if not torch.backends.cuda.is_built():
                return f"torch {torch.__version__} is built without CUDA; install a CUDA build of torch"
            torch.cuda.init()  # Its error names the cause, such as a driver that is too old.
    except (RuntimeError, AssertionError) as error:
        return str(error).partition("\n")[0]
    return "torch finds no GPU"


def _why_no_kernels(number: int) -> str | None:
    """Return a message if torch is not built for this GPU. A binary fits one generation, and PTX later ones too."""
    import torch

    built = re.findall(r"(sm|compute)_(\d+)(\d)", " ".join(torch.cuda.get_arch_list()))
    if not built:  # As with ROCm.
        return None
    gpu = torch.cuda.get_device_capability(number)
    for kind, major, minor in built:
        if (int(major), int(minor)) <= gpu and (kind == "compute" or int(major) == gpu[0]):
            return None
    return (
        f"torch {torch.__version__} is not built for GPU {number}, a {torch.cuda.get_device_name(number)} "
        f"(sm_{gpu[0]}{gpu[1]}); install a torch that is, or hide that GPU with CUDA_VISIBLE_DEVICES"
    )


def require_gpu() -> None:
    """Refuse --device cuda if torch cannot use the GPU, and say why."""
    if reason := why_no_gpu():
        raise UserError(f"--device cuda: {reason}")


def gpu_count() -> int:
    """Return how many GPUs torch can use. If the machine has some that it cannot, warn why, and return 0."""
    import torch

    count = torch.cuda.device_count()  # This counts them even if their driver is too old.
    if not (reason := why_no_gpu(count)):
        return count
    if count or (shutil.which("nvidia-smi") and os.environ.get("CUDA_VISIBLE_DEVICES") not in ("", "-1")):
        logger.warning("No GPU is used: %s", reason)
    return 0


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
