"""Describes a tree as rules and as plain data."""

import re
from collections.abc import Iterator, Sequence
from heapq import heappop, heappush
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sketchwood.algorithms.core.features import Features
from sketchwood.algorithms.core.tables import Label, Name
from sketchwood.algorithms.trees.arrays import ABOVE, BELOW, EXPERTS, MISSING, NONE, OTHER, ROOT, Tree
from sketchwood.algorithms.trees.layout import subtree
from sketchwood.algorithms.trees.thresholds import threshold_text

_SHOWN_VALUES = 24


class TreeReader:
    """Reads a tree's arrays, and is valid only until the tree learns another row."""

    def __init__(
        self, tree: Tree, features: Features, classes: list[Label], names: NDArray[np.uint8]
    ) -> None:
        self._tree, self._classes, self._names = tree, classes, names
        self._features, self._numeric = [*features.numeric, *features.text], len(features.numeric)

    def feature(self, node: int) -> Name | None:
        feature = self._tree.nodes["feature"][node]
        return None if feature == NONE else self._features[feature]

    def children(self, node: int) -> list[int]:
        branches = self._tree.branches[node].tolist()
        return [child for child in dict.fromkeys(branches[1:] + branches[:1]) if child != NONE]

    def test(self, node: int) -> str | None:
        """An inner node's split condition."""
        return self.condition(children[0]) if (children := self.children(node)) else None

    def condition(self, child: int) -> str:
        """The condition on the branch from a node's parent to it."""
        parent = self._tree.nodes[self._tree.nodes["parent"][child]]
        name = self._features[parent["feature"]]
        name = name if isinstance(name, str) else f"x[{name}]"
        branches = self._tree.branches[self._tree.nodes["parent"][child]]
        taken = branches == child
        if not taken[MISSING + 1 :].any():
            return f"{name} is missing"
        if parent["feature"] < self._numeric:
            if branches[BELOW] == NONE:
                return f"{name} is not missing"
            test = f"{'>' if taken[ABOVE] else '<='} {threshold_text(parent['threshold'])}"
        else:
            names = self._names[parent["feature"] - self._numeric]
            listed = (~taken & (branches != NONE) if taken[OTHER] else taken)[OTHER + 1 :]
            values = [bytes(each[1 : 1 + each[0]]) for each in names[OTHER + 1 + np.flatnonzero(listed)]]
            test = _membership(values, negated=bool(taken[OTHER]))
        return f"{name} {test}" + (" or missing" if taken[MISSING] else "")

    def path(self, node: int) -> list[str]:
        conditions = []
        while node != ROOT:
            if not self._tree.nodes["is_alternate"][node]:
                conditions.append(self.condition(node))
            node = self._tree.nodes["parent"][node]
        return _tightest(conditions[::-1])

    def summary(self, node: int) -> dict[str, Any]:
        totals = self._tree.totals[node]
        rows = int(totals.sum())
        return {
            "rows": rows,
            "majority": self._classes[int(totals.argmax())] if rows else None,
            "share": float(totals.max() / rows) if rows else None,
        }

    def experts(self, node: int) -> dict[str, float]:
        """Each expert's weight in the predictions at a node."""
        if not self._tree.rules["mixed_leaves"][0]:
            return {EXPERTS[0]: 1.0}
        trust = self._tree.trust[node]
        return dict(zip(EXPERTS, (trust / trust.sum()).tolist(), strict=True))

    def nested(self, max_leaves: int | None) -> dict[str, Any]:
        """Nodes with the most rows are expanded first. A collapsed node gives its count of hidden nodes."""
        root = self.summary(ROOT)
        shut, leaves = [(0, ROOT, root)], 1
        while shut:
            _, node, shown = heappop(shut)
            children = self.children(node)
            if children and max_leaves is not None and leaves + len(children) - 1 > max_leaves:
                shown["hidden_nodes"] = len(subtree(self._tree, node)) - 1
            elif children:
                leaves += len(children) - 1
                shown["feature"] = self.feature(node)
                shown["children"] = [
                    {"when": self.condition(child)} | self.summary(child) for child in children
                ]
                for child, entry in zip(children, shown["children"], strict=True):
                    heappush(shut, (-entry["rows"], child, entry))
        return root


def rules_of(node: dict[str, Any], conditions: tuple[str, ...] = ()) -> Iterator[str]:
    """A line for each leaf of a nested tree."""
    for child in node.get("children", ()):
        yield from rules_of(child, (*conditions, child["when"]))
    if "children" not in node and node["rows"]:
        premise = f"if {' and '.join(_tightest(conditions))} then" if conditions else "always"
        if "majority" in node:
            yield f"{premise} {node['majority']} ({node['share']:.0%} of {node['rows']:,} rows)"
        else:
            yield f"{premise} {mean_text(node)} ({node['rows']:,} rows)"


def mean_text(node: dict[str, Any]) -> str:
    """Of a regressor's node."""
    return "no mean yet" if node["mean"] is None else f"about {node['mean']:.5g}"


def _tightest(conditions: Sequence[str]) -> list[str]:
    """Keep only the last bound on each side of a feature, which implies the earlier ones."""
    kept: dict[str, str] = {}
    for condition in conditions:
        bound = re.fullmatch(r"(.* (?:<=|>)) [-+.e\d]+", condition)
        kept[bound[1] if bound else condition] = condition
    return list(kept.values())


def _membership(values: list[bytes], negated: bool) -> str:
    shown = [repr(value.decode(errors="ignore")) for value in values if value][:_SHOWN_VALUES]
    if len(values) == len(shown) == 1:
        return f"{'!=' if negated else '='} {shown[0]}"
    more = [f"{len(values) - len(shown)} more"] * (len(values) > len(shown))
    return f"{'not in' if negated else 'in'} {{{', '.join(sorted(shown) + more)}}}"
