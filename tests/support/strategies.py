"""Awkward text for the tests of any input. The examples are the same each time; FUZZ=N tries N new ones."""

import os
import tempfile
from pathlib import Path

from hypothesis import HealthCheck, settings
from hypothesis import strategies as st

from laddernmt_fairseq.subwords.symbols import CONTROL_SYMBOLS

FUZZ = int(os.environ.get("FUZZ", 0))
tried = settings(
    max_examples=FUZZ or 100,
    derandomize=not FUZZ,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
SCRATCH = tempfile.TemporaryDirectory()

AWKWARD = [
    *"abü1 .,-'\"@#_&<>￭你。，”🐕\u0301\u200d\u00ad\ufeff\t\r\x85\u2028",
    "@@ ",
    "</w>",
    "one ",
    *CONTROL_SYMBOLS,
]
characters = st.characters(codec="utf-8", exclude_characters="\n\0")
lines = st.lists(st.sampled_from(AWKWARD) | characters, max_size=20).map("".join)


def saved(content, name="file"):
    path = Path(SCRATCH.name, name)
    path.write_bytes(content)
    return path
