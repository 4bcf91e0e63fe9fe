"""The tables on the recipes, on converted models and on base size."""

from pathlib import Path
from statistics import mean, median
from typing import Any

from laddernmt_fairseq.benchmark.report import number
from results.records import read_record
from results.seeds import markdown, mean_and_spread

from .registry import origin, table

WAYS = "en-de", "de-en"
# The systems of convert.json.
CONVERTED = {
    "teacher": "t5-small in CTranslate2, greedy, shortlist",
    "ten_minutes": "its student after 10 minutes",
    "english_only": "its student after 100 minutes",
    "with_german": "the same, with German text",
}


def median_and_range(times: list[float]) -> str:
    return f"{median(times):.3g} ({min(times):.3g} to {max(times):.3g})"


@table
def public_teacher(records: Path) -> str:
    path = records / "public_teacher.json"
    result, rows = read_record(path).result, []
    labels = {
        "teacher": ["t5-small, greedy", "CTranslate2, int8"],
        "student": ["the student", "native, with the search"],
        "control": ["the same on the raw data", "native, with the search"],
    }
    for name, label in labels.items():
        system = result["systems"][name]
        times = (median_and_range(system[kind]) for kind in ("single_ms", "batched_ms"))
        rows.append([*label, f"{system['bleu']:.1f}", f"{system['chrf']:.1f}", *times])
    gain = result["systems"]["student"]["bleu"] - result["systems"]["control"]["bleu"]
    return (
        markdown(["model", "engine", "BLEU", "chrF", "ms a sentence, batch 1", "batched"], rows)
        + f"\nDistillation gains {gain:.1f} BLEU, with p = {result['p_values']['bleu']:.3f} in a paired bootstrap.\n"
        + origin([path])
    )


@table
def converted(records: Path) -> str:
    def quality(label: str, system: dict[str, Any]) -> list[str]:
        work = [f"{system['pairs']:,}", f"{system['training']['updates']:,}"] if "pairs" in system else ["", ""]
        return [label, *work, f"{system['bleu']:.1f}", f"{system['chrf']:.1f}"]

    path, rows = records / "convert.json", []
    systems = read_record(path).result["systems"]
    for name, label in CONVERTED.items():
        times = (median_and_range(systems[name][kind]) for kind in ("single_ms", "batched_ms"))
        rows.append([*quality(label, systems[name]), f"{systems[name]['mb']:.0f}", *times])
    head = ["model", "pairs", "updates", "BLEU", "chrF", "MB", "ms a sentence, batch 1", "batched"]
    return markdown(head, rows) + origin([path])


@table
def own_teacher(records: Path) -> str:
    path = records / "multi30k" / "own_teacher.json"
    started = read_record(path).result
    systems = {"from its teacher": started, "from nothing": started["baseline"]}
    rows = [[label, f"{system['bleu']:.1f}", f"{system['chrf']:.1f}"] for label, system in systems.items()]
    rows.append(["p, in a paired bootstrap", *(f"{started['p_values'][name]:.3f}" for name in ("bleu", "chrf"))])
    return markdown(["student", "BLEU", "chrF"], rows) + origin([path])


@table
def length_head(records: Path) -> str:
    path = records / "length_head.json"
    result = read_record(path).result
    sizes = {"base, random weights, news": result["systems"], "tiny, captions": result["models_single"]["systems"]}
    rows = [[size, times(onnx), times(ours), f"{ours['speed_up']:.1f}×"] for size, (onnx, ours) in sizes.items()]
    return markdown(["`ladder_lanmt`, ms at batch 1", "ONNX", "native", "speed-up"], rows) + origin([path])


@table
def gpu_memory(records: Path) -> str:
    rows = []
    for arch, found in read_record(records / "gpu_memory.json").result["archs"].items():
        sizes = found["weights_gb"], found["batch_gb"], found["weights_gb"] + found["batch_gb"]
        rows.append([f"`{arch}`", f"{found['parameters'] / 1e6:.0f}M", *(f"{size:.0f}" for size in sizes)])
    return markdown(["--arch", "parameters", "GB for the weights", "for the batch", "together"], rows)


def results_in(folder: Path) -> list[Any]:
    return [read_record(path).result for path in sorted(folder.glob("*.json"))]


def both_ways(bleu: dict[str, float]) -> list[str]:
    return [f"{bleu[way]:.1f}" for way in WAYS]


def times(row: dict[str, Any]) -> str:
    return "{} ({} to {})".format(*(number(row[f"{kind}_ms"]) for kind in ("median", "min", "max")))


@table
def teacher_trials(records: Path) -> str:
    paths, rows = list(records.glob("multi30k/teachers/*.json")), []
    for record in map(read_record, paths):
        training, lenpen = record.result["training"], record.command.rpartition("--lenpen ")[2]
        settings = [str(training["updates"]), *record.result["flags"]["--dropout"], f"{training['minutes']:.0f}"]
        rows.append([*settings, lenpen, *both_ways(record.result["bleu"])])
    return markdown(["updates", "dropout", "minutes", "`--lenpen`", "En→De", "De→En"], sorted(rows)) + origin(paths)


@table
def student_trials(records: Path) -> str:
    paths, rows = sorted(records.glob("multi30k/students/*.json")), []
    for record in map(read_record, paths):
        result, flags = record.result, record.command.partition("--arch ")[2].partition(" >&2")[0]
        label = f"`{flags}`" + ", with the references as `--lm-text`" * ("--lm-text" in record.command)
        means = (f"{mean(result[name].values()):.1f}" for name in ("bleu", "greedy_bleu"))
        rows.append([label, f"{result['training']['minutes']:.1f}", *both_ways(result["bleu"]), *means])
    return markdown(["--arch", "minutes", "En→De", "De→En", "mean", "mean, greedy"], rows) + origin(paths)


@table
def recipe(records: Path) -> str:
    paths = [records / "multi30k" / f"recipe-{way}.json" for way in WAYS]
    rows = []
    for way, path in zip(("En→De", "De→En"), paths, strict=True):
        student = read_record(path).result
        teacher = student["baseline"]
        scores = (f"{system[name]:.1f}" for name in ("bleu", "chrf") for system in (teacher, student))
        rows.append([way, *scores, f"{student['bleu'] - teacher['bleu']:+.2f}", f"{student['p_values']['bleu']:.3f}"])
    head = ["", "teacher's BLEU", "student's", "teacher's chrF", "student's", "student − teacher, BLEU", "p"]
    return markdown(head, rows) + origin(paths)


@table
def ten_minutes(records: Path) -> str:
    folder = records / "multi30k" / "ten_minutes"
    runs = results_in(folder)
    updates = ", ".join(f"{run['training']['updates']:,}" for run in runs)
    rows = [
        [label, str(len(runs)), updates, *(mean_and_spread([run[name][way] for run in runs], 1) for way in WAYS)]
        for label, name in (("with the search", "bleu"), ("greedy, with `--no-lm`", "greedy_bleu"))
    ]
    return markdown(["", "seeds", "updates", "En→De", "De→En"], rows) + origin(folder.glob("*.json"))


@table
def headline_news(records: Path) -> str:
    systems, rows = read_record(records / "convert.json").result["systems"], []
    for name, label in CONVERTED.items():
        times = (number(median(systems[name][kind])) for kind in ("single_ms", "batched_ms"))
        rows.append([label, f"{systems[name]['bleu']:.1f}", f"{systems[name]['mb']:.0f}", *times])
    return markdown(["News (newstest2014)", "BLEU En→De", "MB", "ms a sentence, batch 1", "batched"], rows)


@table
def base_speed(records: Path) -> str:
    path = records / "base_speed.json"
    result = read_record(path).result
    rows = [
        [single["name"], *(cell for row in (single, batched) for cell in (times(row), f"{row['speed_up']:.1f}×"))]
        for single, batched in zip(
            result["fastest_single"]["systems"], result["fastest_batched"]["systems"], strict=True
        )
    ]
    return markdown(["system", "batch 1", "speed-up", "batched", "speed-up"], rows) + origin([path])
