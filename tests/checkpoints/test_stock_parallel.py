"""fairseq's own non-autoregressive models, in our own commands."""

import importlib.util
import json
import sys
from functools import cache

import fairseq
import pytest

from laddernmt_fairseq import Translator
from laddernmt_fairseq.cli import main
from tests.support.commands import best, plugin, run
from tests.support.files import lines_of

NOISE = dict(
    cmlm_transformer="random_mask", nonautoregressive_transformer="full_mask", levenshtein_transformer="random_delete"
)
# Without these, fairseq leaves words masked, or refines what was never trained to be refined.
OUR_DEFAULTS = dict(
    cmlm_transformer=["--iter-decode-force-max-iter"], nonautoregressive_transformer=["--iter-decode-max-iter=0"]
)


@pytest.fixture(scope="module")
def trained(data, tmp_path_factory):
    @cache
    def checkpoint(arch):
        if arch == "levenshtein_transformer" and not importlib.util.find_spec("fairseq.libnat"):
            pytest.skip("fairseq trains it only with its compiled libnat")
        folder, sizes = tmp_path_factory.mktemp(arch), dict(embed_dim=32, ffn_embed_dim=32, attention_heads=2, layers=1)
        flags = [f"--{end}coder-{name.replace('_', '-')}={n}" for end in ("en", "de") for name, n in sizes.items()]
        flags += [f"--arch={arch}", f"--noise={NOISE[arch]}", "--criterion=nat_loss", "--dropout=0", "--optimizer=muon"]
        flags += ["--lr=1e-2", "--max-update=80", "--max-tokens=256", "--no-epoch-checkpoints", "--disable-validation"]
        plugin("fairseq-train", data, *flags, "--save-dir", folder, task="translation_lev")
        return folder / "checkpoint_last.pt"

    return checkpoint


@pytest.mark.parametrize(
    ("arch", "flags"),
    [
        *((arch, []) for arch in NOISE),
        ("cmlm_transformer", ["--iter-decode-max-iter=2", "--iter-decode-with-beam=3"]),
    ],
)
def test_it_translates_as_in_fairseq_generate(corpus, data, trained, tmp_path, monkeypatch, arch, flags):
    stock = ["--task=translation_lev", "--cpu", "--num-workers=0", "--required-batch-size-multiple=1", *flags]
    stock += OUR_DEFAULTS.get(arch, [])
    output = run("fairseq-generate", data, "--user-dir=laddernmt_fairseq", "--path", trained(arch), *stock).stdout
    # Decoding needs none of fairseq's compiled parts.
    monkeypatch.delattr(fairseq, "libnat", raising=False)
    monkeypatch.setitem(sys.modules, "fairseq.libnat", None)
    main(["translate", str(trained(arch)), "-s=en", *flags, f"--input={corpus}/test.en", f"--output={tmp_path}/out"])
    assert lines_of(tmp_path / "out") == best(output) and len(set(best(output))) > 10


def test_it_is_timed_beside_ours(in_process, corpus, trained, trained_run, capsys):
    models = [trained("cmlm_transformer"), trained("nonautoregressive_transformer"), trained_run]
    flags = ["--parts=models", "--sentences=1", "--repeats=1", "--threads=1", "--json", f"--ref={corpus}/test.de"]
    flags += ["--iter-decode-max-iter", "0", "3"]
    main(["benchmark", *(f"--model={path}" for path in models), "-s=en", f"--input={corpus}/test.en", *flags])
    *theirs, ours = json.loads(capsys.readouterr().out)["models_batched"]["systems"]
    assert [row["name"].partition(": torch, ")[2] for row in theirs] == [f"{n} refinements" for n in (0, 3, 0)]
    assert theirs[0]["bleu"] != theirs[1]["bleu"] and all(0 < row["bleu"] <= ours["bleu"] for row in theirs)


def test_what_it_cannot_do_is_refused(data, trained, tmp_path, refused):
    cmlm, levenshtein = trained("cmlm_transformer"), trained("levenshtein_transformer")
    assert Translator.load(cmlm).source_languages == ("en",)
    assert "takes only --iter-decode-max-iter and" in refused("translate", cmlm, "-s=en", "--beam=2")
    assert "predicts a length" in refused("translate", levenshtein, "-s=en", "--iter-decode-with-beam=2")
    for model in cmlm, levenshtein:
        assert "which does not export" in refused("export", model, "--out", tmp_path / "model")
    assert "builds only" in refused("distill", data, "--teacher", cmlm, "--out", tmp_path / "distilled")
