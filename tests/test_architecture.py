"""The package's shape: which way its imports point, and that no code knows a shortcut by name."""

import ast
import re
from pathlib import Path

from debias_jax.shortcuts import specs

PACKAGE = Path(__file__).parents[1] / "debias_jax"
LAYERS = """
    errors text ragged packed progress background losses storage tables settings config presets
    addresses metrics data models parts methods training architectures shortcuts tasks runs sweeps
    reports papers auditing fitting api cli
""".split()
"""Each may import only those before it."""
SOURCES = {
    str(path.relative_to(PACKAGE)): ast.parse(path.read_text("utf-8"))
    for path in sorted(PACKAGE.rglob("*.py"))
    if path != PACKAGE / "__init__.py"
}


def imported(tree):
    for node in ast.walk(tree):
        if isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)
        elif isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)


def test_imports_point_one_way():
    upward = [
        f"{file} imports {name}"
        for file, tree in SOURCES.items()
        for name in imported(tree)
        if name.startswith("debias_jax.")
        and (layer := name.split(".")[1]) != "__version__"
        and LAYERS.index(layer) > LAYERS.index(re.split(r"[/.]", file)[0])
    ]
    assert not upward


def test_no_code_compares_the_name_of_a_kind_of_shortcut():
    kinds = {*specs.FOR_CLASSES, *specs.FOR_SPANS} - {"tokens"}  # A gate may read its `tokens`.
    places = [
        f"{file}:{node.lineno}"
        for file, tree in SOURCES.items()
        for node in ast.walk(tree)
        if isinstance(node, ast.Compare | ast.MatchValue)
        and any(part.value in kinds for part in ast.walk(node) if isinstance(part, ast.Constant))
    ]
    assert not places


def test_the_trainer_imports_no_method_model_or_data():
    names = (
        name for f, tree in SOURCES.items() if f.startswith("training/") for name in imported(tree)
    )
    layers = {name.split(".")[1] for name in names if name.startswith("debias_jax.")}
    assert not layers & {"methods", "models", "data"}
