"""Splitting a result into titled sections, and formatting those as a table."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

_RACES = {
    "batched": "Base size, random weights, batched",
    "fastest_single": "The fastest at base size, random weights, batch 1",
    "fastest_batched": "The fastest at base size, random weights, batched",
    "models_single": "Trained models, batch 1",
    "models_batched": "Trained models, batched",
}
UNITS = {"ms": "ms a sentence", "seconds": "seconds", "tokens_a_second": "tokens a second"}
# A row's key, its heading and its format.
_COLUMNS = [
    ("speed_up", "speed-up", "{:.2f}x"),
    ("bleu", "BLEU", "{:.1f}"),
    ("output_subwords", "subwords out", "{:.1f}"),
    ("candidates", "words a slot", "{:.1f}"),
    ("peak_mb", "peak MB", "{:.0f}"),
    ("settings", "settings", "{}"),
    ("ranks", "ranks", "{}"),
    ("update_tokens", "tokens an update", "{}"),
]


@dataclass(frozen=True)
class Section:
    title: str
    unit: str  # A key of `UNITS`.
    rows: list[dict[str, Any]]

    def figures(self, row: dict[str, Any]) -> list[float]:
        return [row[f"{kind}_{self.unit}"] for kind in ("median", "min", "max")]


def sections(result: dict[str, Any]) -> Iterator[Section]:
    if "systems" in result:
        title = f"Base size, random weights, {'beam 5' if 'training_step' in result else 'batch 1'}"
        yield _race(title, result)
    yield from (_race(title, result[key]) for key, title in _RACES.items() if key in result)
    if "start" in result:
        yield Section("Base size, random weights: from a new process to its first line", "seconds", result["start"])
    if "training" in result:
        yield Section("Training, in target tokens of both directions", "tokens_a_second", result["training"])


def _race(title: str, race: dict[str, Any]) -> Section:
    title += f": {race['sentences']} sentences of {race['text']}"
    if "mean_subwords" in race:
        title += f", {race['mean_subwords']:.1f} subwords in and {race['mean_reference_subwords']:.1f} out"
    return Section(title, "ms", race["systems"])


def headline(result: dict[str, Any]) -> str:
    where = result.get("gpu") or f"{result['threads']} threads on {result['processor']}"
    if "kernels" in result:
        where += f", with the native engine's {result['kernels']} kernels"
    return f"Raw text to raw text; {where}; the median and range of {result['repeats']} repeats."


def number(value: float) -> str:
    return f"{value:.{0 if value >= 100 else 1 if value >= 10 else 2}f}"


def table(result: dict[str, Any]) -> str:
    lines = [headline(result)]
    if "shortlist_words" in result:
        lines.append(f"A sentence's shortlist has {result['shortlist_words']:.0f} words on average.")
    for section in sections(result):
        lines += ["", section.title, *_aligned(section)]
    if step := result.get("training_step"):
        lines += [
            "",
            f"Memory of a training step, with {step['tokens']} tokens in sentences of {step['sentence_tokens']}:",
        ]
        lines += [f"{arch:<26}{gb:>6.2f} GB" for arch, gb in step["gb"].items()]
    return "\n".join(lines)


def _aligned(section: Section) -> list[str]:
    columns = [column for column in _COLUMNS if any(column[0] in row for row in section.rows)]
    cells = [["system", UNITS[section.unit], "range", *(heading for _, heading, _ in columns)]]
    for row in section.rows:
        median, low, high = map(number, section.figures(row))
        others = (form.format(row[key]) if key in row else "" for key, _, form in columns)
        cells.append([row["name"], median, f"{low} to {high}", *others])
    first, *widths = (max(map(len, column)) for column in zip(*cells, strict=True))
    return ["  ".join([name.ljust(first), *map(str.rjust, rest, widths)]) for name, *rest in cells]
