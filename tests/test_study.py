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


@pytest.fixture
def run_study(data, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(study, "ProcessPoolExecutor", lambda *_: ThreadPoolExecutor(1))
    monkeypatch.setattr(study.os, "environ", dict(study.os.environ))

    def rows(*flags):
        words = [data, "--out", tmp_path, "--updates=2", *flags, "--", *SMALL_FLAGS, "--max-tokens=1024", "--cpu"]
        monkeypatch.setattr(sys, "argv", ["study.py", *map(str, words)])
        study.main()
        assert (text := capsys.readouterr().out) == (tmp_path / "table.md").read_text(encoding="utf-8")
        head, _, *body = ([cell.strip() for cell in line.split("|")] for line in text.splitlines())
        return [dict(zip(head, row, strict=True)) for row in body]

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
