import ast
import graphlib
import re
import subprocess
import sys
from importlib.util import resolve_name
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
SOURCES = {".".join(file.relative_to(ROOT).with_suffix("").parts): file for file in (ROOT / "captioner").rglob("*.py")}


def imports(code, module):
    """Every name that the code imports: absolutely or relatively, at the top or in a function, or by a string."""
    for node in ast.walk(ast.parse(code)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            origin = resolve_name("." * node.level + (node.module or ""), module.rpartition(".")[0])
            yield from (f"{origin}.{alias.name}" for alias in node.names)
        elif isinstance(node, ast.Call) and ast.unparse(node.func).endswith(("import_module", "__import__")):
            yield from re.findall(r"""["']([\w.]*\w)""", ast.unparse(node.args[0]))


def home(name):
    """The module of ours that holds a name."""
    while name and name not in SOURCES and f"{name}.__init__" not in SOURCES:
        name = name.rpartition(".")[0]
    return name if name in SOURCES or not name else f"{name}.__init__"


IMPORTED = {module: set(imports(file.read_text(encoding="utf-8"), module)) for module, file in SOURCES.items()}
# The top of the package names the public API, and imports none of it until it is used.
GRAPH = {module: set(map(home, names)) - {"", "captioner.__init__", module} for module, names in IMPORTED.items()}


@pytest.mark.parametrize(
    "code",
    [
        "import captioner.cli.train as t",
        "from captioner.cli import train",
        "def f():\n    from ..cli.train import main",
        "importlib.import_module('captioner.cli.train')",
    ],
)
def test_every_form_of_import_is_seen(code):
    assert set(map(home, imports(code, "captioner.text.manner"))) == {"captioner.cli.train"}


def test_imports_point_the_way_that_the_architecture_page_says():
    rows = re.findall(r"^\| (`\w+(?:/|\.py)`.*?) \|", (ROOT / "docs/architecture.md").read_text(), re.MULTILINE)
    row_of = {name: index for index, row in enumerate(rows) for name in re.findall(r"`(\w+)", row)}
    for module, imported in GRAPH.items():
        if not (part := module.split(".")[1]).startswith("__"):
            assert not [other for other in imported if row_of[other.split(".")[1]] > row_of[part]], module
            assert {name for name in IMPORTED[module] if home(name) == "captioner.__init__"} <= {
                "captioner.__version__"
            }


def test_no_imports_go_in_a_circle():
    assert len(list(graphlib.TopologicalSorter(GRAPH).static_order())) == len(SOURCES)


def test_only_commands_know_hydra_or_argparse_and_nothing_imports_mock():
    for module, names in IMPORTED.items():
        foreign = {"unittest"} if ".cli." in module else {"unittest", "hydra", "omegaconf", "argparse", "gc"}
        assert not foreign & {name.partition(".")[0] for name in names}, module


def test_the_api_changes_nothing_for_the_whole_process(trained, scenes):
    script = """
import gc, logging, sys, warnings
from PIL import Image
def state():
    return Image.MAX_IMAGE_PIXELS, gc.get_threshold(), gc.isenabled(), list(logging.root.handlers)
before = state()
import captioner
captioner.score([captioner.load(sys.argv[1]).caption(sys.argv[2])] * 2, [["a"], ["b"]])
assert state() == before and not [name for name in sys.modules if name.startswith("captioner.cli")]
assert not [rule for rule in warnings.filters if rule[3] and "PIL" in str(rule[3])]
"""
    assert subprocess.run([sys.executable, "-c", script, trained(), scenes / "val2017/scene_040.png"]).returncode == 0
