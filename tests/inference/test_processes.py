"""`translate` on a long input, which it shares among processes."""

import os
import signal
import subprocess
import sys
from multiprocessing import active_children
from types import SimpleNamespace

import pytest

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
    alone = subprocess.run([*command, "--threads=1", "--input", tmp_path / "text"], capture_output=True, check=True)
    piped = subprocess.run([*command, "--threads=4"], input=(tmp_path / "text").read_bytes(), capture_output=True)
    assert (piped.returncode, piped.stdout, piped.stderr) == (0, alone.stdout, alone.stderr)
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
