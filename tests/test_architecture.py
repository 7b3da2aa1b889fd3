"""Imports follow the table in docs/architecture.md, even those in functions or only for types."""

import ast
import re
from graphlib import TopologicalSorter
from importlib.util import resolve_name
from pathlib import Path

ROOT = Path(__file__).parents[1]
MODULES = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): path
    for path in ROOT.glob("bayesgp/**/*.py")
}
OVERVIEW = (ROOT / "docs/architecture.md").read_text("utf-8").split("\n## ")[0]
ROWS = re.findall(r"^\| (`.*?) \|", OVERVIEW, re.M)
LAYERS = {part: i for i, row in enumerate(ROWS) for part in re.findall(r"`(\w+)(?:/|\.py)`", row)}


def imported_by(path):
    """Yield the modules of the package that a file imports, anywhere in it."""
    package = ".".join(path.parent.relative_to(ROOT).parts)
    for node in ast.walk(ast.parse(path.read_text("utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names if alias.name in MODULES)
        elif isinstance(node, ast.ImportFrom):
            source = resolve_name("." * node.level + (node.module or ""), package)
            for alias in node.names:
                if (submodule := f"{source}.{alias.name}") in MODULES:
                    yield submodule
                elif source in MODULES and alias.name != "__version__":
                    yield source


IMPORTS = {module: set(imported_by(path)) for module, path in MODULES.items()}


def layer(module):
    """The row of a module's part. The package itself exports the fronts, so it comes last."""
    return len(ROWS) if module == "bayesgp" else LAYERS[module.split(".")[1]]


def test_the_table_lists_every_part():
    assert set(LAYERS) == {module.split(".")[1] for module in MODULES if "." in module}


def test_imports_point_only_up_the_table():
    downward = [
        f"{module} imports {other}"
        for module, others in IMPORTS.items()
        for other in others
        if layer(other) > layer(module)
    ]
    assert downward == []


def test_there_are_no_import_cycles():
    one_way = IMPORTS | {"bayesgp.fitted": IMPORTS["bayesgp.fitted"] - {"bayesgp.gp"}}
    TopologicalSorter(one_way).prepare()  # Its error lists the cycle.
