"""`translate` on a long input, which it shares among processes."""

import os
import signal
import subprocess
import sys
from multiprocessing import active_children
from types import SimpleNamespace

import pytest

from laddernmt_fairseq.base.errors import UserError, require
from laddernmt_fairseq.inference.processes import FIRST_LINES, sharing_lines
from tests.support.commands import PYTHON
from tests.support.files import write_lines
from tests.support.paths import STORED
from tests.support.stored import TEXT

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks")


@pytest.mark.parametrize("flags", [[], ["--json", "--retain-iter-history"]])
def test_the_output_and_the_log_do_not_depend_on_the_threads(tmp_path, flags):
    lines = [f"{line} {number}" if number % 7 else "ceci n'est pas" for number, line in enumerate(TEXT["en"] * 999)]
    write_lines(tmp_path / "text", lines[: FIRST_LINES + 500])
    command = [PYTHON, "-m", "laddernmt_fairseq", "translate", STORED / "native_model", "-s", "en", *flags]
    command += ["--input", tmp_path / "text"]
    alone, shared = (subprocess.run([*command, f"--threads={n}"], capture_output=True, check=True) for n in (1, 4))
    assert (shared.stdout, shared.stderr) == (alone.stdout, alone.stderr)
    assert alone.stdout.count(b"\n") == FIRST_LINES + 500 and b"should not be trusted" in alone.stderr


def test_only_a_long_job_forks_and_its_processes_end_with_it():
    engine, lines = SimpleNamespace(threads=4), list(map(str, range(FIRST_LINES)))
    with sharing_lines(lambda some: (os.getpid(), engine.threads, some), engine) as in_parts:
        assert in_parts(lines) == [(os.getpid(), 4, lines)]
        pids, threads, parts = zip(*in_parts(lines), strict=True)
        assert os.getpid() not in pids and set(threads) == {1} and sum(parts, []) == lines
        assert in_parts(["one"]) == [(os.getpid(), 4, ["one"])]
    assert not {child.pid for child in active_children()} & set(pids)


def test_a_killed_process_is_reported():
    def work(lines):
        if "last" in lines:
            os.kill(os.getpid(), signal.SIGKILL)

    with sharing_lines(work, SimpleNamespace(threads=3)) as in_parts:
        in_parts(["line"] * FIRST_LINES)
        with pytest.raises(ChildProcessError, match="lower --threads"):
            in_parts(["line"] * FIRST_LINES + ["last"])


def test_a_childs_refusal_reaches_the_user():
    with sharing_lines(lambda lines: require("bad" not in lines, "no good"), SimpleNamespace(threads=3)) as in_parts:
        in_parts(["line"] * FIRST_LINES)
        with pytest.raises(UserError, match="no good"):
            in_parts(["line"] * FIRST_LINES + ["bad"])


def test_the_parent_goes_on_alone_if_it_cannot_fork(monkeypatch):
    def fork():
        raise BlockingIOError

    monkeypatch.setattr(os, "fork", fork)
    with sharing_lines(len, SimpleNamespace(threads=3)) as in_parts:
        assert [in_parts(["line"] * FIRST_LINES) for _ in range(3)] == [[FIRST_LINES]] * 3


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
def test_a_stopped_job_ends_its_children_quietly(tmp_path, stop):
    write_lines(tmp_path / "text", TEXT["en"] * (50 * FIRST_LINES // len(TEXT["en"])))
    command = [PYTHON, "-m", "laddernmt_fairseq", "translate", STORED / "native_model", "-s=en", "--threads=3"]
    pipes = dict(stdout=subprocess.PIPE, stderr=subprocess.PIPE)
    pipes["preexec_fn"] = lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)  # A background job ignores it.
    with subprocess.Popen([*command, "--input", tmp_path / "text"], **pipes) as process:
        for _ in range(FIRST_LINES + 1):
            process.stdout.readline()
        process.send_signal(stop)
        _, log = process.communicate(timeout=60)  # The children hold the pipes too, so this waits for them.
    assert process.returncode and b"Traceback" not in log
