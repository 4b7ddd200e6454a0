"""The row loop of the linear classifier."""

import math
from typing import NamedTuple

import numpy as np
from numba import njit
from numpy.typing import NDArray

from sketchwood.algorithms.checks import LARGEST
from sketchwood.algorithms.features import Rows, hash_text
from sketchwood.algorithms.online.rows import Floats, Integers

COUNT, MEAN, SQUARES = range(3)  # rows of `Weights.moments`
WEIGHT, GRADIENTS = range(2)  # a weight, and the fading sum of its squared gradients
MOST_DEVIATIONS = 8.0  # a wild value counts as this many standard deviations
MOST_WORDS = 255
_SPACE, _APOSTROPHE = 32, 39


class Weights(NamedTuple):
    moments: Floats  # (3, numeric features)
    dense: Floats  # (2, classes, numeric features + 1). The intercept comes first
    hashed: Floats  # (slots, 2), shared by all text features and classes
    feature_salts: Integers  # from names, so that learners agree on the slots
    class_salts: Integers


class Rule(NamedTuple):
    logistic: bool
    rate: float
    keep: float  # of the squared gradients, at each step


@njit(cache=True, nogil=True, inline="always")
def _in_word(byte: int) -> bool:
    return byte > 127 or 97 <= (byte | 32) <= 122 or 48 <= byte <= 57 or byte == _APOSTROPHE


@njit(cache=True, nogil=True, inline="always")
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


@njit(cache=True, nogil=True, error_model="numpy")
def step(
    weights: Weights,
    rule: Rule,
    rows: Rows,
    labels: NDArray[np.int32],
    probabilities: Floats,
    x: Floats,
    tokens: Integers,
) -> int:
    """Score each row, then learn it. Returns how many had a label. `x` and `tokens` are scratch space."""
    moments, dense, hashed, feature_salts, class_salts = weights
    numbers, text, spans = rows
    classes, width, mask = len(class_salts), numbers.shape[1], len(hashed) - 1
    x[0], learned = 1.0, 0
    for row in range(len(labels)):
        label = labels[row]
        learned += label >= 0
        for j in range(width):
            value = numbers[row, j]
            if math.isnan(value):
                x[j + 1] = 0.0
                continue
            value = min(max(value, -LARGEST), LARGEST)
            offset = value - moments[MEAN, j]
            deviations = offset * math.sqrt(moments[COUNT, j] / (moments[SQUARES, j] + 1e-280))
            x[j + 1] = min(max(deviations, -MOST_DEVIATIONS), MOST_DEVIATIONS) if rule.logistic else value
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
        total = 0.0
        for k in range(classes):
            odds = 1.0 if k == best else math.exp(probabilities[row, k] - top) if rule.logistic else 0.0
            probabilities[row, k] = odds
            total += odds
        for k in range(classes):
            probabilities[row, k] /= total
        if label < 0 or rival < 0 or (not rule.logistic and own_score > rival_score):
            continue

        # Every feature takes a step of about this size, so many features must each take a smaller one.
        rate = rule.rate / math.sqrt(1 + width + count)
        for k in range(classes):
            if rule.logistic:
                error = (k == label) - probabilities[row, k]
                # The second of two classes takes the opposite steps, which saves their square roots.
                for j in range(0 if classes == 2 and k == 1 else width + 1):
                    gradient = error * x[j]
                    dense[GRADIENTS, k, j] = dense[GRADIENTS, k, j] * rule.keep + gradient * gradient + 1e-12
                    change = rate * gradient / math.sqrt(dense[GRADIENTS, k, j] + 1)
                    dense[WEIGHT, k, j] += change
                    if classes == 2:
                        dense[WEIGHT, 1, j] -= change
                        dense[GRADIENTS, 1, j] = dense[GRADIENTS, 0, j]
            elif k == label or k == rival:  # noqa: SIM109
                error = 1.0 if k == label else -1.0
                for j in range(width + 1):
                    dense[WEIGHT, k, j] += error * x[j]
            else:
                continue
            for token in range(count):
                slot = (tokens[token] ^ class_salts[k]) & mask
                hashed[slot, GRADIENTS] = hashed[slot, GRADIENTS] * rule.keep + error * error + 1e-12
                size = rate / math.sqrt(hashed[slot, GRADIENTS] + 1) if rule.logistic else 1.0
                hashed[slot, WEIGHT] += size * error
    return learned
