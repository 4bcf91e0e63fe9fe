"""The manual: its tutorials run, its links lead somewhere, and its changelog names this version."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from laddernmt_fairseq import __version__
from laddernmt_fairseq.cli import main
from laddernmt_fairseq.corpus.synthetic import write_corpus
from tests.support.paths import ROOT
from tests.support.toy import SMALL_FLAGS

PAGES = [
    *ROOT.glob("*.md"),
    *(page for top in ("docs", "research", "laddernmt_fairseq") for page in (ROOT / top).rglob("*.md")),
]
CODE = re.compile(r"^```(\w*)\n(.*?)^```", re.DOTALL | re.MULTILINE)
SMALL = " ".join([*SMALL_FLAGS, "--max-update=30 --distributed-world-size=1"])
# The tutorials' commands, with a small model. `demo` has its own test, so here it only leaves its folders.
AT_SMALL_SIZE = f"""
fairseq-train() {{ command fairseq-train "$@" {SMALL} --cpu --num-workers=0; }}
laddernmt() {{
  case $1 in
    demo) command laddernmt train demo/data --arch ladder_fullynat_tiny --out demo/run {SMALL} ;;
    train) command laddernmt "$@" {SMALL} ;;
    *) command laddernmt "$@" ;;
  esac
}}
"""


@pytest.mark.parametrize(
    ("tutorial", "printed", "written"),
    [
        ("first-translator.md", ["<b>", "['", "BLEU"], "page.de.html"),
        ("first-experiment.md", ["Generate test", "Paired bootstrap"], "report/report.html"),
    ],
)
def test_a_tutorials_commands_run(tmp_path, tutorial, printed, written):
    texts = write_corpus(tmp_path / "demo" / "corpus", dict(train=600, valid=30, test=30))
    main(
        [
            "prepare",
            "-s=en",
            "-t=de",
            *(f"--{name}={path}" for name, path in texts.items()),
            f"--out={tmp_path}/demo/data",
        ]
    )
    blocks = CODE.findall((ROOT / "docs" / tutorial).read_text())
    script = "".join(code if kind == "sh" else f"python - <<'END'\n{code}END\n" for kind, code in blocks)
    env = os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    command = ["bash", "-eo", "pipefail", "-c", AT_SMALL_SIZE + script]
    done = subprocess.run(command, env=env, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-2000:]
    assert [text for text in printed if text not in done.stdout] == [] and (tmp_path / written).stat().st_size


def anchors(page):
    headings = re.findall(r"^#+ (.*)", CODE.sub("", page.read_text()), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_each_link_leads_to_a_file_and_its_heading():
    broken = []
    for page in PAGES:
        prose = re.sub(r"`[^`\n]*`", "", CODE.sub("", page.read_text()))
        for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
            target = page.parent / file if file else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.relative_to(ROOT)}: {file}#{anchor}")
    assert len(PAGES) > 20 and not broken


def test_the_changelog_starts_with_this_version():
    assert re.findall(r"^## (\S+)", (ROOT / "CHANGELOG.md").read_text(), re.MULTILINE)[0] == __version__
