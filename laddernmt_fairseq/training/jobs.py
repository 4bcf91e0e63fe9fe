"""Finding this process's place in a job of `torchrun` or `srun`, which start `laddernmt train` once for each task."""

import os
import subprocess
from dataclasses import dataclass

from ..base.errors import UserError, require
from .flags import Flags


@dataclass(frozen=True)
class Job:
    """A cluster job, as one of its tasks sees it. Task 0 alone sets up the run folder and logs there."""

    task: int
    tasks: int
    local_task: int  # among those on this machine
    host: str
    port: int
    # More than one if fairseq is to spawn a rank for each GPU.
    ranks_per_task: int = 1
    # torchrun listens at the port itself. Otherwise task 0 must.
    has_store: bool = False

    def __post_init__(self) -> None:
        require(0 < self.port < 2**16, f"the job's port must be from 1 to 65535, not {self.port}")

    @property
    def ranks(self) -> int:
        return self.tasks * self.ranks_per_task

    def rank_flags(self, port: int, gpus: int) -> list[str]:
        """Return the flags that tell fairseq its rank and device.

        Left to infer them, it divides by the number of GPUs.
        """
        host = f"[{self.host}]" if ":" in self.host else self.host
        flags = ["--distributed-init-method", f"tcp://{host}:{port}"]
        flags += ["--distributed-rank", str(self.task * self.ranks_per_task)]
        if self.ranks_per_task > 1:
            return flags
        # Slurm may show each task only its own GPU.
        return [*flags, "--distributed-no-spawn", "--device-id", str(self.local_task if gpus > 1 else 0)]

    def own_gpus(self, gpus: int) -> list[int]:
        """Return the numbers of the GPUs that this task's ranks use, of the `gpus` that it sees."""
        if self.ranks_per_task > 1 or gpus <= 1:
            return list(range(gpus))
        return [self.local_task]

    def require_fit(self, given: Flags, gpus: int) -> None:
        """Refuse the user's flags that contradict the job, and more tasks on a machine than GPUs."""
        for flag in "--distributed-rank", "--distributed-init-method", "--device-id":
            require(flag not in given, f"leave out {flag}: under torchrun or srun, it follows from the job")
        size = "".join(given.get("--distributed-world-size", [str(self.ranks)]))
        require(size == str(self.ranks), f"--distributed-world-size is {size}, but the job has {self.ranks} ranks")
        require(gpus <= 1 or self.local_task < gpus, f"a machine has more tasks than its {gpus} GPUs")


def find_job(given: Flags, gpus: int) -> Job | None:
    """Return the torchrun or srun job that this process belongs to, if any.

    torchrun is checked first, since srun may have started it. An sbatch script outside srun is not such a job.
    """
    if {"RANK", "WORLD_SIZE", "MASTER_ADDR", "MASTER_PORT"} <= os.environ.keys():
        return Job(
            task=_number("RANK"),
            tasks=_number("WORLD_SIZE"),
            local_task=_number("LOCAL_RANK", 0),
            host=os.environ["MASTER_ADDR"],
            port=_number("MASTER_PORT"),
            has_store=os.environ.get("TORCHELASTIC_USE_AGENT_STORE") == "True",
        )
    tasks = _number("SLURM_STEP_NUM_TASKS", 1)
    if tasks == 1:
        return None
    return Job(
        task=_number("SLURM_PROCID"),
        tasks=tasks,
        local_task=_number("SLURM_LOCALID"),
        host=os.environ.get("MASTER_ADDR") or _first_slurm_node(),
        port=_slurm_port(given),
        ranks_per_task=max(1, gpus) if tasks == _number("SLURM_STEP_NUM_NODES") else 1,
    )


def _number(variable: str, default: int | None = None) -> int:
    text = os.environ.get(variable, "" if default is None else str(default))
    require(text.isdecimal(), f"${variable} must be a whole number, not '{text}'")
    return int(text)


def _first_slurm_node() -> str:
    command = ["scontrol", "show", "hostnames", os.environ.get("SLURM_STEP_NODELIST", "")]
    try:
        return subprocess.check_output(command, text=True).split()[0]
    except (OSError, subprocess.CalledProcessError, IndexError):
        raise UserError("scontrol does not name the job's first node: set MASTER_ADDR to it") from None


def _slurm_port(given: Flags) -> int:
    if "--distributed-port" in given:
        port = "".join(given["--distributed-port"])
        require(port.isdecimal(), f"--distributed-port must be a whole number, not '{port}'")
        return int(port)
    # Steps that share a node get different ports, below those that Linux hands out.
    step = 101 * _number("SLURM_JOB_ID") + _number("SLURM_STEP_ID")
    return _number("MASTER_PORT", 15000 + step % 14000)
