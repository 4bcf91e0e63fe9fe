"""`distill` with a process for each device, and every way in which one of them can end. Any GPU here is a mock."""

import multiprocessing
import os
import pickle
import shutil
import signal
import subprocess
import sys
import time
from contextlib import contextmanager, suppress

import pytest
import torch

from laddernmt_fairseq.cli import main
from laddernmt_fairseq.decoding.teacher import FairseqTeacher
from laddernmt_fairseq.distillation import teaching, workers
from tests.support.files import contents
from tests.support.paths import STORED

CHUNK_LINES = 10

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="forks, and reads /proc")


@pytest.fixture(scope="module", autouse=True)
def small_chunks():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(teaching, "CHUNK_LINES", CHUNK_LINES)
        yield


@pytest.fixture(scope="module")
def command(tmp_path_factory):
    """The command's first words, for a training set of four chunks."""
    data = shutil.copytree(STORED / "data", tmp_path_factory.mktemp("short") / "data")
    for path in data.glob("valid.*"):
        shutil.copy(path, data / path.name.replace("valid", "train"))
    return ["distill", str(data), f"--teacher={STORED / 'capsule_average.pt'}", "--beam=1"]


def distill(command, out, threads):
    main([*command, "--device=cpu", f"--threads={threads}", f"--out={out}"])
    assert not multiprocessing.active_children()
    return contents(out)


@pytest.fixture(scope="module")
def by_one(command, tmp_path_factory):
    return distill(command, tmp_path_factory.mktemp("one"), 1)


def before_each_batch(monkeypatch, action):
    translate = FairseqTeacher.translate
    monkeypatch.setattr(FairseqTeacher, "translate", lambda *args: (action(), translate(*args))[1])


@linux_only
def test_two_processes_write_what_one_does(command, by_one, tmp_path, monkeypatch):
    before_each_batch(monkeypatch, lambda: (tmp_path / f"{os.getpid()}.pid").touch())
    assert distill(command, tmp_path / "kd", 2) == by_one
    assert len(list(tmp_path.glob("*.pid"))) == 3  # This one, and another for each direction.


def test_so_does_a_new_interpreter_such_as_a_gpu_gets(command, by_one, tmp_path, monkeypatch):
    forks = iter([False, sys.platform == "linux"])  # Once is enough, as it takes seconds to start.
    monkeypatch.setattr(workers, "_can_fork", lambda device: next(forks))
    assert distill(command, tmp_path / "kd", 2) == by_one and not list(forks)


def out_of_memory():
    raise torch.OutOfMemoryError("CUDA out of memory.\nTried to allocate 2 GiB")


@linux_only
@pytest.mark.parametrize(
    ("fail", "in_child", "expected"),
    [
        (lambda: os.kill(os.getpid(), signal.SIGKILL), True, "process on cpu died (Killed)"),
        (lambda: os._exit(3), True, "process on cpu ended with code 3"),
        (out_of_memory, True, "failed on cpu: OutOfMemoryError: CUDA out of memory."),
        (out_of_memory, False, "failed on cpu: OutOfMemoryError: CUDA out of memory."),
    ],
)
def test_a_failing_worker_ends_them_all_with_one_message(
    command, tmp_path, monkeypatch, capfd, refused, fail, in_child, expected
):
    def act():
        child = multiprocessing.parent_process()
        if child and in_child and not (tmp_path / "other").exists():
            (tmp_path / "other").touch()
            fail()
        elif child:
            time.sleep(600)  # Nothing may wait for this one.
        elif not in_child and multiprocessing.active_children():
            fail()

    before_each_batch(monkeypatch, act)
    assert expected in refused(*command, "--device=cpu", "--threads=3", "--out", tmp_path / "kd")
    assert not multiprocessing.active_children() and "Traceback" not in capfd.readouterr().err


# The child never finishes its chunk, so the command is always caught at work.
STUCK = f"""
import multiprocessing, os, sys, time
from laddernmt_fairseq.cli import main
from laddernmt_fairseq.decoding.teacher import FairseqTeacher
from laddernmt_fairseq.distillation import teaching, workers

def translate(*args, real=FairseqTeacher.translate):
    return time.sleep(600) if multiprocessing.parent_process() else real(*args)

def start(self, *args, real=workers._WorkerProcess.__init__):
    real(self, *args)
    print(os.getpid(), self._process.pid, flush=True)

teaching.CHUNK_LINES, FairseqTeacher.translate, workers._WorkerProcess.__init__ = {CHUNK_LINES}, translate, start
main(sys.argv[1:])
"""


@contextmanager
def stuck_command(command, out):
    """Yield the command's stand-in, and the ids of its two processes."""
    words = [sys.executable, "-c", STUCK, *command, "--device=cpu", "--threads=2", f"--out={out}"]
    with subprocess.Popen(words, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        ids = list(map(int, process.stdout.readline().split()))
        try:
            while not list(out.glob("unfinished/*/[0-9]*.json")):
                assert process.poll() is None
                time.sleep(0.01)
            yield process, ids
        except BaseException:
            for number in ids:
                with suppress(ProcessLookupError):
                    os.kill(number, signal.SIGKILL)
            raise


@linux_only
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_a_stopped_command_leaves_no_process_and_resumes(command, by_one, tmp_path, number):
    with stuck_command(command, tmp_path) as (process, (parent, child)):
        for target in [child, parent] if number == signal.SIGINT else [parent]:  # Ctrl-C goes to both.
            os.kill(target, number)
        errors = process.communicate(timeout=120)[1]  # The pipes close only when both are dead.
    assert "Traceback" not in errors and (process.returncode == 130) == (number == signal.SIGINT)
    assert distill(command, tmp_path, 2) == by_one


def test_each_gpu_gets_the_teacher_in_a_new_interpreter(command, tmp_path, monkeypatch):
    placed = []

    def as_if_spawned(start, device, stack):
        assert not workers._can_fork(device)
        return workers._LocalWorker(pickle.loads(pickle.dumps(start)), device)

    monkeypatch.setattr("laddernmt_fairseq.base.machine.gpu_count", lambda: 3)
    monkeypatch.setattr(FairseqTeacher, "on", lambda self, device, half: placed.append(device) or self)
    monkeypatch.setattr(FairseqTeacher, "translate", lambda self, sources, *_: sources)
    monkeypatch.setattr(workers, "_WorkerProcess", as_if_spawned)
    main([*command, f"--out={tmp_path}"])
    assert sorted(placed) == 2 * ["cuda:0"] + 2 * ["cuda:1"] + 2 * ["cuda:2"]


def test_a_gpu_whose_driver_is_too_old_is_not_used(command, by_one, tmp_path, monkeypatch, caplog, refused):
    def init():
        raise RuntimeError("The NVIDIA driver on your system is too old")

    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(torch.backends.cuda, "is_built", lambda: True)
    monkeypatch.setattr(torch.cuda, "init", init)
    assert "too old" in refused(*command, "--device=cuda", "--out", tmp_path)
    main([*command, f"--out={tmp_path}"])
    assert contents(tmp_path) == by_one and "too old" in caplog.text


def test_a_useless_reverse_teacher_is_refused_before_any_work(command, tmp_path, monkeypatch, refused):
    calls = []

    def translate(self, sources, *_):
        calls.append((id(self), len(sources)))
        return sources if id(self) == calls[0][0] else [[2]] * len(sources)

    monkeypatch.setattr(FairseqTeacher, "translate", translate)
    message = refused(*command, "--device=cpu", "--out", tmp_path / "kd")
    assert "from de to en: 32 of 32" in message and "the output is empty" in message
    assert sum(lines for _, lines in calls) == 64 and not (tmp_path / "kd").exists()
