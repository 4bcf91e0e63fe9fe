"""The study's results: reading them from its records, and comparing its systems in tables."""

import json
import statistics
from collections import defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from laddernmt_fairseq.base.errors import require

from .records import read_record
from .seeds import Gain, markdown, mean_and_spread

TRIALS_FOLDER = "trials"
UNKNOWN_FLAGS = " (flags unknown)"
# What the claims compare, within each family: the first word of a system's name.
RIVALS = {
    "ladder": ["baseline", "ladder_rho1", "no_latent"],
    "ladder_layers": ["ladder"],
    "baseline": ["no_latent"],
    "routing": ["plain"],
    "dual": ["plain", "routing"],
}
# The groups of sentences, by their length, in which the capsules are judged too.
THIRDS = ("short", "middling", "long")
ADEQUACY_LABELS = {
    "bleu": "BLEU",
    "otem": "OTEM-2",
    "utem": "UTEM-4",
    "insertion_rate": "insertions",
    "deletion_rate": "deletions",
    "repeat_rate": "repeats",
}

Measures = dict[str, Any]  # As `measures.measure` or `adequacy.measure` returns them.
Value = Callable[[Any], float]


class Setting(NamedTuple):
    data: str
    updates: int
    system: str


# The measures of each seed.
Results = dict[Setting, list[Measures]]


class Column(NamedTuple):
    value: Value
    decimals: int

    def cell(self, runs: list[Measures]) -> str:
        try:
            return mean_and_spread([float(self.value(measures)) for measures in runs], self.decimals)
        except (TypeError, KeyError):  # The system has no such measure.
            return ""


def read_result(path: Path) -> dict[str, Any]:
    """Read a run's result. One from before there were records has nothing around it, and no flags."""
    stored = json.loads(path.read_bytes())
    return stored if "measures" in stored else read_record(path).result


def read_results(folder: Path) -> Results:
    """Group the runs in a folder. Those whose flags are unknown are kept apart, as if on other data."""
    results, flags_of = defaultdict(list), dict[Setting, str | None]()
    for path in sorted(folder.glob("*/*-*-*.json")):
        result = read_result(path)
        flags = result.get("flags")
        setting = Setting(path.parent.name + ("" if flags else UNKNOWN_FLAGS), result["updates"], result["system"])
        require(flags_of.setdefault(setting, flags) == flags, f"{path} has other flags than the seeds before it")
        results[setting].append(result["measures"])
    return dict(sorted(results.items()))


def both_ways(value: Value) -> Value:
    return lambda measures: statistics.mean(map(value, measures["directions"].values()))


def quality_columns(system: str) -> dict[str, Column]:
    """Return the columns on BLEU, as the system decodes by default, and on what its latent carries."""

    def bleu(way: Any) -> float:
        return (system.startswith("length") and way["bleu"].get("refined")) or way["bleu"]["prior"]

    return {
        "BLEU →": Column(lambda m: bleu(m["directions"]["-".join(m["langs"])]), 1),
        "BLEU ←": Column(lambda m: bleu(m["directions"]["-".join(m["langs"][::-1])]), 1),
        "mean": Column(both_ways(bleu), 1),
        "posterior − prior": Column(both_ways(lambda way: way["bleu"]["posterior"] - way["bleu"]["prior"]), 1),
        "KL": Column(both_ways(lambda way: way["latent"]["kl_per_sentence"]), 1),
    }


def sharing_columns(_system: str) -> dict[str, Column]:
    def cca(view: str, name: str) -> Column:
        return Column(lambda m: m["sharing"][view]["cca"][name], 2)

    def accuracy(view: str) -> Column:
        return Column(lambda m: 100 * m["sharing"][view]["language_accuracy"]["linear"], 0)

    return {
        "CCA of samples": cca("samples", "score"),
        "of means": cca("means", "score"),
        "of untrained means": cca("means", "untrained"),
        "language named from samples, %": accuracy("samples"),
        "from means": accuracy("means"),
        "from the shared means": accuracy("shared_means"),
        "sensitivity, target / source": Column(both_ways(lambda way: way["sensitivity"]["inferred"]["ratio"]), 2),
    }


def curve_column(updates: str) -> Column:
    """Return the column of the BLEU on `valid` after so many updates."""
    return Column(lambda measures: measures["curve"][updates], 1)


def systems_table(results: Results, columns: Callable[[str], dict[str, Column]] = quality_columns) -> str:
    rows = []
    for (data, updates, system), runs in results.items():
        if any(cells := [column.cell(runs) for column in columns(system).values()]):
            rows.append([data, str(updates), system, str(len(runs)), f"{runs[0]['parameters'] / 1e6:.2f}M", *cells])
    return markdown(["data", "updates", "system", "seeds", "parameters", *columns("")], rows)


def rival_pairs(results: Results) -> Iterator[tuple[Setting, str, list[Measures], list[Measures]]]:
    """Yield each setting with each rival that ran on the same data for as many updates, and the runs of both."""
    for (data, updates, system), runs in results.items():
        family, _, kind = system.partition("_")
        for rival in (f"{family}_{name}" for name in RIVALS.get(kind, [])):
            if rival_runs := results.get(Setting(data, updates, rival)):
                yield Setting(data, updates, system), rival, runs, rival_runs


def gains_table(results: Results) -> str:
    rows = []
    for (data, updates, system), rival, runs, rival_runs in rival_pairs(results):
        mean_bleu = quality_columns(system)["mean"].value
        gain = Gain.of([*map(mean_bleu, runs)], [*map(mean_bleu, rival_runs)])
        rows.append([data, str(updates), system, rival, *gain.cells(), gain.verdict])
    return markdown(["data", "updates", "system", "against", "mean BLEU gained", "95% interval", "a gain"], rows)


def trials_table(folder: Path, columns: Callable[[str], dict[str, Column]] = quality_columns) -> str:
    """Tabulate the tuning trials, which are measured on `valid`."""
    rows = []
    for path in sorted(folder.glob(f"*/{TRIALS_FOLDER}/*.json")):
        trial = read_record(path).result
        cells = (column.cell([trial["measures"]]) for column in columns(trial["system"]).values())
        rows.append([path.parents[1].name, str(trial["updates"]), f"`{trial['flags']}`", *cells])
    return markdown(["data", "updates", "--arch", *columns("")], rows)


def adequacy_columns(sentences: str) -> dict[str, Column]:
    """Return a column for each score of a group of sentences, as the mean of both directions."""

    def column(name: str) -> Column:
        return Column(both_ways(lambda way: way[sentences][name]), 2)

    return {label: column(name) for name, label in ADEQUACY_LABELS.items()}


def adequacy_table(results: Results) -> str:
    return systems_table(results, lambda _system: adequacy_columns("all"))


def adequacy_gains(results: Results) -> Iterator[tuple[Setting, str, str, list[Gain]]]:
    """Yield a setting, a rival, a group of sentences, and the setting's scores on those less the rival's."""
    for setting, rival, runs, rival_runs in rival_pairs(results):
        for sentences in "all", *THIRDS:
            values = [column.value for column in adequacy_columns(sentences).values()]
            gains = [Gain.of([*map(value, runs)], [*map(value, rival_runs)]) for value in values]
            yield setting, rival, sentences, gains


def adequacy_gains_table(results: Results) -> str:
    rows = [
        [setting.data, str(setting.updates), setting.system, rival, sentences, *map(str, gains)]
        for setting, rival, sentences, gains in adequacy_gains(results)
    ]
    return markdown(["data", "updates", "system", "against", "sentences", *ADEQUACY_LABELS.values()], rows)
