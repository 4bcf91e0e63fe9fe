"""Records: each holds a measured result, with what is needed to measure it again."""

import json
import shutil
import subprocess
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from laddernmt_fairseq.base import machine
from laddernmt_fairseq.base.errors import UserError, require
from laddernmt_fairseq.files import atomic

VERSION = 1
DECIMALS = 4
_CHECKOUT = Path(__file__).resolve().parents[2]


@dataclass(frozen=True)
class Record:
    command: str
    commit: str | None  # It ends in -dirty if files had changed, and is None outside a checkout.
    processor: str
    seed: int | None
    result: Any
    version: int = VERSION


def current_commit() -> str | None:
    """Return the commit of the checkout that this package runs from."""
    if not ((_CHECKOUT / ".git").exists() and shutil.which("git")):
        return None
    describe = ["git", "describe", "--always", "--dirty", "--exclude=*"]
    return subprocess.run(describe, cwd=_CHECKOUT, capture_output=True, text=True).stdout.strip() or None


def write_record(path: Path, command: str, commit: str | None, seed: int | None, result: Any) -> None:
    """Store a result from this machine. `commit` is the `current_commit` from before the command ran."""
    rounded = json.loads(json.dumps(result), parse_float=lambda number: round(float(number), DECIMALS))
    fields = asdict(Record(command, commit, machine.processor_name(), seed, rounded))
    lines = ",\n".join(f' "{name}": {json.dumps(value, ensure_ascii=False)}' for name, value in fields.items())
    path.parent.mkdir(parents=True, exist_ok=True)
    with atomic.new_file(path) as scratch:
        scratch.write_text(f"{{\n{lines}\n}}\n", encoding="utf-8")


def read_record(path: Path) -> Record:
    try:
        record = Record(**json.loads(path.read_bytes()))
    except (OSError, ValueError, TypeError) as error:
        raise UserError(f"cannot read the record {path}: {error}") from error
    require(record.version == VERSION, f"{path} is a record of version {record.version}, and not {VERSION}")
    return record
