"""Training through kills, full disks and a failing rank, each caused for real."""

import fcntl
import signal
import subprocess

import pytest
import torch
from fairseq import checkpoint_utils

from laddernmt_fairseq.cli import main
from laddernmt_fairseq.tasks.dual_translation import patch_fairseq_for_training
from tests.support.faults import room_for, start, wait_for
from tests.support.files import lines_of, write_lines
from tests.support.toy import TOY_TRAINING

TRAINING = [*TOY_TRAINING, "--distributed-world-size=1", "--max-update=12", "--save-interval-updates=4"]


def is_free(log):
    with open(log) as file:
        try:
            return fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB) is None
        except BlockingIOError:
            return False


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


def test_a_failed_copy_leaves_the_last_checkpoint_whole(tmp_path):
    patch_fairseq_for_training()
    new, last = write_lines(tmp_path / "new.pt", ["new"] * 999), write_lines(tmp_path / "last.pt", ["good"])
    with pytest.raises(ValueError, match="cannot write .*last.pt"), room_for(100):
        checkpoint_utils.PathManager.copy(str(new), str(last), overwrite=True)
    assert lines_of(last) == ["good"] and set(tmp_path.iterdir()) == {new, last}
