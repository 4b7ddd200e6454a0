"""A grove is the boosted trees of one round, with the bins that they were fitted on. It never changes."""
# ruff: noqa: RUF009 - `array` makes a dataclass field

import zlib
from dataclasses import dataclass, fields, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from sketchwood.algorithms.core.bundle import Bundle, array
from sketchwood.algorithms.core.direct import direct
from sketchwood.algorithms.core.errors import FormatError
from sketchwood.algorithms.core.kernels import inlined, kernel, wide
from sketchwood.algorithms.trees.arrays import MAX_BINS, MISSING, TABLE_SIZE, Array
from sketchwood.algorithms.trees.binning import Binning, TextKeys
from sketchwood.algorithms.trees.step import text_bin

DEPTH = 7
LEAVES = 1 << DEPTH  # the root is node 1, node n has the children 2n and 2n + 1, and the leaves come last
FINE_BINS = 64  # of a numeric feature
ROWS_A_BLOCK = 512  # whose bins stay in the cache
_WORDS = MAX_BINS // 64
_BY_TREE = ("depths", "tested", "sides", "leaves")

Bins = NDArray[np.uint8]  # (row, feature)
Scores = NDArray[np.float32]  # (row, class): logits


@dataclass(frozen=True, eq=False)
class Grove(Bundle):
    edges: Array = array(np.float64, "numeric", FINE_BINS)
    table: Array = array(np.uint32, "text", TABLE_SIZE, 2)
    depths: Array = array(np.uint8, "trees")  # from there down, every row goes left
    tested: Array = array(np.uint16, "trees", LEAVES)  # each node's feature
    sides: Array = array(np.uint64, "trees", LEAVES, _WORDS)  # a bit for each bin that goes right
    # With two classes there is one output, which is added to the second's score.
    leaves: Array = array(np.float32, "trees", LEAVES, "outputs")
    gains: Array = array(np.float64, "features")

    @classmethod
    def blank(cls, binning: Binning, trees: int, classes: int) -> Self:
        tested, sides = np.zeros((trees, LEAVES), np.uint16), np.zeros((trees, LEAVES, _WORDS), np.uint64)
        leaves = np.zeros((trees, LEAVES, 1 if classes == 2 else classes), np.float32)
        return cls(
            binning.edges,
            binning.table(),
            np.zeros(trees, np.uint8),
            tested,
            sides,
            leaves,
            np.zeros(len(binning.widths())),
        )

    def first(self, trees: int) -> Self:
        return replace(self, **{name: getattr(self, name)[:trees].copy() for name in _BY_TREE})

    @staticmethod
    def most_bytes(trees: int, numeric: int, text: int, classes: int) -> int:
        a_node = 2 + 8 * _WORDS + 4 * classes
        return 8 * (FINE_BINS * numeric + TABLE_SIZE * text) + trees * LEAVES * a_node

    def columns(self, numeric: int) -> NDArray[np.int64]:
        """Where its features are, now that so many numeric ones come before the text."""
        return np.append(np.arange(len(self.edges)), numeric + np.arange(len(self.table)))

    def support(self, bins: NDArray[np.uint8], label: int) -> NDArray[np.float64]:
        """By feature: each tree's output for a row and class, shared evenly among the splits on its path."""
        trees, outputs = np.arange(len(self.leaves)), self.leaves.shape[2]
        nodes, uses = np.ones_like(trees), np.zeros((len(trees), len(self.gains)))
        for _ in range(DEPTH if len(trees) else 0):
            features, sides = self.tested[trees, nodes], self.sides[trees, nodes]
            uses[trees, features] += sides.any(axis=1)
            nodes = (
                2 * nodes + np.unpackbits(sides.view(np.uint8), 1, bitorder="little")[trees, bins[features]]
            )
        added = np.zeros((len(trees), max(2, outputs, label + 1)))
        added[:, outputs == 1 : max(2, outputs)] = self.leaves[trees, nodes - LEAVES]
        lead = added[:, label] - added.mean(axis=1)
        return np.asarray(lead @ (uses / np.maximum(uses.sum(axis=1, keepdims=True), 1)))

    def stored(self) -> dict[str, Any]:
        """Most of the arrays are zeros, or a table's empty places."""
        arrays = {name: getattr(self, name) for name in self._numba_type_.members}
        return {name: [array.shape, zlib.compress(array.tobytes(), 1)] for name, array in arrays.items()}

    @classmethod
    def restored(cls, stored: dict[str, Any]) -> Self:
        arrays = {}
        for field in fields(cls):
            shape, data = stored[field.name]
            arrays[field.name] = (
                np.frombuffer(zlib.decompress(data), field.metadata["dtype"]).reshape(shape).copy()
            )
        grove = cls(**arrays)
        features, (trees,) = len(grove.edges) + len(grove.table), grove.depths.shape
        shapes = grove.edges.shape[1:], grove.table.shape[1:], grove.tested.shape, grove.sides.shape
        expected = (FINE_BINS,), (TABLE_SIZE, 2), (trees, LEAVES), (trees, LEAVES, _WORDS)
        fits = shapes == expected and grove.leaves.shape[:2] == (trees, LEAVES)
        if (
            not fits or np.any(grove.tested >= features) or np.any(grove.depths > DEPTH)
        ):  # kernels do not check
            raise FormatError("this stored forest is damaged")
        return grove


@inlined
def goes_right(grove: Grove, tree: np.uint64, node: np.uint64, bins: Bins, row: np.uint64) -> np.uint64:
    index = np.uint64(bins[row, grove.tested[tree, node]])
    return np.uint64(grove.sides[tree, node, index >> np.uint64(6)] >> (index & np.uint64(63)) & np.uint64(1))


@inlined
def find_leaves(
    grove: Grove, tree: int, bins: Bins, reached: NDArray[np.uint8], start: int, end: int
) -> None:
    """A level at a time, so that the processor works on many rows at once."""
    at, depth = np.uint64(tree), grove.depths[tree]
    for row in range(start, end):
        reached[np.uint64(row)] = 1
    for _ in range(depth):
        for row in range(start, end):
            node = np.uint64(reached[np.uint64(row)])
            reached[np.uint64(row)] = node + node + goes_right(grove, at, node, bins, np.uint64(row))
    for row in range(start, end):
        reached[np.uint64(row)] = (reached[np.uint64(row)] << (DEPTH - depth)) - LEAVES


@inlined
def add_leaves(
    grove: Grove,
    tree: int,
    reached: NDArray[np.uint8],
    scores: Scores,
    sign: np.float32,
    start: int,
    end: int,
) -> None:
    at, outputs = np.uint64(tree), grove.leaves.shape[2]
    for row in range(start, end if outputs == 1 else start):
        scores[np.uint64(row), 1] += sign * grove.leaves[at, reached[np.uint64(row)], 0]
    for row in range(start, start if outputs == 1 else end):
        leaf = reached[np.uint64(row)]
        for output in range(outputs):
            scores[np.uint64(row), output] += sign * grove.leaves[at, leaf, output]


@direct
@kernel
def add_scores(
    grove: Grove,
    values: NDArray[np.float64],
    keys: TextKeys,
    bins: Bins,
    reached: NDArray[np.uint8],
    scores: Scores,
    sign: float,
) -> None:
    """Bin the rows, and add the trees' outputs to their scores. They may have newer features and classes.

    A `sign` of -1 takes the outputs away, and 0 only fills in `bins`.
    """
    numeric = len(grove.edges)
    for row in range(len(scores)):
        for feature in range(numeric):
            value, index = values[row, feature], 0
            for half in (32, 16, 8, 4, 2, 1):
                index += half * (value > grove.edges[feature, np.uint32(index + half - 1)])
            bins[row, feature] = index + 1 if value == value else MISSING
        for feature in range(len(grove.table)):
            bins[row, numeric + feature] = text_bin(grove.table, feature, keys[row, feature])
    for start in range(0, len(scores) if sign else 0, ROWS_A_BLOCK):
        end = min(start + ROWS_A_BLOCK, len(scores))
        for tree in range(len(grove.leaves)):
            find_leaves(grove, wide(tree), bins, reached, start, end)
            add_leaves(grove, wide(tree), reached, scores, np.float32(sign), start, end)
