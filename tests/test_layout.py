"""The direction of imports, as docs/architecture.md gives it."""

import ast

import pytest

from tests.support import ROOT

LAYERS = [
    "jaxleaf.core",
    "jaxleaf.photos",
    "tfds_builders",
    "jaxleaf.data",
    "jaxleaf.models",
    "jaxleaf.analysis",
    "jaxleaf.inference",
    "jaxleaf.training",
    "jaxleaf.reports",
    "jaxleaf.workflows",
    "jaxleaf.web",
    "jaxleaf.cli",
]


def imports(file):
    for node in ast.walk(ast.parse(file.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


@pytest.mark.parametrize("layer", LAYERS)
def test_a_folder_imports_only_from_those_before_it(layer):
    place = LAYERS.index(layer)
    banned = [*LAYERS[place + 1 :], "tensorflow", "torch", *(["jax", "flax"] if place < 3 else [])]
    files = list(ROOT.joinpath(*layer.split(".")).rglob("*.py"))
    assert files
    prefixes = tuple(f"{name}." for name in banned)
    assert not [(f.name, m) for f in files for m in imports(f) if f"{m}.".startswith(prefixes)]
