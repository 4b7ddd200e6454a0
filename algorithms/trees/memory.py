"""Sizes a tree's arrays to its memory limit, and decides which nodes get to keep counts."""

from dataclasses import fields
from math import prod
from mmap import ACCESS_COPY, mmap
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sketchwood.algorithms.core.classifier import MAX_CLASSES
from sketchwood.algorithms.core.fences import new_fences
from sketchwood.algorithms.trees.arrays import (
    ABOVE,
    BLOCK,
    COUNT_LIMIT,
    EXPERTS,
    MAX_BINS,
    NODE,
    NONE,
    ROOT,
    TABLE_SIZE,
    Tree,
)
from sketchwood.algorithms.trees.binning import Binning
from sketchwood.algorithms.trees.settings import TreeSettings

# An automatic window holds as many rows as fit in a checkpoint of a few megabytes.
_WINDOW_BYTES = 4_000_000
_FEWEST_ROWS, _MOST_ROWS = 10_000, 100_000
_MIN_WINDOW = 64
_MAX_NODES = np.iinfo(np.int16).max
_LARGEST_NODE = NODE.itemsize + 2 * MAX_BINS + 8 * MAX_CLASSES + 4 * len(EXPERTS) + 4
_MAPPED_FROM = 2**19  # bytes
_GIVEN = ("rules", "first_cell", "edges", "table")
_ZEROED = {field.name: field.metadata for field in fields(Tree) if field.name not in _GIVEN}


class Capacity(NamedTuple):
    window: int
    nodes: int
    slots: int
    is_weighted: bool = False


def plan(settings: TreeSettings, binning: Binning, classes: int, is_weighted: bool = False) -> Capacity:
    """At most half of the limit for the window and a third for the nodes. Slots of counts get the rest."""
    features = len(binning.widths())
    automatic = min(max(_WINDOW_BYTES // (4 * features + 1), _FEWEST_ROWS), _MOST_ROWS)
    affordable = max(_MIN_WINDOW, settings.max_bytes // 2 // (5 * features + 4 * len(binning.edges) + 6))
    # The node count does not depend on features or classes, so adding those never drops a node.
    nodes = min(_MAX_NODES, settings.max_bytes // 3 // _LARGEST_NODE)
    capacity = Capacity(min(settings.window or automatic, affordable), nodes, 0, is_weighted)
    bare, with_one = (_size(binning, classes, capacity._replace(slots=slots)) for slots in (0, 1))
    return capacity._replace(slots=min(nodes, max(0, (settings.max_bytes - bare) // (with_one - bare))))


def allocate(settings: TreeSettings, binning: Binning, classes: int, capacity: Capacity) -> Tree:
    """A tree of one empty leaf."""
    shapes = _shapes(binning, classes, capacity)
    zeros = {name: lazy_zeros(shape, _ZEROED[name]["dtype"]) for name, shape in shapes.items()}
    cells = np.cumsum([1, *binning.widths()], dtype=np.uint32)
    tree = Tree(rules=settings.rules(), first_cell=cells, edges=binning.edges, table=binning.table(), **zeros)
    tree.owners[:], tree.fences[:] = NONE, new_fences(len(binning.edges))
    for field in ("feature", "parent", "slot", "first_alternate", "next_alternate"):
        tree.nodes[field][ROOT] = NONE
    tree.nodes["used"][ROOT] = True
    tree.branches[ROOT] = NONE
    tree.trust[ROOT] = 1 / len(EXPERTS)
    tree.state["node_count"], tree.state["due_leaf"], tree.state["due_test"] = 1, NONE, NONE
    return tree


def most_promising(tree: Tree) -> NDArray[np.int64]:
    """The nodes that could use counts, by their promise (errors per row of the stream), highest first."""
    nodes, (state,) = tree.nodes, tree.state
    forgets = tree.rules["forgets"][0]
    wanting = np.flatnonzero(nodes["used"] & (forgets | (nodes["feature"] == NONE)))
    totals = tree.totals[wanting]
    age = state["seen"] - np.maximum(nodes["since"][wanting], state["oldest"] if forgets else 0)
    promise = (totals.sum(axis=1) - totals.max(axis=1, initial=0)) / (age + 1)
    return wanting[np.argsort(-promise, kind="stable")]


def reassign_slots(tree: Tree) -> None:
    """Deactivate the nodes that promise least, and reactivate those that have come to outrank them."""
    if not tree.rules["forgets"][0]:
        tree.counts[np.flatnonzero(tree.counts[: len(tree.owners), 0].max(axis=1) > COUNT_LIMIT)] //= 2
    slots = tree.nodes["slot"]
    if np.count_nonzero(tree.owners != NONE) == tree.state["node_count"][0]:
        return
    ranked = most_promising(tree)
    chosen, others = ranked[: len(tree.owners)], ranked[len(tree.owners) :]
    losing, gaining = others[slots[others] != NONE], chosen[slots[chosen] == NONE]
    tree.owners[slots[losing]] = NONE
    slots[losing] = NONE
    free = np.flatnonzero(tree.owners == NONE)[: len(gaining)]
    tree.owners[free], slots[gaining] = gaining, free
    tree.counts[free] = tree.leaf_weights[free] = tree.dropped[free] = 0
    tree.nodes["counted_since"][gaining] = tree.state["seen"][0]
    tree.nodes["unchecked"][gaining] = 0


def lazy_zeros(shape: tuple[int, ...], dtype: np.dtype[Any]) -> NDArray[Any]:
    """Pages that are never touched take no memory and no time. `np.zeros` often writes to them all."""
    if (size := prod(shape) * dtype.itemsize) < _MAPPED_FROM:
        return np.zeros(shape, dtype)
    return np.ndarray(shape, dtype, mmap(-1, size, access=ACCESS_COPY))


def _shapes(binning: Binning, classes: int, capacity: Capacity) -> dict[str, tuple[int, ...]]:
    """Of the arrays that start as zeros."""
    widths, numeric, places = binning.widths(), len(binning.edges), capacity.window + 1
    sizes = capacity._asdict() | {"places": places, "blocks": places // BLOCK + 2}
    sizes |= {"weighted places": places * capacity.is_weighted}
    sizes |= {"classes": classes, "classes + 1": classes + 1, "numeric": numeric, "inputs": numeric + 1}
    sizes |= {"features": len(widths), "features + 1": len(widths) + 1, "text": len(widths) - numeric}
    sizes |= {"cells": 1 + sum(widths), "text cells": sum(widths[numeric:])}
    sizes |= {"branches": max([ABOVE + 1, *widths]), "text bins": max([0, *widths[numeric:]])}
    return {name: tuple(sizes.get(size, size) for size in each["shape"]) for name, each in _ZEROED.items()}


def _size(binning: Binning, classes: int, capacity: Capacity) -> int:
    shapes = _shapes(binning, classes, capacity).items()
    given = binning.edges.nbytes + 8 * TABLE_SIZE * len(binning.vocabularies) + 4 * len(binning.widths())
    return given + 1024 + sum(prod(shape) * _ZEROED[name]["dtype"].itemsize for name, shape in shapes)
