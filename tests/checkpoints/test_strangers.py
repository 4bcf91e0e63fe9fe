"""A checkpoint from a stranger runs no code and opens no file."""

import os
import re
import shutil
from argparse import Namespace
from zipfile import ZipFile

import numpy as np
import pytest
import torch
from fairseq import models
from fairseq.options import get_training_parser, parse_args_and_arch
from fairseq.tasks import TASK_REGISTRY
from fairseq.tasks.fairseq_task import FairseqTask

from laddernmt_fairseq import UserError
from laddernmt_fairseq.checkpoints.autoregressive import load_autoregressive
from laddernmt_fairseq.checkpoints.runs import open_run, task_for
from laddernmt_fairseq.compat.models import FUSED_COPIES
from laddernmt_fairseq.config.presets import PRESETS
from laddernmt_fairseq.decoding.teacher import FairseqTeacher
from laddernmt_fairseq.store import folders
from laddernmt_fairseq.store.checkpoint_file import read_state
from laddernmt_fairseq.training.flags import spell_flags
from tests.support.commands import plugin
from tests.support.paths import STORED

WIDTHS = "--encoder-embed-dim=16 --decoder-embed-dim=16"
LAYERS = f"{WIDTHS} --encoder-layers=1 --decoder-layers=1 --encoder-ffn-embed-dim=16 --decoder-ffn-embed-dim=16"
CONVOLUTIONS = f"{WIDTHS} --encoder-layers=[(16,3)]*2 --decoder-layers=[(16,3)]+[(16,1)] --decoder-out-embed-dim=16"
TEACHERS = {
    "transformer": f"{LAYERS} --activation-fn=gelu --adaptive-softmax-cutoff=8,16",
    "transformer_align": f"{LAYERS} --alignment-layer=0",
    "bart_base": f"{LAYERS} --encoder-attention-heads=2 --decoder-attention-heads=2",
    "lstm": f"{WIDTHS} --decoder-out-embed-dim=16 --decoder-attention=0",
    "lightconv": f"{LAYERS} --encoder-kernel-size-list=3 --decoder-kernel-size-list=3",
    "fconv": f"{CONVOLUTIONS} --decoder-attention=[True,False]",
    "fconv_self_att": f"{CONVOLUTIONS} --self-attention=True",
}
each_place = pytest.mark.parametrize("place", ["cfg", "args"])


@pytest.fixture
def forged(tmp_path):
    """Write a run whose checkpoint has the given options, in `cfg` or in the older `args`."""
    run = shutil.copytree(STORED / "run", tmp_path / "run", ignore=shutil.ignore_patterns("*.pt"))

    def write(place, arch, weights=None, task_name="translation", **options):
        task = dict(source_lang="en", target_lang="de", **{"_name" if place == "cfg" else "task": task_name})
        settings = {"cfg": {"model": options | {"_name": arch}, "task": task}}
        if place == "args":
            settings = {"args": Namespace(**options | task, arch=arch)}
        history = [dict(criterion_name="", lr_scheduler_state={}, num_updates=0)]
        training = dict(optimizer_history=history, extra_state={"train_iterator": {}})
        torch.save({"model": weights or {}, **settings, **training}, run / "checkpoint_last.pt")
        return run

    return write


def as_teacher(run):
    return load_autoregressive(run, STORED / "data", "en", "de", alone=False)


def as_run(run):
    with open_run(run) as opened:
        return opened.model


def stock_model(arch):
    """A model with random weights, and the options that fairseq-train would store with it."""
    flags = [str(STORED / "data"), f"--arch={arch}", *TEACHERS[arch].split()]
    options = parse_args_and_arch(get_training_parser(), flags)
    model = models.build_model(options, task_for(STORED / "data", "en", "de")).eval()
    return model, {name: value for name, value in vars(options).items() if name != "arch"}


def test_no_command_runs_a_checkpoints_code(forged, tmp_path, refused):
    proof, out = tmp_path / "proof", tmp_path / "out"
    run = forged("cfg", "fconv", encoder_layers=f"open({str(proof)!r}, 'w')")
    text = ["--input", STORED / "text.en"]
    for command in [
        ["translate", run, "-s=en", *text],
        ["translate", STORED / "run", "-s=en", *text, "--iter-decode-with-beam=2", "--reranker", run],
        ["export", run, "--out", out],
        ["distill", STORED / "data", "--teacher", run, "--reverse-teacher", run, "--out", out],
        ["benchmark", "--parts=models", "-s=en", *text, "--model", run],
    ]:
        assert "checkpoint_last.pt" in refused(*command)
        assert not proof.exists()


@each_place
def test_of_all_architectures_only_the_allowed_ones_are_built(forged, monkeypatch, place):
    built = []

    def build_model(self, options, from_checkpoint=False):
        built.append(options.arch)
        raise RuntimeError

    def kinds_built(load):
        built.clear()
        for arch in [*models.ARCH_MODEL_REGISTRY, "unheard_of"]:
            with pytest.raises(UserError):
                load(forged(place, arch))
        return {models.ARCH_MODEL_NAME_REGISTRY[arch] for arch in built}

    monkeypatch.setattr(FairseqTask, "build_model", build_model)
    own = {preset.model for preset in PRESETS.values()}
    assert kinds_built(as_run) == own
    assert kinds_built(as_teacher) == own | {models.ARCH_MODEL_NAME_REGISTRY[arch] for arch in TEACHERS}


@each_place
@pytest.mark.parametrize("arch", TEACHERS)
def test_each_kind_of_stock_teacher_loads_without_opening_its_paths(forged, tmp_path, arch, place):
    model, options = stock_model(arch)
    paths = dict.fromkeys(["encoder_embed_path", "decoder_embed_path"], str(tmp_path / "gone"))
    loaded = as_teacher(forged(place, arch, model.state_dict(), **options | paths))
    batch = torch.tensor([[5, 6, 2]]), torch.tensor([3]), torch.tensor([[2, 7]])
    assert loaded(*batch)[0].equal(model(*batch)[0])
    moved = FairseqTeacher(loaded).on("meta", half=True).model  # As to a GPU.
    assert next(moved.parameters()).is_meta and not next(loaded.parameters()).is_meta


@pytest.mark.parametrize("arch", TEACHERS)
@pytest.mark.slow
def test_no_option_of_an_allowed_teacher_is_evaluated(forged, tmp_path, arch):
    proof = tmp_path / "proof"
    code = f"open({str(proof)!r}, 'w')"
    _, options = stock_model(arch)
    names = [name for name, value in options.items() if not isinstance(value, int | float)]
    names += ["encoder_xformers_att_config", "decoder_xformers_att_config", "adaptive_softmax_cutoff"]
    attempts = [{name: code} for name in names] + [dict.fromkeys(names, code.encode())]
    for attempt in [*attempts, {"encoder": {"xformers_att_config": code, "embed_dim": 16, "layers": 1}}]:
        with pytest.raises(UserError):
            as_teacher(forged("cfg", arch, **options | attempt))
        assert not proof.exists(), attempt


@each_place
def test_of_all_tasks_only_those_that_translate_pass(forged, place):
    model, options = stock_model("lstm")
    passed = set()
    for task in [*TASK_REGISTRY, "unheard_of"]:
        try:
            as_teacher(forged(place, "lstm", model.state_dict(), task, **options))
            passed.add(task)
        except UserError as error:
            assert f"its task is '{task}'" in str(error)
    assert {"translation", "dual_translation", "bidirectional_kd"} <= passed
    assert all("translation" in task for task in passed - {"bidirectional_kd"})


@pytest.mark.parametrize("manifest", [True, False])
@pytest.mark.parametrize("lang", ["--user-dir=corpus", "${oc:HOME}"])
def test_a_strangers_language_code_never_reaches_fairseq(tmp_path, refused, lang, manifest):
    data = shutil.copytree(STORED / "data", tmp_path / "corpus")
    for path in list(data.glob("*de*")):
        path.rename(data / path.name.replace("-de.", f"-{lang}.").replace(".de.", f".{lang}."))
    (data / folders.MANIFEST_FILE).unlink()
    if manifest:
        folders.write_manifest(folders.describe(data, "data", ["en", lang], tokenizer="joiner"), data)
    message = refused("train", data, "--arch=ladder_lanmt_tiny", "--out", tmp_path / "run")
    assert ("laddernmt.json is damaged" if manifest else "names no pair of languages") in message


def test_a_stored_option_is_never_interpolated(forged):
    with pytest.raises(UserError, match="its option fusion is no plain value"):
        as_run(forged("cfg", "ladder_lanmt", fusion="${oc.env:HOME}"))


def test_resuming_a_strangers_run_evaluates_nothing(tmp_path, refused):
    run, proof = shutil.copytree(STORED / "run", tmp_path / "run"), tmp_path / "proof"
    state = torch.load(run / "checkpoint_last.pt")
    state["cfg"]["optimization"]["lr"] = [f"open({str(proof)!r},'w').tell()"]
    torch.save(state, run / "checkpoint_last.pt")
    flags = spell_flags(folders.read_manifest(run, "run").details["flags"])
    command = ["train", STORED / "data", *flags, "--arch=ladder_fullynat_tiny", "--max-update=1001", "--cpu"]
    assert "checkpoint_last.pt is damaged" in refused(*command, "--out", run) and not proof.exists()


@pytest.mark.parametrize("core", ["core", "_core"])
def test_a_checkpoint_with_the_bleu_counts_of_either_numpy_opens(tmp_path, core):
    torch.save({"model": {}, "counts": [np.arange(4), np.float64(0.5)]}, tmp_path / "saved.pt")
    with ZipFile(tmp_path / "saved.pt") as saved, ZipFile(tmp_path / "renamed.pt", "w") as renamed:
        for name in saved.namelist():
            renamed.writestr(name, re.sub(rb"numpy\._?core", f"numpy.{core}".encode(), saved.read(name)))
    counts, share = read_state(tmp_path / "renamed.pt")["counts"]
    assert counts.tolist() == [0, 1, 2, 3] and share == 0.5


def test_a_teacher_loads_with_or_without_the_copies_that_fairseq_0_12_2_adds(forged):
    model, options = stock_model("transformer")
    plain = {name: value for name, value in model.state_dict().items() if name.split(".")[-1] not in FUSED_COPIES}
    batch = torch.tensor([[5, 6, 2]]), torch.tensor([3]), torch.tensor([[2, 7]])
    for weights in plain, plain | {f"encoder.layers.0.{name}": torch.zeros(3) for name in FUSED_COPIES}:
        assert as_teacher(forged("cfg", "transformer", weights, **options))(*batch)[0].equal(model(*batch)[0])


def test_a_checkpoint_cannot_run_code(data, tmp_path, refused):
    class Hostile:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    folder = shutil.copytree(STORED / "run", tmp_path / "run")
    for name in "checkpoint_best.pt", "checkpoint_last.pt":
        torch.save({"model": Hostile()}, folder / name)
    out = ["--out", tmp_path / "out"]
    for command in ["translate", "-s=en"], ["export", *out], ["average"], ["heatmap", "-s=en", "--text=one"]:
        assert "not safe to load" in refused(*command, folder)
    assert "not safe to load" in refused("distill", data, *out, "--teacher", folder)
    assert plugin("fairseq-generate", data, "--path", folder / "checkpoint_best.pt", check=False).returncode
    assert not (tmp_path / "ran").exists()
    torch.load(folder / "checkpoint_best.pt", weights_only=False)
    assert (tmp_path / "ran").exists()


def test_an_export_holds_no_pickle(exported):
    assert {path.suffix for path in exported.iterdir()} == {".weights", ".ngrams", ".txt", ".codes", ".json"}
