"""The import rules of CONTRIBUTING.md, read from the source."""

import ast
import re
from functools import cache
from importlib.util import resolve_name
from pathlib import Path

import pytest

ROOT, PACKAGE = Path(__file__).parent.parent, "laddernmt_fairseq"
MODULES = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): path
    for path in (ROOT / PACKAGE).rglob("*.py")
}
# From the bottom up. A single module may stand lower than its folder. Other modules of the top folder come first.
LAYERS = [
    "text native",
    "documents",
    "inference decoding.options decoding.option_errors decoding.refinement corpus info",
    "nn optim compat checkpoints.state checkpoints.allowed",
    "models criterions decoding tasks",
    "checkpoints",
    "export",
    "training distillation evaluation analysis benchmark serving extend",
    "cli __main__",
]
LAYER_OF = {name: number for number, names in enumerate(LAYERS) for name in names.split()}


def layer(module):
    name = module.removeprefix(f"{PACKAGE}.")
    return LAYER_OF.get(name, LAYER_OF.get(name.partition(".")[0], 0))


@cache
def imports(module):
    """What a module imports when it is loaded. Imports inside functions may reach up, to stay light until needed."""
    path, found = MODULES[module], set()
    for node in ast.parse(path.read_text(encoding="utf-8")).body:
        if isinstance(node, ast.Import):
            found |= {alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom):
            package = module if path.name == "__init__.py" else module.rpartition(".")[0]
            source = resolve_name("." * node.level + (node.module or ""), package)
            found |= {name if (name := f"{source}.{alias.name}") in MODULES else source for alias in node.names}
    return found


def test_every_folder_has_a_layer_and_a_line_in_the_contributors_guide():
    folders = {path.parent.name for path in (ROOT / PACKAGE).glob("*/__init__.py")}
    guide = (ROOT / "CONTRIBUTING.md").read_text(encoding="utf-8")
    assert folders <= LAYER_OF.keys() and [name for name in folders if f"{name}/" not in guide] == []


def test_no_module_imports_from_a_layer_above_it():
    pairs = ((module, other) for module in MODULES.keys() - {PACKAGE} for other in imports(module) & MODULES.keys())
    assert [(module, other) for module, other in pairs if layer(other) > layer(module)] == []


@pytest.mark.parametrize("folder", ["text", "documents", "inference", "serving", "cli"])
def test_translating_an_export_needs_neither_torch_nor_fairseq(folder):
    reached, waiting = set(), [module for module in MODULES if module.startswith(f"{PACKAGE}.{folder}")]
    while waiting:
        reached.add(module := waiting.pop())
        waiting += imports(module) - reached if module in MODULES else []
    assert {module.partition(".")[0] for module in reached}.isdisjoint({"torch", "fairseq"})


def test_only_the_exporters_test_for_a_heads_type():
    asks = re.compile(r"""isinstance\([^)]*Head\b|type\(.*Head\b|(==|!=|\bin) \(?["'](ctc|length)["']""")
    asking = [module for module, path in MODULES.items() if asks.search(path.read_text(encoding="utf-8"))]
    assert asking and all(module.startswith(f"{PACKAGE}.export.") for module in asking)
