"""The batch tree that the streaming ones approximate."""

from math import log
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from sketchwood.algorithms.core.classifier import checked_label
from sketchwood.algorithms.core.storage import Storable
from sketchwood.algorithms.core.tables import Dataset, Label, Name, read_labels, read_table
from sketchwood.algorithms.trees.criteria import multiway_gain
from sketchwood.algorithms.trees.reading import rules_of

Category = str | float | None
Indexes = NDArray[np.int64]


class ID3(Storable):
    """Quinlan's ID3 (1986): split on the feature with the most information gain, a branch for each value.

    Every feature is categorical, so each distinct number is a category, and so is "missing". A value that
    a node has not seen gets that node's commonest class. Rows with no label are left out.

    >>> tree = ID3().fit([{"sky": "sunny"}, {"sky": "rainy"}], ["play", "stay"])
    >>> tree.predict([{"sky": "rainy"}]).tolist()
    ['stay']
    """

    def __init__(self) -> None:
        self.gains: dict[Name, float] = {}  # in bits, at the root
        self._nodes: list[dict[str, Any]] = []

    def fit(self, X: Any, y: Any) -> Self:
        table = read_table(X)
        distinct, labels = read_labels(y, np.ones(len(table), bool))
        classes = [checked_label(label) for label in distinct]
        labelled = np.flatnonzero(np.array([*(label is not None for label in classes), False])[labels])
        if not len(labelled):
            raise ValueError("there is no row with a label to fit")
        columns = {name: _categories(table, name) for name in table.names}
        nodes: list[dict[str, Any]] = [{}]
        self.gains, waiting = {}, [(0, labelled)]
        while waiting:
            node, rows = waiting.pop()
            totals = np.bincount(labels[rows], minlength=len(classes))
            majority, most = classes[int(totals.argmax())], int(totals.max())
            nodes[node] |= {"rows": len(rows), "majority": majority, "share": most / len(rows)}
            if most == len(rows):
                continue
            gains = {
                name: _gain(codes[rows], labels[rows], len(classes))
                for name, (_, codes) in columns.items()
                if np.ptp(codes[rows])
            }
            self.gains = self.gains or gains
            if gains:
                feature = max(gains, key=gains.__getitem__)
                groups = _groups(*columns[feature], rows)
                branches = [[value, child] for child, value in enumerate(groups, len(nodes))]
                nodes[node] |= {"feature": feature, "branches": branches}
                waiting += enumerate(groups.values(), len(nodes))
                nodes += [{} for _ in groups]
        self._nodes = nodes
        return self

    def predict(self, X: Any) -> NDArray[Any]:
        table, nodes = read_table(X), self._fitted()
        tested = {node["feature"] for node in nodes if "feature" in node}
        if absent := tested - set(table.names):
            raise ValueError(f"the tree tests feature {absent.pop()!r}, and there is no such column")
        columns = {name: _categories(table, name) for name in tested}
        ends, waiting = np.zeros(len(table), int), [(0, np.arange(len(table)))]
        while waiting:
            node, rows = waiting.pop()
            ends[rows] = node
            if "feature" in nodes[node]:
                groups = _groups(*columns[nodes[node]["feature"]], rows)
                waiting += [
                    (child, groups[value]) for value, child in nodes[node]["branches"] if value in groups
                ]
        majorities: list[Label] = [node["majority"] for node in nodes]
        return np.array(majorities)[ends]

    def to_dict(self) -> dict[str, Any]:
        """The root as nested plain data, in the same form as a streaming tree's."""
        shown = [{key: value for key, value in node.items() if key != "branches"} for node in self._fitted()]
        for node, entry in zip(self._nodes, shown, strict=True):
            for value, child in node.get("branches", ()):
                test = "is missing" if value is None else f"= {value!r}"
                shown[child]["when"] = f"{node['feature']} {test}"
                entry.setdefault("children", []).append(shown[child])
        return shown[0]

    def rules(self) -> str:
        return "\n".join(rules_of(self.to_dict()))

    def _fitted(self) -> list[dict[str, Any]]:
        if not self._nodes:
            raise ValueError("call fit first")
        return self._nodes

    def _state(self) -> dict[str, Any]:
        return {"gains": self.gains, "nodes": self._nodes}

    @classmethod
    def _from_state(cls, state: dict[str, Any]) -> Self:
        tree = cls()
        tree.gains, tree._nodes = state["gains"], state["nodes"]
        return tree


def _categories(table: Dataset, name: Name) -> tuple[list[Category], Indexes]:
    """A column's distinct values, and each row's index among them."""
    if name in table.texts:
        encoded = table.texts[name].dictionary_encode()
        return [value or None for value in encoded.dictionary.to_pylist()], encoded.indices.to_numpy()
    if name in table.numeric:
        numbers, codes = np.unique(table.numbers[:, table.numeric.index(name)], return_inverse=True)
        return [None if number != number else number for number in numbers.tolist()], codes
    return [None], np.zeros(len(table), np.int64)


def _groups(values: list[Category], codes: Indexes, rows: Indexes) -> dict[Category, Indexes]:
    rows = rows[np.argsort(codes[rows], kind="stable")]
    present, starts = np.unique(codes[rows], return_index=True)
    return dict(zip((values[code] for code in present), np.split(rows, starts)[1:], strict=True))


def _gain(codes: Indexes, labels: NDArray[np.int32], classes: int) -> float:
    present, codes = np.unique(codes, return_inverse=True)
    counts = np.bincount(codes * classes + labels, minlength=len(present) * classes).astype(np.int32)
    gain = multiway_gain(counts.reshape(-1, classes), np.empty((1, len(present)), np.int32))
    return gain / len(labels) / log(2)
