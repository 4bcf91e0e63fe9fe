"""`translate` in a pipe, and one `Translator` in several threads."""

import gzip
import os
import select
import signal
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from itertools import count, islice

import pytest

from laddernmt_fairseq import Translator, UserError
from laddernmt_fairseq.files import windows
from laddernmt_fairseq.files.lines import read_windows
from laddernmt_fairseq.files.windows import WINDOW_CHARACTERS, WINDOW_LINES, LiveWindows, full_windows
from laddernmt_fairseq.inference.torch_engine import model_engine
from tests.support.commands import PYTHON
from tests.support.files import lines_of
from tests.support.models import small_model
from tests.support.paths import STORED

ENGLISH, GERMAN = (lines_of(STORED / f"text.{lang}") for lang in ("en", "de"))


@pytest.fixture
def patient(monkeypatch):
    """So that a busy machine cannot pass for a pause in the input."""
    for name in "PAUSE_FOR_EACH_LINE", "LONGEST_PAUSE", "LONGEST_WAIT":
        monkeypatch.setattr(windows, name, 60)


@pytest.mark.parametrize("group", [full_windows, LiveWindows])
def test_a_fast_source_gets_full_windows_and_long_lines_short_ones(patient, group):
    lines = list(map(str, range(2 * WINDOW_LINES + 1)))
    assert list(group(iter(lines))) == [lines[:WINDOW_LINES], lines[WINDOW_LINES:-1], lines[-1:]]
    assert [len(window) for window in group(iter(["a" * (WINDOW_CHARACTERS // 2)] * 5))] == [2, 2, 1]
    assert list(group(iter([""]))) == [[""]] and list(group(iter([]))) == []


def test_reading_stays_one_window_ahead_and_stops_with_its_consumer(patient):
    numbers, before = count(), set(threading.enumerate())
    stream = iter(LiveWindows(map(str, numbers)))
    assert sum(map(len, islice(stream, 3))) == 3 * WINDOW_LINES
    (reader,) = set(threading.enumerate()) - before
    reader.join(0.1)  # Time to run ahead, if it would.
    stream.close()
    reader.join(60)
    assert not reader.is_alive() and next(numbers) <= 4 * WINDOW_LINES


def test_a_trickle_that_never_pauses_is_answered(monkeypatch):
    monkeypatch.setattr(windows, "PAUSE_FOR_EACH_LINE", 1)
    trickle = (time.sleep(0.002) or "a" for _ in count())
    assert len(next(iter(LiveWindows(trickle)))) < WINDOW_LINES


@pytest.mark.parametrize("encode", [str.encode, lambda text: gzip.compress(text.encode("utf-16"))])
def test_a_named_pipe_is_decoded_and_an_error_follows_the_lines_before_it(tmp_path, encode):
    os.mkfifo(tmp_path / "pipe")
    threading.Thread(target=(tmp_path / "pipe").write_bytes, args=[encode("fünf\r\n\nzwei\n\0\nja\n")]).start()
    lines = []
    with pytest.raises(UserError, match="pipe, line 4: a NUL byte"):
        for window in read_windows(tmp_path / "pipe"):
            lines += window
    assert lines == ["fünf", "", "zwei"]


@contextmanager
def conversation(*flags):
    """`translate` behind pipes. Its input stays open to the end."""
    command = [PYTHON, "-m", "laddernmt_fairseq", "translate", STORED / "model", "-s=en", *flags]
    # A shell's background job would hand down an ignored SIGINT.
    interruptible = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with subprocess.Popen(command, bufsize=0, preexec_fn=interruptible, **pipes) as process:
        try:
            yield process
        finally:
            process.kill()


def ask(process, line, encoding="utf-8"):
    process.stdin.write(f"{line}\n".encode(encoding))
    assert select.select([process.stdout], [], [], 60)[0], "no answer"
    return process.stdout.readline().decode().removesuffix("\n")


def test_each_line_is_answered_before_the_next_is_written():
    with conversation("--encoding=utf-16-le") as process:
        assert [ask(process, line, "utf-16-le") for line in ["", *ENGLISH]] == ["", *GERMAN]
        assert process.communicate(timeout=60) == (b"", b"") and process.returncode == 0


@pytest.mark.parametrize("end", ["interrupt", "closed output", "bad byte"])
def test_a_conversation_ends_cleanly(end):
    with conversation() as process:
        assert ask(process, ENGLISH[0]) == GERMAN[0]
        if end == "interrupt":
            process.send_signal(signal.SIGINT)
        elif end == "closed output":
            process.stdout.close()
            process.stdin.write(b"one\n")
        else:
            process.stdin.write(b"\xff\n")
        code, errors = process.wait(60), process.stderr.read().decode().splitlines()
    if end == "bad byte":
        assert code == 1 and len(errors) == 1 and "standard input, line 2: an invalid byte" in errors[0]
    else:
        assert (code, errors) == (130 if end == "interrupt" else 141, [])


def test_a_fast_pipe_keeps_its_order():
    rounds = WINDOW_LINES // len(ENGLISH) + 9
    with conversation() as process:
        output, _ = process.communicate("\n".join(ENGLISH * rounds).encode(), timeout=60)
    assert output.decode().splitlines() == GERMAN * rounds


@pytest.mark.parametrize(
    "model, ways",
    [
        ("model", [{}, {"batch_size": 1}]),
        ("ladder_fullynat", [{}, {"ctc_beam": 3}, {"sample": True}, {"blank_penalty": -3}]),
        ("ladder_lanmt", [{}, {"candidates": 2}]),
        ("dual_capsule_transformer", [{"beam": 2}, {"beam": 3}]),
    ],
)
@pytest.mark.slow
def test_threads_share_a_translator(model, ways):
    """The runs have random weights, whose output shows any slip."""

    def load():
        if model == "model":
            return Translator.load(STORED / model, threads=2)
        words = 4 + len(lines_of(STORED / "run" / "dict.en.txt"))
        return Translator(STORED / "run", ["en", "de"], model_engine(small_model(model, words), "cpu"))

    def translate(translator, job):
        lines, lang, options = job
        return translator.translate(lines, lang, **options)

    texts = [(ENGLISH[1:3], "en"), (GERMAN[1:3], "de")]
    jobs = [(*text, options) for text in texts for options in ways]
    expected = list(map(partial(translate, load()), jobs))
    with ThreadPoolExecutor(len(jobs)) as pool:
        assert list(pool.map(partial(translate, load()), jobs)) == expected
