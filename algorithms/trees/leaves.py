"""Kernels for the prediction at a leaf: four experts, each trusted as far as it has lately been right."""

from math import exp, sqrt

import numpy as np
from numpy.typing import NDArray

from sketchwood.algorithms.trees.arrays import (
    BAYES,
    EXPERTS,
    LEAF_LINEAR,
    MAJORITY,
    MISSING,
    NONE,
    ROOT,
    SHARED_LINEAR,
    Tree,
    inlined,
)

_EXPERT_COUNT = len(EXPERTS)
_PRIOR_ROWS = 4.0  # by which naive Bayes pulls each class towards the leaf as a whole
_SCALE_MEMORY = 2000  # rows over which a numeric feature's mean and variance are taken
_MAX_DEVIATIONS = 4.0


@inlined
def normalize(opinions: NDArray[np.float64], expert: int) -> None:
    total = 0.0
    for label in range(opinions.shape[1]):
        total += opinions[expert, label]
    scale = 1 / total
    for label in range(opinions.shape[1]):
        opinions[expert, label] *= scale


@inlined
def softmax(opinions: NDArray[np.float64], expert: int) -> None:
    highest = opinions[expert, 0]
    for label in range(1, opinions.shape[1]):
        highest = max(highest, opinions[expert, label])
    for label in range(opinions.shape[1]):
        opinions[expert, label] = exp(np.float32(max(opinions[expert, label] - highest, -30.0)))
    normalize(opinions, expert)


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
    """The node's classes, with its parent's counting as one more row."""
    opinions, classes = tree.opinions, tree.totals.shape[1]
    above = node if node == ROOT else np.int64(tree.nodes[node].parent)
    while True:
        rows = 0
        for label in range(classes):
            rows += tree.totals[np.uint32(above), label]
        if rows or above == ROOT:
            break
        above = np.int64(tree.nodes[above].parent)
    scale = 1 / (rows + 1)
    for label in range(classes):
        prior = (tree.totals[np.uint32(above), label] + 1 / classes) * scale
        opinions[MAJORITY, label] = tree.totals[np.uint32(node), label] + prior
    normalize(opinions, np.int64(MAJORITY))


@inlined
def naive_bayes(tree: Tree, slot: np.uint32, place: np.uint32) -> None:
    opinions, classes = tree.opinions, tree.totals.shape[1]
    rows = 1
    for label in range(classes):
        rows += tree.counts[slot, 0, label]
        opinions[SHARED_LINEAR, label] = 1 / (tree.counts[slot, 0, label] + _PRIOR_ROWS)  # free until later
    pull = _PRIOR_ROWS / rows
    for feature in range(tree.bins.shape[1]):
        cell, in_cell = tree.first_cell[feature] + tree.bins[place, feature], 0
        for label in range(classes):
            in_cell += tree.counts[slot, cell, label]
        if in_cell:
            for label in range(classes):
                likelihood = (tree.counts[slot, cell, label] + pull * in_cell) * opinions[
                    SHARED_LINEAR, label
                ]
                opinions[BAYES, label] *= likelihood
        if feature % 16 == 15:  # before the product underflows
            normalize(opinions, np.int64(BAYES))
    normalize(opinions, np.int64(BAYES))


@inlined
def text_cell(tree: Tree, feature: int, place: np.uint32) -> np.uint32:
    return np.uint32(
        tree.first_cell[feature] - tree.first_cell[tree.values.shape[1]] + tree.bins[place, feature]
    )


@inlined
def linear(tree: Tree, slot: int, place: np.uint32) -> None:
    """A logistic model that the whole tree shares, and the same with the leaf's correction."""
    numeric = tree.values.shape[1]
    for feature in range(numeric):
        deviation = tree.values[place, feature] - tree.moments[feature, 0]
        score = deviation / sqrt(tree.moments[feature, 1] + 1e-30)
        known = tree.bins[place, feature] != MISSING
        tree.inputs[feature] = min(max(score, -_MAX_DEVIATIONS), _MAX_DEVIATIONS) if known else 0.0
    tree.inputs[numeric] = 1
    for label in range(tree.totals.shape[1]):
        shared = own = np.float32(0)
        for index in range(numeric + 1):
            shared += tree.weights[label, index] * tree.inputs[index]
        for feature in range(numeric, tree.bins.shape[1]):
            shared += tree.text_weights[text_cell(tree, feature, place), label]
        if slot != NONE:
            for index in range(numeric + 1):
                own += tree.leaf_weights[np.uint32(slot), label, index] * tree.inputs[index]
        tree.opinions[SHARED_LINEAR, label], tree.opinions[LEAF_LINEAR, label] = shared, shared + own
    softmax(tree.opinions, np.int64(SHARED_LINEAR))
    softmax(tree.opinions, np.int64(LEAF_LINEAR))


@inlined
def leaf_slot(tree: Tree, node: int) -> int:
    record = tree.nodes[np.uint32(node)]
    return np.int64(record.slot if record.feature == NONE else NONE)  # type: ignore[return-value]


@inlined
def predict(tree: Tree, node: int, place: int, probabilities: NDArray[np.float64], row: int) -> None:
    class_shares(tree, node)
    for label in range(tree.totals.shape[1]):
        probabilities[row, label] = tree.opinions[BAYES, label] = tree.opinions[MAJORITY, label]
    if tree.rules[0].mixed_leaves:
        slot = leaf_slot(tree, node)
        if slot != NONE:
            naive_bayes(tree, np.uint32(slot), np.uint32(place))
        linear(tree, slot, np.uint32(place))
        trust = 0.0
        for expert in range(_EXPERT_COUNT):
            trust += tree.trust[np.uint32(node), expert]
        for label in range(tree.totals.shape[1]):
            mixed = 0.0
            for expert in range(_EXPERT_COUNT):
                mixed += tree.trust[np.uint32(node), expert] * tree.opinions[expert, label]
            probabilities[row, label] = mixed / trust


@inlined
def train_experts(tree: Tree, node: int, place: int, probability: float) -> None:
    """Learn from the row that `predict` has just given this probability for its true class."""
    x = tree.rules[0].x
    at, numeric, classes = np.uint32(place), tree.values.shape[1], tree.totals.shape[1]
    truth, slot = tree.labels[at], leaf_slot(tree, node)
    for expert in range(_EXPERT_COUNT):  # a step towards Bayes' rule; no expert's share ever reaches zero
        credit = (tree.opinions[expert, truth] + 1e-9) / (probability + 1e-9)
        trust = tree.trust[np.uint32(node), expert] * (1 + x[0] * (credit - 1))
        tree.trust[np.uint32(node), expert] = trust + x[1] * (1 / _EXPERT_COUNT - trust)
    length = np.float32(0)
    for index in range(numeric + 1):
        length += tree.inputs[index] * tree.inputs[index]
    age = tree.state[0].seen - tree.state[0].oldest
    shared_rate = max(x[2] / sqrt(1 + age / 100), x[3]) / sqrt(length)
    leaf_rate = x[4] / sqrt(length)
    squared = 0.0
    for label in range(classes):
        error = (label == truth) - tree.opinions[SHARED_LINEAR, label]
        squared += error * error
        step = np.float32(shared_rate * error)
        for index in range(numeric + 1):
            tree.weights[label, index] += step * tree.inputs[index]
        if slot != NONE:
            step = np.float32(leaf_rate * ((label == truth) - tree.opinions[LEAF_LINEAR, label]))
            for index in range(numeric + 1):
                weight = tree.leaf_weights[np.uint32(slot), label, index]
                tree.leaf_weights[np.uint32(slot), label, index] = weight + step * tree.inputs[index]
            tree.leaf_weights[np.uint32(slot), label, numeric] += step * x[7]
    for feature in range(numeric, tree.bins.shape[1]):  # AdaGrad, so that rare values learn fast
        cell = text_cell(tree, feature, at)
        tree.text_weights[cell, classes] = 0.999 * tree.text_weights[cell, classes] + squared
        rate = x[6] / sqrt(1 + tree.text_weights[cell, classes])
        for label in range(classes):
            tree.text_weights[cell, label] += rate * ((label == truth) - tree.opinions[SHARED_LINEAR, label])
    for feature in range(numeric):
        if tree.bins[at, feature] != MISSING:
            values = tree.moments[feature, 2] = min(tree.moments[feature, 2] + 1, _SCALE_MEMORY)
            deviation, share = tree.values[at, feature] - tree.moments[feature, 0], 1 / values
            tree.moments[feature, 0] += share * deviation
            tree.moments[feature, 1] = (1 - share) * (
                tree.moments[feature, 1] + share * deviation * deviation
            )
