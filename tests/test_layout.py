"""The rules of CONTRIBUTING.md on what may import what, read from the source."""

import ast
import re
from functools import cache
from graphlib import TopologicalSorter
from importlib.util import resolve_name

import pytest

from tests.support.paths import ROOT

PACKAGE = "laddernmt_fairseq"
# From the bottom up. A part imports only from itself and from the lines before its own.
LAYERS = [
    "base",
    "config files native",
    "subwords compat",
    "store documents nn optim",
    "corpus models",
    "criterions decoding",
    "tasks",
    "checkpoints extend",
    "inference info",
    "export distillation evaluation serving",
    "warm_start",
    "training",
    "analysis benchmark conversion",
    "cli",
    "__main__ __init__",
]
LAYER_OF = {part: number for number, parts in enumerate(LAYERS) for part in parts.split()}


def modules_in(folder):
    paths = (ROOT / folder).rglob("*.py")
    return {".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): path for path in paths}


MODULES, TESTS = modules_in(PACKAGE), modules_in("tests")
FOLDERS = {path.parent.name for path in (ROOT / PACKAGE).glob("*/__init__.py")}


def part_of(module):
    return [*module.split("."), "__init__"][1]


@cache
def imports(module, in_functions=True):
    known = MODULES | TESTS
    path, found = known[module], set()
    tree = ast.parse(path.read_text(encoding="utf-8"))
    for node in ast.walk(tree) if in_functions else tree.body:
        if isinstance(node, ast.Import):
            found |= {alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom):
            package = module if path.name == "__init__.py" else module.rpartition(".")[0]
            source = resolve_name("." * node.level + (node.module or ""), package)
            found |= {name if (name := f"{source}.{alias.name}") in known else source for alias in node.names}
    return found


def test_every_folder_has_a_layer_a_job_and_a_line_in_the_contributors_guide():
    guide = (ROOT / "CONTRIBUTING.md").read_text(encoding="utf-8")
    assert set(map(part_of, MODULES)) == LAYER_OF.keys()
    assert [name for name in FOLDERS if f"{name}/" not in guide] == []
    inits = (ROOT / PACKAGE).rglob("__init__.py")
    assert [path for path in inits if not ast.get_docstring(ast.parse(path.read_text(encoding="utf-8")))] == []


def test_a_module_imports_only_from_its_own_folder_and_from_layers_below_it():
    pairs = [(module, other) for module in MODULES for other in imports(module) & MODULES.keys()]
    across = [(module, other) for module, other in pairs if part_of(module) != part_of(other)]
    assert [(module, other) for module, other in across if LAYER_OF[part_of(other)] >= LAYER_OF[part_of(module)]] == []


def test_no_imports_form_a_cycle():
    graph = {module: imports(module) & MODULES.keys() for module in MODULES}
    assert set(TopologicalSorter(graph).static_order()) == MODULES.keys()


@pytest.mark.parametrize("start", ["files", "subwords", "documents", "inference.translator", "serving", "cli"])
def test_translating_an_export_needs_neither_torch_nor_fairseq(start):
    reached, waiting = set(), [module for module in MODULES if module.startswith(f"{PACKAGE}.{start}")]
    while waiting:
        reached.add(module := waiting.pop())
        waiting += imports(module, in_functions=False) - reached if module in MODULES else []
    assert {module.partition(".")[0] for module in reached}.isdisjoint({"torch", "fairseq"})


def test_only_the_exporters_test_for_a_heads_type():
    asks = re.compile(r"""isinstance\([^)]*Head\b|type\(.*Head\b|(==|!=|\bin) \(?["'](ctc|length)["']""")
    asking = [module for module, path in MODULES.items() if asks.search(path.read_text(encoding="utf-8"))]
    assert asking and all(module.startswith(f"{PACKAGE}.export.") for module in asking)


def test_the_tests_mirror_the_package():
    folders = {path.parent.name for path in (ROOT / "tests").glob("*/test_*.py")}
    assert folders - FOLDERS == {"examples", "research"}


def test_no_test_imports_another():
    assert [
        (module, other) for module in TESTS for other in imports(module) if re.match(r"tests\..*\btest_", other)
    ] == []
