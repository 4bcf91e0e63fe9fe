"""Models with one direction, through the real commands. They go against the data's order, from de to en."""

import json
import shutil

import pytest

from laddernmt_fairseq import Translator, UserError
from laddernmt_fairseq.base.direction import Direction
from laddernmt_fairseq.cli import main
from laddernmt_fairseq.corpus.binary import read_lines_of
from laddernmt_fairseq.inference.teacher import load_teachers
from laddernmt_fairseq.serving.models import Models
from tests.support.commands import best, plugin
from tests.support.files import lines_of, share_equal
from tests.support.models import small_model
from tests.support.toy import SMALL_FLAGS, TOY_FLAGS, UNTIL_LEARNED

ONE_WAY = [*TOY_FLAGS, *UNTIL_LEARNED, "--max-update=200", "--one-way", "-s=de"]
CTC = ["--arch=ladder_fullynat_fast_tiny", *ONE_WAY, "--save-interval-updates=100"]
WRONG_WAY = "this model is one-way: it translates from de, not from 'en'"


def command(*words):
    main(list(map(str, words)))


def share_right(model, corpus):
    outputs = Translator.load(model).translate(lines_of(corpus / "test.de"), "de")
    return share_equal(outputs, lines_of(corpus / "test.en"))


@pytest.fixture(scope="module")
def ctc_run(data, made_once):
    return made_once("one_way_ctc", lambda out: command("train", data, *CTC, "--out", out))


@pytest.fixture(scope="module")
def transformer_run(data, made_once):
    flags = ["--arch=dual_transformer_tiny", *ONE_WAY]
    return made_once("one_way_transformer", lambda out: command("train", data, *flags, "--out", out))


@pytest.mark.parametrize("arch", ["ladder_fullynat", "ladder_lanmt", "vnmt_nat", "dual_transformer"])
def test_it_has_half_the_weights_and_a_ladder_has_no_latent(arch):
    one_way = small_model(arch, one_way=True, one_way_source="de")
    both = small_model(arch, **{"latent_dim": 0} if "ladder" in arch else {})
    shapes = {name: weights.shape for name, weights in both.state_dict().items() if "from_de" in name}
    assert {name: weights.shape for name, weights in one_way.state_dict().items()} == shapes
    assert 2 * sum(p.numel() for p in one_way.parameters()) == sum(p.numel() for p in both.parameters())


@pytest.mark.parametrize(
    ("arch", "options", "cause"),
    [("ladder_fullynat", {"latent_dim": 4}, "leave out --latent-dim"), ("dual_capsule_transformer", {}, "reverse")],
)
def test_what_needs_the_other_direction_is_refused(arch, options, cause):
    with pytest.raises(UserError, match=cause):
        small_model(arch, one_way=True, one_way_source="de", **options)


@pytest.mark.parametrize("engine", ["native", "onnx", "ctranslate2"])
def test_it_learns_and_its_export_knows_its_direction(request, corpus, tmp_path, capsys, engine):
    run = request.getfixturevalue("transformer_run" if engine == "ctranslate2" else "ctc_run")
    command("export", run, "--engine", engine, "--out", tmp_path)
    assert not list(tmp_path.glob("en-de*")) and not (tmp_path / "de.ngrams").exists()
    for model in run, tmp_path:
        assert share_right(model, corpus) > 0.8
        with pytest.raises(UserError, match=WRONG_WAY):
            Translator.load(model).translate(["one"], "en")
        capsys.readouterr()
        command("info", model, "--json")
        assert json.loads(capsys.readouterr().out)["directions"] == ["de-en"]
    (result,) = Translator.load(tmp_path).results(["eins zwei drei ja"], "de")
    assert result.text and result.score is None
    served = Models([tmp_path], threads=1)
    assert (served.targets("de"), served.targets("en")) == (["en"], [])


def test_it_resumes_averages_and_fine_tunes_in_its_own_direction_only(corpus, data, ctc_run, tmp_path, refused):
    run = shutil.copytree(ctc_run, tmp_path / "run")
    assert "--source-lang de" in refused("train", data, *CTC, "-s=en", "--out", run)
    command("train", data, *CTC, "--max-update=202", "--out", run)
    log = (run / "train.log").read_text()
    assert "@ 200 updates)" in log and "bleu_de_en" in log and "en_de" not in log
    command("average", run, "--last=2")
    assert share_right(run / "checkpoint_average.pt", corpus) > 0.8
    tuning = [CTC[0], "--cpu", "--distributed-world-size=1", "--max-update=1", "--finetune-from-model", run]
    command("train", data, *tuning, "--out", tmp_path / "tuned")
    assert Translator.load(tmp_path / "tuned").source_languages == ("de",)
    assert "is one-way, from de" in refused("train", data, *tuning, "-s=en", "--out", tmp_path / "other")
    assert "is one-way" in refused("analyze", run, "--data", data, "--out", tmp_path / "report")


def test_the_stock_tools_train_it_with_a_posterior_network(data, tmp_path):
    flags = ["--arch=vnmt_nat_lanmt_tiny", "--criterion=dual_elbo", "--optimizer=adam", "--lr=1e-3", *SMALL_FLAGS]
    flags += ["--one-way", "-s=de", "--max-tokens=192", "--max-update=2", "--save-dir", tmp_path]
    assert "kl_de_en" in plugin("fairseq-train", data, *flags).stdout
    path = "--path", tmp_path / "checkpoint_last.pt"
    assert len(best(plugin("fairseq-generate", data, *path, "-s=de").stdout)) == 60
    assert plugin("fairseq-generate", data, *path, check=False).stderr.endswith(f"error: {WRONG_WAY}\n")
    assert Translator.load(path[1]).source_languages == ("de",)


def test_a_teacher_teaches_and_reranks_its_own_direction(short, ctc_run, transformer_run, tmp_path):
    command("distill", short, "--teacher", transformer_run, "--beam=1", "--out", (data := tmp_path / "data"))
    taught, real = (read_lines_of(data, split, ["en", "de"], "de") for split in ("distilled", "train"))
    assert taught == real
    command("train", data, *CTC, "--max-update=2", "--out", tmp_path / "student")
    log = (tmp_path / "student" / "train.log").read_text()
    assert "bidirectional_kd" in log and "loss_de_en" in log and "loss_en_de" not in log
    assert Translator.load(ctc_run, reranker=transformer_run).translate(["eins zwei drei ja"], "de", candidates=2)[0]
    with pytest.raises(UserError, match="only from de to en"):
        load_teachers({Direction("en", "de"): transformer_run}, short, threads=1)
