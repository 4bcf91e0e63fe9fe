"""A user's own package, through the real tools. It is never imported here, so that it cannot help them along."""

import json
import re

import pytest
import torch

from laddernmt_fairseq import UserError
from laddernmt_fairseq.extend import PRESETS, Head, register_head
from tests.support.commands import run
from tests.support.files import lines_of, share_equal
from tests.support.paths import ROOT
from tests.support.toy import SMALL_FLAGS

EXTENSION = ["--user-dir", ROOT / "examples" / "extension"]
TRAINING = [*SMALL_FLAGS, "--cpu", "--distributed-world-size=1", "--max-tokens=192", "--lr=1e-2"]


@pytest.fixture(scope="module")
def extended_run(data):
    flags = ["--arch=one_pass_tiny", "--spare-positions=2", "--max-update=300", "--save-interval-updates=150"]
    run("laddernmt", "train", data, *EXTENSION, *TRAINING, *flags, "--out", data.parent / "extended")
    return data.parent / "extended"


def test_a_users_head_learns_and_translates(corpus, extended_run):
    done = run("laddernmt", "translate", extended_run, *EXTENSION, "-s=en", "--input", corpus / "test.en")
    assert share_equal(done.stdout.splitlines(), lines_of(corpus / "test.de")) >= 0.8
    assert torch.load(extended_run / "checkpoint_last.pt")["cfg"]["model"]["spare_positions"] == 2
    assert (
        json.loads(run("laddernmt", "info", extended_run, *EXTENSION, "--json").stdout)["model"]["head"] == "one_pass"
    )


def test_a_head_without_its_two_methods_is_refused_at_once():
    with pytest.raises(UserError, match="the head half must define `predict`"):
        register_head("half")(type("Half", (Head,), {"reconstruct": lambda *_: None}))


def test_a_checkpoint_imports_nothing_and_export_names_the_head(extended_run, tmp_path, refused):
    assert "name its package with --user-dir" in refused("translate", extended_run, "-s=en")
    done = run("laddernmt", "export", extended_run, *EXTENSION, "--out", tmp_path, check=False)
    assert "has the head one_pass, which does not export" in done.stderr and not list(tmp_path.iterdir())


def test_stock_training_takes_the_head_the_posterior_and_the_loss_term(short, tmp_path):
    def first_update(weight):
        parts = ["--head=one_pass", "--posterior=shifted", f"--loss-terms=small_latent={weight}"]
        flags = ["--task=dual_translation", "--arch=ladder_lanmt_tiny", "--criterion=dual_elbo", "--optimizer=adam"]
        flags += ["--max-update=1", "--log-interval=1", "--log-format=json", "--save-dir", tmp_path / str(weight)]
        output = run("fairseq-train", short, *EXTENSION, *TRAINING, *parts, *flags).stdout
        return {key: float(value) for key, value in json.loads(re.findall(r"train_inner \| (.*)", output)[0]).items()}

    without, doubled = first_update(0), first_update(2)
    added_nats = (doubled["loss_en_de"] - without["loss_en_de"]) * torch.tensor(2.0).log()
    assert added_nats == pytest.approx(2 * without["term_small_latent_en_de"], abs=0.01) and added_nats > 0.1
    assert "posterior.gain" in torch.load(tmp_path / "2" / "checkpoint_last.pt")["model"]
    assert (
        run("laddernmt", "translate", tmp_path / "2", *EXTENSION, "-s=de", stdin="eins\nzwei\n").stdout.count("\n") == 2
    )


@pytest.mark.parametrize("flag", ["--head=one_pass", "--posterior=shifted", "--loss-terms=small_latent"])
def test_without_its_package_a_part_is_refused_by_name(short, tmp_path, refused, flag):
    message = refused("train", short, "--arch=ladder_lanmt_tiny", *TRAINING, flag, "--out", tmp_path / "run")
    assert f"'{flag.partition('=')[2]}' is unknown" in message and "--user-dir" in message


@pytest.mark.parametrize(
    ("options", "message"), [(dict(latent_dims=8), "try latent_dim"), (dict(latent_dim="8"), "must be of type int")]
)
def test_a_wrong_key_or_type_in_a_preset_is_an_error(options, message):
    with pytest.raises(UserError, match=message):
        PRESETS["ladder_lanmt"].but(**options)
