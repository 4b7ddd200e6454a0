"""Kernels for two of the experts: a logistic model that the whole tree shares, and a leaf's correction.

The shared model takes a few labels to be noise, so that they do not blur its boundary.
"""

from math import sqrt

import numpy as np

from sketchwood.algorithms.core.checks import LARGEST
from sketchwood.algorithms.core.fences import admit, is_review_due, review
from sketchwood.algorithms.core.kernels import helper, inlined, wide
from sketchwood.algorithms.core.logistic import adagrad, softmax, standard_score
from sketchwood.algorithms.trees.arrays import LEAF_LINEAR, MISSING, NONE, ROOT, SHARED_LINEAR, Tree
from sketchwood.algorithms.trees.criteria import row_sum

_SCALE_MEMORY = 500  # values over which a numeric feature's mean and variance are taken
_SCALE_EVERY = 11  # rows. A prime, so that it does not alias with a period of the stream
_MAX_DEVIATIONS = 4.0
_NOISE = 0.05  # the share of labels that are assumed to be drawn at random
_SURPRISE_MEMORY = 10  # rows
_TOO_SURPRISING = 0.3  # when this share of recent labels looks like noise, it is the model that is wrong
_LEAF_RATE = 0.1
_LEAF_BIAS_RATE = 0.3
_TEXT_RATE = 0.3
_TEXT_DECAY = 0.999


@inlined
def text_cell(tree: Tree, feature: int, place: np.uint32) -> np.uint32:
    first = tree.first_cell[feature] - tree.first_cell[tree.values.shape[1]]
    return np.uint32(first + tree.bins[place, feature])


@inlined
def predict_linear(tree: Tree, slot: int, place: np.uint32) -> None:
    numeric = tree.values.shape[1]
    for feature in range(numeric):
        deviation = tree.values[place, feature] - tree.moments[0, feature]
        score = standard_score(deviation, tree.moments[2, feature], _MAX_DEVIATIONS)
        tree.inputs[feature] = score if tree.bins[place, feature] != MISSING else 0.0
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
    softmax(tree.opinions, wide(SHARED_LINEAR), True)
    softmax(tree.opinions, wide(LEAF_LINEAR), True)
    noise_a_row = _NOISE / (row_sum(tree.totals, wide(ROOT)) + 1e-3 * tree.totals.shape[1])
    for label in range(tree.totals.shape[1]):
        # Noise follows the class's share, or a rare class would be all noise.
        noise = tree.noise[label] = noise_a_row * (tree.totals[ROOT, label] + 1e-3)
        tree.opinions[SHARED_LINEAR, label] = (1 - _NOISE) * tree.opinions[SHARED_LINEAR, label] + noise


@inlined
def train_linear(tree: Tree, slot: int, place: np.uint32, pace: float) -> None:
    state, numeric, classes = tree.state[0], tree.values.shape[1], tree.totals.shape[1]
    truth, squared_length = tree.labels[place], np.float32(0)
    for index in range(numeric + 1):
        squared_length += tree.inputs[index] * tree.inputs[index]
    scale = pace / sqrt(squared_length)
    rate = scale / sqrt(sqrt(1 + (state.seen - state.oldest) / 100))  # faster again when the window shrinks

    is_noise = tree.noise[truth] / tree.opinions[SHARED_LINEAR, truth]
    state.surprise += (is_noise - state.surprise) / _SURPRISE_MEMORY
    belief = max(1 - is_noise, min(1.0, state.surprise / _TOO_SURPRISING) ** 8, 0.01)
    squared_error = 0.0
    for label in range(classes):
        expected = (tree.opinions[SHARED_LINEAR, label] - tree.noise[label]) / (1 - _NOISE)
        error = tree.opinions[SHARED_LINEAR, label] = belief * ((label == truth) - expected)
        squared_error += pace * pace * error * error
        step = np.float32(rate * error)
        for index in range(numeric + 1):
            tree.weights[label, index] += step * tree.inputs[index]
        if slot != NONE:
            error = scale * ((label == truth) - tree.opinions[LEAF_LINEAR, label])
            step = np.float32(_LEAF_RATE * error)
            for index in range(numeric):
                tree.leaf_weights[np.uint32(slot), label, index] += step * tree.inputs[index]
            tree.leaf_weights[np.uint32(slot), label, numeric] += _LEAF_BIAS_RATE * error

    for feature in range(numeric, tree.bins.shape[1]):  # AdaGrad, so that rare values learn fast
        cell = text_cell(tree, feature, place)
        squares = tree.text_weights[cell, classes]
        tree.text_weights[cell, classes], rate = adagrad(squares, squared_error, _TEXT_DECAY, 0.0, _TEXT_RATE)
        for label in range(classes):
            tree.text_weights[cell, label] += pace * rate * tree.opinions[SHARED_LINEAR, label]
    if state.seen < _SCALE_MEMORY or state.seen % _SCALE_EVERY == 0:
        follow_scales(tree, place)
    if is_review_due(state.seen + 1):
        review_scales(tree)


@helper
def review_scales(tree: Tree) -> None:
    """Standardize a feature afresh if its moments come from values that are now known to be wild."""
    review(tree.fences, tree.state[0].seen + 1, False, True)
    for feature in range(len(tree.fences)):
        if tree.fences[feature].has_moved:
            tree.moments[2, feature] = tree.moments[3, feature] = 0


@inlined
def follow_scales(tree: Tree, place: np.uint32) -> None:
    for feature in range(tree.values.shape[1]):
        value = min(max(tree.values[place, feature], -LARGEST), LARGEST)
        if tree.bins[place, feature] != MISSING and admit(tree.fences[feature], value):
            values = tree.moments[3, feature] = min(tree.moments[3, feature] + 1, _SCALE_MEMORY)
            if values == 1:  # or a huge old mean would leave its rounding error behind
                tree.moments[0, feature] = value
            deviation, share = value - tree.moments[0, feature], 1 / values
            tree.moments[0, feature] += share * deviation
            variance = (1 - share) * (tree.moments[1, feature] + share * deviation * deviation)
            tree.moments[1, feature], tree.moments[2, feature] = variance, 1 / sqrt(variance + 1e-30)
