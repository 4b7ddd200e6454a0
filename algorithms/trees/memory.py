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
    EXPERTS,
    MAX_BINS,
    NAME_SIZE,
    NODE,
    NONE,
    ROOT,
    TABLE_SIZE,
    Tree,
)
from sketchwood.algorithms.trees.binning import Binning
from sketchwood.algorithms.trees.settings import Settings

# An automatic window holds as many rows as fit in a checkpoint of a few megabytes.
_WINDOW_BYTES = 4_000_000
_FEWEST_ROWS, _MOST_ROWS = 10_000, 100_000
_MIN_WINDOW = 64
_MAX_NODES = np.iinfo(np.int16).max
_LARGEST_NODE = NODE.itemsize + 2 * MAX_BINS + 8 * MAX_CLASSES + 4 * len(EXPERTS) + 4
_COUNT_LIMIT = 2**30
_MAPPED_FROM = 2**19  # bytes
_DTYPES = {field.name: field.metadata["dtype"] for field in fields(Tree)}


class Capacity(NamedTuple):
    window: int
    nodes: int
    slots: int


def plan(settings: Settings, binning: Binning, classes: int) -> Capacity:
    """At most half of the limit for the window and a third for the nodes. Slots of counts get the rest."""
    features = len(binning.widths())
    automatic = min(max(_WINDOW_BYTES // (4 * features + 1), _FEWEST_ROWS), _MOST_ROWS)
    affordable = max(_MIN_WINDOW, settings.max_bytes // 2 // (5 * features + 4 * len(binning.edges) + 6))
    # The same number of nodes whatever features and classes come later, so that none is ever lost to them.
    nodes = min(_MAX_NODES, settings.max_bytes // 3 // _LARGEST_NODE)
    capacity = Capacity(min(settings.window or automatic, affordable), nodes, 0)
    bare, with_one = (_size(binning, classes, capacity._replace(slots=slots)) for slots in (0, 1))
    return capacity._replace(slots=min(nodes, max(0, (settings.max_bytes - bare) // (with_one - bare))))


def allocate(settings: Settings, binning: Binning, classes: int, capacity: Capacity) -> Tree:
    """A tree of one empty leaf."""
    arrays = {
        name: _zeros(shape, _DTYPES[name]) for name, shape in _shapes(binning, classes, capacity).items()
    }
    first_cell = np.cumsum([1, *binning.widths()], dtype=np.uint32)
    tree = Tree(
        rules=settings.rules(), first_cell=first_cell, edges=binning.edges, table=binning.table(), **arrays
    )
    tree.owners[:], tree.fences[:] = NONE, new_fences(len(binning.edges))
    for field in ("feature", "parent", "slot", "first_alternate", "next_alternate"):
        tree.nodes[field][ROOT] = NONE
    tree.nodes["used"][ROOT] = True
    tree.branches[ROOT] = NONE
    tree.trust[ROOT] = 1 / len(EXPERTS)
    tree.state["node_count"], tree.state["due_leaf"], tree.state["due_test"] = 1, NONE, NONE
    return tree


def most_promising(tree: Tree) -> NDArray[np.int64]:
    """The nodes that could use counts, by how many errors a row of the stream they make, highest first."""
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
        tree.counts[np.flatnonzero(tree.counts[: len(tree.owners), 0].max(axis=1) > _COUNT_LIMIT)] //= 2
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


def _zeros(shape: tuple[int, ...], dtype: np.dtype[Any]) -> NDArray[Any]:
    """Pages that are never touched take no memory and no time. `np.zeros` often writes to them all."""
    if (size := prod(shape) * dtype.itemsize) < _MAPPED_FROM:
        return np.zeros(shape, dtype)
    return np.ndarray(shape, dtype, mmap(-1, size, access=ACCESS_COPY))


def _shapes(binning: Binning, classes: int, capacity: Capacity) -> dict[str, tuple[int, ...]]:
    widths, numeric, text = binning.widths(), len(binning.edges), len(binning.vocabularies)
    cells, places, nodes, slots = 1 + sum(widths), capacity.window + 1, capacity.nodes, capacity.slots
    return {
        "state": (1,),
        "nodes": (nodes,),
        "branches": (nodes, max([ABOVE + 1, *widths])),
        "totals": (nodes, classes),
        "trust": (nodes, len(EXPERTS)),
        "owners": (slots,),
        "counts": (slots, cells, classes),
        "leaf_weights": (slots, classes, numeric + 1),
        "dropped": (slots, len(widths)),
        "moments": (4, numeric),
        "fences": (numeric,),
        "names": (text, max([0, *widths[numeric:]]), 1 + NAME_SIZE),
        "weights": (classes, numeric + 1),
        "text_weights": (sum(widths[numeric:]), classes + 1),
        "values": (places, numeric),
        "hashes": (places, text),
        "bins": (places, len(widths)),
        "labels": (places,),
        "mistakes": (places // BLOCK + 2,),
        "stack": (nodes,),
        "selected": (places,),
        "entries": (len(widths) + 1,),
        "inputs": (numeric + 1,),
        "opinions": (len(EXPERTS), classes),
        "noise": (classes,),
        "histogram": (MAX_BINS // 4, classes),
        "search": (3, 2 * MAX_BINS),
        "gains": (len(widths),),
    }


def _size(binning: Binning, classes: int, capacity: Capacity) -> int:
    shapes = _shapes(binning, classes, capacity).items()
    not_laid_out = (
        binning.edges.nbytes + 8 * TABLE_SIZE * len(binning.vocabularies) + 4 * len(binning.widths())
    )
    return not_laid_out + 1024 + sum(prod(shape) * _DTYPES[name].itemsize for name, shape in shapes)
