"""Exporting to each engine, and using the exports, through the commands."""

import json
import os
import shutil
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from sacrebleu import corpus_bleu

from laddernmt_fairseq import Translator, UserError, native
from laddernmt_fairseq.base.direction import Direction
from laddernmt_fairseq.checkpoints import runs
from laddernmt_fairseq.cli import main
from laddernmt_fairseq.corpus.binary import read_lines_of
from laddernmt_fairseq.corpus.prepare import prepare
from laddernmt_fairseq.corpus.synthetic import write_corpus
from laddernmt_fairseq.decoding import lm_search
from laddernmt_fairseq.export import shortlist
from laddernmt_fairseq.inference.teacher import load_teachers
from laddernmt_fairseq.native._engine import LanguageModel
from laddernmt_fairseq.store import checksums, folders
from laddernmt_fairseq.subwords.codec import Codec
from laddernmt_fairseq.subwords.vocabulary import Vocabulary
from tests.support.commands import best, plugin
from tests.support.files import contents, lines_of, share_equal, write_lines
from tests.support.paths import STORED
from tests.support.toy import TOY_FLAGS, TOY_TRAINING

LANGS = ["en", "de"]
TEXT = {lang: lines_of(STORED / f"text.{lang}") for lang in LANGS}


def export(run, out, *flags):
    main(["export", str(run), "--out", str(out), *map(str, flags)])
    return out


def details(model):
    return folders.read_manifest(model, "model").details


def resign(model, **changes):
    """Give an export's manifest the checksums of its present files, as an attacker would."""
    manifest = folders.Manifest(**json.loads((model / folders.MANIFEST_FILE).read_text()))
    files = {name: checksums.digest(model / name) for name in manifest.details["files"]}
    folders.write_manifest(replace(manifest, details=manifest.details | {"files": files} | changes), model)


@pytest.fixture(scope="module")
def grammar(tmp_path_factory):
    """A synthetic corpus with something for a language model to know, and its data folder."""
    folder = tmp_path_factory.mktemp("grammar")
    prepare(LANGS, write_corpus(folder, dict(train=3000, valid=100, test=100)), folder / "data", merges=None)
    return folder


@pytest.fixture(scope="module")
def weak_run(grammar):
    """It has trained so briefly that greedy decoding leaves the search something to mend."""
    flags = [*TOY_TRAINING, "--distributed-world-size=1", "--max-update=150"]
    main(["train", str(grammar / "data"), *flags, "--out", str(grammar / "run")])
    return grammar / "run"


@pytest.fixture(scope="module")
def weak_export(weak_run):
    return export(weak_run, weak_run.parent / "weak.model")


@pytest.fixture(scope="module")
def teacher_export(teacher_run):
    return export(teacher_run, teacher_run.parent / "teacher.model")


def test_the_default_export_searches_and_no_lm_decodes_as_the_run(grammar, weak_run, weak_export, tmp_path):
    greedy = export(weak_run, tmp_path / "greedy", "--no-lm")
    assert not list(greedy.glob("*.ngrams"))
    gains = []
    for source, target in LANGS, LANGS[::-1]:
        lines, references = (lines_of(grammar / f"test.{lang}") for lang in (source, target))
        searched, plain, torch = (
            Translator.load(path).translate(lines, source) for path in (weak_export, greedy, weak_run)
        )
        assert Translator.load(weak_export).translate(lines, source, lm=False) == plain
        assert share_equal(plain, torch) > 0.8
        gains.append(corpus_bleu(searched, [references]).score - corpus_bleu(plain, [references]).score)
    assert min(gains) > 3
    with pytest.raises(UserError, match="has no language model"):
        Translator.load(greedy).translate([], "en", lm=True)


def test_a_direction_whose_search_loses_on_valid_decodes_greedily(grammar, weak_run, tmp_path, monkeypatch, caplog):
    tuned = iter([(1.5, -10), lm_search.USUAL_WEIGHTS])
    monkeypatch.setattr(lm_search, "climb", lambda score: next(tuned))
    translator = Translator.load(model := export(weak_run, tmp_path))
    assert "Into en, the export decodes greedily" in caplog.text and "Into de, the export" not in caplog.text
    for source, target, searches in ("de", "en", False), ("en", "de", True):
        lines, references = (lines_of(grammar / f"valid.{lang}") for lang in (source, target))
        default, greedy, searched = (
            corpus_bleu(translator.translate(lines, source, lm=lm, protect=False), [references]).score
            for lm in (None, False, True)
        )
        assert default == max(greedy, searched) and (searched > greedy) == searches and searched != greedy
        assert details(model)["lm_search_from"][source]["bleu"] == pytest.approx(default, abs=0.5)


def test_a_run_searches_only_behind_the_flag_also_in_fairseq_generate(grammar, weak_run, weak_export, tmp_path):
    lines, translator = lines_of(grammar / "test.en"), Translator.load(weak_run)
    flags = ["--path", weak_run / "checkpoint_best.pt", "-s=en", "-t=de"]
    searched, plain = translator.translate(lines, "en", lm=True), translator.translate(lines, "en")
    assert best(plugin("fairseq-generate", grammar / "data", *flags, "--lm").stdout) == searched != plain
    assert best(plugin("fairseq-generate", grammar / "data", *flags).stdout) == plain
    main(
        ["translate", str(weak_run), "-s=en", "--lm", f"--input={grammar / 'test.en'}", f"--output={tmp_path / 'out'}"]
    )
    assert lines_of(tmp_path / "out") == searched
    exported = Translator.load(weak_export).translate(lines, "en")
    assert share_equal(searched, exported) > share_equal(plain, exported)


def test_an_exports_decoding_options_take_effect_or_are_refused(grammar, weak_export):
    lines, translator = lines_of(grammar / "test.en"), Translator.load(weak_export)
    choices = [{}, {"ctc_beam": 1}, {"lm": False}, {"lm": False, "blank_penalty": -3}, {"lm": False, "ctc_beam": 9}]
    assert len({tuple(translator.translate(lines, "en", **options)) for options in choices}) == len(choices)
    assert {len(drafts) for drafts in translator.drafts(lines, "en", refinements=2, stop_early=False)} == {3}
    for options in {"candidates": 2}, {"beam": 2}, {"length_scale": 1}, {"ctc_beam": 10**12}:
        with pytest.raises(UserError, match="export|this model's head"):
            translator.translate([], "en", **options)
    for path in STORED / "ctc_model", STORED / "ctranslate2_model", STORED / "capsule_average.pt":
        assert Translator.load(path).translate(TEXT["en"], "en", lm=False) == TEXT["de"]
        with pytest.raises(UserError):
            Translator.load(path).translate([], "en", lm=True)


def test_a_length_heads_export_refines_as_its_run_and_takes_its_own_options(corpus, data, tmp_path, refused):
    run, flags = tmp_path / "run", [*TOY_FLAGS, "--arch=ladder_lanmt_tiny", "--distributed-world-size=1"]
    main(["train", str(data), *flags, "--max-update=60", "--precision=fp32", "--out", str(run)])
    assert "only a CTC model" in refused("export", run, "--lm", "--out", tmp_path / "model")
    model = export(run, tmp_path / "model", "--data", data)
    assert details(model)["engine"] == "native" and details(model)["shortlist"] and not list(model.glob("*.ngrams"))
    lines, exported, in_torch = lines_of(corpus / "test.de"), Translator.load(model), Translator.load(run)
    choices = [{"lm": False}, {"refinements": 0}, {"stop_early": False}, {"length_scale": 0.5}]
    drafts = [exported.drafts(lines, "de", **options) for options in choices]
    for found, options in zip(drafts, choices, strict=True):
        assert share_equal(found, in_torch.drafts(lines, "de", **options)) > 0.7 and drafts.count(found) == 1
    for options in {"lm": True}, {"ctc_beam": 2}, {"blank_penalty": 1}, {"sample": True}:
        with pytest.raises(UserError, match="export|this model's head"):
            exported.translate([], "de", **options)


def test_a_length_heads_export_keeps_spans_and_terms_as_in_onnx():
    lines = ["one two https://example.org three", "five six one", "nine 12,345 two"]
    found, in_onnx = (
        Translator.load(STORED / name).translate(lines, "en", glossary={"six": "SECHS"})
        for name in ("length_model", "refining_model")
    )
    for outputs in found, in_onnx:
        assert all(map(str.__contains__, outputs, ["https://example.org", "SECHS", "12.345"]))


def test_lm_text_joins_the_model_of_its_language(tmp_path):
    odd = "ja ja neun neun"
    (tmp_path / "a=1.de").write_bytes(f"{odd}\r\n\r\n".encode("utf-16"))
    texts = [f"--lm-text=de={path}" for path in (tmp_path / "a=1.de", write_lines(tmp_path / "b", [odd] * 50))]
    model = export(STORED / "run", tmp_path / "model", "--data", STORED / "data", *texts)
    ids = Vocabulary.load(model, "de").to_ids(Codec.load(model, "de").subwords(odd))
    before, after = (
        {lang: sum(LanguageModel((folder / f"{lang}.ngrams").read_bytes()).score(ids)) for lang in LANGS}
        for folder in (STORED / "native_model", model)
    )
    assert after["de"] > before["de"] + 10 and after["en"] == pytest.approx(before["en"])


@pytest.mark.parametrize("lost", ["*", "valid.*", "train.*", "*.bin"])
@pytest.mark.slow
def test_without_its_data_a_run_exports_with_no_language_model_and_says_so(
    tmp_path, monkeypatch, caplog, refused, lost
):
    data = shutil.copytree(STORED / "data", tmp_path / "data", ignore=shutil.ignore_patterns(lost))
    monkeypatch.setattr(runs, "stored_data", lambda *args: data)
    model = export(STORED / "run", tmp_path / "model")
    assert "has no language model" in caplog.text and str(data) in caplog.text
    assert Translator.load(model).translate(TEXT["en"], "en") == TEXT["de"]
    assert "with --data" in refused("export", STORED / "run", "--lm", "--out", tmp_path / "other")
    assert "training data" in refused("translate", STORED / "run", "-s=en", "--lm", "--input", STORED / "text.en")


def test_mistakes_in_an_export_are_refused_and_leave_nothing(teacher_run, tmp_path, refused):
    (tmp_path / "blank").write_text("\n \n")
    (tmp_path / "latin").write_bytes("eins\nfünf\n".encode("latin-1"))
    damaged = shutil.copytree(STORED / "data", tmp_path / "damaged")
    tokens = damaged / "train.en-de.de.bin"
    tokens.write_bytes(b"\xff\xff" + tokens.read_bytes()[2:])
    ctc = [STORED / "run", "--data", STORED / "data"]
    for flags, message in [
        ([*ctc, f"--lm-text=fi={STORED / 'text.de'}"], "has en and de"),
        ([*ctc, f"--lm-text=de={tmp_path / 'gone'}"], "gone: No such file"),
        ([*ctc, f"--lm-text=de={tmp_path / 'blank'}"], "blank holds no text"),
        ([*ctc, f"--lm-text=de={tmp_path / 'latin'}"], "latin, line 2"),
        ([*ctc, "--no-lm", "--lm-text=de=a"], "leave out --no-lm"),
        ([*ctc, "--engine=onnx", "--lm"], "--engine native"),
        ([*ctc, "--engine=ctranslate2"], "takes --engine native or onnx"),
        ([STORED / "run", "--data", damaged], "train.en-de.de.bin is damaged"),
        ([STORED / "run", "--data", damaged, "--no-shortlist"], "train.en-de.de.bin is damaged"),
        ([teacher_run, "--engine=native"], "takes --engine ctranslate2"),
        ([teacher_run, "--tolerance=0"], "nothing was written"),
        ([STORED / "capsule_average.pt"], "does not export"),
    ]:
        assert message in refused("export", *flags, "--out", tmp_path / "model")
        assert not (tmp_path / "model").exists()


def test_onnx_is_written_in_the_newest_format_with_the_files_of_format_2(tmp_path):
    written, stored = export(STORED / "run", tmp_path, "--engine=onnx"), STORED / "ctc_model"
    assert contents(written).keys() == contents(stored).keys()
    assert details(written)["files"].keys() == details(stored)["graphs"].keys()
    assert folders.read_manifest(written, "model").version == folders.FORMAT_VERSIONS["model"]


def test_without_the_extension_export_writes_onnx_and_says_why(monkeypatch, tmp_path, caplog, refused):
    monkeypatch.setitem(sys.modules, f"{native.__name__}._engine", None)
    model = export(STORED / "run", tmp_path / "model")
    assert "Writing ONNX" in caplog.text and "was not built" in caplog.text and list(model.glob("*.onnx"))
    assert "--engine onnx" in refused("translate", STORED / "native_model", "-s=en")
    assert "--engine onnx" in refused("export", STORED / "run", "--engine=native", "--out", tmp_path / "other")


@pytest.mark.parametrize("module", ["onnx", "onnxruntime"])
def test_without_onnx_the_message_names_the_extra(module, monkeypatch, tmp_path, refused):
    monkeypatch.setitem(sys.modules, module, None)
    command = ["export", STORED / "run", "--out", tmp_path / "model"]
    assert "`onnx` extra" in refused(*command, "--engine=onnx")
    if module == "onnxruntime":
        with pytest.raises(UserError, match="ctc_model is an ONNX export, .* `onnx` extra"):
            Translator.load(STORED / "ctc_model")
    monkeypatch.setitem(sys.modules, f"{native.__name__}._engine", None)
    for each in command, ["demo", "--out", tmp_path / "demo"], ["benchmark", "--input", STORED / "text.en"]:
        message = refused(*each)
        assert "install a compiler" in message and "`onnx` extra" in message
    assert not list(tmp_path.iterdir())


def test_kernels_that_the_processor_lacks_are_refused(monkeypatch):
    monkeypatch.setenv(native.KERNELS_VARIABLE, "abacus")
    with pytest.raises(UserError, match="has only .*portable"):
        Translator.load(STORED / "native_model")


def test_without_ctranslate2_the_message_names_the_extra(teacher_run, monkeypatch, tmp_path, refused):
    monkeypatch.setitem(sys.modules, "ctranslate2", None)
    for command in ["export", teacher_run, "--out", tmp_path], ["translate", STORED / "ctranslate2_model", "-s=en"]:
        assert "`ctranslate2` extra" in refused(*command)


def test_a_transformers_export_translates_and_scores_as_its_run(corpus, data, teacher_run, teacher_export):
    lines = ["", *lines_of(corpus / "test.de")]
    for beam in None, 1:
        expected = Translator.load(teacher_run).translate(lines, "de", beam=beam)
        assert Translator.load(teacher_export, threads=2).translate(lines, "de", beam=beam) == expected
        assert Translator.load(teacher_export).translate(lines[:3], "de", beam=beam) == expected[:3]
    sources, targets = (read_lines_of(data, "valid", LANGS, lang) for lang in LANGS)
    targets = [*targets[:20], *targets[:19], [2]]
    scores = [
        load_teachers({Direction(*LANGS): path}, data, 1)["en", "de"].score(sources, targets)
        for path in (teacher_run, teacher_export)
    ]
    assert scores[1] == pytest.approx(scores[0], abs=0.15)


def test_a_transformers_export_passes_its_check_without_vnni(teacher_run, tmp_path):
    # These give any x86 processor the kernel that adds pairs of products in 16 bits.
    env = os.environ | {"CT2_USE_MKL": "0", "ONEDNN_MAX_CPU_ISA": "AVX2"}
    command = [sys.executable, "-m", "laddernmt_fairseq", "export", teacher_run, "--out", tmp_path / "model"]
    done = subprocess.run(command, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_with_a_shortlist_no_line_of_a_transformers_export_depends_on_another(
    corpus, teacher_run, tmp_path, monkeypatch
):
    # Each source word allows one arbitrary word, so a batch together would allow far more than a line alone.
    monkeypatch.setattr(shortlist, "COMMON_WORDS", 1)
    monkeypatch.setattr(shortlist, "_largest", lambda scores, _: np.arange(len(scores))[:, None] % scores.shape[1])
    translator, lines = Translator.load(export(teacher_run, tmp_path, "--shortlist")), lines_of(corpus / "test.en")
    together = translator.translate(lines, "en")
    assert together == [translator.translate([line], "en")[0] for line in lines] != lines_of(corpus / "test.de")


def test_a_transformers_export_teaches_and_reranks(
    corpus, short, trained_run, teacher_run, teacher_export, tmp_path, refused
):
    main(["distill", str(short), "--teacher", str(teacher_export), "--out", str(tmp_path / "kd")])
    for source, target in LANGS, LANGS[::-1]:
        taught = Translator.load(teacher_export).translate(lines_of(corpus / f"valid.{source}"), source)
        codec, vocabulary = Codec.load(short, target), Vocabulary.load(short, target)
        assert read_lines_of(tmp_path / "kd", "distilled", LANGS, target) == [
            vocabulary.to_ids(codec.subwords(line)) for line in taught
        ]
    lines = lines_of(corpus / "test.de")
    own, by_run, by_export = (
        Translator.load(trained_run, reranker=reranker).translate(lines, "de", candidates=8, noise=30)
        for reranker in (None, teacher_run, teacher_export)
    )
    assert share_equal(by_export, by_run) > 0.9 > share_equal(by_export, own)
    assert "not autoregressive" in refused(
        "distill", short, "--teacher", STORED / "native_model", "--out", tmp_path / "other"
    )


@pytest.mark.parametrize(
    "name, replacement, changes, message",
    [
        ("en-de.weights", b"", {}, "en-de.weights is damaged"),
        ("en-de.weights", "de.ngrams", {}, "en-de.weights is damaged: dim is missing"),
        ("de.ngrams", "en-de.weights", {}, "de.ngrams is damaged: order is missing"),
        (None, None, {"engine": "sundial"}, "unknown engine"),
        (None, None, {"refinements": 10**9}, "laddernmt.json is damaged"),
        (None, None, {"files": {}}, "en-de.weights is damaged"),
        (None, None, {"lm_search_from": [1]}, "laddernmt.json is damaged"),
        (None, None, {"lm_search_from": {"en": {"lm_weight": float("nan"), "length_bonus": 0}}}, "json is damaged"),
        (None, None, {"lm_search_from": {}, "blank_penalty_from": {"en": "high"}}, "laddernmt.json is damaged"),
    ],
)
def test_a_hostile_export_with_right_checksums_is_refused_by_name(tmp_path, name, replacement, changes, message):
    model = shutil.copytree(STORED / "native_model", tmp_path / "model")
    if name:
        (model / name).write_bytes((model / replacement).read_bytes() if replacement else b"")
    resign(model, **changes)
    with pytest.raises(UserError, match=message):
        Translator.load(model).translate(["one"], "en")


@pytest.mark.parametrize(
    "name, damage", [("shared_vocabulary.json", b'["<s>"]'), ("config.json", b"["), ("model.bin", b"")]
)
def test_a_forged_export_for_ctranslate2_is_refused_by_name(tmp_path, name, damage):
    model = shutil.copytree(STORED / "ctranslate2_model", tmp_path / "model")
    (model / "en-de" / name).write_bytes(damage)
    resign(model)
    with pytest.raises(UserError, match="en-de"):
        Translator.load(model).translate(["one"], "en")
