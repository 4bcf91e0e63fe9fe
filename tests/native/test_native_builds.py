"""The engine's C++ without Python: under sanitizers, and on emulated processors. `tests/native` has the driver."""

import os
import platform
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
import torch

from laddernmt_fairseq import native
from laddernmt_fairseq.decoding.ngram_file import pack
from laddernmt_fairseq.decoding.ngrams import estimate
from laddernmt_fairseq.export.calibration import measure_ranges
from laddernmt_fairseq.export.native_weights import direction_tensors
from laddernmt_fairseq.export.shortlist import Shortlist
from laddernmt_fairseq.native._engine import Engine, LanguageModel, Model, Search, usable_kernels
from laddernmt_fairseq.native.tensors import serialise
from tests.support.commands import PYTHON
from tests.support.files import share_equal
from tests.support.models import dictionary, random_batch, small_model
from tests.support.paths import STORED

NATIVE = Path(native.__file__).parent
SOURCE_FILES = [path for path in NATIVE.rglob("*.cpp") if path.name != "bindings.cpp"]
SOURCE_FILES += Path(__file__).parent.glob("*.cpp")
SENTENCES = [row for length in (0, 3, 9, 20) for row in random_batch([length] * 8, seed=length).tolist()]
ROUNDS = int(os.environ.get("FUZZ", 0))


def need(*programs):
    """CI installs them, so there a missing one fails the test."""
    if not (os.environ.get("CI") or all(map(shutil.which, programs))):
        pytest.skip(f"needs {' and '.join(programs)}: see CONTRIBUTING.md")


def execute(*command, sentences=SENTENCES):
    lines = "".join(f"{' '.join(map(str, sentence))}\n" for sentence in sentences)
    done = subprocess.run(list(map(str, command)), input=lines, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-4000:]
    return done.stdout.splitlines()


def build(out, compiler, *flags):
    warnings = ["-Wall", "-Wextra", "-Werror"]
    execute(compiler, "-std=c++17", "-pthread", *warnings, *flags, f"-I{NATIVE}", *SOURCE_FILES, "-o", out)
    return out


@pytest.fixture(scope="module")
def sanitized(tmp_path_factory):
    flags = ["-O1", "-fsanitize=address,signed-integer-overflow,shift,integer-divide-by-zero", "-fno-sanitize-recover"]
    return build(tmp_path_factory.mktemp("build") / "driver", os.environ.get("CXX", "c++"), *flags)


@pytest.fixture(scope="module")
def exports(tmp_path_factory):
    """For four kinds of model with random weights: the files of both directions, and a language model."""
    folder, found = tmp_path_factory.mktemp("files"), {}
    for lang in "de", "en":
        dictionary(30).save(str(folder / f"dict.{lang}.txt"))
    (folder / "lm").write_bytes(pack(estimate([np.concatenate(SENTENCES)], 30)))
    lists = Shortlist(np.arange(4, 10), np.random.default_rng(0).integers(10, 30, (30, 2)))
    forms = dict(fullynat_student=dict(norm="rms", activation="gated_gelu", positions="distances", prefix_length=2))
    for arch in "ladder_fullynat_fast_tiny", "vnmt_nat_lanmt_tiny", "ladder_lanmt", "fullynat_student":
        model = small_model(arch, posterior_layers=1, **forms.get(arch, {}))
        shortlist = None if arch == "ladder_lanmt" else lists
        with torch.no_grad():
            ranges = measure_ranges(model, folder)
        found[arch] = [folder / f"{arch}.de", folder / f"{arch}.en", folder / "lm"]
        for path in found[arch][:2]:
            path.write_bytes(serialise(direction_tensors(model, path.suffix[1:], ranges, shortlist)))
    return list(found.values())


def assert_same_translations(driver, exports):
    """Rounding differs a little between instruction sets, and random weights have many near ties."""
    for files in exports:
        model, reverse, lm = (path.read_bytes() for path in files)
        beam = 0 if Model(model).has_length_head else 8
        search = Search(LanguageModel(lm), beam, 0, 0.3, 1.5, length_scale=1.12)
        expected = Engine(Model(model), Model(reverse), 1).translate(SENTENCES, search, 1, False, 64)
        found = [list(map(int, line.split())) for line in execute(*driver, "translate", *files)]
        assert share_equal(found, [drafts[-1] for drafts in expected]) > 0.8 and any(found)


def test_each_kernel_gives_what_the_portable_one_gives(sanitized, exports):
    assert execute(sanitized, "kernels") == usable_kernels()
    assert_same_translations([sanitized], exports)


def test_no_damaged_file_makes_the_engine_leave_its_memory(sanitized, exports):
    rounds, seed = ROUNDS or 500, int.from_bytes(os.urandom(3), "little") if ROUNDS else 1
    for files in exports:
        (result,) = execute(sanitized, "fuzz", *files, seed, rounds, sentences=SENTENCES[:17:8])
        assert 0.2 * rounds < int(result.split()[0]) < 0.8 * rounds


def test_the_arm_kernels_under_an_emulator(tmp_path, exports):
    need("aarch64-linux-gnu-g++", "qemu-aarch64")
    driver = build(tmp_path / "driver", "aarch64-linux-gnu-g++", "-O2", "-static")
    assert execute("qemu-aarch64", "-cpu", "neoverse-n1", driver, "kernels") == ["arm_dot", "portable"]
    assert execute("qemu-aarch64", "-cpu", "cortex-a53", driver, "kernels") == ["portable"]
    assert_same_translations(["qemu-aarch64", "-cpu", "neoverse-n1", driver], exports)


@pytest.mark.skipif(not shutil.which("clang++"), reason="needs clang")
def test_clang_builds_the_dot_product_kernels_for_arm_linux():
    need("aarch64-linux-gnu-g++")  # For its headers.
    flags = ["--target=aarch64-linux-gnu", "-std=c++17", "-Wall", "-Wextra", "-Werror", "-S", "-o-"]
    assert any(line.split()[:1] == ["sdot"] for line in execute("clang++", *flags, NATIVE / "kernels" / "arm_dot.cpp"))


@pytest.mark.skipif(platform.machine() != "x86_64", reason="needs the module as built for x86")
@pytest.mark.parametrize("cpu, kernels", [("Nehalem", "portable"), ("Haswell", "avx2 portable")])
def test_an_older_x86_gets_only_its_own_instructions(cpu, kernels):
    need("qemu-x86_64")
    stored = STORED
    script = f"""from laddernmt_fairseq import Translator, native
print(*Translator.load({str(stored / "native_model")!r}).translate(["one two three"], "en"))
print(*native._engine.usable_kernels())"""
    assert execute("qemu-x86_64", "-cpu", cpu, PYTHON, "-c", script) == ["zwei eins drei ja", kernels]
