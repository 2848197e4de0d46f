"""Imports point one way."""

import ast
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
LAYERS = [
    *(f"geoid_core.{name}" for name in ("errors", "imaging", "settings", "maths", "runtime", "io", "dataset")),
    *(f"geoid_core.{name}" for name in ("splat", "optics", "scene", "editing", "rendering", "fitting")),
    *(f"geoid_core.processing.{name}" for name in ("capture", "geometry", "predictors", "consensus")),
    *(
        f"geoid_core.{name}"
        for name in ("processing", "stage", "objects", "refining", "export", "pipeline", "training")
    ),
    "geoid_core",
    "nerfstudio",
    *(f"geoid_ns.{name}" for name in ("options", "failures", "viewer", "method")),
    "geoid_ns",
]
"""From the bottom up. A module belongs to the first that it lies in."""


def layer(module):
    return next((rank for rank, name in enumerate(LAYERS) if f"{module}.".startswith(f"{name}.")), -1)


def imported_by(file):
    for node in ast.walk(ast.parse(file.read_bytes())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, f"{file} has a relative import"
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


@pytest.mark.parametrize("package", ["geoid_core", "geoid_ns"])
def test_no_module_imports_one_above_it(package):
    upward = [
        (module, imported)
        for file in (ROOT / package).rglob("*.py")
        for module in [".".join(file.relative_to(ROOT).with_suffix("").parts)]
        for imported in imported_by(file)
        if layer(imported) > layer(module)
    ]
    assert not upward
