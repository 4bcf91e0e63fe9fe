"""The study's script."""

import json
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from helpers import SMALL_FLAGS

from laddernmt_fairseq import UserError

sys.path.append(str(Path(__file__).parent.parent / "examples"))
import study  # noqa: E402


def read_table(text):
    head, _, *body = ([cell.strip() for cell in line.split("|")] for line in text.splitlines())
    return [dict(zip(head, row, strict=True)) for row in body]


@pytest.fixture
def run_study(data, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(study, "ProcessPoolExecutor", lambda *_: ThreadPoolExecutor(1))
    monkeypatch.setattr(study.os, "environ", dict(study.os.environ))

    def rows(*flags):
        words = [data, "--out", tmp_path, "--updates=2", *flags, "--", *SMALL_FLAGS, "--max-tokens=1024", "--cpu"]
        monkeypatch.setattr(sys, "argv", ["study.py", *map(str, words)])
        study.main()
        assert (text := capsys.readouterr().out) == (tmp_path / "table.md").read_text(encoding="utf-8")
        return read_table(text.partition("\n\n")[0])

    return rows


def test_the_study_resumes_and_its_table_sums_up_the_seeds(run_study, tmp_path):
    (control,) = run_study("--systems=ctc_no_latent", "--seeds=1")
    assert (control["seeds"], control["KL"], control["CCA"]) == ("1", "", "")
    assert "--latent-dim" in (tmp_path / "data" / "ctc_no_latent-2-1" / "laddernmt.json").read_text()

    run_study("--systems=ctc_ladder", "--seeds=1")
    first, second = (tmp_path / "data" / f"ctc_ladder-2-{seed}.json" for seed in (1, 2))
    result = json.loads(first.read_text())
    for path, bleu in (first, 10), (second, 14):
        result["measures"]["directions"]["de-en"]["bleu"]["prior"] = bleu
        path.write_text(json.dumps(result))
    ladder, again = run_study("--systems=ctc_ladder", "--seeds=2")
    assert (ladder["seeds"], ladder["BLEU ←"], again) == ("2", "12.0 ± 2.8", control) and ladder["KL"]

    with pytest.raises(UserError, match="fits none of"):
        run_study("--systems=ladder")


def test_a_gain_has_welchs_interval_given_several_seeds():
    def runs(*scores):
        return [{"directions": {"en-de": {"bleu": {"prior": score}}}} for score in scores]

    results = {
        ("data", 9, "ctc_baseline"): runs(10, 11, 12),
        ("data", 9, "ctc_ladder"): runs(14, 15, 16),
        ("data", 9, "ctc_ladder_layers"): runs(14),
        ("data", 5, "ctc_no_latent"): runs(1, 2),
    }
    rows = [
        (row["against"], row["mean BLEU gained"], row["95% interval"]) for row in read_table(study.gains_table(results))
    ]
    # Student's t at 4 degrees of freedom is 2.776, and the standard error is the root of 2/3.
    assert rows == [("ctc_baseline", "+4.00", "+1.73 to +6.27"), ("ctc_ladder", "-1.00", "")]
