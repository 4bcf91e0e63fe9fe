"""The verdicts on the papers' claims."""

import pytest

from laddernmt_fairseq import UserError
from pages import verdicts
from results.comparisons import Setting


def runs_with_sensitivity(*ratios):
    """Give each seed a ratio one way and its inverse the other way, as a ladder has."""
    return [
        {
            "directions": {
                way: {"sensitivity": {"inferred": {"ratio": r}}} for way, r in (("a", ratio), ("b", 1 / ratio))
            }
        }
        for ratio in ratios
    ]


def runs_with_bleu(*scores):
    return [{"directions": {"en-de": {"bleu": {"prior": score}}}} for score in scores]


def results_in(setting, ours, rivals):
    return {Setting(*setting, "ctc_ladder"): ours, Setting(*setting, "ctc_baseline"): rivals}


def judge(ours, rivals, measure, repeats=None):
    results = results_in(verdicts.MAIN, ours, rivals) | (repeats or {})
    return verdicts.Claim("", "", "ctc_ladder", "ctc_baseline", measure).cells(results, [])[1:3]


def test_a_claim_holds_only_if_its_whole_interval_is_on_its_side():
    high, low = runs_with_bleu(14, 15, 16), runs_with_bleu(10, 11, 12)
    assert judge(high, low, verdicts.BLEU) == ["holds", "BLEU: +4.00 (+1.73 to +6.27)"]
    assert judge(low, high, verdicts.BLEU) == ["does not hold", "BLEU: -4.00 (-6.27 to -1.73)"]
    assert judge(high, runs_with_bleu(13, 14, 15), verdicts.BLEU)[0] == "not settled"
    assert judge(high[:1], low, verdicts.BLEU) == ["not settled", "BLEU: +3.00"]
    with pytest.raises(UserError, match="lacks records"):
        judge(high, [], verdicts.BLEU)


@pytest.mark.parametrize("setting", [("multi30k", 4000), ("tatoeba", 1000)])
@pytest.mark.parametrize(
    ("ours", "rivals", "agrees"),
    [
        ([23], [20], True),
        ([22], [20], False),  # Within the main setting's margin of 2.27.
        ([17], [20], False),
        ([21, 21.1], [20, 20.1], True),  # By its own interval.
        ([20, 30], [15, 25], False),
        ([17], [], True),  # No repeat, since the rival did not run.
    ],
)
def test_a_verdict_stands_only_if_every_other_setting_agrees(setting, ours, rivals, agrees):
    high, low = runs_with_bleu(14, 15, 16), runs_with_bleu(10, 11, 12)
    repeats = results_in(("agreeing", 1000), high, low)
    repeats |= results_in(setting, runs_with_bleu(*ours), runs_with_bleu(*rivals))
    for measure, settled in (verdicts.BLEU, "holds"), (verdicts.BLEU._replace(lower_is_better=True), "does not hold"):
        assert judge(high, low, measure, repeats)[0] == (settled if agrees else "depends on the setting")
        assert judge(high, high, measure, repeats)[0] == "not settled"


def test_the_table_shows_each_repeat_that_a_verdict_weighs():
    results = results_in(verdicts.MAIN, runs_with_bleu(14, 15, 16), runs_with_bleu(10, 11, 12))
    results |= results_in(("multi30k", 4000), runs_with_bleu(21), runs_with_bleu(20))
    results |= results_in(("tatoeba", 1000), runs_with_bleu(17), runs_with_bleu(20))
    head, _, row = verdicts.claims_table([verdicts.Claim("", "", *verdicts.CTC)], results).splitlines()
    cells = dict(zip(head.split(" | "), row.split(" | "), strict=True))
    assert (cells["4,000 updates"], cells["tatoeba"]) == ("+1.00", "-3.00")


def test_a_posterior_is_one_sided_whichever_side_it_ignores():
    even = runs_with_sensitivity(1.01, 1.02, 1.03)
    for ratios in (4, 5, 6), (1 / 4, 1 / 5, 1 / 6):
        verdict, difference = judge(even, runs_with_sensitivity(*ratios), verdicts.ONE_SIDEDNESS)
        assert verdict == "holds" and ": -1.58 " in difference  # The mean of ln 4, ln 5 and ln 6, less 0.02.


@pytest.mark.parametrize(("bar", "verdict"), [(1, "holds"), (2, "not settled"), (4, "does not hold")])
def test_a_speed_is_judged_by_its_slowest_and_fastest_repeats(bar, verdict):
    rows = [
        {"name": "runs/slow: torch", "min_ms": 9, "median_ms": 10, "max_ms": 12},
        {"name": "runs/fast: torch", "min_ms": 4, "median_ms": 5, "max_ms": 6},
    ]
    assert verdicts.SpeedClaim("", "", "fast", "slow", bar).cells(rows)[1:3] == [verdict, "2.00× (1.50 to 3.00)"]
