"""The docs' tables on the study."""

import re
from collections.abc import Callable
from pathlib import Path

from results import comparisons
from results.records import read_record
from results.seeds import markdown

from . import verdicts
from .recipe_tables import times
from .registry import origin, table

# Each group of runs is a pattern for DATA/SYSTEM-UPDATES.
PARALLEL = r"multi30k/(length|ctc|dag)_\w+-1000"
LONGER = r"multi30k/length_\w+-4000"
OTHER_CORPORA = r"tatoeba.*"
CAPSULES = r"multi30k/(capsule|warm)_.*"
# The runs of compare_heads.py.
HEADS = dict(transformer="Transformer", cmlm="CMLM", ctc="CTC", length="length head, 3 refinements", dag="DAG head")


def results_of(records: Path, group: str) -> comparisons.Results:
    results = comparisons.read_results(records / "study")
    return {
        run: seeds for run, seeds in results.items() if re.fullmatch(group, f"{run.data}/{run.system}-{run.updates}")
    }


def origin_of(records: Path, group: str) -> str:
    paths = records.glob("study/*/*.json")
    return origin(path for path in paths if re.fullmatch(rf"{group}-\d+", f"{path.parent.name}/{path.stem}"))


def size_columns(runs: list[comparisons.Measures]) -> list[str]:
    return [str(len(runs)), f"{runs[0]['parameters'] / 1e6:.2f}M"]


def cells(
    columns: Callable[[str], dict[str, comparisons.Column]], system: str, runs: list[comparisons.Measures]
) -> list[str]:
    return [column.cell(runs) for column in columns(system).values()]


@table
def study_verdicts(records: Path) -> str:
    return verdicts.claims_table(verdicts.LADDER_CLAIMS, comparisons.read_results(records / "study"))


@table
def capsule_verdicts(records: Path) -> str:
    return verdicts.claims_table(verdicts.CAPSULE_CLAIMS, comparisons.read_results(records / "study"))


@table
def speed_verdicts(records: Path) -> str:
    paths = records / "multi30k" / "speed-of-the-study.json", records / "capsule_cost.json"
    parallel, capsules = (read_record(path).result for path in paths)
    return verdicts.speed_claims_table(parallel["models_single"]["systems"] + capsules["systems"]) + origin(paths)


@table
def study_quality(records: Path) -> str:
    rows = [
        [system, *size_columns(runs), *cells(comparisons.quality_columns, system, runs)]
        for (_, _, system), runs in results_of(records, PARALLEL).items()
    ]
    head = ["system", "seeds", "parameters", *comparisons.quality_columns("")]
    return markdown(head, rows) + origin_of(records, PARALLEL)


@table
def study_sharing(records: Path) -> str:
    rows = [
        [system, *cells(comparisons.sharing_columns, system, runs)]
        for (_, _, system), runs in results_of(records, PARALLEL).items()
    ]
    return markdown(["system", *comparisons.sharing_columns("")], rows)


@table
def study_curves(records: Path) -> str:
    columns = {updates: comparisons.curve_column(updates) for updates in ("1000", "2000", "3000", "4000")}
    columns |= {name: comparisons.quality_columns("length")[name] for name in ("mean", "posterior − prior")}
    rows = [
        [system, *(column.cell(runs) for column in columns.values())]
        for (_, _, system), runs in results_of(records, LONGER).items()
    ]
    return markdown(["system", *columns], rows) + origin_of(records, LONGER)


@table
def study_corpora(records: Path) -> str:
    results, mean_bleu = results_of(records, OTHER_CORPORA), comparisons.quality_columns("length")["mean"]
    rows = [
        [setting.data, *(mean_bleu.cell(side) for side in sides)]
        for setting, _, *sides in comparisons.rival_pairs(results)
    ]
    return markdown(["data", "ladder", "baseline"], rows) + origin_of(records, OTHER_CORPORA)


@table
def capsule_scores(records: Path) -> str:
    columns = comparisons.adequacy_columns("all")
    rows = [
        [system, *size_columns(runs), *(column.cell(runs) for column in columns.values())]
        for (_, _, system), runs in results_of(records, CAPSULES).items()
    ]
    return markdown(["system", "seeds", "parameters", *columns], rows) + origin_of(records, CAPSULES)


@table
def capsule_gains(records: Path) -> str:
    rows = [
        [setting.system, sentences, *map(str, gains)]
        for setting, rival, sentences, gains in comparisons.adequacy_gains(results_of(records, CAPSULES))
        if rival == "warm_plain"
    ]
    return markdown(["system", "sentences", *comparisons.ADEQUACY_LABELS.values()], rows)


@table
def five_models(records: Path) -> str:
    path = records / "multi30k" / "heads.json"
    result, rows = read_record(path).result, []
    for single, batched in zip(result["models_single"]["systems"], result["models_batched"]["systems"], strict=True):
        checkpoint, engine = batched["name"].split(": ")
        run = Path(checkpoint).parent.name
        label = HEADS[run.rstrip("0123456789")] + engine.removeprefix("torch").removeprefix("fairseq")
        size = f"{result['runs'][run]['parameters'] / 1e6:.2f}M", f"{result['runs'][run]['updates']:,}"
        rows.append([label, *size, f"{batched['bleu']:.1f}", times(single), times(batched)])
    trials = [[f"`{flags}`", f"{bleu:.1f}"] for flags, bleu in result["cmlm_trials"].items()]
    return (
        markdown(["model", "parameters", "updates", "BLEU", "batch 1", "batched"], rows)
        + "\n"
        + markdown(["CMLM's trials", "BLEU on `valid`"], trials)
        + origin([path])
    )


@table
def study_trials(records: Path) -> str:
    paths, rows = sorted(records.glob(f"study/*/{comparisons.TRIALS_FOLDER}/*.json")), []
    for trial in (read_record(path).result for path in paths):
        columns = comparisons.quality_columns(trial["system"])
        rows.append([f"`{trial['flags']}`", *(columns[name].cell([trial["measures"]]) for name in ("mean", "KL"))])
    return markdown(["--arch", "BLEU", "KL"], rows) + origin(paths)
