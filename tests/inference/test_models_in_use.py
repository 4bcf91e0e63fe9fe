"""A loaded model, while its files change, its program exits, or its user presses Ctrl-C."""

import gc
import mmap
import os
import pickle
import shutil
import subprocess
import tempfile
import threading
from weakref import WeakSet, WeakValueDictionary

import pytest
import torch

from laddernmt_fairseq import Translator, UserError
from laddernmt_fairseq.inference import export_files, native_engine, onnx_engine
from laddernmt_fairseq.inference.workers import run_batches
from laddernmt_fairseq.serving.service import Lane
from laddernmt_fairseq.store import folders
from laddernmt_fairseq.subwords.codec import Side
from tests.support.commands import PYTHON
from tests.support.files import lines_of
from tests.support.paths import STORED

TEXT = {lang: lines_of(STORED / f"text.{lang}")[:8] for lang in ("en", "de")}
EXPORTS = ["native_model", "pieces_model", "model", "refining_model", "ctranslate2_model"]


def files_of(folder):
    return [path for path in folder.rglob("*") if path.is_file()]


def overwrite(folder):
    for path in files_of(folder):
        with open(path, "r+b") as file:
            file.write(b"\1" * path.stat().st_size)


def truncate(folder):
    for path in files_of(folder):
        path.write_bytes(b"")


def replace_by_another(folder):
    shutil.rmtree(folder)
    shutil.copytree(STORED / "ctc_model", folder)


def copy(name, folder):
    return shutil.copytree(STORED / name, folder / name)


def assert_exact_output(translator, **options):
    assert translator.translate(TEXT["en"], "en", **options) == TEXT["de"]
    assert translator.translate(TEXT["de"][:1], "de", **options) == TEXT["en"][:1]


@pytest.mark.parametrize("change", [overwrite, truncate, shutil.rmtree, replace_by_another])
@pytest.mark.parametrize("name", [*EXPORTS, "run"])
def test_a_loaded_model_and_its_pickle_survive_any_change_to_its_files(tmp_path, name, change):
    translator = Translator.load(folder := copy(name, tmp_path), threads=2)
    change(folder)
    assert_exact_output(translator)
    assert_exact_output(pickle.loads(pickle.dumps(translator)))


@pytest.mark.parametrize("change", [overwrite, shutil.rmtree])
def test_a_reranker_survives_too(tmp_path, change):
    translator = Translator.load(STORED / "run", reranker=(reranker := copy("ctranslate2_model", tmp_path)))
    change(reranker)
    assert_exact_output(pickle.loads(pickle.dumps(translator)), candidates=2)


def test_a_forked_pool_needs_no_file(tmp_path):
    script = """
import multiprocessing, shutil, sys
from laddernmt_fairseq import Translator

translators = [Translator.load(path, threads=2) for path in sys.argv[2:]]
for translator in translators:
    translator.translate(["one"], "en")
shutil.rmtree(sys.argv[1])
with multiprocessing.get_context("fork").Pool(1) as pool:
    for translator in translators:
        print(*pool.apply(translator.translate, (["zwei eins drei ja"], "de")))
"""
    command = [PYTHON, "-c", script, tmp_path / "all", *(copy(name, tmp_path / "all") for name in EXPORTS)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=300)
    assert done.stdout.splitlines() == ["one two three"] * len(EXPORTS), done.stderr


def retrain(run):
    state = torch.load(run / "checkpoint_last.pt", weights_only=False)
    next(weights for weights in state["model"].values() if weights.dim() == 2)[-1, -1] += 1
    torch.save(state, run / "checkpoint_last.pt")


@pytest.mark.parametrize("name, change", [("native_model", replace_by_another), ("run", retrain)])
def test_a_pickle_that_must_open_its_model_again_refuses_another_one(tmp_path, name, change):
    pickled = pickle.dumps(Translator.load(folder := copy(name, tmp_path)))
    assert_exact_output(pickle.loads(pickled))
    change(folder)
    with pytest.raises(UserError, match="has changed since this Translator was loaded"):
        pickle.loads(pickled).translate(["one"], "en")


def test_a_run_keeps_its_language_model_and_learns_none_from_changed_data(tmp_path):
    data = copy("checked_data", tmp_path)
    translator = Translator.load(STORED / "checked_run", data=data)
    assert translator.translate(TEXT["en"], "en", lm=True) == TEXT["de"]
    for path in data.glob("valid.*"):
        shutil.copyfile(path, data / path.name.replace("valid", "train"))
    folders.write_manifest(folders.read_manifest(data, "data"), data)
    assert translator.translate(TEXT["en"], "en", lm=True) == TEXT["de"]
    with pytest.raises(UserError, match="has changed since the model was loaded"):
        translator.translate(TEXT["de"], "de", lm=True)


@pytest.mark.parametrize("name", ["native_model", "checked_model", "ctc_model", "ctranslate2_model"])
def test_the_checksum_is_that_of_the_bytes_that_were_read(tmp_path, monkeypatch, name):
    def read_during_a_copy(path):
        whole = path.read_bytes()
        path.write_bytes(whole[:-1] + bytes([whole[-1] ^ 1]))
        data = read(path)
        path.write_bytes(whole)
        return data

    read = export_files._read
    monkeypatch.setattr(export_files, "_read", read_during_a_copy)
    with pytest.raises(UserError, match="is damaged, or is from another export"):
        Translator.load(copy(name, tmp_path))


@pytest.mark.parametrize(
    "name, file, owner, reader",
    [
        ("native_model", "dict.de.txt", Side, "load"),
        ("pieces_model", "pieces.model", Side, "load"),
        ("run", "bpe.codes", Side, "load"),
        ("run", "checkpoint_last.pt", torch, "load"),
    ],
)
def test_a_file_that_is_half_copied_just_while_it_is_read_is_refused(tmp_path, monkeypatch, name, file, owner, reader):
    path, read = copy(name, tmp_path) / file, getattr(owner, reader)
    whole = path.read_bytes()
    os.utime(path, (0, 0))

    def read_during_a_copy(*arguments, **options):
        path.write_bytes(whole[: len(whole) // 2])
        try:
            return read(*arguments, **options)
        finally:
            path.write_bytes(whole)

    monkeypatch.setattr(owner, reader, read_during_a_copy)
    with pytest.raises(UserError, match=f"{file} changed while it was being read"):
        Translator.load(path.parent)


@pytest.mark.parametrize("name, engine", [("native_model", native_engine), ("ctc_model", onnx_engine)])
def test_a_servers_lanes_hold_one_copy_of_each_file_and_free_it(monkeypatch, name, engine):
    def load_file(*arguments):
        copies.add(content := export_files.load_file(*arguments))
        return content

    copies = WeakSet()
    monkeypatch.setattr(export_files, "_loaded", WeakValueDictionary())
    monkeypatch.setattr(engine, "load_file", load_file)
    lanes = [Lane([STORED / name], 1, 1) for _ in range(2)]
    assert len(copies) == len(set(folders.read_manifest(STORED / name, "model").file_digests.values()))
    del lanes
    gc.collect()
    assert not copies


# Its own exit handler is registered first, so runs last, and needs a thread to finish a translation.
EXITING = """
import atexit, sys, threading
done = threading.Semaphore(0)
atexit.register(lambda: print(all(done.acquire(timeout=100) for _ in range(done._value + 2))))
from laddernmt_fairseq import Translator

def translate(translator, lines, started):
    while True:
        translator.translate(["one two three four five six"] * lines, "en")
        started.set()
        done.release()

for path in sys.argv[1:]:
    translator = Translator.load(path, threads=2)
    for lines in 1, 8:
        threading.Thread(target=translate, args=(translator, lines, started := threading.Event()), daemon=True).start()
        started.wait()
"""


@pytest.mark.parametrize("name", ["native_model", "pieces_model", "ctc_model", "ctranslate2_model", "run"])
def test_a_program_exits_cleanly_while_daemon_threads_translate(name):
    done = subprocess.run([PYTHON, "-c", EXITING, STORED / name], capture_output=True, text=True, timeout=300)
    assert (done.returncode, done.stdout, done.stderr) == (0, "True\n", "")


@pytest.mark.parametrize("name", ["native_model", "length_model"])
@pytest.mark.parametrize("format", ["text", "markdown"])
def test_a_job_in_many_parts_and_short_calls_keeps_each_line_and_its_spans_in_place(monkeypatch, name, format):
    lines = [*TEXT["en"], "one http://a.example two", "", "Two (three). Four 7!"] * 40
    one_by_one = [Translator.load(STORED / name, threads=1).results([line], "en", format=format) for line in lines[:11]]
    monkeypatch.setattr(native_engine, "CALL_SECONDS", 0)
    monkeypatch.setattr(native_engine, "LINES_OF_A_THREAD", 7)
    for threads in 1, 2, 4:
        results = Translator.load(STORED / name, threads=threads).results(lines, "en", format=format)
        assert results == sum(one_by_one, []) * 40


@pytest.mark.parametrize("threads", [1, 3])
def test_no_batch_begins_after_an_interruption(threads):
    begun, interrupted, before = [], threading.Event(), set(threading.enumerate())

    def run(batch):
        begun.append(batch)
        if batch == 0:
            raise KeyboardInterrupt
        interrupted.wait()

    with pytest.raises(KeyboardInterrupt):
        list(run_batches(run, range(100), threads))
    interrupted.set()
    for thread in set(threading.enumerate()) - before:
        thread.join()
    assert len(begun) <= threads + 1


def test_ctranslate2s_copy_is_not_on_the_heap_and_leaves_nothing_behind(tmp_path, monkeypatch):
    monkeypatch.setattr(export_files, "_loaded", WeakValueDictionary())
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "scratch"))
    with pytest.raises(UserError, match="set TMPDIR"):
        Translator.load(STORED / "ctranslate2_model")
    (tmp_path / "scratch").mkdir()
    assert_exact_output(translator := Translator.load(STORED / "ctranslate2_model"))
    assert {type(file.data) for file in export_files._loaded.values()} == {mmap.mmap}, translator
    assert not any((tmp_path / "scratch").iterdir())
