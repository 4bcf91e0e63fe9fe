"""Choose the flags of a run and train it: on this machine, or as one task of a torchrun or Slurm job."""

import difflib
import hashlib
import logging
import shlex
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..base import machine
from ..base.errors import UserError, require
from ..config.presets import PRESETS
from ..corpus.binary import DISTILLED_SPLIT, require_whole
from ..store import checksums, folders
from .flags import (
    ONE_WAY_FLAG,
    Flags,
    choose_flags,
    choose_ranks,
    experiment_flags,
    given_direction,
    parse_flags,
    spell_flags,
    tuned_settings,
    with_implied_one_way,
)
from .jobs import Job, find_job
from .ranks import LOG_FILE, backend_flags, run_job_task, run_on_this_machine
from .run_folder import LAST_CHECKPOINT, claim, has_checkpoint, mend_last_checkpoint, resumed_flags
from .starting import starting_flags, with_teachers_directions

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Plan:
    data: Path
    out: Path
    flags: Flags
    manifest: folders.Manifest
    ranks: int
    gpus: int  # on this machine

    @property
    def command(self) -> list[str]:
        return [str(self.data.absolute()), *spell_flags(self.flags), "--save-dir", str(self.out.absolute())]

    def starting_flags(self) -> AbstractContextManager[list[str]]:
        return starting_flags(self.data, self.out, self.manifest, self.flags)

    def announce(self) -> None:
        logger.info("%s", shlex.join(["fairseq-train", *self.command]))
        where = f"{self.ranks} {'GPU' if self.gpus else 'CPU'} rank{'s' * (self.ranks > 1)}"
        doing = "Resuming" if has_checkpoint(self.out) else "Training"
        logger.info("%s on %s; the full log is %s", doing, where, self.out / LOG_FILE)

    def shared_facts(self) -> dict[str, Any]:
        """Return what all ranks must agree on. If they differed, they would hang or drift apart."""
        last = self.out / LAST_CHECKPOINT
        flags = {name: values for name, values in self.flags.items() if name != "--user-dir"}
        return {
            "its flags: give each the same command, and the same kind and number of processors": flags,
            "its data": [self.manifest.text_files, self.manifest.details],
            "its checkpoint: to resume, --out must be a shared folder": last.exists() and last.stat().st_size,
        }


def train(data: Path, arch: str, out: Path, minutes: float | None, fairseq_flags: list[str]) -> None:
    """Train into `out`, or go on training there. `fairseq_flags` overrule the tuned settings."""
    given = parse_flags(fairseq_flags)
    gpus = 0 if "--cpu" in given else machine.gpu_count()
    job = find_job(given, gpus)

    def make_plan() -> Plan:
        return _plan(data, arch, out, minutes, given, gpus, job)

    if job:
        return _train_in_job(job, make_plan)
    plan = make_plan()
    with claim(out, plan.manifest, data) as log, plan.starting_flags() as start:
        plan.announce()
        run_on_this_machine([*plan.command, *start], plan.ranks, gpus, log)


def _train_in_job(job: Job, make_plan: Callable[[], Plan]) -> None:
    from .rendezvous import Rendezvous  # It needs torch, which a plain launcher on CPUs can spare.

    rendezvous = Rendezvous(job)
    with ExitStack() as stack:
        try:
            plan = make_plan()
            log = stack.enter_context(claim(plan.out, plan.manifest, plan.data)) if job.task == 0 else None
            start = stack.enter_context(plan.starting_flags())
        except (UserError, OSError) as error:
            rendezvous.refuse(str(error))
            raise
        rendezvous.agree(plan.shared_facts(), job.own_gpus(plan.gpus))
        if job.task == 0:
            plan.announce()
        run_job_task(
            [*plan.command, *start, *job.rank_flags(rendezvous.port, plan.gpus)], rendezvous.threads, plan.gpus, log
        )


def _plan(data: Path, arch: str, out: Path, minutes: float | None, given: Flags, gpus: int, job: Job | None) -> Plan:
    if arch not in PRESETS:
        close = ", ".join(difflib.get_close_matches(arch, PRESETS) or PRESETS)
        raise UserError(f"--arch {arch} is unknown; try {close}. For a preset of your own, give --user-dir")
    require(minutes is None or minutes > 0, f"--minutes must be more than 0, not {minutes}")
    langs, details = folders.describe_data(data)
    require_whole(data)
    given = with_implied_one_way(arch, with_teachers_directions(arch, given, out))
    if is_one_way := ONE_WAY_FLAG in given:
        langs = list(given_direction(langs, given))
    if job:
        job.require_fit(given, gpus)
    ranks = job.ranks if job else choose_ranks(arch, given, gpus)
    distillation = _describe_distillation(data)
    resumes = not given.keys() & {"--restore-file", "--no-last-checkpoints"}
    epoch_tokens = max((path.stat().st_size // 2 for path in data.glob("train*.bin")), default=None)

    def choose(kept: Flags, fine_tuning_defaults: bool = True) -> Flags:
        corpus = bool(distillation), epoch_tokens
        flags = choose_flags(arch, langs, minutes, kept | given, ranks, gpus, *corpus, fine_tuning_defaults)
        return backend_flags(gpus) | flags if job or ranks > 1 else flags

    flags = choose({})
    manifest = folders.describe(
        data,
        "run",
        langs,
        arch=arch,
        flags=experiment_flags(given),
        **{folders.SETTINGS: tuned_settings(flags)},
        lr_scheduler=flags["--lr-scheduler"],
        tokenizer=details["tokenizer"],
        training_bytes=sum(path.stat().st_size for path in data.glob("train.*")),
        **{folders.TRAINING_DIGEST: _training_digest(data)},
        **distillation,
        **({folders.SOURCE_LANGS: langs[:1]} if is_one_way else {}),
    )
    if resumes:
        if not (job and job.task):
            mend_last_checkpoint(out, manifest)
        # In format 1 a fine-tune had the defaults of any run. With a shorter limit, it could end at once.
        is_format_1 = has_checkpoint(out) and folders.read_manifest(out, "run").version == 1
        flags = choose(resumed_flags(out), fine_tuning_defaults=not is_format_1)
    return Plan(data, out, flags, manifest, ranks, gpus)


def _training_digest(data: Path) -> str:
    """Return a checksum of the training set, which changes if its pairs are reordered or realigned."""
    digests = (checksums.digest(path) for path in sorted(data.glob("train*")) if path.suffix in (".bin", ".idx"))
    return hashlib.sha256(" ".join(digests).encode()).hexdigest()


def _describe_distillation(data: Path) -> dict[str, str]:
    """Return the checksums of the distilled split, if any. Two teachers may well write files of the same size."""
    paths = sorted(path for path in data.glob(f"{DISTILLED_SPLIT}.*") if path.suffix in (".bin", ".idx"))
    return {"distillation": " ".join(map(checksums.digest, paths))} if paths else {}
