"""The docs' tables and the plot, which are written from the records."""

import json
import re
import shutil
import sys

import pytest

import tables
from laddernmt_fairseq import UserError
from tests.support.paths import ROOT


@pytest.fixture
def checkout(tmp_path, monkeypatch):
    for folder in "docs", "research":
        shutil.copytree(ROOT / folder, tmp_path / folder)
    shutil.copy(ROOT / "README.md", tmp_path)
    monkeypatch.setattr(tables, "ROOT", tmp_path)
    return tmp_path


@pytest.fixture
def script(monkeypatch):
    def run(*flags):
        monkeypatch.setattr(sys, "argv", ["tables.py", *flags])
        tables.main()

    return run


def test_the_check_fails_on_a_figure_edited_by_hand_and_the_script_mends_it(checkout, script, capsys):
    script("--check")
    page = checkout / "research" / "study.md"
    right = page.read_bytes()
    edited = re.sub(rb"(<!-- table: study_trials -->.*?)\| \d\d\.", rb"\1| 77.", right, count=1, flags=re.S)
    page.write_bytes(edited)
    with pytest.raises(SystemExit, match="differ"):
        script("--check")
    assert "| 77." in capsys.readouterr().out and page.read_bytes() == edited
    script()
    assert page.read_bytes() == right


@pytest.mark.slow
def test_the_plot_follows_its_records(checkout, script, capsys):
    plot, record = checkout / tables.PLOT, checkout / tables.RECORDS / "multi30k" / "speed-de-en.json"
    old, stored = plot.read_bytes(), json.loads(record.read_bytes())
    stored["result"]["models_batched"]["systems"][0]["bleu"] += 2
    record.write_text(json.dumps(stored))
    script()
    script("--check")
    assert plot.read_bytes() != old
    plot.write_bytes(old)
    with pytest.raises(SystemExit, match="differ"):
        script("--check")
    assert plot.name in capsys.readouterr().out and plot.read_bytes() == old


@pytest.mark.parametrize(
    ("pattern", "replacement", "message"),
    [
        ("table: study_trials", "table: trials", "no table called trials"),
        ("<!-- end -->", "", "has no <!-- end -->"),
        ("<!-- table: study_trials -->", "", "no page has the table study_trials"),
    ],
)
def test_a_table_cannot_slip_out_of_the_check(checkout, script, pattern, replacement, message):
    page = checkout / "research" / "study.md"
    page.write_bytes(broken := page.read_bytes().replace(pattern.encode(), replacement.encode(), 1))
    with pytest.raises(UserError, match=message):
        script()
    assert page.read_bytes() == broken
