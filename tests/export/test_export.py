"""The ONNX graphs against the torch model that they mirror."""

import json
import shutil

import numpy as np
import pytest
import torch

from laddernmt_fairseq import Translator, UserError
from laddernmt_fairseq.base.direction import Direction
from laddernmt_fairseq.checkpoints import runs
from laddernmt_fairseq.cli import main
from laddernmt_fairseq.decoding.generator import RefinementGenerator
from laddernmt_fairseq.decoding.options import DecodingOptions
from laddernmt_fairseq.export import run as export
from laddernmt_fairseq.export import shortlist
from laddernmt_fairseq.export.calibration import RANGE_SHAPES, calibration_batches, measure_ranges
from laddernmt_fairseq.export.check import TOLERANCE
from laddernmt_fairseq.export.graphs import heads, int8, layers
from laddernmt_fairseq.export.onnx_writer import write_onnx
from laddernmt_fairseq.export.shortlist import Shortlist
from laddernmt_fairseq.inference.onnx_engine import OnnxEngine
from laddernmt_fairseq.store import folders
from laddernmt_fairseq.subwords.symbols import EOS, FIRST_WORD
from tests.support.models import SYSTEMS, dictionary, random_batch, small_model
from tests.support.paths import STORED

SOURCES = [row for length in (0, 1, 5, 9) for row in random_batch([length] * 12, seed=length).tolist()]
LANGS = ["de", "en"]


@pytest.fixture
def engine_of(tmp_path):
    def make(model, shortlists=None, tolerance=TOLERANCE, threads=1):
        for lang in LANGS:
            dictionary(model.head_from(lang).output.words).save(str(tmp_path / f"dict.{lang}.txt"))
        out = tmp_path / f"model{len(list(tmp_path.iterdir()))}"
        write_onnx(model, tmp_path, out, folders.describe(tmp_path, "run", LANGS), shortlists, tolerance)
        return OnnxEngine(out, folders.read_manifest(out, "model"), threads)

    return make


@pytest.fixture
def no_rounding(monkeypatch):
    def linear(g, x, weight, bias=0.0):
        return g.op("Add", g.op("MatMul", x.value, (weight * x.scales).T), bias)

    def linear_relu(g, x, weight, bias, scales):
        return int8.Quantized(g.op("Div", g.op("Relu", linear(g, x, weight, bias)), scales), scales)

    monkeypatch.setattr(int8, "to_quantized", lambda g, scaled, scales: int8.Quantized(scaled, scales))
    monkeypatch.setattr(int8, "quantize_rows", lambda matrix, largest: (matrix, torch.ones(len(matrix))))
    monkeypatch.setattr(int8, "linear", linear)
    monkeypatch.setattr(int8, "linear_relu", linear_relu)


def touchy_model(arch, **options):
    model = small_model(arch, posterior_layers=1, **options)
    head = model.head_from("de")
    head.setting.fill_(-1.0 if head.setting_name == "blank_penalty" else 1.12)
    head.from_slots.raw_spread.data.fill_(0.6)
    return model


def exported_drafts(engine, batch_size=64, **options):
    found = dict(engine.translate(SOURCES, Direction("de", "en"), DecodingOptions(**options), batch_size))
    return [found[row] for row in range(len(SOURCES))]


def torch_drafts(model, **options):
    source = model.read("de", torch.nn.utils.rnn.pad_sequence(list(map(torch.tensor, SOURCES)), True, 1))
    found = RefinementGenerator("de", DecodingOptions(**options)).search(model, source)
    return [[draft.tokens.tolist()[:-1] for draft in best] for (best,) in found]


@pytest.mark.parametrize(
    "arch, options",
    [
        *((arch, {}) for arch in [*SYSTEMS, "ladder_fullynat_fast_tiny"]),
        ("ladder_fullynat", {"latent_dim": 0}),
        ("ladder_fullynat", {"latent_slots": 7, "upsample": 2, "attention_heads": 3, "fusion": "product"}),
        ("ladder_lanmt", {"latent_slots": 0, "copy_source": 1, "share_ratio": 1.0}),
        ("vnmt_nat_lanmt", {"latent_dim": 0}),
    ],
    ids=str,
)
@pytest.mark.slow
def test_without_rounding_the_graphs_are_the_model(engine_of, no_rounding, arch, options):
    model = touchy_model(arch, **options)
    engine = engine_of(model, tolerance=1e-4)
    for decoding in {}, {"refinements": 2}, {"refinements": 2, "stop_early": False}:
        expected = torch_drafts(model, **decoding)
        assert exported_drafts(engine, **decoding) == expected
    assert any(drafts[0] != drafts[1] for drafts in expected) == bool(model.cfg.latent_dim)
    assert len({token for drafts in expected for token in drafts[-1]}) > 3


@pytest.mark.parametrize("arch", SYSTEMS)
@pytest.mark.slow
def test_in_int8_a_sentence_does_not_depend_on_its_batch(engine_of, arch):
    lists = Shortlist(np.arange(4, 10), np.random.default_rng(0).integers(10, 30, (30, 2)))
    engine = engine_of(touchy_model(arch), dict.fromkeys(LANGS, lists), threads=2)
    together = exported_drafts(engine)
    assert exported_drafts(engine, batch_size=1) == together
    for source, drafts in zip(SOURCES, together, strict=True):
        assert list(engine.translate([source], Direction("de", "en"), DecodingOptions(), 1)) == [(0, drafts)]
        assert set(drafts[-1]) <= set(lists.words(source))
    assert any(token >= 10 for drafts in together for token in drafts[-1])


@pytest.mark.slow
def test_an_export_that_differs_from_its_model_is_not_written(engine_of, monkeypatch, tmp_path):
    monkeypatch.setattr(layers, "feed_forward", lambda g, module, x: g.op("Relu", x))
    with pytest.raises(UserError, match="differ from the model's by"):
        engine_of(touchy_model("ladder_fullynat"))
    assert not list(tmp_path.glob("**/*.onnx"))


@torch.no_grad()
def test_a_channels_range_is_its_largest_size_over_all_the_probes(tmp_path):
    model = small_model("vnmt_nat_fullynat", posterior_layers=1)
    for lang in LANGS:
        dictionary(30).save(str(tmp_path / f"dict.{lang}.txt"))
    states = [
        model.read("de", tokens).states.flatten(0, 1)
        for tokens in calibration_batches(tmp_path, "de", RANGE_SHAPES, seed=1)
    ]
    found = measure_ranges(model, tmp_path)[model.encoder_from("de").stack]
    torch.testing.assert_close(found, torch.cat(states).abs().amax(0))


def real_sized(arch, shortlisted):
    """A random model with a real model's number of words, and shortlists of the real size if they are wanted."""
    words, rng = 4203, np.random.default_rng(0)
    rare = rng.integers(FIRST_WORD + shortlist.COMMON_WORDS, words, (words, shortlist.CANDIDATES))
    lists = Shortlist(FIRST_WORD + np.arange(shortlist.COMMON_WORDS), rare)
    return touchy_model(arch, words=words), dict.fromkeys(LANGS, lists) if shortlisted else None


@pytest.mark.parametrize("shortlisted", [False, True])
@pytest.mark.parametrize("arch", SYSTEMS[:2])
@pytest.mark.slow
def test_an_export_that_picks_wrong_words_with_their_right_scores_is_not_written(
    engine_of, monkeypatch, arch, shortlisted
):
    model, lists = real_sized(arch, shortlisted)
    engine_of(model, lists)
    of_all, of_list = heads.best_of_all, heads.best_of_shortlist
    # Most positions stay right.
    monkeypatch.setattr(heads, "best_of_all", lambda g, table, x, words: of_all(g, table, x, words[:2500]))
    monkeypatch.setattr(heads, "best_of_shortlist", lambda *args: of_list(*args[:-1], args[-1][:, :2]))
    with pytest.raises(UserError, match="choices of words differ"):
        engine_of(model, lists)


def test_a_shortlist_finds_each_word_its_translation(monkeypatch):
    monkeypatch.setattr(shortlist, "COMMON_WORDS", 1)
    monkeypatch.setattr(shortlist, "CANDIDATES", 1)
    sources = np.random.default_rng(0).integers(FIRST_WORD, 700, (3000, 4))
    # By count alone, the word 702 would be as good a companion as any.
    lists = Shortlist.learn(sources, [[*(row + 1), 701, 702, EOS] for row in sources], 703, 703)
    assert lists.common.tolist() == [701] and lists.candidates.min() >= FIRST_WORD
    assert all(word + 1 in lists.candidates[word] for word in np.unique(sources))


def test_the_shortlist_needs_the_runs_own_data(tmp_path, refused):
    command = ["export", str(STORED / "run"), "--out", str(tmp_path / "model")]
    assert "name the training data with --data" in refused(*command, "--shortlist", "--data", tmp_path / "gone")
    other = shutil.copytree(STORED / "data", tmp_path / "other")
    (other / "bpe.codes").write_text("#version: 0.2\na b\n")
    folders.write_manifest(folders.describe(other, "data", ["en", "de"], tokenizer="joiner"), other)
    assert "other dictionaries or BPE codes" in refused(*command, "--data", other)
    main([*command, "--data", str(STORED / "distilled")])
    assert json.loads((tmp_path / "model" / folders.MANIFEST_FILE).read_text())["details"]["shortlist"]
    english, german = ((STORED / f"text.{lang}").read_text().splitlines() for lang in ("en", "de"))
    assert Translator.load(tmp_path / "model").translate(english, "en") == german


@pytest.mark.parametrize("found", [True, False])
def test_a_fast_preset_gets_a_shortlist_if_its_data_is_there(tmp_path, monkeypatch, caplog, found):
    monkeypatch.setattr(export, "SHORTLISTED_ARCHS", ["ladder_fullynat_tiny"])
    monkeypatch.setattr(runs, "stored_data", lambda *args: STORED / "data" if found else tmp_path / "gone")
    export.export(STORED / "run", tmp_path / "model")
    assert folders.read_manifest(tmp_path / "model", "model").details["shortlist"] == found
    assert ("has no shortlist" in caplog.text) != found


def test_format_1_cannot_refine():
    with pytest.raises(UserError, match="export its run again"):
        Translator.load(STORED / "model").translate(["one"], "en", refinements=1)
