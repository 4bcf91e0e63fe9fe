"""`distill`, and training on what it writes."""

import shutil
import subprocess
import sys
import time
from argparse import Namespace

import numpy as np
import pytest
import torch
from fairseq.data import indexed_dataset

from laddernmt_fairseq import Translator
from laddernmt_fairseq.cli import main
from laddernmt_fairseq.config.presets import PRESETS
from laddernmt_fairseq.corpus.binary import read_split, write_split
from laddernmt_fairseq.subwords.vocabulary import Vocabulary
from laddernmt_fairseq.tasks.bidirectional_kd import BidirectionalKdConfig, BidirectionalKdTask
from tests.support.commands import best, plugin, run
from tests.support.data import distill, text_of
from tests.support.files import contents, lines_of, share_equal, write_lines
from tests.support.models import SYSTEMS, random_batch, small_model
from tests.support.toy import TOY_FLAGS, TOY_TRAINING, UNTIL_LEARNED

LANGS = ["en", "de"]


@pytest.fixture(scope="module")
def distilled(data, teacher_run):
    run("laddernmt", "distill", data, "--teacher", teacher_run, "--out", data.parent / "kd", "--threads=2", "--beam=2")
    return data.parent / "kd"


@pytest.fixture(scope="module")
def backwards(corpus, data):
    """Data whose "teacher" writes each reference backwards, so that the two can be told apart."""
    for lang in LANGS:
        write_lines(corpus / f"back.{lang}", [reverse(line) for line in lines_of(corpus / f"train.{lang}")])
    return distill(data, corpus / "backwards", "--translations", corpus / "back")


def reverse(line):
    return " ".join(line.split()[::-1])


def test_every_line_is_the_teachers_translation_in_order(corpus, data, distilled, teacher_run):
    teacher = Translator.load(teacher_run)
    for source, target in LANGS, LANGS[::-1]:
        lines = text_of(distilled, "distilled", target)
        assert share_equal(lines, lines_of(corpus / f"train.{target}")) >= 0.9
        assert lines[::50] == teacher.translate(lines_of(corpus / f"train.{source}")[::50], source, beam=2)
    raw = {name: content for name, content in contents(data).items() if name.suffix != ".json"}
    assert raw.items() <= contents(distilled).items()


def test_a_killed_distill_resumes_to_the_same_data(data, teacher_run, distilled, tmp_path, refused):
    out, flags = tmp_path / "kd", ["--teacher", teacher_run, "--threads=1", "--beam=2"]
    command = [sys.executable, "-m", "laddernmt_fairseq", "distill", data, "--out", out, *flags]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        while not (chunks := list(out.glob("unfinished/*/[0-9]*.json"))):
            assert process.poll() is None
            time.sleep(0.01)
        process.kill()
        process.communicate()  # The pipe closes once the command itself is dead, and not only its stand-in.
    assert "unfinished" in refused("train", out, *TOY_TRAINING, "--out", tmp_path / "run")
    assert "another teacher, search or data" in refused("distill", data, "--out", out, *flags[:-1], "--beam=3")
    done = run("laddernmt", "distill", data, "--out", out, *flags)
    assert len(chunks) == 1 and "en-de: 0 of" not in done.stderr and "de-en: 0 of" in done.stderr
    assert contents(out) == contents(distilled)
    assert contents(distill(data, out, *flags)) == contents(distilled)
    assert "other work" in refused("distill", data, "--out", out, *flags[:-1], "--beam=3")


@pytest.fixture(scope="module")
def stock_teachers(data):
    """Barely trained, and with the NumPy numbers that --eval-bleu leaves in a checkpoint."""
    sizes = dict(embed_dim=16, ffn_embed_dim=16, attention_heads=1, layers=1)
    flags = [f"--{stack}-{name.replace('_', '-')}={n}" for stack in ("encoder", "decoder") for name, n in sizes.items()]
    flags += [
        "--arch=transformer",
        "--optimizer=adam",
        "--max-update=1",
        "--max-tokens=512",
        "--num-workers=0",
        "--data-buffer-size=0",  # fairseq's thread that reads ahead can abort a process that exits so soon.
        "--cpu",
    ]
    flags += ["--eval-bleu", '--eval-bleu-args={"max_len_b": 5}']
    for source, target in LANGS, LANGS[::-1]:
        run("fairseq-train", data, "-s", source, "-t", target, *flags, "--save-dir", data.parent / f"stock_{source}")
    return [data.parent / f"stock_{lang}" / "checkpoint_last.pt" for lang in LANGS]


def test_two_stock_checkpoints_teach_as_in_fairseq_generate(short, stock_teachers, tmp_path):
    out = distill(short, tmp_path, "--teacher", stock_teachers[0], "--reverse-teacher", stock_teachers[1])
    flags = ["--path", stock_teachers[1], "-s", "de", "-t", "en", "--gen-subset=train", "--max-len-a=2"]
    flags += ["--max-len-b=10", "--unkpen=inf", "--max-tokens=1024", "--required-batch-size-multiple=1"]
    generated = best(plugin("fairseq-generate", short, *flags, task="translation").stdout)
    vocabulary, lines = Vocabulary.load(out, "en"), read_split(out, "distilled", LANGS, "en")
    expected = [vocabulary.to_ids(word for word in line.split() if "madeupword" not in word) for line in generated]
    same = [lines[number].tolist() == tokens for number, tokens in enumerate(expected) if len(tokens) > 1]
    assert len(lines) == 40 and len(same) > 20 and all(same)


def test_a_stock_model_reranks(data, trained_run, stock_teachers):
    paths = f"{trained_run / 'checkpoint_best.pt'}:{stock_teachers[0]}"
    flags = ["--iter-decode-with-external-reranker", "--iter-decode-with-beam=2", "-s", "en", "-t", "de"]
    output = plugin("fairseq-generate", data, "--path", paths, *flags).stdout
    scores = [float(line.split("\t")[1]) for line in output.splitlines() if line.startswith("H-")]
    assert len(scores) == 60 and max(scores) < -2  # The student's own scores are near 0.


def test_wrong_teachers_are_refused_and_leave_nothing(
    data, teacher_run, trained_run, stock_teachers, tmp_path, refused
):
    def message(folder, *flags):
        text = refused("distill", folder, "--out", tmp_path / "kd", "--teacher", *flags)
        assert not (tmp_path / "kd").exists()
        return text

    other = shutil.copytree(data, tmp_path / "other")
    (other / "laddernmt.json").unlink()
    write_lines(other / "dict.de.txt", lines_of(other / "dict.de.txt")[1::-1] + lines_of(other / "dict.de.txt")[2:])
    for teacher in teacher_run, stock_teachers[0]:
        assert f"{teacher} has another dict.de.txt than {other}" in message(other, teacher)
    assert "not autoregressive" in message(data, trained_run)
    assert "only from en to de" in message(data, stock_teachers[0])
    assert "only from de to en" in message(data, stock_teachers[1], "--reverse-teacher", stock_teachers[0])
    state = torch.load(stock_teachers[0])
    state["cfg"]["task"] |= dict(source_lang=None, target_lang=None, data="gone")
    torch.save(state, tmp_path / "nameless.pt")
    assert "only one way" in message(data, tmp_path / "nameless.pt")
    assert "no such run" in message(data, tmp_path / "nothing")
    assert "damaged" in message(data, data / "bpe.codes")


def test_outside_translations_may_keep_the_lines_that_prepare_dropped(tmp_path, refused, caplog):
    write_lines(tmp_path / "raw.en", ["a b", "", "b c", "c a", "a a"])
    write_lines(tmp_path / "raw.de", ["x y", "y", "y z", "", "x x"])
    main(
        ["prepare", "-s=en", "-t=de", *(f"--{s}={tmp_path / 'raw'}" for s in ("train", "valid")), f"--out={tmp_path}/d"]
    )
    write_lines(tmp_path / "out.en", ["b a", "c", "c b", "", "a"])
    (tmp_path / "out.de").write_bytes("\ufeffy x\r\n\r\nz".encode())
    out = distill(tmp_path / "d", tmp_path / "kd", "--translations", tmp_path / "out")
    assert text_of(out, "distilled", "en") == ["b a", "c b", "a"]
    assert text_of(out, "distilled", "de") == ["y x", "y z", "z"] and "1 translations into de" in caplog.text
    write_lines(tmp_path / "out.de", ["x"] * 4)
    message = refused("distill", tmp_path / "d", "--translations", tmp_path / "out", "--out", tmp_path / "bad")
    assert "out.de has 4 lines" in message and "has 3 (5 before" in message and not (tmp_path / "bad").exists()
    # Blank lines at the end must not make a file of the kept pairs pass for one of all pairs.
    write_lines(tmp_path / "out.de", ["x", "y", "z", ""])
    out = distill(tmp_path / "d", tmp_path / "blank", "--translations", tmp_path / "out")
    assert text_of(out, "distilled", "de") == ["x", "y", "z"]
    write_lines(tmp_path / "out.de", ["x", "y", "z", "", ""])
    assert "Either fits" in refused(
        "distill", tmp_path / "d", "--translations", tmp_path / "out", "--out", tmp_path / "bad"
    )


def test_outside_translations_that_are_mostly_unusable_are_refused(short, tmp_path, refused):
    write_lines(tmp_path / "out.en", ["one"] * 40)
    write_lines(tmp_path / "out.de", [""] * 39 + ["eins"])
    message = refused("distill", short, "--translations", tmp_path / "out", "--out", tmp_path / "kd")
    assert "out.de: 39 of 40" in message and "empty" in message and not (tmp_path / "kd").exists()


@pytest.mark.parametrize("vocabulary", [100, 70_000])
def test_the_binary_files_are_those_of_fairseqs_builder(tmp_path, vocabulary):
    lines = [[vocabulary - 1, 5, 2], [2], [7, 2]]
    write_split(tmp_path / "ours", lines, vocabulary)
    dtype = np.uint16 if vocabulary == 100 else np.int32
    builder = indexed_dataset.MMapIndexedDatasetBuilder(str(tmp_path / "stock.bin"), dtype)
    for line in lines:
        builder.add_item(torch.tensor(line))
    builder.finalize(str(tmp_path / "stock.idx"))
    for suffix in "bin", "idx":
        assert (tmp_path / f"ours.{suffix}").read_bytes() == (tmp_path / f"stock.{suffix}").read_bytes()


def kd_task(folder, **options):
    options |= dict(seed=1, train_subset="train", dataset_impl=None, required_seq_len_multiple=1)
    config = BidirectionalKdConfig(data=str(folder), source_lang="en", target_lang="de", **options)
    task = BidirectionalKdTask.setup_task(config)
    task.load_dataset("train", data_selector=None)
    task.dataset("train").ordered_indices()
    return task


@pytest.mark.parametrize("share", [0, 0.3, 1])
def test_the_raw_share_keeps_that_many_references(backwards, share):
    for lang, corpus in kd_task(backwards, raw_share=share).dataset("train").datasets.items():
        references = read_split(backwards, "train", LANGS, "de" if lang == "en" else "en")
        kept = [corpus[line]["target"].equal(references[line]) for line in range(len(corpus))]
        assert sum(kept) / len(kept) == pytest.approx(share, abs=0.03)


@pytest.mark.parametrize("arch", [*SYSTEMS, "dual_transformer", "dual_capsule_transformer"])
@pytest.mark.parametrize("decoders", ["distilled", "both"])
def test_which_decoders_learn_from_a_corpus(backwards, arch, decoders):
    task = kd_task(backwards, kd_decoders=decoders)
    task._model = model = small_model(arch, words=len(task.source_dictionary), kl_budget=0.0).train()
    options = dict(label_smoothing=0.1, sentence_avg=False)
    criterion = task.build_criterion(Namespace(criterion=PRESETS[arch].criterion, **options))
    sample = task.dataset("train").collater([task.dataset("train")[line] for line in range(4)])

    def learning(sample):
        model.zero_grad()
        task.loss(criterion, model, sample)[0].backward()
        return {name for name, parameter in model.named_parameters() if parameter.grad is not None}

    names = learning({"en": sample["en"]})
    assert any(name.startswith(("heads.from_de.stack", "directions.from_de")) for name in names) == (decoders == "both")
    assert any(name.startswith("encoders.from_de.stack") for name in names) or "ladder" not in arch
    assert learning(sample) == {name for name, _ in model.named_parameters()}


def test_a_ladder_with_one_decoder_pays_both_kls():
    model = small_model("ladder_lanmt")
    x, y = model.read("en", random_batch([4, 6])), model.read("de", random_batch([5, 3], seed=1))
    ((alone, _),), both = model(x, y, both_ways=False), model(x, y)
    torch.testing.assert_close(2 * alone.kl, sum(inference.kl for inference, _ in both))
    assert alone.kl.min() >= 0


def test_stock_data_in_the_older_format_is_read_and_shards_are_refused(tmp_path):
    builder = indexed_dataset.IndexedDatasetBuilder(str(tmp_path / "train.en-de.en.bin"))
    builder.add_item(torch.tensor([7, 2]))
    builder.finalize(str(tmp_path / "train.en-de.en.idx"))
    assert read_split(tmp_path, "train", LANGS, "en")[0].tolist() == [7, 2]
    (tmp_path / "train1.en-de.en.idx").touch()
    with pytest.raises(ValueError, match="train1.*shards"):
        read_split(tmp_path, "train", LANGS, "en")


def test_a_student_learns_the_teacher_and_validates_on_real_references(corpus, backwards, tmp_path):
    flags = [*TOY_FLAGS, "--arch=dual_transformer_tiny", *UNTIL_LEARNED]
    log = run("laddernmt", "train", backwards, *flags, "--out", tmp_path).stderr
    assert "--task bidirectional_kd" in log and float(log.split()[-1]) < 20
    for source, target in LANGS, LANGS[::-1]:
        output = Translator.load(tmp_path).translate(lines_of(corpus / f"test.{source}"), source)
        assert share_equal(output, list(map(reverse, lines_of(corpus / f"test.{target}")))) >= 0.8
    flags = ["--path", tmp_path / "checkpoint_best.pt", "-s", "de", "-t", "en"]
    assert best(plugin("fairseq-generate", backwards, *flags, task="bidirectional_kd").stdout) == output


def test_raw_data_is_refused_by_the_distillation_task(data):
    with pytest.raises(ValueError, match="distilled.*laddernmt distill"):
        kd_task(data)
