"""A checkpoint or a criterion that does not fit the model gets one message, from our command and from fairseq's."""

import sys

import pytest
import torch
from fairseq import options
from fairseq.dataclass.utils import convert_namespace_to_omegaconf
from fairseq_cli.train import main as fairseq_train
from torch.multiprocessing import ProcessRaisedException

from laddernmt_fairseq import UserError
from laddernmt_fairseq.compat.errors import show_mistakes_in_one_line
from tests.support.commands import plugin, run
from tests.support.paths import STORED

CTC, CAPSULES = STORED / "run" / "checkpoint_last.pt", STORED / "capsule_average.pt"
TRAINING = [
    "--arch=ladder_fullynat_tiny",
    "--criterion=ctc_kl",
    "--optimizer=adam",
    "--max-tokens=64",
    "--max-update=1",
]
TUNE = f"--finetune-from-model={CTC}"


@pytest.mark.parametrize(
    "flags, message",
    [
        (
            [TUNE, "--arch=ladder_lanmt_tiny", "--criterion=dual_elbo"],
            "with --arch ladder_fullynat_tiny, not ladder_la",
        ),
        ([TUNE, "--arch=dual_transformer_tiny", "--criterion=label_smoothed_cross_entropy"], "--arch ladder_fullynat"),
        ([f"--restore-file={CAPSULES}"], "capsule_average.pt do not fit this model: .* --arch dual_capsule"),
        ([TUNE, "--ffn-dim=8", "--encoder-layers=2", "--dropout=0.3"], "trained with --ffn-dim 32 --encoder-layers 1$"),
        ([f"--restore-file={CTC}", "--optimizer=sgd"], "another --optimizer: give that one, or add --reset-optimizer"),
        ([f"--finetune-from-model={CTC.parent}"], "run is not a checkpoint's file"),
        (["--finetune-from-model=missing.pt"], "missing.pt is not a checkpoint's file"),
        (["--criterion=cross_entropy"], "needs --criterion ctc_kl, not cross_entropy"),
        (["--arch=dual_capsule_transformer_tiny"], "needs --criterion dual_past_future, not ctc_kl"),
    ],
)
@pytest.mark.slow
def test_what_does_not_fit_is_named(tmp_path, flags, message):
    words = [str(STORED / "data"), "--task=dual_translation", "--cpu", f"--save-dir={tmp_path}", *TRAINING, *flags]
    with pytest.raises(UserError, match=message):
        fairseq_train(convert_namespace_to_omegaconf(options.parse_args_and_arch(options.get_training_parser(), words)))


def test_our_command_refuses_to_fine_tune_on_other_dictionaries(refused, tmp_path):
    flags = ["--arch=ladder_fullynat_tiny", "--cpu", "--distributed-world-size=1", TUNE, "--out", tmp_path / "run"]
    assert "it was trained with other dictionaries" in refused("train", STORED / "pieces_data", *flags)
    assert not (tmp_path / "run").exists()


def test_fairseqs_commands_print_one_line(tmp_path):
    hydra = ["--config-dir", STORED.parent.parent / "examples" / "hydra", "--config-name=ladder"]
    hydra += [f"task.data={STORED / 'data'}", f"hydra.run.dir={tmp_path}", "model._name=ladder_lanmt_tiny"]
    flags = [*TRAINING, "--arch=ladder_lanmt_tiny", f"--save-dir={tmp_path}"]
    for done in (
        plugin("fairseq-train", STORED / "data", *flags, check=False),
        run("fairseq-hydra-train", *hydra, check=False),
    ):
        assert done.returncode == 1 and "Traceback" not in done.stdout + done.stderr
        assert done.stderr.endswith("train: error: this model needs --criterion dual_elbo, not ctc_kl\n")


@pytest.mark.parametrize("name, is_mistake", [("laddernmt_fairseq.base.errors.UserError", True), ("KeyError", False)])
def test_so_do_the_ranks_that_fairseq_spawns_but_a_bug_keeps_its_traceback(monkeypatch, capsys, name, is_mistake):
    monkeypatch.setattr(sys, "excepthook", lambda *_: print("the whole traceback", file=sys.stderr))
    monkeypatch.setattr(sys, "argv", ["bin/fairseq-train"])
    monkeypatch.setenv("HYDRA_FULL_ERROR", "1")
    show_mistakes_in_one_line()
    text = f"\n\n-- Process 1 terminated with the following error:\nTraceback (most recent call last):\n{name}: why\n"
    sys.excepthook(ProcessRaisedException, ProcessRaisedException(text, 1, 1), None)
    assert capsys.readouterr().err == ("fairseq-train: error: why\n" if is_mistake else "the whole traceback\n")


@pytest.mark.parametrize(
    "error, cause",
    [
        (torch.OutOfMemoryError("CUDA out of memory.\nMore."), "CUDA out of memory."),
        (ProcessRaisedException("Traceback:\nRuntimeError: ALLOC_FAILED\n", 1, 1), "RuntimeError: ALLOC_FAILED"),
        (ProcessRaisedException("Traceback:\n  say('out of memory')\nKeyError: 1\n", 1, 1), None),
    ],
)
def test_a_lack_of_memory_outside_the_trainer_gets_one_line_too(monkeypatch, capsys, error, cause):
    monkeypatch.setattr(sys, "excepthook", lambda *_: None)
    monkeypatch.setattr(sys, "argv", ["bin/fairseq-validate"])
    monkeypatch.setenv("HYDRA_FULL_ERROR", "1")
    show_mistakes_in_one_line()
    sys.excepthook(type(error), error, None)
    shown = capsys.readouterr().err
    assert shown.startswith("fairseq-validate: error: out of memory: ") == shown.endswith(f"({cause})\n") == bool(cause)
