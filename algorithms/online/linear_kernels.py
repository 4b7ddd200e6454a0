"""The row loop of the linear classifier, and the steps of it that the regressors share."""

import math
from collections.abc import Callable
from functools import cache

import numpy as np
from numba import types
from numpy.typing import NDArray

from sketchwood.algorithms.core.checks import LARGEST
from sketchwood.algorithms.core.features import EXAMPLES_TYPE, Examples, Labels, hash_text
from sketchwood.algorithms.core.fences import REACH, admit, is_review_due, is_wild, review
from sketchwood.algorithms.core.kernels import expanded, helper, inlined, kernel
from sketchwood.algorithms.core.logistic import adagrad, softmax, standard_score
from sketchwood.algorithms.core.weights import relative_weight
from sketchwood.algorithms.online.linear_arrays import (
    COUNT,
    GRADIENTS,
    MEAN,
    MOST_WORDS,
    SQUARES,
    WEIGHT,
    LinearModel,
)
from sketchwood.algorithms.online.rows import Floats, Integers

MOST_DEVIATIONS = 8.0  # a value further out counts as this many standard deviations
_FLOOR = 1e-12  # keeps the squared gradients of a weight in use above 0
_SPACE, _APOSTROPHE = 32, 39


@expanded
def _in_word(byte: int) -> bool:
    return byte > 127 or 97 <= (byte | 32) <= 122 or 48 <= byte <= 57 or byte == _APOSTROPHE


@expanded
def _tokenize(text: NDArray[np.uint8], start: int, end: int, salt: int, tokens: Integers, count: int) -> int:
    """Append the value's hash, and its words' if it has a space. Returns the new count."""
    tokens[count] = np.int64(hash_text(text, start, end)) ^ salt
    count += 1
    spaces = 0
    for position in range(start, end):
        spaces += text[position] == _SPACE
    if spaces:
        limit, word = count + MOST_WORDS, start
        for position in range(start, end + 1):
            if position == end or not _in_word(text[position]):
                if position > word and count < limit:
                    tokens[count] = np.int64(hash_text(text, word, position)) ^ salt
                    count += 1
                word = position + 1
    return count


@helper
def _review_scales(model: LinearModel) -> None:
    """Standardize a feature afresh if its moments come from values that are now known to be wild."""
    moments, dense, fences = model.moments, model.dense, model.fences
    review(fences, model.state[0].seen, False, True)
    for j in range(len(fences)):
        fence = fences[j]
        width = fence.high - fence.low
        is_too_wide = fence.margin == 0 and moments[SQUARES, j] > moments[COUNT, j] * (REACH * width) ** 2
        if fence.has_moved or is_too_wide:
            moments[COUNT, j], moments[MEAN, j], moments[SQUARES, j] = 2, fence.low + width / 2, width**2 / 4
            for k in range(dense.shape[1] * model.state[0].is_perceptron):  # its weights are in raw units
                dense[WEIGHT, k, j + 1] = dense[GRADIENTS, k, j + 1] = 0


@inlined
def read_row(model: LinearModel, rows: Examples, row: int, learns: bool) -> tuple[int, bool]:
    """Fill in `inputs` and `tokens`. Returns the number of tokens, and whether a value was wild."""
    moments, fences, x, has_wild = model.moments, model.fences, model.inputs, False
    for j in range(len(fences)):
        value = rows.numbers[row, j]
        if abs(value) > LARGEST:
            value = math.copysign(LARGEST, value)
        if math.isnan(value) or (not admit(fences[j], value) if learns else is_wild(fences[j], value)):
            x[j + 1] = 0.0
            has_wild |= not math.isnan(value)
            continue
        offset = value - moments[MEAN, j]
        scale = math.sqrt(moments[COUNT, j] / (moments[SQUARES, j] + 1e-280))
        x[j + 1] = value if model.state[0].is_perceptron else standard_score(offset, scale, MOST_DEVIATIONS)
        if learns:
            moments[COUNT, j] += 1
            moments[MEAN, j] += offset / moments[COUNT, j]
            moments[SQUARES, j] += offset * (value - moments[MEAN, j])
    count = 0
    for j in range(len(model.feature_salts)):
        start, end = rows.spans[row, j, 0], rows.spans[row, j, 1]
        if start < end:
            count = _tokenize(rows.text, start, end, model.feature_salts[j], model.tokens, count)
    return count, has_wild


@inlined
def slot_of(model: LinearModel, function: int, token: int) -> int:
    return int((model.tokens[token] ^ model.salts[function]) & (len(model.hashed) - 1))


@inlined
def score_of(model: LinearModel, function: int, count: int) -> float:
    """One function's value on the row that was read last."""
    score = 0.0
    for j in range(len(model.inputs)):
        score += model.dense[WEIGHT, function, j] * model.inputs[j]
    for token in range(count):
        score += model.hashed[slot_of(model, function, token), WEIGHT]
    return score


@inlined
def count_row(model: LinearModel, weight: float) -> float:
    """Count a row that is learned. Returns its weight beside the others'."""
    state = model.state[0]
    weight, state.mean_log_weight = relative_weight(weight, state.mean_log_weight, state.seen)
    state.seen += 1
    return weight


@inlined
def end_row(model: LinearModel) -> None:
    if is_review_due(model.state[0].seen):
        _review_scales(model)


@kernel
def step(model: LinearModel, rows: Examples, labels: Labels, probabilities: Floats) -> None:
    """Score each row, then learn it."""
    rule, dense, hashed, x = model.state[0], model.dense, model.hashed, model.inputs
    classes, width, logistic = len(model.salts), len(x) - 1, not rule.is_perceptron
    for row in range(len(labels)):
        label = labels[row]
        count, has_wild = read_row(model, rows, row, label >= 0)
        best, top, rival, rival_score, own_score = 0, -math.inf, -1, -math.inf, 0.0
        for k in range(classes):
            score = probabilities[row, k] = score_of(model, k, count)
            if score > top:
                best, top = k, score
            if k == label:
                own_score = score
            elif score > rival_score:
                rival, rival_score = k, score
        if logistic:
            softmax(probabilities, row, False)
        else:
            for k in range(classes):
                probabilities[row, k] = k == best
        if label < 0:
            continue
        weight = count_row(model, rows.weights[row])
        # To the perceptron a missing value is 0, which may be far from the feature's other values too.
        updates = rival >= 0 and (logistic or (own_score <= rival_score and not has_wild))

        # Every feature takes a step of about this size, so many features must each take a smaller one.
        rate = rule.rate / math.sqrt(1 + width + count)
        for k in range(classes if updates else 0):
            if logistic:
                error = weight * ((k == label) - probabilities[row, k])
                # The second of two classes takes the opposite steps, which saves their square roots.
                for j in range(0 if classes == 2 and k == 1 else width + 1):
                    gradient = error * x[j]
                    dense[GRADIENTS, k, j], change = adagrad(
                        dense[GRADIENTS, k, j], gradient * gradient, rule.decay, _FLOOR, rate * gradient
                    )
                    dense[WEIGHT, k, j] += change
                    if classes == 2:
                        dense[WEIGHT, 1, j] -= change
                        dense[GRADIENTS, 1, j] = dense[GRADIENTS, 0, j]
            elif k == label or k == rival:  # noqa: SIM109
                error = weight if k == label else -weight
                for j in range(width + 1):
                    dense[WEIGHT, k, j] += error * x[j]
                    dense[GRADIENTS, k, j] += x[j] != 0
            else:
                continue
            for token in range(count):
                slot = slot_of(model, k, token)
                squares, size = adagrad(hashed[slot, GRADIENTS], error * error, rule.decay, _FLOOR, rate)
                hashed[slot, GRADIENTS] = squares
                hashed[slot, WEIGHT] += size * error if logistic else error
        end_row(model)


@cache
def compiled_step() -> Callable[..., None]:
    """`step` without Numba's dispatch on argument types, which costs more than learning a row."""
    signature = (LinearModel.blank()._numba_type_, EXAMPLES_TYPE, types.int32[::1], types.float64[:, ::1])
    return step.compile(signature)  # type: ignore[attr-defined, no-any-return]
