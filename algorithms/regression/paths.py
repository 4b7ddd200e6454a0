"""Trees as parts of a regressor: they learn the ranks of numbers as classes, and give each row's path."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sketchwood.algorithms.core.direct import direct
from sketchwood.algorithms.core.features import Examples, Features
from sketchwood.algorithms.core.kernels import inlined, kernel, wide
from sketchwood.algorithms.core.tables import Name
from sketchwood.algorithms.online.rows import Floats, Integers
from sketchwood.algorithms.regression.arrays import NODE_MASK
from sketchwood.algorithms.trees.arrays import NONE, Tree
from sketchwood.algorithms.trees.counting import child_for
from sketchwood.algorithms.trees.step import compiled_step, find_bins, place_row

_ROOT_KEY = NODE_MASK + 1


class FeatureSubset:
    """Lays out a model's rows for a part of it, which has some of its features."""

    def __init__(self, whole: Features, part: Features) -> None:
        self._is_whole = (whole.numeric, whole.text) == (part.numeric, part.text)
        self._numeric, self._text = _places(whole.numeric, part.numeric), _places(whole.text, part.text)

    def __call__(self, rows: Examples) -> Examples:
        if self._is_whole:
            return rows
        return Examples(
            rows.numbers.take(self._numeric, 1), rows.text, rows.spans.take(self._text, 1), rows.weights
        )


def _places(whole: Sequence[Name], part: Sequence[Name]) -> NDArray[np.int64]:
    places = {name: place for place, name in enumerate(whole)}
    return np.array([places[name] for name in part], np.int64)


@inlined
def child_key(tree: Tree, key: int, child: int) -> int:
    """A hash of the tests down to a node, and then its number, which the tree may later give to another."""
    record = tree.nodes[key & NODE_MASK]
    test = np.float64(record.threshold).view(np.int64)
    mixed = ((key >> 16) ^ test ^ (test >> 32) ^ record.feature) * 0x5851F42D4C957F2D
    return int((mixed | _ROOT_KEY) & ~NODE_MASK | child)


@kernel
def _find_paths(tree: Tree, rows: Examples, start: int, end: int, paths: Integers) -> None:
    place = tree.state[0].seen % len(tree.labels)
    for row in range(start, end):
        place_row(tree, rows, row, place)
        find_bins(tree, place)
        key, depth = _ROOT_KEY, 0
        while key and depth + 1 < paths.shape[1]:
            paths[row, depth], node, depth = key, key & NODE_MASK, depth + 1
            child = wide(NONE) if tree.nodes[node].feature == NONE else child_for(tree, node, place)
            key = 0 if child == NONE else child_key(tree, key, child)
        paths[row, depth] = 0


@kernel
def find_keys(tree: Tree, nodes: Integers, keys: Integers) -> None:
    """By node number. A node must be listed after its parent, and the root first."""
    keys[nodes[0]] = _ROOT_KEY
    for node in nodes[1:]:
        keys[node] = child_key(tree, keys[tree.nodes[node].parent], node)


find_paths = direct(_find_paths)


def learn_and_find_paths(tree: Any, rows: Examples, ranks: Floats, paths: Integers) -> None:
    """Each row's path from before it was learned. A tree changes shape only between runs of its kernel."""
    labels = np.floor(ranks * len(tree.classes)).astype(np.int32)
    unread, start = np.empty((len(labels), len(tree.classes))), 0
    while end := compiled_step()(tree._tree, rows, labels, unread, start):
        find_paths(tree._tree, rows, start, end, paths)
        tree._do_what_is_due()
        start = end
    find_paths(tree._tree, rows, start, len(labels), paths)
