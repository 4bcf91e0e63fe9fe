"""The flags that `laddernmt train` chooses, read back by fairseq's own parser."""

import re
from argparse import Namespace
from contextlib import suppress

import pytest
import torch
from fairseq import options
from fairseq.dataclass.utils import convert_namespace_to_omegaconf
from fairseq.optim import FP16Optimizer, build_optimizer
from fairseq.optim.lr_scheduler import build_lr_scheduler
from hypothesis import given
from hypothesis import strategies as st

from laddernmt_fairseq import UserError
from laddernmt_fairseq.base import machine
from laddernmt_fairseq.optim import clock
from laddernmt_fairseq.training.flags import choose_flags, experiment_flags, parse_flags, spell_flags
from tests.support.strategies import lines, tried

TINY, BASE = "ladder_lanmt_tiny", "ladder_fullynat"


def chosen(arch, given="", minutes=None, ranks=1, gpus=0):
    flags = choose_flags(arch, ["en", "de"], minutes, parse_flags(given.split()), ranks, gpus, epoch_tokens=10**6)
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


@pytest.mark.parametrize(
    ("arch", "given", "minutes", "updates"),
    [
        (BASE, "", 30, 40),
        (BASE, "--stop-time-hours 0.5", None, 5000),
        (BASE, "--max-update 500", None, 500),
        (BASE, "--max-epoch 2", None, 240),
        (BASE, "--lr-scheduler inverse_sqrt", 60, 60),
        (TINY, "--max-update 30", None, 30),
        (TINY, "", 0.1, 10),
    ],
)
@pytest.mark.slow
def test_a_short_run_reaches_its_learning_rate(monkeypatch, arch, given, minutes, updates):
    cfg = convert_namespace_to_omegaconf(chosen(arch, given, minutes))
    time = Namespace(monotonic=lambda: 0.0)
    monkeypatch.setattr(clock, "time", time)
    scheduler = build_lr_scheduler(
        cfg.lr_scheduler, build_optimizer(cfg.optimizer, [torch.nn.Parameter(torch.ones(1))])
    )
    rates = []
    for update in range(updates):
        time.monotonic = (3600 * cfg.optimization.stop_time_hours * update / updates).__float__
        rates.append(scheduler.step_update(update))
    assert rates[0] < 0.2 * cfg.optimization.lr[0] and max(rates) == pytest.approx(cfg.optimization.lr[0])


def test_a_long_run_and_a_users_own_warm_up_are_left_alone():
    assert (
        chosen(BASE).warmup_updates == 4000 and chosen(BASE, "--max-update 9 --warmup-updates 70").warmup_updates == 70
    )
    assert chosen(TINY, "--warmup-updates 70").warmup_share == 0
    capsules = "dual_capsule_transformer"
    assert chosen(capsules).dual_warmup_share == 0.5 > chosen(capsules, "--dual-warmup-updates 9").dual_warmup_share


@pytest.mark.parametrize(
    ("given", "gpus", "expected"),
    [
        ("", 1, {"fp16", "fp16_no_flatten_grads"}),
        ("--fp16", 0, {"fp16", "fp16_no_flatten_grads"}),
        ("--precision fp32", 1, set()),
        ("--amp", 1, {"amp"}),
        ("--memory-efficient-fp16 --optimizer adam", 1, {"fp16", "memory_efficient_fp16"}),
        ("", 0, {"cpu_bf16"}),
        ("--precision fp32", 0, set()),
        ("--precision bf16", 1, "is for CPUs"),
        ("--precision fp32 --fp16", 1, "contradicts --fp16"),
        ("--bf16", 1, "is for TPUs"),
        ("--memory-efficient-bf16", 0, "is for TPUs"),
        ("--memory-efficient-fp16", 1, "needs --optimizer adam"),
    ],
)
def test_one_flag_picks_the_precision_and_the_others_work_or_are_refused(monkeypatch, given, gpus, expected):
    monkeypatch.setattr(machine, "has_fast_bf16", lambda: True)
    if isinstance(expected, str):
        with pytest.raises(UserError, match=expected):
            chosen(BASE, given, gpus=gpus)
    else:
        args = vars(chosen(BASE, given, gpus=gpus))
        assert {name for name, value in args.items() if value is True and re.search("16|^amp$|tpu", name)} == expected


@pytest.mark.parametrize(
    ("groups", "files", "cores"),
    [
        ("0::/", {"cpu.max": "200000 100000"}, 2),
        ("0::/", {"cpu.max": "max 100000"}, 64),
        ("0::/pod/box", {"pod/box/cpu.max": "800000 100000", "pod/cpu.max": "30000 100000"}, 1),
        (
            "3:cpu,cpuacct:/docker/1",
            {"cpu,cpuacct/cpu.cfs_quota_us": "300000", "cpu,cpuacct/cpu.cfs_period_us": "100000"},
            3,
        ),
        ("3:cpu:/\n2:cpuset:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, 64),
    ],
)
def test_a_containers_cpu_quota_counts(tmp_path, monkeypatch, groups, files, cores):
    for name, text in (files | {"own": groups}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    monkeypatch.setattr(machine, "_physical_cores", lambda: 64)
    monkeypatch.setattr(machine, "OWN_CGROUPS", tmp_path / "own")
    monkeypatch.setattr(machine, "CGROUP_ROOT", tmp_path)
    assert machine.core_count() == cores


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


@tried
@given(st.lists(st.sampled_from(["--lr", "--lr=1", "--cpu", "-s", "-1", "a=b", "--x=y=z", "", "--x=--y"]) | lines))
def test_flags_are_refused_or_mean_the_same_when_spelt_out(words):
    with suppress(UserError):
        flags = parse_flags(words)
        assert parse_flags(spell_flags(flags)) == flags
