import fcntl
import os
import shutil
import subprocess
import sys
import tempfile
from contextlib import ExitStack, nullcontext
from multiprocessing.process import BaseProcess
from pathlib import Path

import pytest
import torch

import laddernmt_fairseq.checkpoints.runs
import laddernmt_fairseq.tasks.bidirectional_kd  # noqa: F401  (registers the plugin)
from laddernmt_fairseq.cli import main
from tests.support import warm
from tests.support.commands import run
from tests.support.toy import TOY_FLAGS, TOY_TRAINING, UNTIL_LEARNED, write_toy_corpus

# The toy models gain nothing from threads, and idle threads would spin on the cores of the other tests.
os.environ["OMP_NUM_THREADS"] = "1"
torch.set_num_threads(1)
# Or else each of the hundreds of commands compiles the package again.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)


# These start first, so that no worker is left alone with one at the end.
LONGEST = [
    "test_native_builds",
    "test_stock_tools",
    "test_resuming",
    "test_recipes",
    "test_manual",
    "test_capsule_commands",
]
LONGEST += ["test_extension", "test_distributed", "test_average", "test_study", "test_analyze"]


def pytest_addoption(parser):
    parser.addoption("--quick", action="store_true", help="skip the tests that start a process, fuzz, or are slow")


def pytest_configure(config):
    config.option.loadscopereorder = False  # xdist would start with the files that have the most tests.


def pytest_collection_modifyitems(config, items):
    items.sort(key=lambda item: [*LONGEST, item.path.stem].index(item.path.stem))
    for item in items:
        if item.get_closest_marker("gpu"):
            item.add_marker(pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU"))
        if config.getoption("quick") and any(map(item.get_closest_marker, ["slow", "hypothesis"])):
            item.add_marker(pytest.mark.skip(reason="is slow"))


@pytest.fixture(scope="session", autouse=True)
def processes(pytestconfig):
    """Start the commands from a warm process. With --quick, skip each test that starts one, as all training does."""
    with ExitStack() as stack, pytest.MonkeyPatch.context() as patch:
        if pytestconfig.getoption("quick"):
            for owner, name in (subprocess.Popen, "_execute_child"), (BaseProcess, "start"):
                patch.setattr(owner, name, lambda *_: pytest.skip("starts a process"))
        else:
            folder = stack.enter_context(tempfile.TemporaryDirectory())  # A socket's path must be short.
            stack.enter_context(warm.start(Path(folder)))
            patch.setattr(sys, "executable", f"{folder}/python")
        yield


@pytest.fixture
def in_process(monkeypatch):
    """Let the benchmark load its systems in the test's process, as it does on a GPU."""
    monkeypatch.setattr(
        "laddernmt_fairseq.benchmark.timing.in_worker", lambda name, build, *args: nullcontext(build(*args))
    )


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)
    threads = torch.get_num_threads()
    yield
    torch.set_num_threads(threads)  # Some commands set it.


@pytest.fixture(scope="session")
def corpus(tmp_path_factory):
    folder = tmp_path_factory.mktemp("corpus")
    write_toy_corpus(folder)
    return folder


@pytest.fixture(scope="session")
def data(corpus):
    splits = [f"--{split}={corpus / split}" for split in ("train", "valid", "test")]
    main(["prepare", "-s", "en", "-t", "de", *splits, "--out", str(corpus / "data")])
    return corpus / "data"


@pytest.fixture(scope="session")
def short(data):
    """The same data, with the validation set as its training set."""
    folder = shutil.copytree(data, data.parent / "short")
    for path in folder.glob("valid.*"):
        shutil.copy(path, folder / path.name.replace("valid", "train"))
    return folder


@pytest.fixture(scope="session")
def made_once(corpus, tmp_path_factory):
    """Let only the first of xdist's workers call `make(folder)`. Each worker gets a copy of its own."""
    shared = tmp_path_factory.getbasetemp()
    shared = shared.parent if "PYTEST_XDIST_WORKER" in os.environ else shared

    def copy_of(name, make):
        with open(shared / f"{name}.lock", "w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not (shared / name).exists():
                make(unfinished := tmp_path_factory.mktemp(name))
                unfinished.rename(shared / name)
        return shutil.copytree(shared / name, corpus / name)

    return copy_of


@pytest.fixture(scope="session")
def trained_run(data, made_once):
    flags = [*TOY_TRAINING, "--distributed-world-size=1", "--max-update=400"]

    def train(out):
        done = run("laddernmt", "train", data, *flags, "--out", out)
        assert done.stdout == "" and "fairseq-train " in done.stderr and "BLEU on valid" in done.stderr

    return made_once("run", train)


@pytest.fixture(scope="session")
def teacher_run(data, made_once):
    flags = [*TOY_FLAGS, "--arch=dual_transformer_tiny", *UNTIL_LEARNED]
    return made_once("teacher", lambda out: main(["train", str(data), *flags, "--out", str(out)]))


@pytest.fixture(scope="session")
def exported(trained_run, made_once):
    return made_once("model", lambda out: main(["export", str(trained_run), "--out", str(out)]))


@pytest.fixture
def refused():
    """Run a command that must fail, and return its one-line message."""

    def message(*args):
        with pytest.raises(SystemExit) as stop:
            main(list(map(str, args)))
        assert isinstance(stop.value.code, str) and "\n" not in stop.value.code
        return stop.value.code

    return message
