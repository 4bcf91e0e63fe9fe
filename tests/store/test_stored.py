"""Folders that earlier releases wrote. Never write them again: a new format gets a new folder."""

import json
import platform
import shutil
import subprocess

import pytest
import torch

from laddernmt_fairseq import Translator
from laddernmt_fairseq.cli import main
from laddernmt_fairseq.config.presets import PRESETS
from laddernmt_fairseq.corpus.binary import read_split
from laddernmt_fairseq.store import folders
from laddernmt_fairseq.training.flags import spell_flags
from tests.support.commands import PYTHON, best, plugin, run
from tests.support.paths import STORED
from tests.support.stored import TEXT, assert_exact_output

LANGS = ["en", "de"]
MODELS = ["length_model", "model", "checked_model", "refining_model", "ctc_model", "native_model", "ctranslate2_model"]


@pytest.mark.parametrize("name", ["run", "checked_run", "capsule_average.pt", *MODELS])
def test_a_stored_model_gives_its_exact_output(name):
    assert_exact_output(STORED / name)


@pytest.mark.parametrize("name", ["one_way_run", "one_way_model", "forms_model", "short_sums_model"])
def test_a_stored_one_way_model_gives_its_exact_output(name):
    translator = Translator.load(STORED / name)
    assert translator.source_languages == ("de",) and translator.translate(TEXT["de"], "de") == TEXT["en"]


def test_a_stored_model_with_fairseqs_tokeniser_and_packed_ngrams_gives_its_exact_output():
    translator = Translator.load(STORED / "stock_model")
    quoted = {lang: [f'"{line}".' for line in lines] for lang, lines in TEXT.items()}
    for source, target in LANGS, LANGS[::-1]:
        assert translator.translate(quoted[source], source, lm=True) == quoted[target]


@pytest.mark.skipif(not shutil.which("qemu-x86_64") or platform.machine() != "x86_64", reason="needs qemu-user")
def test_format_1_opens_on_a_processor_without_vnni():
    script = f"""
from laddernmt_fairseq import Translator
from laddernmt_fairseq.base import machine
machine.has_vnni = lambda: False  # The emulator shows the host's /proc/cpuinfo.
print(*Translator.load({str(STORED / "model")!r}, threads=1).translate([{TEXT["en"][0]!r}], "en"))
"""
    done = subprocess.run(["qemu-x86_64", "-cpu", "Haswell", PYTHON, "-c", script], capture_output=True, text=True)
    assert done.stdout == f"{TEXT['de'][0]}\n", done.stderr


def test_a_new_process_knows_every_architecture():
    script = "import laddernmt_fairseq.checkpoints.runs, fairseq.models as m; print(*m.ARCH_MODEL_REGISTRY)"
    assert set(PRESETS) <= set(run("python", "-c", script).stdout.split())


@pytest.mark.parametrize("engine", ["native", "onnx"])
def test_a_stored_run_exports(tmp_path, engine):
    main(["export", str(STORED / "run"), "--out", str(tmp_path), "--engine", engine])
    assert_exact_output(tmp_path)


def test_stored_data_works_in_the_stock_tools():
    done = plugin(
        "fairseq-generate", STORED / "data", "--path", STORED / "run" / "checkpoint_last.pt", "-s=de", "-t=en"
    )
    assert best(done.stdout) == TEXT["en"]


def test_stored_data_of_format_2_matches_its_checksums_and_its_run(tmp_path):
    run = shutil.copytree(STORED / "checked_run", tmp_path / "run")
    flags = spell_flags(folders.read_manifest(run, "run").details["flags"])
    flags += ["--arch=ladder_fullynat_tiny", "--max-update=701", "--distributed-world-size=1", "--cpu"]
    main(["train", str(STORED / "checked_data"), *flags, "--out", str(run)])
    assert "@ 700 updates)" in (run / "train.log").read_text()


def test_stored_distilled_data_opens():
    assert folders.describe_data(STORED / "distilled")[0] == LANGS
    for lang in LANGS:
        taught, real = (read_split(STORED / "distilled", split, LANGS, lang) for split in ("distilled", "train"))
        assert len(taught) == len(real) and all(taught[line].equal(real[line]) for line in range(len(real)))


def test_a_stored_run_resumes_with_its_learning_rate_even_with_larger_batches(tmp_path, monkeypatch):
    monkeypatch.setenv("TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD", "1")  # Many of fairseq's users have it set.
    run = shutil.copytree(STORED / "run", tmp_path / "run")
    manifest = folders.read_manifest(run, "run")
    flags = manifest.details["flags"]
    del flags["--lr"]  # As if it had been the tuned rate of the day.
    folders.write_manifest(manifest, run)
    flags = [word for name, values in flags.items() for word in (name, *values)]
    flags += ["--arch=ladder_fullynat_tiny", "--max-update=1001", "--distributed-world-size=1", "--cpu"]
    main(["train", str(STORED / "data"), *flags, "--out", str(run)])
    assert "@ 1000 updates)" in (run / "train.log").read_text()
    state = torch.load(run / "checkpoint_last.pt", weights_only=True)
    assert state["optimizer_history"][-1]["num_updates"] == 1001 and state["cfg"]["optimization"]["lr"] == [0.01]


@pytest.mark.parametrize("kind", ["data", "run", "model"])
def test_a_newer_format_is_refused(tmp_path, refused, kind):
    manifest = shutil.copytree(STORED / kind, tmp_path / kind) / folders.MANIFEST_FILE
    manifest.write_text(json.dumps({"kind": kind, "version": folders.FORMAT_VERSIONS[kind] + 1}))
    command = ["train", "--arch=ladder_lanmt", "--out", tmp_path / "out"] if kind == "data" else ["translate", "-s=en"]
    assert "upgrade laddernmt-fairseq" in refused(*command, manifest.parent)
