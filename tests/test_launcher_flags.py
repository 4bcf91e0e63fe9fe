"""The flags that `laddernmt train` chooses, read back by fairseq's own parser."""

import helpers  # noqa: F401  (registers the plugin)
import pytest
import torch
from fairseq import options
from fairseq.dataclass.utils import convert_namespace_to_omegaconf
from fairseq.optim import FP16Optimizer

from laddernmt_fairseq import UserError
from laddernmt_fairseq.training.flags import choose_flags, experiment_flags, parse_flags, spell_flags

TINY, BASE = "ladder_lanmt_tiny", "ladder_fullynat"


def chosen(arch, given="", minutes=None, ranks=1, gpus=0):
    flags = choose_flags(arch, ["en", "de"], minutes, parse_flags(given.split()), ranks, gpus)
    del flags["--user-dir"]
    return options.parse_args_and_arch(options.get_training_parser(), ["data", *spell_flags(flags)])


@pytest.mark.parametrize(
    ("arch", "given", "minutes", "expected"),
    [
        (TINY, "", None, ("trapezoid", 10, 0)),
        (TINY, "--max-update 7", None, ("trapezoid", 0, 7)),
        (BASE, "", 3, ("trapezoid", 3, 0)),
        (BASE, "", None, ("inverse_sqrt", 0, 300_000)),
        (BASE, "--max-update=7", None, ("inverse_sqrt", 0, 7)),
        (BASE, "--lr-scheduler reduce_lr_on_plateau --optimizer adafactor", 3, ("reduce_lr_on_plateau", 3, 0)),
    ],
)
def test_schedule(arch, given, minutes, expected):
    args = chosen(arch, given, minutes)
    assert (args.lr_scheduler, round(args.stop_time_hours * 60), args.max_update) == expected


def test_epochs_alone_cannot_drive_a_short_schedule():
    with pytest.raises(UserError, match="--max-update"):
        chosen(TINY, "--max-epoch 3")


@pytest.mark.parametrize(("metric", "maximize"), [("bleu_en_de", True), ("loss", False)])
def test_the_best_checkpoint_is_the_best_by_any_metric(metric, maximize):
    assert chosen(TINY, f"--best-checkpoint-metric {metric}").maximize_best_checkpoint_metric == maximize


@pytest.mark.parametrize("ranks", [1, 2, 8])
def test_an_update_has_the_papers_tokens_on_any_number_of_ranks(ranks):
    args = chosen(BASE, ranks=ranks, gpus=ranks)
    assert args.distributed_world_size * args.max_tokens * args.update_freq[0] == 8192


@pytest.mark.parametrize("arch", [TINY, BASE])
def test_the_gpu_flags_build_fairseqs_fp16_optimizer(monkeypatch, arch):
    monkeypatch.setattr(torch.cuda, "current_device", lambda: 0)
    weights = torch.nn.Parameter(torch.zeros(8, 8).half())
    optimizer = FP16Optimizer.build_optimizer(convert_namespace_to_omegaconf(chosen(arch, gpus=1)), [weights])
    optimizer.backward(weights.float().sum())
    optimizer.step()
    assert (weights < 0).all()


def test_only_the_experiment_must_match_on_resume():
    first = parse_flags(["--seed", "2", "--kl-weight=-1", "--max-update", "5", "--log-interval", "1"])
    assert experiment_flags(first) == parse_flags(["--kl-weight", "-1", "--seed=2"])
