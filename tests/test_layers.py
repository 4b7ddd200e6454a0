"""Imports run one way, and each library stays in its place."""

import ast
from collections import Counter
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]


def imports_in(folder):
    for path in (ROOT / folder).rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import):
                yield from ((path, alias.name) for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                assert node.level == 0, f"{path} has a relative import"
                yield from ((path, f"{node.module}.{alias.name}") for alias in node.names)


# From the lowest. A layer imports only from itself and from those before it.
LAYERS = [
    "algorithms/core",
    "algorithms/calibration",
    "algorithms/sketches",
    "algorithms/trees",
    "algorithms/online",
    "algorithms/forest",
    "algorithms/regression",
    "schemas",
    "workers/input",
    "workers/state",
    "workers/rollups",
    "workers/models",
    "workers/agents",
    "workers/sql",
    "workers/advice",
    "workers/standing",
    "workers/kafka",
    "workers/client",
    "workers/web",
    "workers/mysql",
    "workers/cli",
]


@pytest.mark.parametrize("layer", LAYERS)
def test_a_layer_imports_none_above_it(layer):
    found = list(imports_in(layer))
    assert found
    above = tuple(f"sketchwood.{other.replace('/', '.')}." for other in LAYERS[LAYERS.index(layer) + 1 :])
    assert [(path, name) for path, name in found if f"{name}.".startswith(above)] == []


def test_only_the_kafka_folder_imports_clients_only_its_faust_folder_faust_and_nothing_pickle():
    found = [entry for folder in ("algorithms", "schemas", "workers") for entry in imports_in(folder)]
    clients = {
        path.relative_to(ROOT).parts[:2]
        for path, name in found
        if name.split(".")[0] in ("faust", "aiokafka", "confluent_kafka") and "schema_registry" not in name
    }
    assert clients == {("workers", "kafka")}
    faust = {path.parent for path, name in found if name.split(".")[0] in ("faust", "mode")}
    assert faust == {ROOT / "workers/kafka/faust"}
    assert [path for path, name in found if name.split(".")[0] == "pickle"] == []


def sources():
    return [path for folder in ("algorithms", "schemas", "workers") for path in (ROOT / folder).rglob("*.py")]


def test_there_is_no_import_circle_even_through_an_import_inside_a_function():
    modules = {
        ".".join(("sketchwood", *path.relative_to(ROOT).with_suffix("").parts)).removesuffix(
            ".__init__"
        ): path
        for path in sources()
    }
    graph = TopologicalSorter()
    for folder in ("algorithms", "schemas", "workers"):
        for path, name in imports_in(folder):
            if imported := modules.get(name) or modules.get(name.rpartition(".")[0]):
                graph.add(path, imported)
    assert len(list(graph.static_order())) > 100  # a circle raises CycleError, which lists its files


def test_no_class_name_has_two_meanings():
    names = Counter(
        node.name
        for path in sources()
        for node in ast.walk(ast.parse(path.read_text()))
        if isinstance(node, ast.ClassDef)
    )
    assert {name for name, count in names.items() if count > 1} == set()
