"""`average`, and the commands that take its output."""

import shutil

import pytest
import torch

from laddernmt_fairseq import Translator
from laddernmt_fairseq.cli import main
from laddernmt_fairseq.training.average import mean_weights
from tests.support.commands import best, plugin
from tests.support.files import lines_of, share_equal
from tests.support.paths import STORED
from tests.support.stored import assert_exact_output
from tests.support.toy import TOY_FLAGS


@pytest.fixture
def saved(trained_run, tmp_path):
    """A copy of the run, and its states by update."""
    run = shutil.copytree(trained_run, tmp_path / "run")
    states = map(torch.load, [*run.glob("*[0-9].pt"), run / "checkpoint_last.pt"])
    return run, {state["optimizer_history"][-1]["num_updates"]: state for state in states}


def assert_mean(path, states):
    expected = {name: torch.stack([state["model"][name] for state in states]).mean(0) for name in states[0]["model"]}
    found = torch.load(path)["model"]
    torch.testing.assert_close(*({n: w[n] for n in w if "blank_penalty" not in n} for w in (found, expected)))


@pytest.mark.parametrize("arch", ["ladder_fullynat_tiny", "ladder_lanmt_tiny"])
def test_the_length_setting_is_tuned_for_the_average_as_validation_would(data, tmp_path, caplog, arch):
    run, flags = tmp_path / "run", ["--max-update=20", "--save-interval-updates=20", "--distributed-world-size=1"]
    main(["train", str(data), *TOY_FLAGS, f"--arch={arch}", *flags, "--out", str(run)])
    state = torch.load(run / "checkpoint_last.pt")
    tuned = {name: float(value) for name, value in state["model"].items() if name.endswith(("penalty", "_scale"))}
    # The same weights twice, but with settings that validation would never pick.
    for updates, setting, file in (19, 7.0, "checkpoint_1_20.pt"), (20, 9.0, "checkpoint_last.pt"):
        state["model"] |= dict.fromkeys(tuned, torch.tensor(setting))
        state["optimizer_history"][-1]["num_updates"] = updates
        state["cfg"]["task"]["data"] = str(tmp_path / "moved")
        torch.save(state, run / file)

    def settings(*flags):
        main(["average", str(run), "--last=2", *flags])
        return {name: float(torch.load(run / "checkpoint_average.pt")["model"][name]) for name in tuned}

    assert len(tuned) == 2 and settings() == dict.fromkeys(tuned, 9.0) and "give --data" in caplog.text
    shutil.copytree(data, tmp_path / "moved")
    assert settings() == tuned
    shutil.rmtree(tmp_path / "moved")
    assert settings(f"--data={data}") == tuned


@pytest.mark.parametrize(("flags", "count"), [([], 2), (["--last=5"], 5), (["--last=1"], 1)])
def test_an_average_is_the_mean_of_the_last_checkpoints(saved, flags, count):
    """Of the updates 342, 399 and 400, the default leaves out the first."""
    run, states = saved
    for _ in range(2):  # The first average must not count as a checkpoint.
        main(["average", str(run), *flags])
        assert_mean(run / "checkpoint_average.pt", [states[updates] for updates in sorted(states)[-count:]])


@pytest.mark.parametrize(("maximize", "chosen"), [(True, [0, 2]), (False, [1, 3])])
def test_the_best_are_found_under_any_of_fairseqs_names(saved, tmp_path, maximize, chosen):
    states = list(saved[1].values())[:4]
    names = ["checkpoint.best_bleu_9.0001.pt", "checkpoint3.pt", "checkpoint_2_7.pt", "checkpoint_last.pt"]
    for state, name, score in zip(states, names, [9.0, 1.0, 8.0, 2.0], strict=True):
        state["extra_state"]["val_loss"] = score
        state["cfg"]["checkpoint"]["maximize_best_checkpoint_metric"] = maximize
        torch.save(state, tmp_path / name)
    shutil.copy(tmp_path / names[chosen[0]], tmp_path / "checkpoint_best.pt")
    main(["average", str(tmp_path), "--best=2"])
    assert_mean(tmp_path / "checkpoint_average.pt", [states[number] for number in chosen])


def test_an_old_best_is_not_one_of_the_last(saved, refused):
    run, states = saved
    states[min(states)]["optimizer_history"][-1]["num_updates"] = 1
    torch.save(states[min(states)], run / "checkpoint_best.pt")
    assert "only 6 different" in refused("average", run, "--last=7")


def test_half_precision_and_integers_are_averaged_as_by_fairseqs_script():
    models = [{"w": torch.tensor([value]).half(), "n": torch.tensor([n])} for value, n in ((60000.0, 1), (64000.0, 2))]
    torch.testing.assert_close(mean_weights(models), {"w": torch.tensor([62000.0]), "n": torch.tensor([1])})


def test_an_average_works_anywhere_without_its_run(corpus, data, saved, tmp_path):
    average = tmp_path / "alone.pt"
    main(["average", str(saved[0]), "--out", str(average)])
    shutil.rmtree(saved[0])
    main(["export", str(average), "--out", str(tmp_path / "model")])
    lines, references = (lines_of(corpus / f"test.{lang}") for lang in ("de", "en"))
    output = Translator.load(average).translate(lines, "de")
    assert output == best(plugin("fairseq-generate", data, "--path", average, "-s", "de", "-t", "en").stdout)
    for translations in output, Translator.load(tmp_path / "model").translate(lines, "de"):
        assert share_equal(translations, references) >= 0.9


def test_mistakes_are_refused_and_harm_no_checkpoint(saved, tmp_path, refused):
    run, states = saved
    last = (run / "checkpoint_last.pt").read_bytes()
    assert f"only {len(states)} different checkpoints, not 20" in refused("average", run, "--last=20")
    assert "would overwrite" in refused("average", run, "--out", run / "checkpoint_last.pt")
    assert "no checkpoint" in refused("average", tmp_path)
    (run / "checkpoint_9_999.pt").write_bytes(last[:1000])
    assert "checkpoint_9_999.pt is damaged" in refused("average", run)
    assert (run / "checkpoint_last.pt").read_bytes() == last and not (run / "checkpoint_average.pt").exists()


def test_an_average_carries_its_sentencepiece_model(tmp_path):
    main(["average", str(STORED / "pieces_run"), "--out", str(tmp_path / "average.pt")])
    assert_exact_output(tmp_path / "average.pt")
