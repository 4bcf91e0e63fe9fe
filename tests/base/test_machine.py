"""What the machine offers, on mocked GPUs, a mocked Mac and a mocked Windows."""

import subprocess
import sys
import warnings

import pytest
import torch

from laddernmt_fairseq.base import machine
from laddernmt_fairseq.cli import main
from laddernmt_fairseq.training import ranks
from tests.support.commands import run
from tests.support.paths import STORED

OLD_DRIVER = "The NVIDIA driver on your system is too old (found version 12040)."
CUDA_13 = ["sm_75", "sm_80", "sm_86", "sm_90a", "sm_100", "sm_120", "compute_120"]
UNUSABLE = {
    "driver on your system is too old": dict(error=OLD_DRIVER),
    "Driver/library version mismatch": dict(error="Error 803: Driver/library version mismatch\nException raised from"),
    r"not built for GPU 0, a Mock \(sm_70\)": dict(capabilities=[(7, 0)]),
    "built without CUDA": dict(capabilities=[], built=False),
}


@pytest.fixture
def gpus(monkeypatch):
    """Make torch answer as it does beside these GPUs: it counts them even when it cannot start CUDA."""

    def mock(capabilities=((8, 0),), error=None, built=True, archs=CUDA_13, has_driver=True):
        def is_available():
            if error:
                warnings.warn(f"CUDA initialization: {error}", stacklevel=1)
            return bool(capabilities) and not error

        def init():
            if error or not capabilities:
                raise RuntimeError(error or "No CUDA GPUs are available")

        monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
        monkeypatch.setattr(machine.shutil, "which", lambda name: has_driver)
        monkeypatch.setattr(torch.backends.cuda, "is_built", lambda: built)
        monkeypatch.setattr(torch.cuda, "is_available", is_available)
        monkeypatch.setattr(torch.cuda, "init", init)
        monkeypatch.setattr(torch.cuda, "device_count", lambda: len(capabilities))
        monkeypatch.setattr(torch.cuda, "get_arch_list", lambda: archs)
        monkeypatch.setattr(torch.cuda, "get_device_capability", lambda number: capabilities[number])
        monkeypatch.setattr(torch.cuda, "get_device_name", lambda number: "Mock")

    return mock


@pytest.mark.parametrize(
    "capabilities, archs, count",
    [
        ([(7, 5), (8, 9), (9, 0), (10, 3), (13, 0)], CUDA_13, 5),
        ([(9, 4)], ["gfx90a", "gfx942"], 1),
        ([(12, 0)], ["sm_80", "sm_90"], 0),
        ([(8, 0), (6, 1)], CUDA_13, 0),
    ],
)
def test_gpus_count_if_torch_is_built_for_all(gpus, caplog, capabilities, archs, count):
    gpus(capabilities, archs=archs)
    assert machine.gpu_count() == count and ("is not built for GPU" in caplog.text) == (not count)


@pytest.mark.parametrize("built", [False, True])
def test_a_machine_without_a_gpu_gets_no_warning(gpus, caplog, built):
    gpus([], built=built, has_driver=False)
    assert machine.gpu_count() == 0 and not caplog.text


@pytest.mark.parametrize("reason", UNUSABLE)
def test_training_says_why_it_leaves_a_gpu_alone(gpus, caplog, monkeypatch, tmp_path, reason):
    gpus(**UNUSABLE[reason])
    started = []
    monkeypatch.setattr(ranks, "_run_ranks", lambda flags, env, log: started.extend(flags[0]))
    main(["train", str(STORED / "data"), "--arch=ladder_fullynat_tiny", f"--out={tmp_path / 'run'}"])
    assert "--cpu" in started and "--fp16" not in started
    assert reason.replace("\\", "") in caplog.text and "Exception raised" not in caplog.text


@pytest.mark.filterwarnings("error:CUDA initialization")
@pytest.mark.parametrize("reason", UNUSABLE)
@pytest.mark.parametrize(
    "command", [["translate", str(STORED / "run"), "-s=en", f"--input={STORED / 'text.en'}"], ["benchmark"]]
)
def test_asking_for_an_unusable_gpu_is_refused_with_the_reason(gpus, command, reason):
    gpus(**UNUSABLE[reason])
    with pytest.raises(SystemExit, match=f"--device cuda: .*{reason}"):
        main([*command, "--device=cuda"])


@pytest.mark.parametrize(
    "answers, cores",
    [({"hw.perflevel0.physicalcpu": b"6\n", "hw.physicalcpu": b"10\n"}, 6), ({"hw.physicalcpu": b"4\n"}, 4), ({}, 12)],
    ids=["Apple silicon", "Intel", "no answer"],
)
def test_a_mac_counts_only_its_fast_cores(monkeypatch, tmp_path, answers, cores):
    def sysctl(command, **_):
        if command[-1] not in answers:
            raise subprocess.CalledProcessError(1, command)
        return answers[command[-1]]

    monkeypatch.setattr(sys, "platform", "darwin")
    monkeypatch.setattr(subprocess, "check_output", sysctl)
    monkeypatch.setattr(machine.os, "cpu_count", lambda: 12)
    monkeypatch.setattr(machine, "OWN_CGROUPS", tmp_path / "none")
    monkeypatch.setattr(machine, "_fast_mac_cores", machine._fast_mac_cores.__wrapped__)
    assert machine.core_count() == cores


ON_WINDOWS = """
import asyncio, multiprocessing.pool, os, signal, subprocess, sys, tempfile
import numpy  # It and the modules above look at the real system.

sys.platform = "win32"
sys.modules.update(dict.fromkeys(["fcntl", "resource", "torch", "fairseq"]))
del signal.SIGHUP, signal.SIGKILL, os.fork, os.register_at_fork, os.sched_getaffinity
from laddernmt_fairseq.cli import main

for command in ["train", "data", "--arch=ladder_fullynat", "--out"], ["demo", "--out"], ["benchmark", "--plot"]:
    try:
        main([*command, sys.argv[1]])
    except SystemExit as stop:
        print(stop.code)
"""


def test_on_windows_each_command_that_trains_asks_for_wsl(tmp_path):
    done = run("python", "-c", ON_WINDOWS, tmp_path / "out", cold=True)
    assert done.stdout.count("error: on Windows this command needs WSL") == 3 and not done.stderr, done.stdout
    assert not (tmp_path / "out").exists()
