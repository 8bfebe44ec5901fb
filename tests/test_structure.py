"""Checks on the structure of the package. `lint-imports` enforces the layers."""

import ast
from graphlib import TopologicalSorter

import pytest

from recs_desktop.core.files import PACKAGE_DIRECTORY


@pytest.fixture(scope="module")
def modules():
    return {
        ".".join(path.relative_to(PACKAGE_DIRECTORY.parent).with_suffix("").parts).removesuffix(
            ".__init__"
        ): ast.parse(path.read_text("utf-8"))
        for path in PACKAGE_DIRECTORY.rglob("*.py")
    }


def test_there_are_no_import_cycles(modules):
    """Imports inside functions count too."""

    def iter_imported_modules(tree):
        for node in ast.walk(tree):
            if isinstance(node, ast.ImportFrom) and node.module in modules:
                for alias in node.names:
                    yield name if (name := f"{node.module}.{alias.name}") in modules else node.module

    graph = {name: set(iter_imported_modules(tree)) for name, tree in modules.items()}
    assert len(list(TopologicalSorter(graph).static_order())) == len(modules)
