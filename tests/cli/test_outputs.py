"""One rule for every output: it replaces no input and no part of a stored folder, and keeps modes and streams."""

import errno
import os
import shutil
import subprocess

import pytest

from laddernmt_fairseq.cli import main
from tests.support.commands import PYTHON
from tests.support.files import contents, lines_of, write_lines
from tests.support.paths import STORED

TRANSLATE = ["translate", str(STORED / "native_model"), "-s=en", f"--input={STORED / 'text.en'}", "--output"]
AVERAGE = ["average", str(STORED / "run"), "--out"]


@pytest.mark.parametrize("name", ["data", "run", "native_model", "ctc_model", "ctranslate2_model"])
@pytest.mark.slow
def test_no_command_replaces_a_part_of_a_stored_folder(tmp_path, refused, name):
    folder = shutil.copytree(STORED / name, tmp_path / name)
    heatmap = ["heatmap", STORED / "capsule_average.pt", "-s=en", "--text=one", "--out"]
    for number, part in enumerate(contents(folder)):
        (link := tmp_path / f"{number}.png").symlink_to(folder / part)
        for command in TRANSLATE, AVERAGE, heatmap, ["benchmark", "--plot"], ["export", STORED / "run", "--out"]:
            for out in folder / part, link:
                assert f"would overwrite a part of {folder}" in refused(*command, out)
    assert contents(folder) == contents(STORED / name)


def test_a_users_own_file_in_a_run_may_be_written_again(tmp_path, refused):
    run = shutil.copytree(STORED / "run", tmp_path / "run")
    for _ in range(2):
        main([*TRANSLATE, str(run / "hyp.txt")])
        main([*AVERAGE, str(run / "mean.pt")])
    assert "would overwrite" in refused(*TRANSLATE, run / "mean.pt")
    assert "would overwrite" in refused(*AVERAGE, run / "checkpoint_best.pt")


def test_no_output_replaces_an_input_under_any_name(tmp_path, refused):
    text, average = write_lines(tmp_path / "in.svg", ["one"]), shutil.copy(STORED / "capsule_average.pt", tmp_path)
    os.link(text, tmp_path / "other name")
    stock = shutil.copytree(STORED / "run", tmp_path / "stock", ignore=shutil.ignore_patterns("*.json"))
    before = contents(tmp_path)
    for command in [
        [*TRANSLATE[:3], "--output", tmp_path / "other name", "--input", text],
        ["translate", average, "-s=en", "--output", average],
        [*TRANSLATE, average, "--reranker", average],
        ["benchmark", "--input", text, "--plot", text],
        ["average", stock, "--out", stock / "dict.en.txt"],
    ]:
        assert "would overwrite" in refused(*command)
    with open(text) as stdin:
        command = [PYTHON, "-m", "laddernmt_fairseq", *TRANSLATE[:3], "--output", text]
        assert b"would overwrite an input" in subprocess.run(command, stdin=stdin, capture_output=True).stderr
    assert contents(tmp_path) == before


@pytest.mark.parametrize("mode", [0o600, 0o664, 0o444])
@pytest.mark.parametrize("command", [TRANSLATE, AVERAGE], ids=["translate", "average"])
def test_a_replaced_file_keeps_its_mode(tmp_path, command, mode):
    (out := write_lines(tmp_path / "out", ["old"])).chmod(mode)
    main([*command, str(out)])
    assert out.stat().st_mode & 0o777 == mode and out.stat().st_size > 100


@pytest.mark.parametrize("mode", ["a", "w"])
@pytest.mark.parametrize("name", ["/dev/stdout", "/dev/stderr", "/dev/fd/1", "/proc/self/fd/2"])
def test_a_stream_is_added_to(tmp_path, name, mode):
    with open(tmp_path / "log", mode, buffering=1) as log:
        log.write("before\n")
        subprocess.run([PYTHON, "-m", "laddernmt_fairseq", *TRANSLATE, name], stdout=log, stderr=log, check=True)
        log.write("after\n")
    assert lines_of(tmp_path / "log") == ["before", *lines_of(STORED / "text.de"), "after"]


@pytest.mark.parametrize("command", [TRANSLATE, AVERAGE, ["export", STORED / "run", "--out"]], ids=lambda c: c[0])
def test_a_permission_error_names_the_output(tmp_path, refused, monkeypatch, command):
    def deny(path, *args):  # No mode would stop root.
        raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), str(path))

    (tmp_path / "out").mkdir() if command[0] == "export" else None
    monkeypatch.setattr(os, "mkdir", deny)
    message = refused(*command, tmp_path / "out")
    assert f"cannot write {tmp_path / 'out'}: Permission denied" in message and "partial" not in message
