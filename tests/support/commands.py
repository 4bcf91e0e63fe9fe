"""Running the real commands, and reading what fairseq's print."""

import os
import subprocess
import sys
from pathlib import Path

PYTHON = sys.executable  # `conftest` then puts a quicker stand-in there.


def run(tool, *args, stdin="", check=True, cold=False):
    """Run an installed command outside the checkout, with no variable that would help it along.

    Unless it is to start `cold`, it finds torch and fairseq imported.
    """
    env = {name: value for name, value in os.environ.items() if not name.startswith(("TORCH_", "PYTHONPATH"))}
    command = [str(Path(PYTHON if cold else sys.executable).parent / tool), *map(str, args)]
    done = subprocess.run(
        command, input=stdin, capture_output=True, encoding="utf-8", env=env, cwd=sys.prefix, timeout=600
    )
    assert not check or done.returncode == 0, done.stdout[-2000:] + done.stderr[-4000:]
    return done


def plugin(tool, data, *args, task="dual_translation", **kwargs):
    return run(
        tool, data, "--user-dir", "laddernmt_fairseq", "--task", task, "--cpu", "--num-workers=0", *args, **kwargs
    )


def tagged(output, tag):
    """The last field of fairseq's `<tag>-<n>` lines, as a list for each sentence."""
    found = {}
    for line in output.splitlines():
        if line.startswith(f"{tag}-"):
            label, *fields = line.split("\t")
            found.setdefault(int(label[2:].split("_")[0]), []).append(fields[-1])
    return [found[number] for number in sorted(found)]


def best(output):
    return [hypotheses[0] for hypotheses in tagged(output, "D")]
