"""The steps that the linear classifier and the trees' linear models share."""

from math import exp, sqrt

import numpy as np
from numpy.typing import NDArray

from sketchwood.algorithms.core.kernels import inlined


@inlined
def standard_score(offset: float, inverse_deviation: float, limit: float) -> float:
    return min(max(offset * inverse_deviation, -limit), limit)


@inlined
def softmax(scores: NDArray[np.float64], row: int, single: bool) -> None:
    """Turn a row of scores into probabilities. `single` precision is faster, and never gives 0."""
    highest, total = scores[row, 0], 0.0
    for k in range(1, scores.shape[1]):
        highest = max(highest, scores[row, k])
    for k in range(scores.shape[1]):
        gap = scores[row, k] - highest
        scores[row, k] = exp(np.float32(max(gap, -30.0))) if single else exp(gap) if gap else 1.0
        total += scores[row, k]
    for k in range(scores.shape[1]):
        scores[row, k] /= total


@inlined
def adagrad(squares: float, square: float, decay: float, floor: float, step: float) -> tuple[float, float]:
    """The decayed sum of squared gradients with one more, and the step scaled by it."""
    total = squares * decay + square + floor
    return total, step / sqrt(total + 1)
