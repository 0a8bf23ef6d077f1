"""Imports point one way. docs/architecture.md has the layers."""

import ast
from pathlib import Path

import emstep

LAYERS = [
    {"errors"},
    {"engine"},
    {"kernels", "scratch", "sequences"},
    {"families"},
    {"mixture", "missing", "hmm", "motifs", "genetics", "placement"},
    {"io"},
    {"report"},
    {"estimators", "api"},
    {"cli", "__main__"},
]
LEVELS = {name: level for level, names in enumerate(LAYERS) for name in names}


def test_no_import_points_upwards():
    root, upwards = Path(emstep.__file__).parent, []
    for path in sorted(set(root.rglob("*.py")) - {root / "__init__.py"}):
        own = LEVELS[path.relative_to(root).parts[0].removesuffix(".py")]
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.ImportFrom) and node.module.split(".")[0] == "emstep":
                names = node.module.split(".")[1:2] or [alias.name for alias in node.names]
                upwards += [f"{path.relative_to(root)} imports {name}" for name in names if LEVELS.get(name, 0) > own]
    assert not upwards
