"""The `laddernmt` commands and the Translator."""

import json
import shutil

import pytest
import sacrebleu
import torch

from laddernmt_fairseq import Translator, UserError
from laddernmt_fairseq.cli import main
from laddernmt_fairseq.training.ranks import open_log
from tests.support.commands import run, tagged
from tests.support.files import contents, lines_of, share_equal, write_lines
from tests.support.toy import SMALL_FLAGS, TOY_TRAINING


@pytest.fixture(params=["trained_run", "exported"])
def model(request):
    return request.getfixturevalue(request.param)


def test_translates_both_ways_after_a_move(corpus, model, tmp_path):
    translator = Translator.load(shutil.copytree(model, tmp_path / "moved"))
    for source, target in ("en", "de"), ("de", "en"):
        lines = lines_of(corpus / f"test.{source}")
        translations = translator.translate(lines, source_lang=source)
        assert share_equal(translations, lines_of(corpus / f"test.{target}")) >= 0.9
        assert translations == translator.translate(lines, source_lang=source, batch_size=1)


def test_one_line_out_for_each_line_in(model):
    translator = Translator.load(model)
    lines = ["one two three", "", " \t", "one </s> <pad> two@@ 你好", "four five six. " * 200, "one two three"]
    found = translator.translate(lines, "en")
    assert found[:3] == ["zwei eins drei ja", "", ""] and found[5] == found[0] and len(found) == 6
    assert "<" not in translator.translate(lines[3:4], "en", protect=False)[0]
    assert all(found[3].count(text) == 1 for text in ("</s>", "<pad>", "@@", "你好")) and found[3].count("<") == 2
    assert found[4] == " ".join(translator.translate(["four five six."], "en") * 200) + " "


def test_translate_command_with_an_export_imports_neither_torch_nor_fairseq(exported):
    done = run(
        "python",
        "-X",
        "importtime",
        "-m",
        "laddernmt_fairseq",
        "translate",
        exported,
        "-s",
        "en",
        stdin="five two six\n\n",
    )
    assert done.stdout == "zwei fünf sechs ja\n\n"
    imported = {line.split("|")[-1].strip() for line in done.stderr.splitlines()}
    assert "laddernmt_fairseq.inference.native_engine" in imported
    assert not {"torch", "fairseq", "numpy", "onnxruntime"} & imported


def test_translate_command_with_a_run_prints_only_translations(trained_run):
    flags = ["--iter-decode-max-iter=2", "--iter-decode-with-beam=3"]
    done = run(
        "laddernmt",
        "translate",
        trained_run / "checkpoint_last.pt",
        "-s",
        "de",
        *flags,
        stdin="zwei fünf sechs ja",
        cold=True,
    )
    assert (done.stdout, done.stderr) == ("five two six\n", "")


def test_translate_shows_the_refinements_beside_its_output(trained_run, tmp_path, capfd):
    flags = ["--iter-decode-max-iter=2", "--iter-decode-force-max-iter", "--print-step", "--retain-iter-history"]
    main(
        [
            "translate",
            str(trained_run),
            "-s",
            "en",
            "--input",
            str(write_lines(tmp_path / "in", ["", "one two six"])),
            *flags,
        ]
    )
    out, err = capfd.readouterr()
    assert out == "\nzwei eins sechs ja\n"
    assert tagged(err, "I") == [["0"], ["2"]] and tagged(err, "E") == [[""], ["zwei eins sechs ja"] * 3]


@pytest.mark.parametrize(("option", "flag"), [("length_scale", "--length-scale"), ("noise", "--latent-noise")])
def test_an_option_that_would_do_nothing_is_refused(corpus, trained_run, refused, option, flag):
    with pytest.raises(UserError, match=f"`{option}`"):
        Translator.load(trained_run).translate(["one"], "en", **{option: 1.0})
    assert flag in refused("translate", trained_run, "-s=en", "--input", corpus / "test.en", f"{flag}=1")


def test_failed_translation_leaves_the_old_output(exported, tmp_path, refused):
    (tmp_path / "in").write_bytes(b"one two three\n\xff\n")
    write_lines(tmp_path / "out", ["precious"])
    before, command = contents(tmp_path), ["translate", exported, "--input", tmp_path / "in", "--output"]
    assert "in, line 2" in refused(*command, tmp_path / "out", "-s", "en")
    assert "from en or de, not from 'fr'" in refused(*command, tmp_path / "out", "-s", "fr")
    assert "translate with its run" in refused(*command, tmp_path / "out", "-s", "en", "--sample-latent")
    assert "would overwrite" in refused(*command, tmp_path / "in", "-s", "en")
    assert contents(tmp_path) == before


def test_a_string_is_not_taken_for_a_list_of_letters(exported):
    with pytest.raises(UserError, match="list of lines"):
        Translator.load(exported).translate("one two", "en")


@pytest.mark.parametrize(
    ("model", "name", "damage", "message"),
    [
        ("exported", "dict.de.txt", lambda data: data[::-1], "dict.de.txt has changed"),
        ("exported", "en-de.weights", lambda data: data[:999], "en-de.weights is damaged"),
        ("exported", "laddernmt.json", lambda data: data[:20], "laddernmt.json is damaged"),
        ("exported", "laddernmt.json", lambda data: data.replace(b'"version": ', b'"version": 9'), "upgrade"),
        ("trained_run", "checkpoint_best.pt", lambda data: data[:9999], "checkpoint_best.pt is damaged"),
    ],
    indirect=["model"],
)
def test_damaged_folders_are_refused_by_name(corpus, model, tmp_path, refused, name, damage, message):
    copy = shutil.copytree(model, tmp_path / "copy")
    (copy / name).write_bytes(damage((copy / name).read_bytes()))
    assert message in refused("translate", copy, "-s", "en", "--input", corpus / "test.en")


def test_prepare_refuses_bad_corpora_and_leaves_nothing(corpus, tmp_path, refused):
    write_lines(tmp_path / "odd.en", "abc")
    write_lines(tmp_path / "odd.de", "abcde")
    before = set(tmp_path.iterdir())

    def message(lang="de", train=corpus / "train", valid=corpus / "valid"):
        return refused(
            "prepare", "-s", "en", "-t", lang, "--train", train, "--valid", valid, "--out", tmp_path / "data"
        )

    for split in "train", "valid":
        assert f"odd.en has 3, {tmp_path}/odd.de has 5" in message(**{split: tmp_path / "odd"})
    assert "nothing.en: no such file" in message(train=tmp_path / "nothing")
    assert "train.fr: no such file" in message(lang="fr")
    assert "both en" in message(lang="en")
    assert set(tmp_path.iterdir()) == before


def test_hard_pairs_are_dropped_from_training_only(tmp_path):
    write_lines(tmp_path / "hard.en", ["a b c", "a", "", "b c", "a " * 1500])
    write_lines(tmp_path / "hard.de", ["x y z", "x y z x y z x y z", "x", "", "x"])
    files = ["--train", tmp_path / "hard", "--valid", tmp_path / "hard"]
    done = run("laddernmt", "prepare", "-s", "en", "-t", "de", *files, "--out", tmp_path / "data")
    assert (
        "Dropped 2 training pairs with an empty side" in done.stderr and "2 train pairs, 5 valid pairs" in done.stderr
    )
    flags = ["--arch=ladder_fullynat_tiny", "--minutes=0.05", "--distributed-world-size=2", "--cpu", *SMALL_FLAGS]
    run("laddernmt", "train", tmp_path / "data", "--out", tmp_path / "run", *flags)
    log = (tmp_path / "run" / "train.log").read_text()
    assert '"train_too_long_en_de": "1"' in log and '"nan"' not in log and "Stopping training due to cumulative" in log
    # Validation keeps the pairs with an empty side. Only the line of 1,500 words is past its limit.
    assert "1 samples have invalid sizes and will be skipped" in log


def test_no_command_writes_into_other_work(corpus, data, trained_run, tmp_path, refused):
    write_lines(tmp_path / "thesis.txt", ["precious"])
    files = ["--train", corpus / "train", "--valid", corpus / "valid"]
    for out in tmp_path, trained_run:
        before = contents(out)
        commands = [["prepare", "-s", "en", "-t", "de", *files], ["train", data, "--arch=ladder_lanmt_tiny"]]
        for command in *commands, ["export", trained_run], ["demo"]:
            assert "already holds other work" in refused(*command, "--out", out)
        assert contents(out) == before


@pytest.mark.parametrize(
    ("flag", "message"),
    [
        ("--arch=ladder_fulynat_tiny", "try ladder_fullynat_tiny"),
        ("--share-ratio=2", "--share-ratio must be between 0 and 1"),
        ("--no-such-flag", "unrecognized arguments: --no-such-flag"),
        ("--source-lang=fr", "not 'fr'"),
    ],
)
def test_a_refused_training_leaves_no_run(data, tmp_path, refused, flag, message):
    arch = [] if flag.startswith("--arch") else ["--arch=ladder_fullynat_tiny"]
    assert message in refused("train", data, *arch, "--out", tmp_path / "run", flag)
    assert not (tmp_path / "run").exists()


def test_train_resumes_its_own_run_on_two_ranks_and_no_other(data, trained_run, tmp_path, refused):
    copy = shutil.copytree(trained_run, tmp_path / "copy")
    assert "--lr 1e-2" in refused("train", data, *TOY_TRAINING, "--out", copy, "--kl-weight=3")
    run("laddernmt", "train", data, *TOY_TRAINING, "--out", copy, "--max-update=403")
    assert "@ 400 updates)" in (copy / "train.log").read_text()
    assert torch.load(copy / "checkpoint_last.pt")["optimizer_history"][-1]["num_updates"] == 403


def test_a_run_in_training_refuses_a_second_trainer(data, trained_run, refused):
    with open_log(trained_run):
        assert "another process" in refused("train", data, *TOY_TRAINING, "--out", trained_run)


def test_a_crashed_start_does_not_block_the_mended_command(data, tmp_path):
    command = [
        "laddernmt",
        "train",
        data,
        *TOY_TRAINING,
        "--max-update=1",
        "--distributed-world-size=1",
        "--out",
        tmp_path,
    ]
    crashed = run(*command, "--valid-subset=dev", check=False)
    assert crashed.returncode and "Dataset not found: dev" in crashed.stderr
    run(*command)
    assert (tmp_path / "checkpoint_best.pt").exists()


def test_score_is_sacrebleus(tmp_path, capsys, refused):
    texts = {"h": ["the cat sat on a mat", "a b c d"], "a": ["the cat sat on the mat", "a b"], "b": ["no", "a b c d e"]}
    hyp, a, b = (str(write_lines(tmp_path / name, lines)) for name, lines in texts.items())
    main(["score", "--hyp", hyp, "--ref", a, "--ref", b, "--source", a, "--json"])
    scores, references = json.loads(capsys.readouterr().out), [texts["a"], texts["b"]]
    assert scores["bleu"] == sacrebleu.corpus_bleu(texts["h"], references).score
    assert scores["chrf"] == sacrebleu.corpus_chrf(texts["h"], references).score
    assert "nrefs:2" in scores["bleu_signature"] and "nrefs:2" in scores["chrf_signature"]
    assert "has 1" in refused("score", "--hyp", hyp, "--ref", write_lines(tmp_path / "short", ["one"]))


def test_opening_a_run_leaves_the_programs_logging_alone(trained_run):
    program = "import logging, sys, laddernmt_fairseq as l; l.Translator.load(sys.argv[1]).translate(['one'], 'en')"
    done = run("python", "-c", f"{program}; print(logging.root.handlers, logging.root.level)", trained_run, cold=True)
    assert (done.stdout, done.stderr) == ("[] 30\n", "")
