"""Records, and the docs' tables that are written from them."""

import json
import re
import runpy
import shutil
import subprocess
import sys

import pytest
from sacrebleu import corpus_bleu

from laddernmt_fairseq import Translator, UserError
from laddernmt_fairseq.base import machine
from laddernmt_fairseq.evaluation.records import read_record
from tests.support.helpers import lines_of, write_lines
from tests.support.paths import ROOT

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


def test_the_plot_follows_its_records(checkout):
    plot, record = checkout / "docs" / "quality_and_speed.svg", checkout / "records" / "multi30k" / "speed-de-en.json"
    old, stored = plot.read_bytes(), json.loads(record.read_bytes())
    stored["result"]["models_batched"]["systems"][0]["bleu"] += 2
    record.write_text(json.dumps(stored))
    assert script(checkout, "tables.py").returncode == script(checkout, "tables.py", "--check").returncode == 0
    assert plot.read_bytes() != old
    plot.write_bytes(old)
    check = script(checkout, "tables.py", "--check")
    assert check.returncode == 1 and plot.name in check.stdout and plot.read_bytes() == old


def test_a_model_is_measured_both_ways(tmp_path):
    stored = STORED_RECORD.parent
    shutil.copy(stored / "text.en", tmp_path)
    # The model makes no mistake, so one reference is spoiled, and with it one source.
    references = [
        " ".join(line.split()[::-1]) if n % 2 else line for n, line in enumerate(lines_of(stored / "text.de"))
    ]
    write_lines(tmp_path / "text.de", references)
    command = [sys.executable, ROOT / "examples" / "measure_model.py", stored / "native_model", tmp_path / "text"]
    bleu = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)["bleu"]
    translator = Translator.load(stored / "native_model")
    for source, target in ("en", "de"), ("de", "en"):
        outputs = translator.translate(lines_of(tmp_path / f"text.{source}"), source)
        assert (
            0 < bleu[f"{source}-{target}"] == corpus_bleu(outputs, [lines_of(tmp_path / f"text.{target}")]).score < 99
        )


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
