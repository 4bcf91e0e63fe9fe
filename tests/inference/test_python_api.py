"""`Translator` under multiprocessing, and its messages to Python callers."""

import pickle
import shutil
import subprocess

import numpy as np
import pytest

from laddernmt_fairseq import Translator, UserError
from tests.support.commands import PYTHON
from tests.support.paths import STORED

EXPORTS = ["native_model", "ctc_model", "ctranslate2_model"]

# A child that hangs is ended by its alarm. Spawning imports this file again.
CHILDREN = """
import gc, multiprocessing, os, signal, sys
from laddernmt_fairseq import Translator

def check(translator):
    signal.alarm(60)
    assert translator.translate(["one two three"] * 20, "en") == ["zwei eins drei ja"] * 20
    assert translator.translate(["one two three"], "en") == ["zwei eins drei ja"]
    if "torch" in sys.modules:
        sys.modules["torch"].ones(10**6).exp()  # The toy model is too small to wake OpenMP's threads.

if __name__ == "__main__":
    *paths, methods = sys.argv[1:]
    translators = [Translator.load(path, threads=2) for path in paths]
    list(map(check, translators))
    for uses in False, True:
        if os.fork() == 0:
            signal.alarm(60)
            if uses:
                list(map(check, translators))
            del translators
            gc.collect()
            sys.exit()
        assert os.wait()[1] == 0
    for method in methods.split():
        with multiprocessing.get_context(method).Pool(1) as pool:
            pool.map(check, translators)
    list(map(check, translators))
"""


@pytest.mark.parametrize("names, methods", [(EXPORTS, "fork spawn"), (["run"], "fork")])
def test_a_child_process_can_use_a_translator_or_free_it(tmp_path, names, methods):
    (script := tmp_path / "children.py").write_text(CHILDREN)
    done = subprocess.run([PYTHON, script, *(STORED / name for name in names), methods], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("name", [*EXPORTS, "run"])
def test_a_pickle_opens_its_model_again_from_any_folder(name, monkeypatch, tmp_path):
    monkeypatch.chdir(STORED)
    pickled = pickle.dumps(Translator.load(name))
    monkeypatch.chdir(tmp_path)
    translator = pickle.loads(pickle.dumps(pickle.loads(pickled)))
    assert translator.languages == ("en", "de")
    assert translator.translate(["one two three"], "en") == ["zwei eins drei ja"]


def test_a_pickle_whose_model_is_gone_fails_at_its_use(tmp_path):
    pickled = pickle.dumps(Translator.load(shutil.copytree(STORED / "native_model", tmp_path / "model")))
    shutil.rmtree(tmp_path / "model")
    translator = pickle.loads(pickled)
    with pytest.raises(UserError, match="no such run or model"):
        translator.translate(["one"], "en")


def test_a_forked_child_is_refused_its_parents_gpu(monkeypatch):
    from laddernmt_fairseq.inference.cuda import gpu_turn

    def fail():
        raise RuntimeError("Cannot re-initialize CUDA in forked subprocess. You must use the 'spawn' start method")

    monkeypatch.setattr("torch.cuda.init", fail)
    with pytest.raises(UserError, match="spawn"), gpu_turn():
        pass


@pytest.mark.parametrize("line", [None, float("nan"), b"one", 3, ["one"]], ids=repr)
def test_a_line_that_is_no_string_is_refused_by_its_row(line):
    with pytest.raises(UserError, match=r"`lines\[1\]` must be a string"):
        Translator.load(STORED / "native_model").translate(["one", line], "en")


@pytest.mark.parametrize("lines", [None, b"one", "one", 3], ids=repr)
def test_lines_must_be_a_list(lines):
    with pytest.raises(UserError, match="`lines` must be a list of lines"):
        Translator.load(STORED / "native_model").translate(lines, "en")


def test_numpys_strings_and_numbers_will_do():
    translator = Translator.load(STORED / "native_model", threads=np.int64(1))
    options = dict(ctc_beam=np.int32(2), blank_penalty=np.float32(0), lm=np.True_, beam=None)
    assert translator.translate(np.array(["one two three"]), "en", **options) == ["zwei eins drei ja"]


@pytest.mark.parametrize(
    "name, options",
    [
        *(("native_model", {name: value}) for name, value in [("beams", 2), ("batch_size", 0), ("batch_size", None)]),
        *(("native_model", {name: value}) for name, value in [("ctc_beam", "2"), ("ctc_beam", 2000), ("lm", "no")]),
        *(("native_model", {name: value}) for name, value in [("refinements", -1), ("noise", 1), ("seed", 0.5)]),
        *(("run", {name: value}) for name, value in [("beam", 2), ("length_scale", 1), ("candidates", None)]),
        *(("run", {"lenpen": value}) for value in (2, -1, float("nan"), "1", None)),
    ],
    ids=str,
)
def test_a_wrong_option_is_named_as_the_caller_wrote_it(name, options):
    with pytest.raises(UserError, match=f"`{next(iter(options))}`") as caught:
        Translator.load(STORED / name).translate([], "en", **options)
    assert "--" not in str(pickle.loads(pickle.dumps(caught.value)))


@pytest.mark.parametrize("options", [{"threads": 0}, {"threads": "2"}, {"device": "cuda"}, {"reranker": 3}, {"gpu": 1}])
def test_a_wrong_argument_of_load_is_named(options):
    with pytest.raises(UserError, match=f"^(?!.*--).*`{next(iter(options))}`"):
        Translator.load(STORED / "native_model", **options)


@pytest.mark.parametrize("flag", ["--iter-decode-max-iter=-1", "--latent-noise=1", "--ctc-beam=2000", "--device=cuda"])
def test_the_command_line_still_names_its_flags(refused, flag):
    message = refused("translate", STORED / "native_model", "-s=en", flag)
    assert flag.partition("=")[0] in message and "`" not in message
