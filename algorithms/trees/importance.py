"""How much each feature matters to a tree's predictions."""

from collections.abc import Iterable, Mapping
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from sketchwood.algorithms.core.tables import Name
from sketchwood.algorithms.trees.arrays import LEAF_LINEAR, NONE, ROOT, SHARED_LINEAR, Tree
from sketchwood.algorithms.trees.layout import subtree
from sketchwood.algorithms.trees.surgery import entropy

Shares = NDArray[np.float64]


def importances(tree: Tree) -> Shares:
    """Each feature's share of the splits' gain and of the linear model's variance, mixed by trust."""
    nodes = subtree(tree, ROOT)
    by_splits = normalized(_gains(tree, nodes[1:]))
    if not (tree.rules["mixed_leaves"][0] and tree.totals.shape[1]):
        return by_splits
    leaves = nodes[tree.nodes["feature"][nodes] == NONE]
    trust = normalized(tree.totals[leaves].sum(axis=1) @ tree.trust[leaves])
    linear = trust[SHARED_LINEAR] + trust[LEAF_LINEAR]
    return normalized((1 - linear) * by_splits + linear * normalized(_variances(tree, leaves)))


def pooled(parts: Iterable[tuple[Mapping[Name, float], float]]) -> dict[Name, float]:
    """The weighted mean of several models' importances, the most important feature first."""
    sums: dict[Name, float] = {}
    for shares, weight in parts:
        for name, share in shares.items():
            sums[name] = sums.get(name, 0) + share * weight
    total = sum(sums.values()) or 1
    return {name: float(sums[name] / total) for name in sorted(sums, key=lambda name: -sums[name])}


def normalized(amounts: NDArray[np.number]) -> Shares:
    return np.asarray(amounts / (amounts.sum() or 1), np.float64)


def _gains(tree: Tree, children: NDArray[np.int64]) -> Shares:
    """From the children's totals alone, because a parent has counted rows from before its split."""
    parents, siblings = np.unique(tree.nodes["parent"][children], return_inverse=True)
    joined = np.zeros((len(parents), tree.totals.shape[1]))
    np.add.at(joined, siblings, tree.totals[children])
    gains = entropy(joined) - np.bincount(siblings, entropy(tree.totals[children]), len(parents))
    return np.bincount(tree.nodes["feature"][parents], np.maximum(gains, 0), tree.bins.shape[1]).astype(float)


def _variances(tree: Tree, leaves: NDArray[np.int64]) -> Shares:
    """Of each feature's term in the shared linear model. Numeric inputs are standardized."""
    numeric, slots = tree.values.shape[1], tree.nodes["slot"][leaves]
    variances = list(tree.weights[:, :numeric].var(axis=0) * (tree.moments[1] > 0))
    rows = tree.counts[slots[slots != NONE], tree.first_cell[numeric] :].sum(axis=(0, 2))
    for start, end in pairwise(tree.first_cell[numeric:] - tree.first_cell[numeric]):
        shares, terms = normalized(rows[start:end]), tree.text_weights[start:end, :-1]
        variances.append(shares @ (terms - shares @ terms).var(axis=1))
    return np.array(variances, np.float64)
