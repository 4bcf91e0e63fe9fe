"""Causing faults for real: commands that can be stopped, and a full disk."""

import resource
import subprocess
import sys
import time
from contextlib import contextmanager

from tests.support.commands import PYTHON


def start(*args, cold=False, **options):
    """Unless it starts `cold`, the process is a stand-in, which cannot be paused and dies ahead of its command."""
    python = PYTHON if cold else sys.executable
    return subprocess.Popen([python, "-m", "laddernmt_fairseq", *map(str, args)], **options)


def wait_for(condition, process=None):
    deadline = time.monotonic() + 300
    while not condition():
        assert time.monotonic() < deadline and (process is None or process.poll() is None)
        time.sleep(0.005)


@contextmanager
def room_for(size):
    """As on a full disk, the system fails any write that would make a file larger. Subprocesses inherit that."""
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
