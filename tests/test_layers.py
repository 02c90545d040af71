"""Imports run one way through the package, as docs/internals/architecture.md lists it."""

import ast
import graphlib
import re
from pathlib import Path

ROOT = Path(__file__).parents[1]


def imports_of(path):
    tree = ast.parse(path.read_text())
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            for alias in node.names:
                yield f"{node.module}.{alias.name}" if f"{node.module}.{alias.name}" in MODULES else node.module


MODULES = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): path
    for path in (ROOT / "ingest").rglob("*.py")
}
IMPORTS = {module: set(imports_of(path)) for module, path in MODULES.items()}


def part_of(module):
    return (module + ".").split(".")[1]


def test_there_are_no_cycles():
    assert len(list(graphlib.TopologicalSorter(IMPORTS).static_order())) > len(MODULES)


def test_imports_follow_the_architecture_page():
    rows = re.findall(r"^\| (`.*?) \|", (ROOT / "docs" / "internals" / "architecture.md").read_text(), re.MULTILINE)
    depth = {name: number for number, row in enumerate(rows) for name in re.findall(r"`(\w+)(?:/|\.py)`", row)}
    upward = [
        (module, imported)
        for module in MODULES.keys() - {"ingest", "ingest.__main__"}
        for imported in IMPORTS[module] & MODULES.keys() - {"ingest"}
        if depth[part_of(imported)] < depth[part_of(module)]
    ]
    assert upward == []


def test_ray_and_fsspec_are_each_imported_in_one_place():
    for libraries, place in ({"ray"}, "actors"), ({"fsspec", "s3fs"}, "storage"):
        users = [module for module, names in IMPORTS.items() if libraries & {name.split(".")[0] for name in names}]
        assert {part_of(module) for module in users} == {place}
