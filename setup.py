"""Builds the native engine. The package's metadata is in pyproject.toml."""

import sys
from pathlib import Path

from setuptools import Extension, setup

NATIVE = "laddernmt_fairseq/native"
# No flag names a processor: each file of kernels selects its own instructions.
FLAGS = ["-O3", "-g0", "-ffp-contract=fast", "-fno-math-errno", "-Wall", "-Wextra", "-pthread"]


def engine(root: Path, package: str) -> list[Extension]:
    """Return the extension. It is optional: where it cannot be built, the package installs without it."""
    try:
        from pybind11.setup_helpers import ParallelCompile, Pybind11Extension
    except ImportError:
        print("pybind11 is missing, so the native engine is not built.", file=sys.stderr)
        return []
    ParallelCompile().install()
    sources, headers = (sorted(map(str, (root / NATIVE).rglob(pattern))) for pattern in ("*.cpp", "*.h"))
    options = dict(depends=headers, cxx_std=17, extra_compile_args=FLAGS, extra_link_args=["-pthread"], optional=True)
    return [Pybind11Extension(f"{package}.native._engine", sources, **options)]


if __name__ == "__main__":  # light/setup.py uses `engine` too.
    setup(ext_modules=engine(Path(), "laddernmt_fairseq"))
