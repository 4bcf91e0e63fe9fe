"""Parts of a folder that are from another run, or are cut short, are refused by name."""

import os
import shutil

import pytest

from laddernmt_fairseq.cli import main
from tests.support.commands import plugin
from tests.support.files import lines_of, write_lines
from tests.support.paths import STORED
from tests.support.toy import SMALL_FLAGS, TOY_TRAINING

TRAINING = [*TOY_TRAINING, "--distributed-world-size=1", "--max-update=12", "--save-interval-updates=4"]


@pytest.fixture(scope="module")
def unbroken(data):
    main(["train", str(data), *TRAINING, "--out", str(data.parent / "unbroken")])
    return data.parent / "unbroken"


def test_parts_from_another_run_are_refused_by_name(data, unbroken, trained_run, tmp_path, refused):
    mixed = shutil.copytree(unbroken, tmp_path / "run")
    for name in "checkpoint_best.pt", "checkpoint_last.pt":
        shutil.copy(trained_run / name, mixed / name)
    for command in ["translate", mixed, "-s=en"], ["average", mixed], ["export", mixed, "--out", tmp_path / "model"]:
        assert ".pt is from another run" in refused(*command)
    assert "checkpoint_last.pt is from another run" in refused("train", data, *TRAINING, "--out", mixed)
    (mixed / "checkpoint_last.pt").write_bytes((unbroken / "checkpoint_last.pt").read_bytes()[:-100])
    assert "checkpoint_last.pt is damaged" in refused("train", data, *TRAINING, "--out", mixed)
    (mixed / "checkpoint_last.pt").unlink()
    main(["train", str(data), *TRAINING, "--max-update=13", "--out", str(mixed)])
    assert "checkpoint_last.pt (epoch 1 @ 12 updates)" in (mixed / "train.log").read_text()

    model = shutil.copytree(STORED / "ctc_model", tmp_path / "model")
    shutil.copy(STORED / "refining_model" / "en-de.encoder.onnx", model)
    message = refused("translate", model, "-s=en", "--input", write_lines(tmp_path / "in", ["one"]))
    assert "en-de.encoder.onnx is damaged, or is from another export" in message


def test_the_stock_tools_refuse_a_rebuilt_dictionary(data, unbroken, tmp_path):
    other = shutil.copytree(data, tmp_path / "data")
    (other / "laddernmt.json").unlink()  # As after fairseq-preprocess, only the checkpoint can tell.
    first, second, *rest = lines_of(other / "dict.de.txt")
    for lang in "en", "de":
        write_lines(other / f"dict.{lang}.txt", [second, first, *rest])
    done = plugin("fairseq-generate", other, "--path", unbroken / "checkpoint_last.pt", check=False)
    assert done.returncode and "dict.en.txt is not the dictionary" in done.stderr.splitlines()[-1]
    flags = ["--arch=ladder_fullynat_tiny", "--criterion=ctc_kl", "--optimizer=muon", "--lr-scheduler=trapezoid"]
    flags += [*SMALL_FLAGS, "--max-update=13", "--max-tokens=192", "--restore-file", unbroken / "checkpoint_last.pt"]
    done = plugin("fairseq-train", other, *flags, "--save-dir", tmp_path / "resumed", check=False)
    assert done.returncode and "dict.en.txt is not the dictionary" in done.stderr.splitlines()[-1]


@pytest.mark.parametrize("name", ["train.en-de.de.bin", "valid.en-de.en.idx"])
@pytest.mark.parametrize("size", [0, 20, 300])
def test_data_that_was_cut_short_is_refused_by_name(data, tmp_path, refused, name, size):
    os.truncate(shutil.copytree(data, tmp_path / "data") / name, size)
    for command, flags in ("train", TRAINING), ("distill", ["--teacher", STORED / "capsule_average.pt"]):
        assert f"{name} is " in refused(command, tmp_path / "data", *flags, "--out", tmp_path / "out")
