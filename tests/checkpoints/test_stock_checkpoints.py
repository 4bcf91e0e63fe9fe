"""A `transformer` from stock fairseq-train, in our own commands."""

import json
import shutil

import pytest

from laddernmt_fairseq import Translator, UserError
from laddernmt_fairseq.cli import main
from tests.support.commands import best, plugin, run
from tests.support.files import lines_of, share_equal


@pytest.fixture(scope="module")
def stock(data, tmp_path_factory):
    """Its data has moved since. It goes against the data's order of languages, and has learned a little."""
    folder = tmp_path_factory.mktemp("stock")
    sizes = dict(embed_dim=32, ffn_embed_dim=32, attention_heads=2, layers=1)
    flags = [f"--{stack}-{name.replace('_', '-')}={n}" for stack in ("encoder", "decoder") for name, n in sizes.items()]
    flags += ["--arch=transformer", "--optimizer=adam", "--lr=1e-2", "--dropout=0", "--max-update=100", "--cpu"]
    flags += ["--max-tokens=192", "--num-workers=0", "--data-buffer-size=0", "--no-epoch-checkpoints"]
    moved = shutil.copytree(data, folder / "data")
    run("fairseq-train", moved, "-s=de", "-t=en", *flags, "--save-dir", folder / "checkpoints")
    shutil.rmtree(moved)
    return folder / "checkpoints"


def test_it_translates_as_in_fairseq_generate_and_so_does_its_export(corpus, data, stock, tmp_path):
    flags = ["--path", stock / "checkpoint_best.pt", "-s=de", "-t=en", "--required-batch-size-multiple=1"]
    expected = best(plugin("fairseq-generate", data, *flags, task="translation").stdout)
    files = [f"--input={corpus / 'test.de'}", f"--output={tmp_path / 'out'}"]
    main(["translate", str(stock), f"--data={data}", "-s=de", *files])
    assert lines_of(tmp_path / "out") == expected and len(set(expected)) > 10
    main(["export", str(stock / "checkpoint_best.pt"), f"--data={data}", f"--out={tmp_path / 'model'}"])
    exported = Translator.load(tmp_path / "model")
    assert share_equal(exported.translate(lines_of(corpus / "test.de"), "de"), expected) > 0.7
    assert "<b>" in exported.translate(["eins <b>zwei</b> 2005 drei"], "de", format="html")[0]
    assert exported.source_languages == ("de",)
    with pytest.raises(UserError, match="from de, not from 'en'"):
        exported.translate(["one"], "en")
    assert exported.results(["eins"], "de")[0].score is None


def test_it_is_timed_beside_ctranslate2(in_process, corpus, data, stock, capsys):
    flags = ["--parts=models", "--sentences=2", "--batched-sentences=2", "--repeats=1", "--threads=1", "--json"]
    main(["benchmark", f"--model={stock}", f"--data={data}", "-s=de", f"--input={corpus / 'test.de'}", *flags])
    names = json.dumps(json.loads(capsys.readouterr().out))
    assert "fairseq, beam 5" in names and "CTranslate2" in names


def test_without_its_data_it_is_refused_with_the_flag_to_give(stock, refused, tmp_path):
    for command in ["translate", "-s=de"], ["export", "--out", tmp_path]:
        assert "trained on as --data" in refused(*command, stock)
