"""The length penalty reaches every beam search."""

import json

import pytest

from laddernmt_fairseq import Translator
from laddernmt_fairseq.cli import main
from laddernmt_fairseq.corpus.binary import read_lines_of
from tests.support.commands import run
from tests.support.files import lines_of, write_lines
from tests.support.toy import TOY_FLAGS

LANGS = ["en", "de"]


@pytest.fixture(scope="module")
def unsure(data, made_once):
    """A Transformer that does not know yet where to stop."""
    flags = [*TOY_FLAGS, "--arch=dual_transformer_tiny", "--max-update=40"]
    return made_once("unsure", lambda out: main(["train", str(data), *flags, "--out", str(out)]))


@pytest.fixture(scope="module")
def unsure_export(unsure, made_once):
    return made_once("unsure.model", lambda out: main(["export", str(unsure), "--out", str(out)]))


def test_more_gives_longer_translations(corpus, unsure, unsure_export):
    lines = lines_of(corpus / "test.en")
    for model in unsure, unsure_export:
        short, long = (Translator.load(model).translate(lines, "en", lenpen=lenpen) for lenpen in (0, 3))
        assert len(" ".join(short).split()) < len(" ".join(long).split())
    done = run("laddernmt", "translate", unsure_export, "-s=en", "--input", corpus / "test.en", "--lenpen=3")
    assert done.stdout.splitlines() == long


def test_distill_uses_it_and_resumes_with_no_other(short, unsure, tmp_path, refused):
    def subwords(lenpen):
        out = tmp_path / str(lenpen)
        main(["distill", str(short), f"--teacher={unsure}", f"--out={out}", f"--lenpen={lenpen}", "--device=cpu"])
        return sum(map(len, read_lines_of(out, "distilled", LANGS, "de")))

    assert subwords(0) < subwords(3)
    assert "other work" in refused("distill", short, f"--teacher={unsure}", "--out", tmp_path / "3")


def test_the_benchmark_gives_it_to_each_peer(in_process, corpus, unsure, unsure_export, tmp_path, capsys):
    text = write_lines(tmp_path / "text", lines_of(corpus / "test.en")[:20])

    def subwords(lenpen):
        flags = ["--parts=models", "--sentences=1", "--repeats=1", "--threads=1", "--json", f"--lenpen={lenpen}"]
        main(["benchmark", f"--model={unsure}", f"--model={unsure_export}", "-s=en", f"--input={text}", *flags])
        rows = json.loads(capsys.readouterr().out)["models_batched"]["systems"]
        return [row["output_subwords"] for row in rows if "greedy" not in row["name"]]

    assert [short < long for short, long in zip(subwords(0), subwords(3), strict=True)] == [True] * 3


@pytest.mark.parametrize(
    ("flags", "message"),
    [(["--teacher=hf:any", "--lenpen=2"], "a public teacher"), (["--teacher=any", "--lenpen=nan"], "between 0 and 5")],
)
def test_distill_refuses_what_it_cannot_honour(short, tmp_path, refused, flags, message):
    assert message in refused("distill", short, "--out", tmp_path / "kd", *flags)
