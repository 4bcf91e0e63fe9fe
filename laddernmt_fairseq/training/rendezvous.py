"""The rendezvous of a job's tasks before training, so that either all of them start or all report why not."""

import json
import logging
import os
import socket
from collections.abc import Sequence
from datetime import timedelta
from typing import Any

from torch.distributed import PrefixStore, TCPStore

from ..base import machine
from ..base.errors import UserError, require
from .jobs import Job

logger = logging.getLogger(__name__)

TIMEOUT = timedelta(minutes=10)


class Rendezvous:
    """One task's side of the rendezvous.

    Each task calls either `agree` or `refuse`, once. Task 0's object holds the ranks' store, so it must outlive the
    training.
    """

    def __init__(self, job: Job) -> None:
        self.job = job
        self.port = 0  # where fairseq's ranks find each other
        self.threads = 1

    def refuse(self, reason: str) -> None:
        """Tell the other tasks why this one cannot start."""
        self._exchange({"refusal": reason})

    def agree(self, facts: dict[str, Any], gpus: Sequence[int] = ()) -> None:
        """Wait for the other tasks, and check that all have the same `facts` and GPUs of their own.

        A fact's name completes the sentence "Task 1 differs from task 0 in ...".
        """
        cpus = sorted(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else []
        placement = [socket.gethostname(), cpus]
        if self.job.task == 0:
            # A store for this attempt alone: torchrun's would still hold the addresses of ranks that it has restarted.
            self._rank_store = TCPStore("localhost", 0, is_master=True, wait_for_workers=False)
            self.port = self._rank_store.port
        # Each task may call its GPU number 0, so only the GPU's own id shows whether two share one.
        gpu_ids = [f"{machine.gpu_id(gpu)} on {socket.gethostname()}" for gpu in gpus]
        reports = self._exchange({"facts": facts, "placement": placement, "port": self.port, "gpus": gpu_ids})
        owners: dict[str, int] = {}
        for task, report in enumerate(reports):
            require("refusal" not in report, f"{report.get('refusal')} (task {task})")
            for name, value in report["facts"].items():
                require(value == reports[0]["facts"][name], f"task {task} differs from task 0 in {name}")
            for gpu in report["gpus"]:
                owner = owners.setdefault(gpu, task)
                require(owner == task, f"tasks {owner} and {task} share the GPU {gpu}: give each its own, or use --cpu")
        self.port = reports[0]["port"]
        cores = machine.core_count() // sum(report["placement"] == placement for report in reports)
        # Not every Slurm binds a task to the cores that it grants.
        cores = min(cores, int(os.environ.get("SLURM_CPUS_PER_TASK", cores)))
        self.threads = max(1, cores // self.job.ranks_per_task)

    def _exchange(self, report: dict[str, Any]) -> list[dict[str, Any]]:
        """Publish this task's report, and return every task's, in order."""
        job = self.job
        if job.task == 0:
            logger.info("Waiting for %s tasks at %s:%s", job.tasks, job.host, job.port)
        try:
            serves = job.task == 0 and not job.has_store
            server = TCPStore(job.host, job.port, is_master=serves, timeout=TIMEOUT, wait_for_workers=False)
            attempt = server.add(f"laddernmt/attempts/{job.task}", 1)
            store = PrefixStore(f"laddernmt/{attempt}", server)
            store.set(f"report/{job.task}", json.dumps(report))
            reports = [json.loads(store.get(f"report/{task}")) for task in range(job.tasks)]
            store.set(f"leaving/{job.task}", "")
            if job.task == 0:  # The store may go when task 0 does.
                store.wait([f"leaving/{task}" for task in range(job.tasks)])
        except RuntimeError as error:
            reason = str(error).splitlines()[0]
            raise UserError(f"the job's {job.tasks} tasks could not meet at {job.host}:{job.port}: {reason}") from None
        return reports
