"""JSON lines: an object or a list on each line, as Hugging Face's `datasets` and pandas write them."""

import json
from collections import Counter
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path
from typing import Any

from ...base.errors import UserError, require
from ...files.columns import ColumnCheck, Wanted, find_columns
from ...files.lines import plain_lines


def read_pairs(
    path: Path, langs: list[str], encoding: str | None, skipped: Counter[str], wanted: Wanted = None
) -> Iterator[tuple[str, ...]]:
    """A record's fields are its columns. A nested one has a name such as `translation.en`."""
    check = ColumnCheck(path, langs)

    @lru_cache(256)
    def columns_of(names: tuple[str, ...]) -> list[int] | None:
        # A nested field may also go by its last name.
        last_names = [name.rpartition(".")[2] for name in names]
        by_name = find_columns(names, langs, wanted, path) if wanted and set(wanted) <= set(names) else None
        is_list = all(map(str.isdecimal, names)) and len(names) > 1
        return by_name or find_columns(last_names, langs, wanted, path) or ([0, 1] if is_list and not wanted else None)

    for number, line in enumerate(plain_lines(path, encoding), start=1):
        if not line.strip():
            continue
        fields = _parse(line, f"{path}, line {number}")
        names, values = tuple(fields), list(fields.values())
        if not (columns := columns_of(names)):
            skipped[f"records with only the fields {', '.join(names[:8])} (--columns picks two)"] += 1
            continue
        pair = tuple("" if values[column] is None else str(values[column]) for column in columns)
        check.add(pair, [f"the field '{names[column]}'" for column in columns])
        yield pair
    check.finish()


def _parse(line: str, place: str) -> dict[str, Any]:
    advice = "give one JSON object on each line"
    try:
        record = json.loads(line)
        require(isinstance(record, dict | list), f"{place}: {advice}")
        fields = dict(_flatten(record, ""))
    except (json.JSONDecodeError, RecursionError) as error:
        raise UserError(f"{place}: this is not JSON ({getattr(error, 'msg', 'too deep')}); {advice}") from None
    require(not (isinstance(record, list) and any(isinstance(x, dict | list) for x in record)), f"{place}: {advice}")
    return fields


def _flatten(value: Any, name: str) -> Iterator[tuple[str, Any]]:
    if not isinstance(value, dict | list):
        yield name, value
        return
    for key, inner in value.items() if isinstance(value, dict) else enumerate(value, start=1):
        yield from _flatten(inner, f"{name}.{key}" if name else str(key))
