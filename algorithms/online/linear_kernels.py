"""The row loop of the linear classifier."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sketchwood.algorithms.core.checks import LARGEST
from sketchwood.algorithms.core.features import Examples, Labels, hash_text
from sketchwood.algorithms.core.fences import REACH, Fences, admit, is_review_due, is_wild, review
from sketchwood.algorithms.core.kernels import expanded, helper, kernel
from sketchwood.algorithms.core.logistic import adagrad, softmax, standard_score
from sketchwood.algorithms.core.weights import relative_weight
from sketchwood.algorithms.online.rows import Floats, Integers

COUNT, MEAN, SQUARES = range(3)  # rows of `LinearModel.moments`
WEIGHT, GRADIENTS = range(
    2
)  # a weight, and its decayed squared gradients, or a perceptron's count of updates
MOST_DEVIATIONS = 8.0  # a value further out counts as this many standard deviations
MOST_WORDS = 255
_FLOOR = 1e-12  # keeps the squared gradients of a weight in use above 0
_SPACE, _APOSTROPHE = 32, 39


class LinearModel(NamedTuple):
    moments: Floats  # (3, numeric features)
    dense: Floats  # (2, classes, numeric features + 1). The intercept comes first
    hashed: Floats  # (slots, 2), shared by all text features and classes
    feature_salts: Integers  # from names, so that learners agree on the slots
    class_salts: Integers
    fences: Fences
    mean_log_weight: Floats  # (1,)
    inputs: Floats  # scratch space for one row, as is `tokens`
    tokens: Integers


class UpdateRule(NamedTuple):
    logistic: bool
    rate: float
    decay: float  # of the squared gradients, at each step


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
def _review_scales(weights: LinearModel, logistic: bool, seen: int) -> None:
    """Standardize a feature afresh if its moments come from values that are now known to be wild."""
    moments, dense, fences = weights.moments, weights.dense, weights.fences
    review(fences, seen, False, True)
    for j in range(len(fences)):
        fence = fences[j]
        width = fence.high - fence.low
        is_too_wide = fence.margin == 0 and moments[SQUARES, j] > moments[COUNT, j] * (REACH * width) ** 2
        if fence.has_moved or is_too_wide:
            moments[COUNT, j], moments[MEAN, j], moments[SQUARES, j] = 2, fence.low + width / 2, width**2 / 4
            for k in range(0 if logistic else dense.shape[1]):  # the perceptron's weights are in raw units
                dense[WEIGHT, k, j + 1] = dense[GRADIENTS, k, j + 1] = 0


@kernel
def step(
    model: LinearModel, rule: UpdateRule, seen: int, rows: Examples, labels: Labels, probabilities: Floats
) -> int:
    """Score each row, then learn it. Returns the new `seen`."""
    moments, dense, hashed, feature_salts, class_salts, fences, mean_log_weight, x, tokens = model
    numbers, text, spans, weights = rows
    classes, width, mask = len(class_salts), numbers.shape[1], len(hashed) - 1
    x[0] = 1.0
    for row in range(len(labels)):
        label, has_wild = labels[row], False
        for j in range(width):
            value = numbers[row, j]
            if abs(value) > LARGEST:
                value = math.copysign(LARGEST, value)
            if math.isnan(value) or (
                not admit(fences[j], value) if label >= 0 else is_wild(fences[j], value)
            ):
                x[j + 1] = 0.0
                has_wild |= not math.isnan(value)
                continue
            offset = value - moments[MEAN, j]
            scale = math.sqrt(moments[COUNT, j] / (moments[SQUARES, j] + 1e-280))
            x[j + 1] = standard_score(offset, scale, MOST_DEVIATIONS) if rule.logistic else value
            if label >= 0:
                moments[COUNT, j] += 1
                moments[MEAN, j] += offset / moments[COUNT, j]
                moments[SQUARES, j] += offset * (value - moments[MEAN, j])
        count = 0
        for j in range(spans.shape[1]):
            if spans[row, j, 0] < spans[row, j, 1]:
                count = _tokenize(text, spans[row, j, 0], spans[row, j, 1], feature_salts[j], tokens, count)

        best, top, rival, rival_score, own_score = 0, -math.inf, -1, -math.inf, 0.0
        for k in range(classes):
            score = 0.0
            for j in range(width + 1):
                score += dense[WEIGHT, k, j] * x[j]
            for token in range(count):
                score += hashed[(tokens[token] ^ class_salts[k]) & mask, WEIGHT]
            probabilities[row, k] = score
            if score > top:
                best, top = k, score
            if k == label:
                own_score = score
            elif score > rival_score:
                rival, rival_score = k, score
        if rule.logistic:
            softmax(probabilities, row, False)
        else:
            for k in range(classes):
                probabilities[row, k] = k == best
        if label < 0:
            continue
        weight, mean_log_weight[0] = relative_weight(weights[row], mean_log_weight[0], seen)
        # To the perceptron a missing value is 0, which may be far from the feature's other values too.
        updates = rival >= 0 and (rule.logistic or (own_score <= rival_score and not has_wild))

        # Every feature takes a step of about this size, so many features must each take a smaller one.
        rate = rule.rate / math.sqrt(1 + width + count)
        for k in range(classes if updates else 0):
            if rule.logistic:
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
                slot = (tokens[token] ^ class_salts[k]) & mask
                squares, size = adagrad(hashed[slot, GRADIENTS], error * error, rule.decay, _FLOOR, rate)
                hashed[slot, GRADIENTS] = squares
                hashed[slot, WEIGHT] += size * error if rule.logistic else error
        seen += 1
        if is_review_due(seen):
            _review_scales(model, rule.logistic, seen)
    return seen
