import pytest
import torch
from helpers import TOY_TRAINING, run, write_toy_corpus

from laddernmt_fairseq.cli import main


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.fixture(scope="session")
def corpus(tmp_path_factory):
    folder = tmp_path_factory.mktemp("corpus")
    write_toy_corpus(folder)
    return folder


@pytest.fixture(scope="session")
def data(corpus):
    splits = [f"--{split}={corpus / split}" for split in ("train", "valid", "test")]
    run("laddernmt", "prepare", "-s", "en", "-t", "de", *splits, "--out", corpus / "data")
    return corpus / "data"


@pytest.fixture(scope="session")
def trained_run(data):
    done = run("laddernmt", "train", data, *TOY_TRAINING, "--max-update=400", "--out", data.parent / "run")
    assert done.stdout == "" and "fairseq-train " in done.stderr and "BLEU on valid" in done.stderr
    return data.parent / "run"


@pytest.fixture(scope="session")
def exported(trained_run):
    main(["export", str(trained_run), "--out", str(trained_run.parent / "model")])
    return trained_run.parent / "model"


@pytest.fixture
def refused():
    """Run a command that must fail, and return its one-line message."""

    def message(*args):
        with pytest.raises(SystemExit) as stop:
            main(list(map(str, args)))
        assert isinstance(stop.value.code, str) and "\n" not in stop.value.code
        return stop.value.code

    return message
