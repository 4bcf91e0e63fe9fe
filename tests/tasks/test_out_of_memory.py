"""fairseq's real trainer, with a mocked lack of memory."""

import gc
import weakref
from functools import cache

import pytest
import torch
from fairseq import options, tasks
from fairseq.dataclass.utils import convert_namespace_to_omegaconf
from fairseq.trainer import Trainer

from laddernmt_fairseq import UserError
from laddernmt_fairseq.tasks import memory
from tests.support.commands import run
from tests.support.paths import STORED
from tests.support.toy import SMALL_FLAGS

CUDA = "CUDA out of memory. Tried to allocate 2.00 GiB."
ERRORS = [
    torch.OutOfMemoryError(CUDA),
    RuntimeError("CUDA error: out of memory\nCUDA kernel errors might be asynchronously reported"),
    RuntimeError("CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate(handle)`"),
    RuntimeError("DefaultCPUAllocator: can't allocate memory: you tried to allocate 80000000000 bytes."),
]


@cache
def config(*flags, arch="ladder_fullynat_tiny", criterion="ctc_kl"):
    words = [str(STORED / "data"), "--task=dual_translation", f"--arch={arch}", f"--criterion={criterion}", "--cpu"]
    words += [*SMALL_FLAGS, "--optimizer=sgd", "--lr=0.1", *(flags or ["--max-tokens=4096"])]
    return convert_namespace_to_omegaconf(options.parse_args_and_arch(options.get_training_parser(), words))


def new_trainer(*flags, **model):
    """Return a trainer, and a batch for it."""
    cfg = config(*flags, **model)
    task = tasks.setup_task(cfg.task)
    model = task.build_model(cfg.model)
    trainer = Trainer(cfg, task, model, task.build_criterion(cfg.criterion))
    task.load_dataset("valid")
    return trainer, task.dataset("valid").collater([task.dataset("valid")[row] for row in range(2)])


def fail(monkeypatch, owner, method, calls, error=ERRORS[0]):
    """Make these calls of a method raise `error`, counting from 1."""
    stock, made = getattr(owner, method), []

    def failing(*args, **options):
        made.append(1)
        if len(made) in calls:
            raise type(error)(*error.args)
        return stock(*args, **options)

    monkeypatch.setattr(owner, method, failing)


def weights_of(trainer):
    return torch.cat([weights.detach().flatten() for weights in trainer.model.parameters()])


@pytest.mark.parametrize("call, error", list(zip([1, 2, 1, 2], ERRORS, strict=True)))
@pytest.mark.slow
def test_a_skipped_update_is_shown_and_leaves_no_trace(monkeypatch, caplog, call, error):
    plain, batch = new_trainer()
    trainer, _ = new_trainer()
    trainer.model.load_state_dict(plain.model.state_dict())
    fail(monkeypatch, trainer.optimizer, "backward", [call], error)
    assert trainer.train_step([batch, batch]) is None and trainer.get_num_updates() == 0
    assert "Skipping a batch at update 1: out of memory in 1 of the last 1 updates" in caplog.text
    assert trainer.train_step([batch, batch]) and plain.train_step([batch, batch])
    assert weights_of(trainer).equal(weights_of(plain))


def test_the_failed_batch_gives_its_memory_back(monkeypatch):
    trainer, batch = new_trainer()
    held = []

    def backward(loss):
        held.append(weakref.ref(activations := torch.zeros(1)))
        raise torch.OutOfMemoryError(f"{CUDA} {activations}")

    monkeypatch.setattr(trainer.optimizer, "backward", backward)
    monkeypatch.setattr(torch.cuda, "empty_cache", lambda: held.append(held[0]()))
    gc.disable()
    try:
        trainer.train_step([batch])
    finally:
        gc.enable()
    assert held[1] is None


@pytest.mark.parametrize(
    "calls, flags, advice",
    [
        (range(99), ["--max-tokens=4096"], "5 of the last 5 updates: try --max-tokens 2048 --update-freq 2,"),
        (
            range(0, 99, 2),
            ["--batch-size=9", "--update-freq=3"],
            "last 10 updates: try --batch-size 4 --update-freq 6,",
        ),
    ],
)
def test_repeated_skips_end_the_run_with_advice(monkeypatch, calls, flags, advice):
    trainer, batch = new_trainer(*flags, arch="dual_transformer_tiny", criterion="label_smoothed_cross_entropy")
    fail(monkeypatch, trainer.task, "loss", calls)
    with pytest.raises(UserError, match=advice):
        for _ in range(10):
            trainer.train_step([batch])


def test_rare_skips_do_not(monkeypatch):
    monkeypatch.setattr(memory, "MAX_SKIPS", 2)
    monkeypatch.setattr(memory, "RECENT_UPDATES", 2)
    trainer, batch = new_trainer()
    fail(monkeypatch, trainer.task, "loss", [1, 3, 5])
    assert [bool(trainer.train_step([batch])) for _ in range(6)] == [False, True] * 3


def test_another_error_is_not_skipped(monkeypatch):
    trainer, batch = new_trainer()
    fail(monkeypatch, trainer.task, "loss", [1], RuntimeError("device-side assert"))
    with pytest.raises(RuntimeError, match="device-side assert"):
        trainer.train_step([batch])


def test_what_cannot_be_skipped_ends_the_run_at_once(monkeypatch):
    trainer, batch = new_trainer()
    fail(monkeypatch, trainer.task, "optimizer_step", [1])
    with pytest.raises(UserError, match=r"outside a batch: .* --max-tokens 2048"):
        trainer.train_step([batch])
    fail(monkeypatch, trainer.task, "loss", [1])
    monkeypatch.setattr(Trainer, "data_parallel_world_size", 2)
    with pytest.raises(UserError, match="--ddp-backend pytorch_ddp cannot skip: try --max-tokens 2048"):
        trainer.train_step([batch])


def test_validation_tries_once_more_and_never_skips(monkeypatch):
    trainer, batch = new_trainer()
    fail(monkeypatch, trainer.task, "pair_loss", [1, 3, 4])
    assert trainer.valid_step(batch)["loss"] > 0
    with pytest.raises(UserError, match=r"out of memory in validation: try --max-tokens-valid 2048$"):
        trainer.valid_step(batch)


SHORT_OF_MEMORY = """
import itertools
import torch
import laddernmt_fairseq.extend
from laddernmt_fairseq.tasks.dual_translation import DualTranslationTask

stock, calls = DualTranslationTask.{method}, itertools.count(1)

def failing(*args, **options):
    if torch.distributed.get_rank() == 1 and ((call := next(calls)) in {once} or call >= {always}):
        raise torch.OutOfMemoryError("CUDA out of memory.")
    return stock(*args, **options)

DualTranslationTask.{method} = failing
"""


def train_on_two_ranks(folder, **failure):
    """Return what the launcher prints when the second rank alone runs out of memory."""
    (folder / "short_of_memory").mkdir()
    (folder / "short_of_memory" / "__init__.py").write_text(SHORT_OF_MEMORY.format(**failure))
    flags = ["--arch=ladder_fullynat_tiny", *SMALL_FLAGS, "--cpu", "--distributed-world-size=2", "--max-update=3"]
    flags += ["--max-tokens=64", "--update-freq=2", "--user-dir", folder / "short_of_memory", "--out", folder / "run"]
    done = run("laddernmt", "train", STORED / "data", *flags, check=False)
    assert done.returncode == 1 and "Traceback" not in done.stderr, done.stderr
    return done.stderr


def test_two_ranks_skip_together_go_on_and_end_together(tmp_path):
    # Call 1 is an update's first batch, and call 5 another's last. fairseq checks that the ranks' gradients agree.
    shown = train_on_two_ranks(tmp_path, method="loss", once=[1, 5], always=8)
    assert [shown.count(f"Skipping a batch at update {update}:") for update in (1, 2, 3)] == [1, 1, 2], shown
    assert "error: out of memory in 5 of the last 7 updates: try --max-tokens 32 --update-freq 4" in shown


def test_two_ranks_end_when_one_cannot_validate(tmp_path):
    shown = train_on_two_ranks(tmp_path, method="valid_step", once=[], always=1)
    assert "error: out of memory in validation: try --max-tokens-valid 512" in shown
