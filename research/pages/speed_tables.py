"""The tables on our speed against CTranslate2, on where the time goes, and on the server."""

from pathlib import Path
from statistics import mean
from typing import Any, NamedTuple

from laddernmt_fairseq.benchmark.report import number
from results.records import read_record
from results.seeds import markdown

from .quality_plot import Point
from .recipe_tables import WAYS, both_ways, times
from .registry import origin, table

ARROWS = dict(zip(WAYS, ("En→De", "De→En"), strict=True))
STUDENT, RIVAL = "our student", "the rival"
# The models of Multi30k, by a part of their paths.
MODELS = {"/teacher": "the teacher", ".rival": RIVAL, ".int8": STUDENT, "model": "our ten-minute model"}
HEADLINE = (
    "the teacher, beam 5",
    "the teacher, greedy, shortlist",
    f"{RIVAL}, greedy, shortlist",
    STUDENT,
    MODELS["model"],
)


class Raced(NamedTuple):
    """A trained model in one set-up, with its benchmark's rows for each direction."""

    label: str
    single: dict[str, dict[str, Any]]
    batched: dict[str, dict[str, Any]]

    @property
    def bleu(self) -> dict[str, float]:
        return {way: row["bleu"] for way, row in self.batched.items()}

    def ms(self, way: str) -> tuple[float, float]:
        return self.single[way]["median_ms"], self.batched[way]["median_ms"]


def raced_models(records: Path) -> dict[str, Raced]:
    raced: dict[str, Raced] = {}
    for way in WAYS:
        result = read_record(records / "multi30k" / f"speed-{way}.json").result
        for single, batched in zip(
            result["models_single"]["systems"], result["models_batched"]["systems"], strict=True
        ):
            path, engine = batched["name"].split(": ")
            label = next(name for part, name in MODELS.items() if part in path)
            if engine.startswith("CTranslate2"):
                label += engine.removeprefix("CTranslate2").removesuffix(", int8")
            each = raced.setdefault(label, Raced(label, {}, {}))
            each.single[way], each.batched[way] = single, batched
    return raced


def plotted_systems(records: Path) -> list[Point]:
    shown = map(raced_models(records).__getitem__, HEADLINE)
    return [
        Point(each.label, each.ms(WAYS[0])[0], mean(each.bleu.values()), each.label.startswith("our")) for each in shown
    ]


@table
def headline(records: Path) -> str:
    shown = map(raced_models(records).__getitem__, HEADLINE)
    rows = [[each.label, *both_ways(each.bleu), *map(number, each.ms(WAYS[0]))] for each in shown]
    return markdown(["Captions (Multi30k)", "BLEU En→De", "De→En", "ms a sentence, batch 1", "batched"], rows)


@table
def against_ctranslate2(records: Path) -> str:
    rows = [
        [each.label, *both_ways(each.bleu), times(each.single[WAYS[0]]), times(each.batched[WAYS[0]])]
        for each in raced_models(records).values()
    ]
    head = ["model", *ARROWS.values(), "En→De, batch 1", "batched"]
    return markdown(head, rows) + origin(records.glob("multi30k/speed-??-??.json"))


@table
def against_the_rival(records: Path) -> str:
    raced, rows = raced_models(records), []
    for way, arrow in ARROWS.items():
        scores = read_record(records / "multi30k" / f"rival-{way}.json").result
        rivals = [each.ms(way) for label, each in raced.items() if label.startswith(RIVAL)]
        ratios = [min(theirs) / ours for ours, *theirs in zip(raced[STUDENT].ms(way), *rivals, strict=True)]
        gains = [
            f"{scores[name] - scores['baseline'][name]:+.2f} (p = {scores['p_values'][name]:.3f})"
            for name in ("bleu", "chrf")
        ]
        rows.append([arrow, *gains, *(f"{ratio:.1f}×" for ratio in ratios)])
    return markdown(["", "gain in BLEU", "in chrF", "speed, batch 1", "batched"], rows)


@table
def where_time_goes(records: Path) -> str:
    paths = [records / "speed" / f"{name}.json" for name in ("ten_minutes", "converted")]
    columns = []
    for result in (read_record(path).result for path in paths):
        one, two = result["threads"]["1"], result["threads"]["2"]
        column = {part: f"{share:.0%}" for part, share in result["shares"].items()}
        column["the products' share of the int8 peak"] = (
            f"{result['product_gmacs'] / result['peak_gmacs']:.0%} of {result['peak_gmacs']:.0f} GMAC/s"
        )
        column["ms a line in `Translator`, one thread"] = number(one["ms"])
        column["its speed with two threads"] = f"{one['ms'] / two['ms']:.2f}×"
        column["seconds of `laddernmt translate`, one thread"] = number(one["command_seconds"])
        column["its speed with two threads, start included"] = f"{one['command_seconds'] / two['command_seconds']:.2f}×"
        columns.append(column)
    rows = [[label, *(column[label] for column in columns)] for label in columns[0]]
    large = read_record(records / "speed" / "large_job.json").result
    share = large["parent_seconds"] / (large["parent_seconds"] + large["children_seconds"])
    return (
        markdown(["", "the ten-minute model", "the converted model"], rows)
        + f"\nOn {large['lines']:,} lines of the mixed corpus, with the ten-minute model and `--threads 4`, "
        + f"the parent process of `laddernmt translate` takes {share:.0%} of the processor's time. "
        + "Its children do the rest in parallel.\n"
        + origin(paths)
    )


@table
def server_load(records: Path) -> str:
    paths, rows = sorted(records.glob("server/*.json")), []
    for record in map(read_record, paths):
        result, flags = record.result, record.command.partition("--clients")[2]
        figures = (
            f"{result['requests_a_second']:,}",
            str(result["median_ms"]),
            str(result["p99_ms"]),
            str(result["wrong"]),
        )
        rows.append([f"`--clients{flags}`", *figures, f"{result['server_mb_after_each_tenth'][-1]:.0f}"])
    return markdown(["", "requests a second", "median ms", "99% under", "wrong answers", "MB"], rows) + origin(paths)
