"""Commands that meet a signal, a full disk, a closed pipe or a second writer, each caused for real."""

import os
import signal
import subprocess
from pathlib import Path

import pytest

from laddernmt_fairseq.cli import main
from tests.support.faults import room_for, start, wait_for
from tests.support.files import contents, lines_of, write_lines
from tests.support.paths import STORED
from tests.support.toy import TOY_TRAINING

TRAINING = [*TOY_TRAINING, "--distributed-world-size=1", "--max-update=12", "--save-interval-updates=4"]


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


def test_a_second_writer_of_a_folder_is_refused_and_a_killed_one_blocks_nothing(corpus, data, tmp_path, refused):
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


@pytest.mark.parametrize("name", ["unfinished", ".partial"])
def test_a_users_folder_with_one_of_our_names_is_left_alone(corpus, data, tmp_path, refused, name):
    (tmp_path / name).mkdir()
    before = {write_lines(tmp_path / name / "thesis.txt", ["precious"]), write_lines(tmp_path / "notes", ["more"])}
    for command in ["distill", data, "--translations", corpus / "train"], ["export", STORED / "run"]:
        assert "other work" in refused(*command, "--out", tmp_path) and all(map(Path.exists, before))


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
