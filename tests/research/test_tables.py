"""The docs' tables and the plot, which are written from the records."""

import json
import re
import shutil
import subprocess
import sys

import pytest

from tests.support.paths import ROOT


@pytest.fixture
def checkout(tmp_path):
    for folder in "docs", "research":
        shutil.copytree(ROOT / folder, tmp_path / folder)
    shutil.copy(ROOT / "README.md", tmp_path)
    return tmp_path


def tables(root, *words):
    return subprocess.run([sys.executable, root / "research" / "tables.py", *words], capture_output=True, text=True)


def test_the_check_fails_on_a_figure_edited_by_hand_and_the_script_mends_it(checkout):
    assert tables(checkout, "--check").returncode == 0
    page = checkout / "docs" / "study.md"
    right = page.read_bytes()
    page.write_bytes(
        edited := re.sub(rb"(<!-- table: study_trials -->.*?)\| \d\d\.", rb"\1| 77.", right, count=1, flags=re.S)
    )
    check = tables(checkout, "--check")
    assert check.returncode == 1 and "| 77." in check.stdout and page.read_bytes() == edited
    assert tables(checkout).returncode == 0 and page.read_bytes() == right


def test_the_plot_follows_its_records(checkout):
    plot, record = checkout / "docs/quality_and_speed.svg", checkout / "research/records/multi30k/speed-de-en.json"
    old, stored = plot.read_bytes(), json.loads(record.read_bytes())
    stored["result"]["models_batched"]["systems"][0]["bleu"] += 2
    record.write_text(json.dumps(stored))
    assert tables(checkout).returncode == tables(checkout, "--check").returncode == 0
    assert plot.read_bytes() != old
    plot.write_bytes(old)
    check = tables(checkout, "--check")
    assert check.returncode == 1 and plot.name in check.stdout and plot.read_bytes() == old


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
    done = tables(checkout)
    assert done.returncode == 1 and message in done.stderr and page.read_bytes() == broken
