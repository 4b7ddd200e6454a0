"""Describes a regressor's tree by its nodes' mean targets."""

from typing import Any

import numpy as np

from sketchwood.algorithms.online.rows import Floats, Integers
from sketchwood.algorithms.regression.arrays import MEAN_TARGET
from sketchwood.algorithms.regression.paths import find_keys
from sketchwood.algorithms.trees.arrays import ROOT
from sketchwood.algorithms.trees.layout import subtree
from sketchwood.algorithms.trees.reading import TreeReader
from sketchwood.algorithms.trees.tree import ArrayTree


class RegressionTreeReader(TreeReader):
    def __init__(self, tree: ArrayTree, keys: Integers, values: Floats) -> None:
        super().__init__(tree._tree, tree.features, tree.classes, tree._tree.names)
        present = np.zeros_like(keys)
        find_keys(tree._tree, subtree(tree._tree, ROOT), present)
        self._is_known, self._means = keys == present, values[:, MEAN_TARGET]

    def summary(self, node: int) -> dict[str, Any]:
        """The mean is None for a node that has had no row since it was made."""
        mean = float(self._means[node]) if self._is_known[node] else None
        return {"rows": int(self._tree.totals[node].sum()), "mean": mean}
