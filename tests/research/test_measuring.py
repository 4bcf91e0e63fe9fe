"""The scripts that measure a model and try a GPU."""

import json
import math
import shutil
import subprocess
import sys
from itertools import product

import pytest
from sacrebleu import corpus_bleu

from laddernmt_fairseq import Translator
from measure_model import tune_length
from tests.support.files import lines_of, write_lines
from tests.support.paths import ROOT, STORED
from try_gpu import outcomes


def test_a_model_is_measured_both_ways(tmp_path):
    shutil.copy(STORED / "text.en", tmp_path)
    # The model makes no mistake, so one reference is spoiled, and with it one source.
    references = [
        " ".join(line.split()[::-1]) if n % 2 else line for n, line in enumerate(lines_of(STORED / "text.de"))
    ]
    write_lines(tmp_path / "text.de", references)
    command = [sys.executable, ROOT / "research" / "measure_model.py", STORED / "native_model", tmp_path / "text"]
    bleu = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)["bleu"]
    translator = Translator.load(STORED / "native_model")
    for source, target in ("en", "de"), ("de", "en"):
        outputs = translator.translate(lines_of(tmp_path / f"text.{source}"), source)
        assert (
            0 < bleu[f"{source}-{target}"] == corpus_bleu(outputs, [lines_of(tmp_path / f"text.{target}")]).score < 99
        )


def test_a_length_scale_is_chosen_on_valid_and_only_that_one_scores_test(tmp_path):
    class Stub:
        """Writes the reference at one scale for each split, and its first words at the others."""

        asked = []

        def translate(self, sources, _source_lang, length_scale, **_):
            split = sources[0].split()[0]
            self.asked.append((split, length_scale))
            return [line if length_scale == {"valid": 1.35, "test": 1.7}[split] else line[:-4] for line in sources]

    for split, lang in product(("valid", "test"), ("en", "de")):
        write_lines(tmp_path / f"{split}.{lang}", [f"{split} a b c d e f"])
    tuned = tune_length(Stub(), tmp_path / "valid", tmp_path / "test", "en", "de")
    assert [scale for split, scale in Stub.asked if split == "test"] == [tuned["scale"]] == [1.35]
    assert tuned["test_bleu"] == pytest.approx(100 * math.exp(1 - 7 / 5))  # The brevity penalty alone.


def test_the_gpu_script_names_the_tests_that_fail(tmp_path):
    tests = "def test_good(): pass\ndef test_bad(): raise OSError('why')\ndef test_broken(no_such_fixture): pass\n"
    (tmp_path / "test_some.py").write_text(f"import pytest\n{tests}def test_left_out(): pytest.skip()\n")
    subprocess.run([sys.executable, "-m", "pytest", "--junitxml=report.xml"], cwd=tmp_path, capture_output=True)
    result = outcomes(tmp_path / "report.xml")
    assert (result["passed"], result["skipped"], list(result["failed"])) == (1, 1, ["test_bad", "test_broken"])
    assert result["failed"]["test_bad"] == "OSError: why"
