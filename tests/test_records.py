"""Records, and the docs' tables that are written from them."""

import json
import re
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from laddernmt_fairseq import UserError, machine
from laddernmt_fairseq.evaluation.records import read_record

ROOT = Path(__file__).parent.parent
STORED_RECORD = ROOT / "tests" / "stored" / "record.json"


@pytest.fixture
def checkout(tmp_path):
    for folder in "docs", "records", "scripts":
        shutil.copytree(ROOT / folder, tmp_path / folder)
    shutil.copy(ROOT / "README.md", tmp_path)
    return tmp_path


def script(root, name, *words):
    return subprocess.run([sys.executable, root / "scripts" / name, *words], capture_output=True, text=True)


def test_the_check_fails_on_a_figure_edited_by_hand_and_the_script_mends_it(checkout):
    assert script(checkout, "tables.py", "--check").returncode == 0
    page = checkout / "docs" / "study.md"
    right = page.read_bytes()
    page.write_bytes(
        edited := re.sub(rb"(<!-- table: study_trials -->.*?)\| \d\d\.", rb"\1| 77.", right, count=1, flags=re.S)
    )
    check = script(checkout, "tables.py", "--check")
    assert check.returncode == 1 and "| 77." in check.stdout and page.read_bytes() == edited
    assert script(checkout, "tables.py").returncode == 0 and page.read_bytes() == right


@pytest.mark.parametrize(
    ("pattern", "replacement", "message"),
    [
        ("table: study_trials", "table: trials", "no table called trials"),
        ("<!-- end -->", "", "has no <!-- end -->"),
        ("<!-- table: study_trials -->", "", "no page has the table study_trials"),
    ],
)
def test_a_table_cannot_slip_out_of_the_check(checkout, pattern, replacement, message):
    page = checkout / "docs" / "study.md"
    page.write_bytes(broken := page.read_bytes().replace(pattern.encode(), replacement.encode(), 1))
    done = script(checkout, "tables.py")
    assert done.returncode == 1 and message in done.stderr and page.read_bytes() == broken


def test_a_record_holds_the_command_and_its_result(tmp_path):
    path, command = tmp_path / "new" / "record.json", """echo '{"bleu": 1.234567}'"""
    assert script(ROOT, "record.py", path, command, "--seed=3").returncode == 0
    record = read_record(path)
    assert (record.command, record.seed, record.result) == (command, 3, {"bleu": 1.2346})
    assert record.processor == machine.processor_name()


@pytest.mark.parametrize("command", ["echo 1; false", "false | echo 1", "echo no JSON"])
def test_a_command_that_fails_leaves_no_record(tmp_path, command):
    done = script(ROOT, "record.py", tmp_path / "record.json", command)
    assert done.returncode == 1 and "no record" in done.stderr and not any(tmp_path.iterdir())


def test_the_gpu_script_names_the_tests_that_fail(tmp_path):
    tests = "def test_good(): pass\ndef test_bad(): raise OSError('why')\ndef test_broken(no_such_fixture): pass\n"
    (tmp_path / "test_some.py").write_text(f"import pytest\n{tests}def test_left_out(): pytest.skip()\n")
    subprocess.run([sys.executable, "-m", "pytest", "--junitxml=report.xml"], cwd=tmp_path, capture_output=True)
    result = runpy.run_path(str(ROOT / "scripts" / "try_gpu.py"))["outcomes"](tmp_path / "report.xml")
    assert (result["passed"], result["skipped"], list(result["failed"])) == (1, 1, ["test_bad", "test_broken"])
    assert result["failed"]["test_bad"] == "OSError: why"


def test_a_stored_record_opens_and_a_newer_or_damaged_one_is_refused(tmp_path):
    assert read_record(STORED_RECORD).result == {"bleu": 12.5}
    stored = json.loads(STORED_RECORD.read_bytes())
    for text in json.dumps(stored | {"version": 2}), json.dumps({"result": 1}), "[]", "{":
        (tmp_path / "bad.json").write_text(text)
        with pytest.raises(UserError, match="bad.json"):
            read_record(tmp_path / "bad.json")
