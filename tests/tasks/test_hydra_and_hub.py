"""fairseq's other ways in: Hydra and the hub."""

import json
import re

import pytest
import torch
from fairseq.models import BaseFairseqModel

from laddernmt_fairseq import Translator, UserError
from tests.support.commands import plugin, run
from tests.support.files import lines_of
from tests.support.paths import ROOT, STORED
from tests.support.toy import SMALL, SMALL_FLAGS

HYDRA = ["--config-dir", ROOT / "examples" / "hydra"]
TEXT = {lang: lines_of(STORED / f"text.{lang}") for lang in ("en", "de")}
SHIPPED = {
    "ladder": ["--arch=ladder_fullynat_tiny", "--criterion=ctc_kl", "--lr=8e-3", "--weight-decay=0.1"],
    "capsules": ["--arch=dual_capsule_transformer_tiny", "--criterion=dual_past_future", "--lr=6e-3"],
}


def hydra_train(data, folder, config, *overrides, **options):
    sizes = [f"+model.{name}={value}" for name, value in (SMALL | {"dropout": 0}).items()]
    short = ["optimization.max_update=3", "dataset.max_tokens=64", "common.log_interval=1", "common.cpu=true"]
    short += ["dataset.num_workers=0", "dataset.disable_validation=true"]
    places = [f"task.data={data}", f"checkpoint.save_dir={folder}", f"hydra.run.dir={folder}"]
    return run("fairseq-hydra-train", *HYDRA, "--config-name", config, *places, *sizes, *short, *overrides, **options)


def losses(output):
    return [json.loads(stats)["loss"] for stats in re.findall(r"train_inner\W+(?:INFO\W+)?(\{.*)", output)]


# The last preset has its model's name, and differs from that model's defaults.
@pytest.mark.parametrize(("config", "arch"), [("ladder", None), ("capsules", None), ("ladder", "ladder_lanmt")])
def test_hydra_trains_the_preset_as_fairseq_train_does(short, tmp_path, config, arch):
    flags = [*SHIPPED[config], *SMALL_FLAGS, "--optimizer=muon", "--adam-betas=(0.9,0.98)", "--lr-scheduler=trapezoid"]
    flags += ["--clip-norm=1", "--max-update=3", "--max-tokens=64", "--log-interval=1", "--log-format=json"]
    flags += ["--num-workers=0", "--disable-validation"]
    flags += [f"--arch={arch}", "--criterion=dual_elbo"] if arch else []
    overrides = [f"model._name={arch}", "criterion._name=dual_elbo"] if arch else []
    expected = losses(plugin("fairseq-train", short, *flags, "--save-dir", tmp_path / "flags").stdout)
    assert losses(hydra_train(short, tmp_path / "hydra", config, *overrides).stdout) == expected and len(expected) == 3
    by_flags, by_hydra = (torch.load(tmp_path / name / "checkpoint_last.pt") for name in ("flags", "hydra"))
    # fairseq 0.12.2 leaves its `_float_tensor` uninitialised.
    weights = [name for name in by_flags["model"] if not name.endswith("_float_tensor")]
    torch.testing.assert_close(*({name: state["model"][name] for name in weights} for state in (by_hydra, by_flags)))
    assert by_hydra["cfg"]["model"].items() <= dict(by_flags["cfg"]["model"]).items()


def test_hydra_trains_one_way(short, tmp_path):
    hydra_train(short, tmp_path, "ladder", "+model.one_way=true", "+task.source_lang=de")
    assert Translator.load(tmp_path / "checkpoint_last.pt").source_languages == ("de",)


def test_the_hub_keeps_to_a_one_way_models_direction():
    stored = str(STORED / "one_way_run"), "checkpoint_last.pt"
    assert BaseFairseqModel.from_pretrained(*stored).translate(TEXT["de"]) == TEXT["en"]
    with pytest.raises(UserError, match="is one-way"):
        BaseFairseqModel.from_pretrained(*stored, source_lang="en").translate(TEXT["en"])


def test_hydra_refuses_a_wrong_key(short, tmp_path, monkeypatch):
    monkeypatch.setenv("HYDRA_FULL_ERROR", "1")  # On Python 3.10, Hydra 1.0 fails to print its short form.
    done = hydra_train(short, tmp_path, "ladder", "+model.latent_dims=4", check=False)
    assert done.returncode and "latent_dims" in done.stderr and not list(tmp_path.glob("*.pt"))


@pytest.mark.parametrize("way", [{}, {"source_lang": "de"}, {"target_lang": "en"}], ids=str)
def test_the_hub_translates_raw_text_as_our_command_does(way):
    hub = BaseFairseqModel.from_pretrained(str(STORED / "run"), "checkpoint_last.pt", **way)
    source = "de" if way else "en"
    # The tokeniser parts a comma from its word.
    lines = [*TEXT[source], TEXT[source][0].replace(" ", ", ", 1)]
    assert hub.translate(lines) == Translator.load(STORED / "run").translate(lines, source, protect=False)
    assert hub.translate(lines[0]) == TEXT["en" if way else "de"][0] and "￭" in hub.apply_bpe(lines[-1])


def test_opening_a_model_leaves_fairseq_as_it_was():
    script = f"""
from fairseq import checkpoint_utils, trainer, utils
from fairseq.models import BaseFairseqModel
from laddernmt_fairseq import Translator, UserError
parts = checkpoint_utils, trainer.Trainer, utils
before = [dict(vars(part)) for part in parts]
hub = BaseFairseqModel.from_pretrained({str(STORED / "run")!r}, "checkpoint_last.pt", user_dir="laddernmt_fairseq")
Translator.load({str(STORED / "run")!r}).translate(["one"], "en")
print(hub.translate({TEXT["en"][0]!r}), before == [dict(vars(part)) for part in parts])
"""
    assert run("python", "-c", script).stdout.splitlines()[-1] == f"{TEXT['de'][0]} True"
