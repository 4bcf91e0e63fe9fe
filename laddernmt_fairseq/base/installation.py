"""Explaining why a module is missing. light/setup.py reads this file, so it imports nothing from the package."""

import sys
from importlib.util import find_spec
from pathlib import Path

# The light distribution keeps the package in a folder of this name: see light/setup.py.
LIGHT_FOLDER = "laddernmt_light"
# The extra that brings each module.
EXTRAS = {
    "aiohttp": "serve",
    "ctranslate2": "ctranslate2",
    "matplotlib": "plot",
    "onnx": "onnx",
    "onnxruntime": "onnx",
    "sklearn": "analyze",
    "transformers": "hf",
    "umap": "analyze",
}
# The extras of the light distribution. It always has the server, so that is no extra.
LIGHT_EXTRAS = {"ctranslate2": "ctranslate2", "onnxruntime": "onnx"}
# The dependencies that the light distribution leaves out.
WHOLE_ONLY = {"fairseq", "fairseq-fixed", "rapidfuzz", "sacrebleu", "sacremoses", "scipy", "torch"}


def is_light() -> bool:
    return Path(__file__).parents[2].name == LIGHT_FOLDER


def why_missing(*modules: str) -> str | None:
    """Return the message for the first of the modules that is not installed, or None. It imports none of them."""
    missing = (ModuleNotFoundError(name=name) for name in modules if not find_spec(name))
    return next(map(explain_missing, missing), None)


def explain_missing(error: ModuleNotFoundError) -> str:
    """Return the cause of a failed import, as a message for the user."""
    if not error.name:
        return str(error)
    package = error.name.partition(".")[0]
    if package in sys.stdlib_module_names:
        return f"this needs Python's module {error.name}, which this Python on {sys.platform} lacks"
    if package != error.name and find_spec(package):
        return f"the installed {package} has no module {error.name}: it is damaged, or its version does not fit"
    if is_light() and package in LIGHT_EXTRAS:
        extra = LIGHT_EXTRAS[package]
        return f"this needs {package}, from the light install's `{extra}` extra: pip install {package}"
    if is_light() and (package in WHOLE_ONLY or EXTRAS.get(package, "serve") != "serve"):
        return f"this needs {package}; a light install only runs exported models, so install the whole package"
    if not is_light() and (extra := EXTRAS.get(package, "")):
        return f'this needs {package}, from the `{extra}` extra: pip install ".[{extra}]" in a clone'
    return f"this needs {package}, which is not installed: install this package again, with its dependencies"
