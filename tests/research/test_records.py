"""Writing and reading records."""

import json
import subprocess
import sys

import pytest

from laddernmt_fairseq import UserError
from laddernmt_fairseq.base import machine
from results.records import read_record
from tests.support.paths import ROOT, STORED


def record_command(*words):
    return subprocess.run([sys.executable, ROOT / "research" / "record.py", *words], capture_output=True, text=True)


def test_a_record_holds_the_command_and_its_result(tmp_path):
    path, command = tmp_path / "new" / "record.json", """echo '{"bleu": 1.234567}'"""
    assert record_command(path, command, "--seed=3").returncode == 0
    record = read_record(path)
    assert (record.command, record.seed, record.result) == (command, 3, {"bleu": 1.2346})
    assert record.processor == machine.processor_name()


@pytest.mark.parametrize("command", ["echo 1; false", "false | echo 1", "echo no JSON"])
def test_a_command_that_fails_leaves_no_record(tmp_path, command):
    done = record_command(tmp_path / "record.json", command)
    assert done.returncode == 1 and "no record" in done.stderr and not any(tmp_path.iterdir())


def test_a_stored_record_opens_and_a_newer_or_damaged_one_is_refused(tmp_path):
    assert read_record(STORED / "record.json").result == {"bleu": 12.5}
    stored = json.loads((STORED / "record.json").read_bytes())
    for text in json.dumps(stored | {"version": 2}), json.dumps({"result": 1}), "[]", "{":
        (tmp_path / "bad.json").write_text(text)
        with pytest.raises(UserError, match="bad.json"):
            read_record(tmp_path / "bad.json")
