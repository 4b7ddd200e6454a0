"""Kernels for the prediction at a leaf: a mixture of four experts, weighted by recent likelihood."""

import numpy as np
from numpy.typing import NDArray

from sketchwood.algorithms.core.kernels import inlined, wide
from sketchwood.algorithms.trees.arrays import BAYES, EXPERTS, MAJORITY, NONE, ROOT, SHARED_LINEAR, Tree
from sketchwood.algorithms.trees.criteria import row_sum
from sketchwood.algorithms.trees.linear import predict_linear, train_linear

_EXPERT_COUNT = len(EXPERTS)
_PRIOR_ROWS = 4.0  # by which naive Bayes pulls each class towards the leaf as a whole
_WORTH_ASKING = 0.01  # below this weight, naive Bayes is skipped and the class shares are used
_TRUST_STEP = 0.2  # the fraction of a full Bayesian update that each row makes
_TRUST_FLOOR = 0.0005  # fixed share: mixed in at each row, so that any expert can recover


@inlined
def normalize(opinions: NDArray[np.float64], expert: int) -> None:
    total = 0.0
    for label in range(opinions.shape[1]):
        total += opinions[expert, label]
    scale = 1 / total
    for label in range(opinions.shape[1]):
        opinions[expert, label] *= scale


@inlined
def majority(tree: Tree, node: int) -> int:
    """The commonest class at a node, or at its nearest ancestor that has rows."""
    while True:
        best, most = 0, tree.totals[np.uint32(node), 0]
        for label in range(1, tree.totals.shape[1]):
            rows = tree.totals[np.uint32(node), label]
            best, most = (label, rows) if rows > most else (best, most)
        if most or node == ROOT:
            return best
        node = tree.nodes[node].parent


@inlined
def class_shares(tree: Tree, node: int) -> None:
    """The node's class shares, smoothed with its parent's at the weight of one row."""
    opinions, classes = tree.opinions, tree.totals.shape[1]
    above = node if node == ROOT else wide(tree.nodes[node].parent)
    while True:
        rows = row_sum(tree.totals, np.uint32(above))
        if rows or above == ROOT:
            break
        above = wide(tree.nodes[above].parent)
    scale = 1 / (rows + 1)
    for label in range(classes):
        prior = (tree.totals[np.uint32(above), label] + 1 / classes) * scale
        opinions[MAJORITY, label] = tree.totals[np.uint32(node), label] + prior
    normalize(opinions, wide(MAJORITY))


@inlined
def naive_bayes(tree: Tree, slot: np.uint32, place: np.uint32) -> None:
    opinions, classes = tree.opinions, tree.totals.shape[1]
    rows = 1
    for label in range(classes):
        rows += tree.counts[slot, 0, label]
        opinions[SHARED_LINEAR, label] = 1 / (tree.counts[slot, 0, label] + _PRIOR_ROWS)  # used as scratch
    pull = _PRIOR_ROWS / rows
    for feature in range(tree.bins.shape[1]):
        cell, in_cell = tree.first_cell[feature] + tree.bins[place, feature], 0
        for label in range(classes):
            in_cell += tree.counts[slot, cell, label]
        if in_cell:
            for label in range(classes):
                smoothed = tree.counts[slot, cell, label] + pull * in_cell
                opinions[BAYES, label] *= smoothed * opinions[SHARED_LINEAR, label]
        if feature % 16 == 15:  # before the product underflows
            normalize(opinions, wide(BAYES))
    normalize(opinions, wide(BAYES))


@inlined
def leaf_slot(tree: Tree, node: int) -> int:
    record = tree.nodes[np.uint32(node)]
    return wide(record.slot if record.feature == NONE else NONE)


@inlined
def predict(tree: Tree, node: int, place: int, probabilities: NDArray[np.float64], row: int) -> None:
    class_shares(tree, node)
    for label in range(tree.totals.shape[1]):
        probabilities[row, label] = tree.opinions[BAYES, label] = tree.opinions[MAJORITY, label]
    if tree.rules[0].mixed_leaves:
        slot = leaf_slot(tree, node)
        if slot != NONE and tree.trust[np.uint32(node), BAYES] > _WORTH_ASKING:
            naive_bayes(tree, np.uint32(slot), np.uint32(place))
        predict_linear(tree, slot, np.uint32(place))
        trust = 0.0
        for expert in range(_EXPERT_COUNT):
            trust += tree.trust[np.uint32(node), expert]
        for label in range(tree.totals.shape[1]):
            mixed = 0.0
            for expert in range(_EXPERT_COUNT):
                mixed += tree.trust[np.uint32(node), expert] * tree.opinions[expert, label]
            probabilities[row, label] = mixed / trust


@inlined
def train_experts(tree: Tree, node: int, place: int, probability: float, pace: float) -> None:
    """Learn from the row that `predict` has just given this probability for its true class."""
    at, truth = np.uint32(node), tree.labels[np.uint32(place)]
    scale = 1 / (probability + 1e-9)
    for expert in range(_EXPERT_COUNT):
        credit = (tree.opinions[expert, truth] + 1e-9) * scale
        trust = tree.trust[at, expert] * (1 + pace * _TRUST_STEP * (credit - 1))
        tree.trust[at, expert] = trust + _TRUST_FLOOR * (1 / _EXPERT_COUNT - trust)
    train_linear(tree, leaf_slot(tree, node), np.uint32(place), pace)
