"""`laddernmt info`, and the facts that an export carries."""

import json
import re
import shutil
from dataclasses import replace

import pytest
import torch

from laddernmt_fairseq.cli import main
from laddernmt_fairseq.store import folders
from tests.support.commands import run
from tests.support.files import contents
from tests.support.paths import STORED


@pytest.fixture
def info(capsys):
    def facts(path):
        capsys.readouterr()
        main(["info", str(path), "--json"])
        return json.loads(capsys.readouterr().out)

    return facts


@pytest.mark.parametrize("manifest", sorted(STORED.glob("*/laddernmt.json")), ids=lambda path: path.parent.name)
def test_every_stored_folder_is_described(manifest, info, capsys):
    stored, facts = json.loads(manifest.read_text()), info(manifest.parent)
    assert (facts["kind"], facts["format"], facts["languages"]) == (stored["kind"], stored["version"], stored["langs"])
    assert facts.get("architecture") == stored["details"].get("arch")
    assert facts["bytes"] == sum(map(len, contents(manifest.parent).values()))
    main(["info", str(manifest.parent)])
    assert re.search(f"^languages +{' '.join(stored['langs'])}$", capsys.readouterr().out, re.MULTILINE)


def test_data_says_its_size_and_whether_it_is_distilled(info, tmp_path):
    assert info(STORED / "data")["data"] == {"pairs": {"train": 800, "valid": 40, "test": 8}, "distilled": False}
    assert info(STORED / "distilled")["data"]["distilled"]
    stock = shutil.copytree(STORED / "data", tmp_path / "stock", ignore=shutil.ignore_patterns("*.json", "*.codes"))
    assert info(stock)["languages"] == ["en", "de"] and info(stock)["format"] is None


def test_an_export_carries_the_facts_of_its_run(info, data, trained_run, exported):
    of_run, of_export = info(trained_run), info(exported)
    for name in "architecture", "parameters", "data", "validation", "training", "flags", "model":
        assert of_export[name] == of_run[name] is not None
    state = torch.load(trained_run / "checkpoint_best.pt")
    scores = of_run["validation"]
    assert scores["bleu"] == state["extra_state"]["val_loss"]
    assert scores["bleu"] == pytest.approx((scores["bleu_en_de"] + scores["bleu_de_en"]) / 2, abs=0.011)
    assert of_run["training"]["updates"] == state["optimizer_history"][-1]["num_updates"]
    assert of_run["data"] == info(data)["data"] and of_run["model"]["embed_dim"] == 32
    assert (of_run["engine"], of_export["engine"]) == ("torch", "native") and of_export["export"]["language_model"]
    assert of_export["export"]["validation"]["bleu_en_de"] == pytest.approx(scores["bleu_en_de"], abs=10)


@pytest.mark.parametrize("engine", ["native", "onnx"])
def test_an_export_names_no_path(tmp_path, engine):
    copy = shutil.copytree(STORED / "run", tmp_path / "run")
    manifest = folders.read_manifest(copy, "run")
    paths = {"--finetune-from-model": ["/home/someone/first.pt"], "--user-dir": ["someone\\plugin"]}
    details = manifest.details | {"flags": manifest.details["flags"] | paths}
    folders.write_manifest(replace(manifest, details=details), copy)
    main(["export", str(copy), "--out", str(tmp_path / "model"), "--engine", engine])
    text = (tmp_path / "model" / folders.MANIFEST_FILE).read_text()
    assert "--finetune-from-model" in text and not re.search(r"someone|/|\\", text)


def test_an_average_claims_no_score(info):
    facts = info(STORED / "capsule_average.pt")
    assert facts["training"]["averaged"] and facts["validation"] is None
    assert facts["bytes"] == (STORED / "capsule_average.pt").stat().st_size


def test_a_run_without_a_checkpoint_is_described(info, tmp_path):
    copy = shutil.copytree(STORED / "run", tmp_path / "run", ignore=shutil.ignore_patterns("*.pt"))
    assert info(copy)["checkpoint"] is None and info(copy)["architecture"] == "ladder_fullynat_tiny"


def test_an_export_needs_no_torch(exported):
    script = "import sys; from laddernmt_fairseq.cli import main; main(sys.argv[1:]); assert 'torch' not in sys.modules"
    assert "bleu_en_de" in run("python", "-c", script, "info", exported, cold=True).stdout


def test_a_strangers_manifest_cannot_steer_the_terminal(tmp_path, capsys):
    copy = shutil.copytree(STORED / "model", tmp_path / "model")
    manifest = folders.read_manifest(copy, "model")
    details = {"arch": "\x1b[2J", "flags": 3, "provenance": {"training": {"\x1b[1m": [None, {}]}}}
    folders.write_manifest(replace(manifest, details=details), copy)
    main(["info", str(copy)])
    assert "\x1b" not in (shown := capsys.readouterr().out) and r"\x1b[2J" in shown


def test_other_things_are_refused(tmp_path, refused):
    assert "no such folder" in refused("info", tmp_path / "none")
    assert "has no laddernmt.json" in refused("info", tmp_path)
    assert "text.en is damaged" in refused("info", STORED / "text.en")
    for model, file in ("native_model", "de.ngrams"), ("ctc_model", "de-en.decoder.onnx"):
        copy = shutil.copytree(STORED / model, tmp_path / model)
        (copy / file).write_bytes(b"")
        assert f"{file} is damaged" in refused("info", copy)
