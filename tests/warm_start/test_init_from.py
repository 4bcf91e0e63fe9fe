"""`train --init-from`, with our own Transformer as the teacher. tests/conversion has the public families."""

import shutil
from types import SimpleNamespace

import pytest
import torch

from laddernmt_fairseq import Translator, UserError
from laddernmt_fairseq.base.direction import Direction
from laddernmt_fairseq.checkpoints.runs import open_run, task_for
from laddernmt_fairseq.cli import main
from laddernmt_fairseq.nn.posteriors import no_noise
from laddernmt_fairseq.store import folders
from laddernmt_fairseq.warm_start import start
from laddernmt_fairseq.warm_start.teacher import Embeddings
from tests.support.commands import best, plugin
from tests.support.data import prepare
from tests.support.files import lines_of, share_equal
from tests.support.hub_models import t5
from tests.support.paths import STORED

FLAGS = ["--cpu", "--precision=fp32", "--distributed-world-size=1", "--max-tokens=192", "--warmup-updates=10"]


def train(data, teacher, out, updates, *flags):
    limits = [f"--max-update={updates}", "--save-interval-updates=1000"]
    main(["train", str(data), f"--init-from={teacher}", f"--out={out}", *FLAGS, *limits, *flags])
    return out


def encoder_weights(run, lang):
    with open_run(run) as opened:
        if hasattr(opened.model, "encoder_from"):
            return opened.model.encoder_from(lang).stack.layers[0].feed_forward.expand.weight
        return opened.model.direction(lang).encoder.layers[0].fc1.weight


def test_a_student_is_an_ordinary_run_that_needs_its_teacher_only_to_start(corpus, data, teacher_run, tmp_path):
    teacher = shutil.copytree(teacher_run, tmp_path / "teacher")
    run = train(data, teacher, tmp_path / "run", 5, "--lr=1e-2", "--one-way", "-s=de")
    shutil.rmtree(teacher)
    train(data, teacher, run, 150, "--lr=1e-2", "--one-way", "-s=de")
    assert encoder_weights(run, "de").equal(encoder_weights(teacher_run, "de"))
    main(["average", str(run), "--last=1", f"--out={tmp_path / 'average.pt'}"])
    main(["export", str(tmp_path / "average.pt"), f"--data={data}", f"--out={tmp_path / 'model'}"])
    sources, references = lines_of(corpus / "test.de"), lines_of(corpus / "test.en")
    outputs = best(plugin("fairseq-generate", data, "--path", run / "checkpoint_best.pt", "-s=de", "-t=en").stdout)
    assert share_equal(outputs, references) > 0.8 and outputs == Translator.load(run).translate(sources, "de")
    assert share_equal(Translator.load(tmp_path / "model").translate(sources, "de"), references) > 0.8


@pytest.mark.parametrize("arch", ["ladder_fullynat_fast_tiny", "ladder_lanmt_tiny"])
def test_a_two_way_teacher_gives_a_ladder_both_its_encoders(data, teacher_run, tmp_path, arch):
    run = train(data, teacher_run, tmp_path / "run", 1, f"--arch={arch}", "--lr=1e-4")
    with open_run(run) as opened:
        assert opened.model.cfg.latent_dim and opened.model.cfg.embed_dim == 32
    for lang in "en", "de":
        ours, teachers = encoder_weights(run, lang), encoder_weights(teacher_run, lang)
        assert torch.allclose(ours, teachers, atol=1e-3) and not ours.equal(teachers)


@pytest.mark.parametrize(
    "flags, cause",
    [
        (["--init-from=TEACHER", "--embed-dim=64"], "has --embed-dim 32"),
        (["--init-from=TEACHER", "--decoder-layers=two"], "--decoder-layers takes a number"),
        (["--init-from=TEACHER", "--arch=dual_transformer_tiny"], "starts a parallel model"),
        (["--init-from=TEACHER", "--finetune-from-model=TEACHER"], "give only one of"),
        (["--init-from=STORED/run"], "stored/run"),
        (["--init-from=STORED/ctranslate2_model"], "is an export"),
        (["--init-from=nowhere"], "nowhere: no such run"),
        (["--arch=fullynat_student"], "name one with --init-from"),
        ([], "name the model with --arch"),
    ],
)
def test_a_mistake_gets_one_message_and_leaves_nothing(data, teacher_run, refused, tmp_path, flags, cause):
    flags = [flag.replace("TEACHER", str(teacher_run)).replace("STORED", str(STORED)) for flag in flags]
    assert cause in refused("train", data, "--out", tmp_path / "run", *flags) and not (tmp_path / "run").exists()


@pytest.mark.slow
def test_a_length_head_tells_its_positions_apart_with_a_t5_encoder(corpus, tmp_path):
    import transformers

    teacher, folder = t5(transformers, tmp_path / "t5", []), tmp_path
    data = prepare(folder / "data", f"--train={corpus}/train", f"--valid={corpus}/valid", f"--vocabulary=hf:{teacher}")
    with open_run(train(data, f"hf:{teacher}", folder / "run", 1, "--arch=ladder_lanmt_tiny")) as run:
        source = run.model.read("en", torch.tensor([[5, 6, 7, 2]]))
        latent = run.model.posterior.draw_prior(source, no_noise)
        states = run.model.head_from("en").states(source, latent, torch.tensor([4]))[0]
    assert (states[0] - states[-1]).abs().max() > 0.01


def test_data_with_whole_words_on_the_source_side_is_refused():
    data = STORED / "teacher_data"
    source, target = folders.read_manifest(data, "data").langs
    dictionaries = task_for(data, source, target).dictionaries
    teacher = SimpleNamespace(source=Embeddings(torch.zeros(0), {}))
    with pytest.raises(UserError, match=f"prepare it with -s {target}"):
        start._fill(None, Direction(target, source), teacher, dictionaries, data)
