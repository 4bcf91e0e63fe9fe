"""The tables on how ordinary text comes through."""

from pathlib import Path

from results.records import read_record
from results.seeds import markdown

from .registry import origin, table

RECORD = "ordinary_text.json"
# Each row's label, its part of the record, and its figure. A part with {mode} was also measured with the model alone.
TEXT_ROWS = [
    ("BLEU on Multi30k's `test`", "BLEU from {source}, {mode}", "plain"),
    ("BLEU of five sentences a line, translated apart", "BLEU from {source}, {mode}", "five_apart"),
    ("the same, translated as one line", "BLEU from {source}, {mode}", "five_on_a_line"),
    ("BLEU ignoring case", "BLEU from {source}, {mode}", "case_blind_plain"),
    ("the same, from text in capitals", "BLEU from {source}, {mode}", "case_blind_capitals"),
    ("the same, from Title Case", "BLEU from {source}, {mode}", "case_blind_title"),
    ("BLEU of the quarter with the highest scores", "BLEU from {source}, by score", "highest"),
    ("BLEU of the quarter with the lowest", "BLEU from {source}, by score", "lowest"),
    ("% of `test` with a warning", "% of test lines with a warning, from {source}", "right_language"),
    ("the same, given the wrong language", "% of test lines with a warning, from {source}", "other_side"),
    ("% of newstest2014 with a warning", "% of news lines with a warning, from {source}", "right_language"),
    ("the same, given the wrong language", "% of news lines with a warning, from {source}", "other_side"),
    ("runs of digits in newstest2014", "numbers from {source}, {mode}", "runs_of_digits"),
    ("those that are lost", "numbers from {source}, {mode}", "lost"),
    ("runs of digits that are added", "numbers from {source}, {mode}", "added"),
    ("numbers with separators that the reference has too", "separators from {source}", "in_the_reference"),
    ("those that we write as the reference does", "separators from {source}", "written_alike"),
    ("matches of five glossaries of 100 nouns in `test`", "glossaries from {source}", "matches"),
    ("those whose translation is missing", "glossaries from {source}", "missing"),
    ("the same, without the glossary", "glossaries from {source}", "missing_without_glossary"),
    ("the glossaries' gain in chrF", "glossaries from {source}", "chrF_gain"),
]


def figure(value: float) -> str:
    return f"{value:,}" if isinstance(value, int) else f"{value:.1f}"


@table
def ordinary_text(records: Path) -> str:
    result = read_record(records / RECORD).result

    def cell(part: str, name: str, mode: str) -> str:
        return "; ".join(figure(result[part.format(source=source, mode=mode)][name]) for source in ("en", "de"))

    rows = [
        [label, cell(part, name, "default"), cell(part, name, "unaltered") if "{mode}" in part else ""]
        for label, part, name in TEXT_ROWS
    ]
    return markdown(["", "default", "alone"], rows) + origin([records / RECORD])


@table
def placing(records: Path) -> str:
    rows = []
    for part, figures in read_record(records / RECORD).result.items():
        if "spans placed" in part:
            rows.append([part, figure(figures["ours"]), figure(figures["by_relative_position"])])
        elif part.endswith("from en") and "inner_tags" in figures:
            label = f"chrF within {figures['inner_tags']} tags, {part.removesuffix(' from en')}"
            rows.append([label, figure(figures["chrF_within_them"]), figure(figures["by_relative_position"])])
    return markdown(["En→De", "our placing", "by relative position"], rows)
