"""The study's script."""

import json
import re
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

import study
from laddernmt_fairseq import UserError
from laddernmt_fairseq.evaluation.scores import Settings
from results import adequacy
from results.comparisons import gains_table
from results.records import read_record
from tests.support.toy import SMALL_FLAGS

MORE_FLAGS = [*SMALL_FLAGS, "--max-tokens=1024", "--cpu"]


def read_table(text):
    head, _, *body = ([cell.strip() for cell in line.split("|")] for line in text.splitlines())
    return [dict(zip(head, row, strict=True)) for row in body]


@pytest.fixture
def run_study(data, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(study, "ProcessPoolExecutor", lambda *_: ThreadPoolExecutor(1))
    monkeypatch.setattr(study.os, "environ", dict(study.os.environ))

    def rows(*flags):
        words = [data, "--out", tmp_path, "--updates=2", *flags, "--", *MORE_FLAGS]
        monkeypatch.setattr(sys, "argv", ["study.py", *map(str, words)])
        study.main()
        table = tmp_path / ("trials.md" if "--tune" in flags else "table.md")
        assert (text := capsys.readouterr().out) == table.read_text(encoding="utf-8")
        return read_table(text.partition("\n\n")[0])

    return rows


def test_the_study_resumes_and_its_table_sums_up_the_seeds(run_study, tmp_path):
    (control,) = run_study("--systems=ctc_no_latent", "--seeds=1")
    assert (control["seeds"], control["KL"]) == ("1", "")
    assert "--latent-dim" in (tmp_path / "data" / "ctc_no_latent-2-1" / "laddernmt.json").read_text()

    run_study("--systems=ctc_ladder", "--seeds=1")
    first, second = (tmp_path / "data" / f"ctc_ladder-2-{seed}.json" for seed in (1, 2))
    record = json.loads(first.read_text())
    assert record["seed"] == 1 and "--arch ladder_fullynat_tiny" in record["command"]
    for path, bleu in (first, 10), (second, 14):
        record["result"]["measures"]["directions"]["de-en"]["bleu"]["prior"] = bleu
        path.write_text(json.dumps(record))
    ladder, again = run_study("--systems=ctc_ladder", "--seeds=2")
    assert (ladder["seeds"], ladder["BLEU ←"], again) == ("2", "12.0 ± 2.8", control) and ladder["KL"]

    # Seeds with other flags, or with unknown ones as an earlier release wrote them, are never pooled.
    record["result"]["flags"] += " --kl-weight 3"
    second.write_text(json.dumps(record))
    for flags in ["--systems=ctc_ladder", "--seeds=2"], ["--systems=ctc_no_latent", "--seeds=1"]:
        with pytest.raises(UserError, match="ctc_ladder-2-2.json (is from|has other flags)"):
            run_study(*flags)
    second.write_text(json.dumps({name: record["result"][name] for name in ("system", "updates", "measures")}))
    new, _, old = run_study("--systems=ctc_ladder", "--seeds=2")
    assert (new["BLEU ←"], old["BLEU ←"], old["data"]) == ("10.0", "14.0", "data (flags unknown)")

    with pytest.raises(UserError, match="fits none of"):
        run_study("--systems=ladder")


def test_a_record_has_a_point_of_the_learning_curve_for_each_validation(run_study, tmp_path, monkeypatch):
    monkeypatch.setattr(study, "CURVE_INTERVAL", 1)
    run_study("--systems=ctc_no_latent", "--seeds=1")
    curve = read_record(tmp_path / "data" / "ctc_no_latent-2-1.json").result["measures"]["curve"]
    logged = re.findall(r'"valid_bleu": "(.*?)"', (tmp_path / "data" / "ctc_no_latent-2-1" / "train.log").read_text())
    assert curve == dict(zip("12", map(float, logged), strict=True))


def test_a_tuning_trial_never_sees_the_test_set(run_study, tmp_path, monkeypatch):
    monkeypatch.setattr(study, "TRIALS", {"length_ladder": ["ladder_lanmt_tiny --kl-weight 3"]})
    (trial,) = run_study("--tune", "--records", tmp_path / "kept")
    measures = read_record(tmp_path / "kept" / "data" / "trials" / "length_ladder-2-1.json").result["measures"]
    assert (measures["scored_on"]["split"], measures["kl_weight"]) == ("valid", 3)
    assert "--kl-weight 3" in trial["--arch"]


def test_the_capsules_are_judged_by_length_with_an_interval_over_the_seeds(run_study, tmp_path, monkeypatch):
    monkeypatch.setattr(adequacy, "SENTENCES", 12)
    (dual,) = run_study("--systems=capsule_dual", "--seeds=1")
    assert dual["system"] == "capsule_dual" and float(dual["UTEM-4"]) > 50  # It is all but untrained.

    record = json.loads((tmp_path / "data" / "capsule_dual-2-1.json").read_text())
    for system, deletions in ("capsule_dual", [10, 11, 12]), ("capsule_plain", [14, 15, 16]):
        for seed, rate in enumerate(deletions, start=1):
            record["result"] |= {"system": system, "flags": f"{study.SYSTEMS[system]} {' '.join(MORE_FLAGS)}"}
            for way in record["result"]["measures"]["directions"].values():
                way["long"]["deletion_rate"] = rate
            (tmp_path / "data" / f"{system}-2-{seed}.json").write_text(json.dumps(record))
    run_study("--systems=capsule_(dual|plain)")
    rows = {row["sentences"]: row for row in read_table((tmp_path / "table.md").read_text().split("\n\n")[1])}
    assert (rows["long"]["against"], rows["long"]["deletions"]) == ("capsule_plain", "-4.00 (-6.27 to -1.73)")
    assert rows["short"]["deletions"] == "+0.00"


def test_a_warm_system_goes_on_from_the_plain_run_of_its_seed(run_study, data, tmp_path, monkeypatch):
    monkeypatch.setattr(adequacy, "SENTENCES", 10)
    rows = run_study("--systems=warm_dual", "--seeds=1", "--start-updates=1")
    assert [(row["system"], row["updates"]) for row in rows] == [("capsule_plain", "1"), ("warm_dual", "2")]
    start = tmp_path / "data" / "capsule_plain-1-1"
    assert f"Loaded checkpoint {start}" in (tmp_path / "data" / "warm_dual-2-1" / "train.log").read_text()
    with pytest.raises(UserError, match="after 1 plain updates"):
        run_study("--systems=warm_dual", "--seeds=1", "--start-updates=5")

    # A start is trained once for all its systems, and again if only its record is left.
    jobs = [study.Job(data, f"warm_{kind}", 2, 1, MORE_FLAGS, start_updates=1) for kind in ("plain", "routing")]
    assert study.stages(jobs, tmp_path, tmp_path) == [[], jobs]
    assert study.stages(jobs, tmp_path / "elsewhere", tmp_path) == [[jobs[0].start], jobs]


def test_a_fault_counts_in_the_third_that_its_source_falls_in():
    references = ["a b c d", "e f g h", "i j k l"]
    scores = adequacy.scores_by_length([9, 2, 5], ["a b c", *references[1:]], references, Settings())
    deletions = {sentences: group["deletion_rate"] for sentences, group in scores.items()}
    assert deletions == pytest.approx({"all": 100 / 12, "short": 0, "middling": 0, "long": 25})


def test_rivals_have_as_many_trials_and_each_system_is_one_of_its_own():
    for system, trials in study.TRIALS.items():
        head = system.partition("_")[0]
        assert study.SYSTEMS[system] in trials
        assert len(study.TRIALS[f"{head}_ladder"]) == len(study.TRIALS[f"{head}_baseline"])


def test_a_gain_has_welchs_interval_given_several_seeds():
    def runs(*scores):
        return [{"directions": {"en-de": {"bleu": {"prior": score}}}} for score in scores]

    results = {
        ("data", 9, "ctc_ladder"): runs(14, 15, 16),
        ("data", 9, "ctc_ladder_layers"): runs(14),
        ("data", 9, "ctc_baseline"): runs(10, 11, 12),
        ("data", 9, "ctc_ladder_rho1"): runs(18, 19, 20),
        ("data", 9, "ctc_no_latent"): runs(13, 14, 15),
        ("data", 5, "ctc_no_latent"): runs(1, 2),
    }
    columns = "against", "mean BLEU gained", "95% interval", "a gain"
    rows = [tuple(map(row.get, columns)) for row in read_table(gains_table(results))]
    # Student's t at 4 degrees of freedom is 2.776, and the standard error is the root of 2/3.
    assert rows == [
        ("ctc_baseline", "+4.00", "+1.73 to +6.27", "holds"),
        ("ctc_ladder_rho1", "-4.00", "-6.27 to -1.73", "does not hold"),
        ("ctc_no_latent", "+1.00", "-1.27 to +3.27", "not settled"),
        ("ctc_ladder", "-1.00", "", "not settled"),
        ("ctc_no_latent", "-3.00", "-5.27 to -0.73", "does not hold"),
    ]
