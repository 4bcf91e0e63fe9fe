"""The docs' tables on the study."""

from collections.abc import Callable
from pathlib import Path

import verdicts
from table_registry import origin, table

from laddernmt_fairseq.analysis import study
from laddernmt_fairseq.evaluation.records import read_record
from laddernmt_fairseq.evaluation.tables import markdown

PARALLEL, CAPSULES = ("length_", "ctc_"), ("capsule_", "warm_")


def results_of(records: Path, families: tuple[str, ...]) -> study.Results:
    results = study.read_results(records / "study")
    return {setting: runs for setting, runs in results.items() if setting.system.startswith(families)}


def origin_of(records: Path, families: tuple[str, ...]) -> str:
    return origin(path for path in records.glob("study/*/*.json") if path.name.startswith(families))


def size_columns(runs: list[study.Measures]) -> list[str]:
    return [str(len(runs)), f"{runs[0]['parameters'] / 1e6:.2f}M"]


def cells(columns: Callable[[str], dict[str, study.Column]], system: str, runs: list[study.Measures]) -> list[str]:
    return [column.cell(runs) for column in columns(system).values()]


@table
def study_verdicts(records: Path) -> str:
    return verdicts.claims_table(verdicts.LADDER_CLAIMS, results_of(records, PARALLEL))


@table
def speed_verdicts(records: Path) -> str:
    paths = records / "multi30k" / "speed-of-the-study.json", records / "capsule_cost.json"
    parallel, capsules = (read_record(path).result for path in paths)
    return verdicts.speed_claims_table(parallel["models_single"]["systems"] + capsules["systems"]) + origin(paths)


@table
def study_quality(records: Path) -> str:
    rows = [
        [system, *size_columns(runs), *cells(study.quality_columns, system, runs)]
        for (_, _, system), runs in results_of(records, PARALLEL).items()
    ]
    return markdown(["system", "seeds", "parameters", *study.quality_columns("")], rows) + origin_of(records, PARALLEL)


@table
def study_sharing(records: Path) -> str:
    rows = [
        [system, *cells(study.sharing_columns, system, runs)]
        for (_, _, system), runs in results_of(records, PARALLEL).items()
    ]
    return markdown(["system", *study.sharing_columns("")], rows)


@table
def study_trials(records: Path) -> str:
    paths, rows = sorted(records.glob(f"study/*/{study.TRIALS_FOLDER}/*.json")), []
    for trial in (read_record(path).result for path in paths):
        columns = study.quality_columns(trial["system"])
        rows.append([f"`{trial['flags']}`", *(columns[name].cell([trial["measures"]]) for name in ("mean", "KL"))])
    return markdown(["--arch", "BLEU", "KL"], rows) + origin(paths)
