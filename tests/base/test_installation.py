"""Messages for missing modules, and the two distributions. scripts/try_install.sh installs them for real."""

import re
import sys
from importlib import import_module
from runpy import run_path

import pytest

from laddernmt_fairseq.base import installation
from laddernmt_fairseq.cli import info
from tests.support.commands import run
from tests.support.paths import ROOT, STORED

LIGHT = run_path(str(ROOT / "light" / "setup.py"))
PROJECT = LIGHT["WHOLE"]["project"]


@pytest.mark.parametrize(
    "module, light, cause",
    [
        ("fcntl", False, "Python's module fcntl"),
        ("fcntl", True, "Python's module fcntl"),
        ("_lzma", True, "Python's module _lzma"),
        ("torch", True, "a light install only runs exported models"),
        ("matplotlib", True, "a light install only runs exported models"),
        ("torch", False, "torch, which is not installed"),
        ("regex", True, "regex, which is not installed"),
        ("aiohttp", False, "the `serve` extra"),
        ("aiohttp", True, "aiohttp, which is not installed"),
        ("onnxruntime", True, "the light install's `onnx` extra"),
        ("onnxruntime", False, "onnxruntime, from the `onnx` extra"),
        ("onnx", True, "a light install only runs exported models"),
        ("numpy.gone", True, "the installed numpy has no module numpy.gone"),
        ("laddernmt_fairseq.gone", False, "it is damaged"),
    ],
)
def test_a_missing_module_is_blamed_on_its_real_cause(module, light, cause, monkeypatch, refused):
    monkeypatch.setattr(installation, "is_light", lambda: light)
    monkeypatch.setattr(info, "describe", lambda _: import_module(module))
    monkeypatch.setitem(sys.modules, module, None)
    message = refused("info", "folder")
    assert cause in message and ("light" in message) == ("light" in cause)


def test_translating_needs_nothing_that_a_light_install_or_windows_lacks():
    absent = [*installation.WHOLE_ONLY, *installation.LIGHT_EXTRAS, *installation.EXTRAS, "fcntl", "resource"]
    script = f"import sys; sys.modules.update(dict.fromkeys({absent})); from laddernmt_fairseq.cli import main; main()"
    done = run("python", "-c", script, "translate", STORED / "native_model", "-s=en", stdin="one two three", cold=True)
    assert done.stdout == "zwei eins drei ja\n"


def test_the_light_distribution_takes_its_requirements_from_the_whole_one():
    light, extras = LIGHT["requirements"](), PROJECT["optional-dependencies"]
    assert set(extras["serve"]) < set(light["install_requires"]) < {*PROJECT["dependencies"], *extras["serve"]}
    assert not any(re.match("torch|fairseq|onnx|scipy", name) for name in light["install_requires"])
    assert light["extras_require"]["ctranslate2"] == extras["ctranslate2"]
    assert light["extras_require"]["onnx"][0].startswith("onnxruntime>=")
    assert set(extras["serve"]) < set(extras["dev"])
