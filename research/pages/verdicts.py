"""The papers' claims, each as a comparison of two systems, and the verdicts that the records give them."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

from laddernmt_fairseq.base.errors import require
from results import comparisons
from results.seeds import Gain, markdown


class Setting(NamedTuple):
    """A corpus, and a length of training."""

    data: str
    updates: int

    def __str__(self) -> str:
        return f"{self.updates:,} updates" if self.data == MAIN.data else self.data


# Every claim is tested here with several seeds. Some are repeated in other settings.
MAIN = Setting("multi30k", 1000)


class Measure(NamedTuple):
    name: str
    value_for: Callable[[str], comparisons.Value]  # From a system's name, since BLEU depends on its head.
    lower_is_better: bool = False


def sharing(name: str, column: str, lower_is_better: bool = False) -> Measure:
    return Measure(name, lambda system: comparisons.sharing_columns(system)[column].value, lower_is_better)


def adequacy(column: str, lower_is_better: bool = False) -> Measure:
    return Measure(column, lambda _: comparisons.adequacy_columns("all")[column].value, lower_is_better)


def accuracy_on_shared_means(measures: comparisons.Measures) -> float:
    """Return how often the classifier names the language, in percent. A baseline's latent is taken whole."""
    views = measures["sharing"]
    return 100 * views.get("shared_means", views["means"])["language_accuracy"]["linear"]


def one_sidedness(direction: dict[str, Any]) -> float:
    """Return how far the relative sensitivity is from 1, alike for a ratio and its inverse."""
    return abs(math.log(direction["sensitivity"]["inferred"]["ratio"]))


BLEU = Measure("BLEU", lambda system: comparisons.quality_columns(system)["mean"].value)
CCA = sharing("CCA of samples", "CCA of samples")
CCA_OF_MEANS = sharing("CCA of means", "of means")
LANGUAGE_NAMED = sharing("% named", "language named from samples, %", lower_is_better=True)
LANGUAGE_NAMED_IF_SHARED = Measure("% named, from means", lambda _: accuracy_on_shared_means, lower_is_better=True)
ONE_SIDEDNESS = Measure("size of ln sensitivity", lambda _: comparisons.both_ways(one_sidedness), lower_is_better=True)


class Claim(NamedTuple):
    """The claim that `system` is better than `rival` by a measure."""

    text: str
    in_the_paper: str
    system: str
    rival: str
    measure: Measure = BLEU

    def scores(self, results: comparisons.Results, setting: Setting) -> list[list[float]]:
        """Return the measure of each seed, for the system and then for its rival."""
        return [
            [*map(self.measure.value_for(system), results.get(comparisons.Setting(*setting, system), []))]
            for system in (self.system, self.rival)
        ]

    def repeats(self, results: comparisons.Results) -> dict[Setting, list[list[float]]]:
        """Return the scores in each setting but the main one in which both systems ran."""
        others = {Setting(run.data, run.updates) for run in results} - {MAIN}
        return {setting: sides for setting in sorted(others) if all(sides := self.scores(results, setting))}

    def advantage(self, sides: list[list[float]]) -> Gain:
        """Return the difference of the two systems' scores, which is positive if it favours the claim."""
        return Gain.of(*(sides[::-1] if self.measure.lower_is_better else sides))

    def cells(self, results: comparisons.Results, other_settings: list[Setting]) -> list[str]:
        main, repeats = self.scores(results, MAIN), self.repeats(results)
        compared = f"`{self.system}` − `{self.rival}`"
        require(all(main), f"{compared} lacks records of {MAIN.updates} updates on {MAIN.data}")
        return [
            self.text,
            verdict(self.advantage(main), [*map(self.advantage, repeats.values())]),
            f"{self.measure.name}: {Gain.of(*main)}",
            *(str(Gain.of(*repeats[setting])) if setting in repeats else "" for setting in other_settings),
            self.in_the_paper,
            compared,
        ]


def verdict(main: Gain, repeats: list[Gain]) -> str:
    """Return the main setting's verdict, unless it is settled and a repeat in another setting does not agree.

    A repeat with one seed has no interval, so it borrows the width of the main setting's.
    """
    if main.interval is None or main.verdict == "not settled":
        return main.verdict
    margin = main.interval[1] - main.difference
    verdicts = {
        Gain(difference, interval or (difference - margin, difference + margin)).verdict
        for difference, interval in repeats
    }
    return main.verdict if verdicts <= {main.verdict} else "depends on the setting"


LENGTH, CTC = ("length_ladder", "length_baseline"), ("ctc_ladder", "ctc_baseline")
LADDER_CLAIMS = [
    Claim("With the length head, the ladder beats its baseline.", "+0.65", *LENGTH),
    Claim("With CTC, it beats its baseline.", "+0.9", *CTC),
    Claim("With the DAG head, the ladder beats having no latent.", "", "dag_ladder", "dag_no_latent"),
    Claim("Spending the saved parameters on layers adds more.", "+0.7", "length_ladder_layers", "length_ladder"),
    Claim("Sharing part of the latent beats sharing all.", "", "length_ladder", "length_ladder_rho1"),
    Claim("A latent's language is harder to tell.", "", *LENGTH, LANGUAGE_NAMED),
    Claim("Our variant: on the shared dimensions.", "", *LENGTH, LANGUAGE_NAMED_IF_SHARED),
    Claim("A pair's two latents agree better.", "+0.40", *LENGTH, CCA),
    Claim("Our variant: without their noise.", "", *LENGTH, CCA_OF_MEANS),
    Claim("The posterior is less one-sided.", "", *LENGTH, ONE_SIDEDNESS),
]
DUAL_AND_ROUTING = "warm_dual", "warm_routing"
CAPSULE_CLAIMS = [
    Claim("The dual model beats a Transformer.", "+1.33, +0.66", "warm_dual", "warm_plain", adequacy("BLEU")),
    Claim("It beats routing alone.", "", *DUAL_AND_ROUTING, adequacy("BLEU")),
    Claim("It leaves out less.", "", *DUAL_AND_ROUTING, adequacy("UTEM-4", lower_is_better=True)),
    Claim("It over-translates less.", "", *DUAL_AND_ROUTING, adequacy("OTEM-2", lower_is_better=True)),
]


def claims_table(claims: list[Claim], results: comparisons.Results) -> str:
    others = sorted({setting for claim in claims for setting in claim.repeats(results)})
    head = ["claim", "verdict", "Multi30k, with the 95% interval", *map(str, others), "in the paper", "systems"]
    return markdown(head, (claim.cells(results, others) for claim in claims))


class SpeedClaim(NamedTuple):
    """The claim that `system` is at least `bar` times as fast as `rival`. Both are parts of a benchmark row's name."""

    text: str
    in_the_paper: str
    system: str
    rival: str
    bar: float

    def cells(self, rows: list[dict[str, Any]]) -> list[str]:
        system, rival = (next(row for row in rows if part in row["name"]) for part in (self.system, self.rival))
        ratio = rival["median_ms"] / system["median_ms"]
        low, high = rival["min_ms"] / system["max_ms"], rival["max_ms"] / system["min_ms"]
        verdict = Gain(ratio - self.bar, (low - self.bar, high - self.bar)).verdict
        return [self.text, verdict, f"{ratio:.2f}× ({low:.2f} to {high:.2f})", self.in_the_paper]


TEACHER = "fairseq, beam 5"
SPEED_CLAIMS = [
    SpeedClaim("The length head's ladder is faster than a Transformer.", "5.8×", "length_ladder", TEACHER, 1),
    SpeedClaim("The CTC ladder is faster than a Transformer.", "23×", "ctc_ladder", TEACHER, 1),
    SpeedClaim("The length head's ladder keeps 0.79 of its baseline's speed.", "0.79×", *LENGTH, 0.79),
    SpeedClaim("The CTC ladder keeps 0.86 of its baseline's speed.", "0.86×", *CTC, 0.86),
    SpeedClaim(
        "The capsules keep 0.87 of a Transformer's speed.",
        "0.87×",
        "dual_capsule_transformer, batch 1",
        "dual_transformer, batch 1",
        0.87,
    ),
]


def speed_claims_table(rows: list[dict[str, Any]]) -> str:
    head = ["claim", "verdict", "speed here, with its range", "in the paper"]
    return markdown(head, (claim.cells(rows) for claim in SPEED_CLAIMS))
