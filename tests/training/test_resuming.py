"""What a run needs to start, to go on, and to end at the right time."""

import json
import re
import shutil
from argparse import Namespace
from dataclasses import replace

import pytest
import torch
from fairseq import options, tasks
from fairseq.dataclass.utils import convert_namespace_to_omegaconf
from fairseq.trainer import Trainer

from laddernmt_fairseq import Translator
from laddernmt_fairseq.cli import main
from laddernmt_fairseq.compat.models import FUSED_COPIES
from laddernmt_fairseq.optim import clock
from laddernmt_fairseq.store import folders
from laddernmt_fairseq.training import launch
from laddernmt_fairseq.training.flags import choose_flags, parse_flags, spell_flags
from laddernmt_fairseq.training.recipes import RECIPES
from tests.support.commands import run
from tests.support.files import lines_of, write_lines
from tests.support.paths import STORED
from tests.support.toy import SMALL_FLAGS, TOY_FLAGS, TOY_TRAINING

TRAINING = [*TOY_FLAGS, "--distributed-world-size=1", "--max-update=2"]


def train(data, out, *flags, arch="ladder_fullynat_tiny"):
    main(["train", str(data), f"--arch={arch}", *TRAINING, "--out", str(out), *map(str, flags)])
    return torch.load(out / "checkpoint_last.pt")


def steps_of_adam(state):
    return {int(each["step"]) for each in state["last_optimizer_state"]["state"].values() if "exp_avg" in each}


def test_a_run_resumes_in_another_precision(short, tmp_path):
    for updates, precision in enumerate(["fp32", "fp16", "fp32"], start=1):
        state = train(short, tmp_path, f"--max-update={updates}", f"--precision={precision}", "--fp16-init-scale=1")
        assert state["cfg"]["common"]["fp16"] == (precision == "fp16") and steps_of_adam(state) == {updates}


def test_restoring_weights_without_their_optimiser_keeps_them_in_half_precision(short, tmp_path):
    first = train(short, tmp_path / "first", "--seed=7")
    flags = ["--restore-file", tmp_path / "first" / "checkpoint_last.pt", "--reset-optimizer", "--lr=1e-7"]
    second = train(short, tmp_path / "second", *flags, "--precision=fp16", "--fp16-init-scale=1")
    name = "encoders.from_en.table.weight"
    torch.testing.assert_close(second["model"][name].float(), first["model"][name], atol=0.01, rtol=0)


def test_a_fine_tune_of_format_1_keeps_the_limit_and_budget_that_it_began_with(short, tmp_path, monkeypatch):
    started, last = [], tmp_path / "run" / "checkpoint_last.pt"
    monkeypatch.setattr(launch, "run_on_this_machine", lambda flags, *_: started.append(parse_flags(flags[1:])))
    start = STORED / "run" / last.name
    command = ["train", str(short), TOY_TRAINING[0], f"--finetune-from-model={start}", "--cpu", f"--out={last.parent}"]
    main(command)
    old = folders.read_manifest(last.parent, "run").without(folders.SETTINGS, folders.TRAINING_DIGEST)
    folders.write_manifest(replace(old, version=1), last.parent)
    shutil.copy(start, last)
    main(command)
    assert [round(60 * float(flags["--stop-time-hours"][0])) for flags in started] == [2, 10]
    assert ["--kl-budget" in flags for flags in started] == [True, False]


def test_a_transformer_resumes_from_the_layers_of_fairseq_0_12_2(short, tmp_path):
    state = train(short, tmp_path, arch="dual_transformer_tiny")
    optimizer, names = state["last_optimizer_state"], list(state["model"])
    shapes = [each.get("momentum", each.get("exp_avg")).shape for _, each in sorted(optimizer["state"].items())]
    # Each direction has its embeddings, unless they are tied, and then its encoder layer.
    states = [each for _, each in sorted(optimizer["state"].items())]
    for lang, start in ("en", 1 + (len(states) - 1) // 2), ("de", 1):
        states[start:start] = [{"step": torch.zeros(()), "momentum": torch.zeros(3)}] * len(FUSED_COPIES)
        state["model"] |= {f"directions.from_{lang}.encoder.layers.0.{name}": torch.zeros(3) for name in FUSED_COPIES}
    optimizer["state"], optimizer["param_groups"][0]["params"] = dict(enumerate(states)), list(range(len(states)))
    torch.save(state, tmp_path / "checkpoint_last.pt")
    assert Translator.load(tmp_path / "checkpoint_last.pt").translate(["one"], "en")
    state = train(short, tmp_path, "--max-update=3", arch="dual_transformer_tiny")
    resumed = sorted(state["last_optimizer_state"]["state"].items())
    assert [each.get("momentum", each.get("exp_avg")).shape for _, each in resumed] == shapes
    assert list(state["model"]) == names and steps_of_adam(state) == {3}


def test_a_run_keeps_its_settings_when_its_recipe_changes(short, tmp_path, monkeypatch):
    def settings(updates):
        flags = [*SMALL_FLAGS, "--arch=ladder_fullynat_tiny", "--cpu", "--distributed-world-size=1"]
        main(["train", str(short), *flags, f"--max-update={updates}", "--out", str(tmp_path)])
        cfg = torch.load(tmp_path / "checkpoint_last.pt")["cfg"]
        return cfg["optimization"]["lr"], cfg["optimizer"]["_name"], cfg["optimizer"]["weight_decay"]

    first = settings(1)
    monkeypatch.setitem(RECIPES, "tiny_ctc", replace(RECIPES["tiny_ctc"], optimizer="adam", lr=1.0, weight_decay=0.5))
    assert settings(2) == first == ([8e-3], "muon", 0.1)


def test_a_run_refuses_its_corpus_in_another_order(corpus, tmp_path, refused):
    def prepared(name, en, de):
        for lang, order in ("en", en), ("de", de):
            write_lines(tmp_path / f"text.{lang}", lines_of(corpus / f"valid.{lang}")[::order])
        splits = [f"--train={tmp_path / 'text'}", f"--valid={corpus / 'test'}"]
        main(["prepare", "-s=en", "-t=de", *splits, f"--out={tmp_path / name}"])
        return tmp_path / name

    train(prepared("first", 1, 1), tmp_path / "run")
    for data in prepared("reordered", -1, -1), prepared("realigned", 1, -1):
        assert "already holds other work" in refused(
            "train", data, TOY_TRAINING[0], *TRAINING, "--out", tmp_path / "run"
        )


def test_a_run_that_diverged_early_starts_again_and_says_what_it_skips(short, tmp_path, caplog):
    with pytest.raises(SystemExit, match="fairseq-train failed"):
        train(short, tmp_path, "--lr=1e30", "--max-update=9")
    assert (tmp_path / "crash.pt").exists()
    train(short, tmp_path, "--max-tokens=6", "--distributed-world-size=2")
    assert not (tmp_path / "crash.pt").exists()
    assert len(re.findall(r"Skipping \d+ of the 40 train pairs", caplog.text)) == 1


def logged(out, key):
    lines = (line.partition(" | train_inner | ")[2] for line in lines_of(out / "train.log"))
    return [float(json.loads(line)[key]) for line in lines if line]


def test_the_kl_budget_follows_a_limit_of_epochs(short, tmp_path):
    flags = ["--lr-scheduler=inverse_sqrt", "--max-update=999999", "--log-interval=1"]
    train(short, tmp_path, *flags, "--max-epoch=3", arch="ladder_lanmt")
    progress = logged(tmp_path, "progress")
    assert progress == pytest.approx([(n + 1) / len(progress) for n in range(len(progress))], abs=1e-3)


@pytest.mark.slow
def test_the_kl_budget_follows_the_time_limit_under_any_scheduler(short, monkeypatch):
    time = Namespace(monotonic=lambda: 0.0)
    monkeypatch.setattr(clock, "time", time)
    given = parse_flags([*SMALL_FLAGS, "--lr-scheduler=inverse_sqrt"])
    flags = choose_flags("ladder_lanmt", ["en", "de"], 1, given, ranks=1, gpus=0)
    del flags["--user-dir"]
    args = options.parse_args_and_arch(options.get_training_parser(), [str(short), *spell_flags(flags)])
    cfg = convert_namespace_to_omegaconf(args)
    task = tasks.setup_task(cfg.task)
    model = task.build_model(cfg.model)
    trainer = Trainer(cfg, task, model, task.build_criterion(cfg.criterion))
    task.load_dataset("valid")
    budgets = []
    for seconds in 0.0, 30.0, 45.0, 60.0:
        time.monotonic = seconds.__float__
        trainer.train_step([task.dataset("valid").collater([task.dataset("valid")[0]])])
        budgets.append(trainer.criterion._kl_budget(model))
    assert budgets == pytest.approx([1, 1, 0.5, 0], abs=1e-3)


def test_patience_counts_only_once_the_kl_budget_has_fallen(short, tmp_path):
    flags = ["--lr=0", "--patience=1", "--save-interval-updates=2", "--max-update=12"]
    state = train(short, tmp_path, *flags, "--stop-min-lr=-9", arch="ladder_lanmt_tiny")
    # It has fallen by update 6. The validation after that sets the mark, and the next is no better.
    assert state["optimizer_history"][-1]["num_updates"] == 10


def test_any_name_works_for_data_and_runs_and_so_does_a_link(corpus, short, tmp_path):
    name = "12:30 'ü' \"q\" a,b=[c] \\ 100% (*?)"
    data, out = shutil.copytree(short, tmp_path / f"data {name}"), tmp_path / f"run ${{HOME}} {name}"
    train(data, out, "--save-interval-updates=1")
    train(data, out, "--max-update=3")
    done = run("laddernmt", "average", out, "--last=2"), run("laddernmt", "export", out, "--out", tmp_path / name)
    assert not any("--data" in each.stderr for each in done)
    (tmp_path / "link.pt").symlink_to(out / "checkpoint_last.pt")
    (tmp_path / "latest").symlink_to("link.pt")
    lines = lines_of(corpus / "valid.en")
    outputs = [
        Translator.load(path).translate(lines, "en") for path in (out / "checkpoint_last.pt", tmp_path / "latest")
    ]
    assert outputs[0] == outputs[1]
