"""Kills, full disks, second writers, mixed-up parts and hostile files, each caused for real."""

import fcntl
import os
import resource
import shutil
import signal
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import pytest
import torch
from fairseq import checkpoint_utils

from laddernmt_fairseq.cli import main
from laddernmt_fairseq.tasks.trainer_patches import patch_fairseq_for_training
from tests.support.commands import PYTHON, plugin
from tests.support.files import contents, lines_of, write_lines
from tests.support.paths import STORED
from tests.support.toy import SMALL_FLAGS, TOY_TRAINING

TRAINING = [*TOY_TRAINING, "--distributed-world-size=1", "--max-update=12", "--save-interval-updates=4"]


def start(*args, cold=False, **options):
    """Unless it starts `cold`, the process is a stand-in, which cannot be paused and dies ahead of its command."""
    python = PYTHON if cold else sys.executable
    return subprocess.Popen([python, "-m", "laddernmt_fairseq", *map(str, args)], **options)


def wait_for(condition, process=None):
    deadline = time.monotonic() + 300
    while not condition():
        assert time.monotonic() < deadline and (process is None or process.poll() is None)
        time.sleep(0.005)


def is_free(log):
    with open(log) as file:
        try:
            return fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB) is None
        except BlockingIOError:
            return False


@contextmanager
def room_for(size):
    """As on a full disk, the system fails any write that would make a file larger. Subprocesses inherit that."""
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


@pytest.fixture(scope="module")
def unbroken(data):
    main(["train", str(data), *TRAINING, "--out", str(data.parent / "unbroken")])
    return data.parent / "unbroken"


def updates(checkpoint):
    return torch.load(checkpoint)["optimizer_history"][-1]["num_updates"]


def test_training_survives_a_kill_an_interrupt_and_a_full_disk(data, tmp_path, refused):
    run = tmp_path / "run"
    # This schedule does not depend on the limit, so a start that is to be stopped can go without one.
    command = ["train", data, *TRAINING, "--lr-scheduler=inverse_sqrt", "--max-update=999999", "--out", run]
    last = run / "checkpoint_last.pt"
    run.mkdir()  # As a kill leaves it while it is set up.
    (run / "train.log").touch()
    (run / "dict.en.txt").write_text("on")
    with start(*command) as process:
        try:
            wait_for(last.exists, process)
        finally:
            process.kill()
    wait_for(lambda: is_free(run / "train.log"))  # The ranks die with their launcher.

    good = {path: path.read_bytes() for path in run.glob("*.pt")}
    with room_for(last.stat().st_size // 2):
        assert f"cannot write {run}/checkpoint_" in refused(*command)
    assert {path: path.read_bytes() for path in run.glob("*.pt")} == good

    saved = last.stat().st_mtime_ns
    with start(*command, stderr=subprocess.PIPE) as process:
        try:
            wait_for(lambda: last.stat().st_mtime_ns != saved, process)
        finally:
            process.send_signal(signal.SIGINT)
        assert b"Traceback" not in process.communicate()[1] and process.returncode == 130

    limit = f"--max-update={updates(last) + 4}"
    for out in run, tmp_path / "unbroken":
        main([*(str(out if word == run else word) for word in command), limit])
    torch.testing.assert_close(torch.load(last)["model"], torch.load(tmp_path / "unbroken" / last.name)["model"])
    assert not list(run.glob(".*"))


def test_when_one_rank_fails_its_own_error_is_shown(data, tmp_path):
    command = ["train", str(data), *TRAINING, "--distributed-world-size=2", "--out", str(tmp_path)]
    main([*command, "--max-update=1"])
    (tmp_path / "checkpoint_1_4.pt").mkdir()  # Only the first rank saves.
    with pytest.raises(SystemExit) as stop:
        main(command)
    assert "IsADirectoryError" in stop.value.code.splitlines()[-1]


@pytest.mark.parametrize(
    "command, number",
    [(["demo"], signal.SIGHUP), (["benchmark"], signal.SIGTERM), (["benchmark", "--capsules"], signal.SIGTERM)],
)
def test_a_stopped_command_removes_its_temporary_files(tmp_path, command, number):
    def ours():
        return list(tmp_path.glob("tmp*/*"))

    with start(*command, env=os.environ | {"TMPDIR": str(tmp_path)}) as process:
        try:
            wait_for(ours, process)
        finally:
            process.send_signal(number)
    assert process.returncode == 130 and not ours()


def test_a_failed_copy_leaves_the_last_checkpoint_whole(tmp_path):
    patch_fairseq_for_training()
    new, last = write_lines(tmp_path / "new.pt", ["new"] * 999), write_lines(tmp_path / "last.pt", ["good"])
    with pytest.raises(ValueError, match="cannot write .*last.pt"), room_for(100):
        checkpoint_utils.PathManager.copy(str(new), str(last), overwrite=True)
    assert lines_of(last) == ["good"] and set(tmp_path.iterdir()) == {new, last}


@pytest.mark.parametrize("name", ["prepare", "export", "average", "translate"])
def test_a_full_disk_is_named_and_leaves_nothing(corpus, tmp_path, refused, name):
    flags = {
        "prepare": ["-s=en", "-t=de", "--train", corpus / "train", "--valid", corpus / "valid", "--out"],
        "translate": [STORED / "model", "-s=en", "--input", corpus / "train.en", "--output"],
    }.get(name, [STORED / "run", "--out"])
    with room_for(5_000):
        message = refused(name, *flags, tmp_path / "out")
    assert f"cannot write {tmp_path / 'out'}: " in message and not list(tmp_path.iterdir())


def test_a_second_writer_is_refused_and_a_killed_one_blocks_nothing(tmp_path, refused):
    command = ["translate", STORED / "model", "-s=en", "--output", write_lines(tmp_path / "out", ["old"])]
    source = write_lines(tmp_path / "in", ["one two six"])
    with start(*command, cold=True, stdin=subprocess.PIPE) as first:
        wait_for((tmp_path / ".out.partial" / "out").exists, first)
        assert "out is being written by another process" in refused(*command, "--input", source)
        first.kill()
    assert lines_of(tmp_path / "out") == ["old"]
    main([*map(str, command), f"--input={source}"])
    assert lines_of(tmp_path / "out") == ["zwei eins sechs ja"] and len(list(tmp_path.iterdir())) == 2


def test_the_same_for_a_folder(corpus, data, tmp_path, refused):
    out = tmp_path / "data"
    command = ["prepare", "-s=en", "-t=de", *(f"--{s}={corpus / s}" for s in ("train", "valid", "test")), "--out", out]
    with start(*command, cold=True) as first:
        wait_for((out / ".partial" / "bpe.codes").exists, first)
        first.send_signal(signal.SIGSTOP)
        try:
            for second in command, ["export", STORED / "run", "--out", out], ["train", data, *TRAINING, "--out", out]:
                assert "data is being written by another process" in refused(*second)
        finally:
            first.kill()
    assert "unfinished" in refused("train", out, *TRAINING, "--out", tmp_path / "run")
    main(list(map(str, command)))
    assert contents(out) == contents(data)


def test_parts_from_another_run_are_refused_by_name(data, unbroken, trained_run, tmp_path, refused):
    mixed = shutil.copytree(unbroken, tmp_path / "run")
    for name in "checkpoint_best.pt", "checkpoint_last.pt":
        shutil.copy(trained_run / name, mixed / name)
    for command in ["translate", mixed, "-s=en"], ["average", mixed], ["export", mixed, "--out", tmp_path / "model"]:
        assert ".pt is from another run" in refused(*command)
    assert "checkpoint_last.pt is from another run" in refused("train", data, *TRAINING, "--out", mixed)
    (mixed / "checkpoint_last.pt").write_bytes((unbroken / "checkpoint_last.pt").read_bytes()[:-100])
    assert "checkpoint_last.pt is damaged" in refused("train", data, *TRAINING, "--out", mixed)
    (mixed / "checkpoint_last.pt").unlink()
    main(["train", str(data), *TRAINING, "--max-update=13", "--out", str(mixed)])
    assert "checkpoint_last.pt (epoch 1 @ 12 updates)" in (mixed / "train.log").read_text()

    model = shutil.copytree(STORED / "ctc_model", tmp_path / "model")
    shutil.copy(STORED / "refining_model" / "en-de.encoder.onnx", model)
    message = refused("translate", model, "-s=en", "--input", write_lines(tmp_path / "in", ["one"]))
    assert "en-de.encoder.onnx is damaged, or is from another export" in message


def test_the_stock_tools_refuse_a_rebuilt_dictionary(data, unbroken, tmp_path):
    other = shutil.copytree(data, tmp_path / "data")
    (other / "laddernmt.json").unlink()  # As after fairseq-preprocess, only the checkpoint can tell.
    first, second, *rest = lines_of(other / "dict.de.txt")
    for lang in "en", "de":
        write_lines(other / f"dict.{lang}.txt", [second, first, *rest])
    done = plugin("fairseq-generate", other, "--path", unbroken / "checkpoint_last.pt", check=False)
    assert done.returncode and "dict.en.txt is not the dictionary" in done.stderr.splitlines()[-1]
    flags = ["--arch=ladder_fullynat_tiny", "--criterion=ctc_kl", "--optimizer=muon", "--lr-scheduler=trapezoid"]
    flags += [*SMALL_FLAGS, "--max-update=13", "--max-tokens=192", "--restore-file", unbroken / "checkpoint_last.pt"]
    done = plugin("fairseq-train", other, *flags, "--save-dir", tmp_path / "resumed", check=False)
    assert done.returncode and "dict.en.txt is not the dictionary" in done.stderr.splitlines()[-1]


@pytest.mark.parametrize("name", ["train.en-de.de.bin", "valid.en-de.en.idx"])
@pytest.mark.parametrize("size", [0, 20, 300])
def test_data_that_was_cut_short_is_refused_by_name(data, tmp_path, refused, name, size):
    os.truncate(shutil.copytree(data, tmp_path / "data") / name, size)
    for command, flags in ("train", TRAINING), ("distill", ["--teacher", STORED / "capsule_average.pt"]):
        assert f"{name} is " in refused(command, tmp_path / "data", *flags, "--out", tmp_path / "out")


@pytest.mark.parametrize("name", ["unfinished", ".partial"])
def test_a_users_folder_with_one_of_our_names_is_left_alone(corpus, data, tmp_path, refused, name):
    (tmp_path / name).mkdir()
    before = {write_lines(tmp_path / name / "thesis.txt", ["precious"]), write_lines(tmp_path / "notes", ["more"])}
    for command in ["distill", data, "--translations", corpus / "train"], ["export", STORED / "run"]:
        assert "other work" in refused(*command, "--out", tmp_path) and all(map(Path.exists, before))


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


@pytest.mark.parametrize("name", ["translate", "score"])
def test_a_closed_pipe_ends_quietly_and_a_full_output_with_one_line(corpus, name):
    text = corpus / "test.en"
    flags = [STORED / "model", "-s=en", "--input", text] if name == "translate" else ["--hyp", text, "--ref", text]
    with start(name, *flags, cold=True, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 141)
    with open("/dev/full", "w") as full, start(name, *flags, cold=True, stdout=full, stderr=subprocess.PIPE) as process:
        (message,) = process.stderr.readlines()
        assert b"No space left" in message and process.wait() == 1
