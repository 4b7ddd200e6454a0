"""Row weights: how much each row counts beside the others."""

from math import exp, inf, log
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sketchwood.algorithms.core.kernels import inlined
from sketchwood.algorithms.core.tables import read_numbers

HEAVIEST = 1000.0  # times the usual weight, so that one wild weight does no lasting harm
_LOG_HEAVIEST = log(HEAVIEST)


def checked_weight(weight: object) -> float:
    """A missing weight is 1."""
    if weight is None or weight != weight:
        return 1.0
    if not isinstance(weight, Real) or not 0 <= float(weight) < inf:
        raise ValueError(f"a weight is a finite number of 0 or more, not {weight!r}")
    return float(weight)


def read_weights(column: Any, rows: int, strict: bool) -> NDArray[np.float64]:
    """A missing weight is 1. Unless `strict`, a negative or infinite one is 0."""
    if column is None:
        return np.ones(rows)
    weights = read_numbers("weights", column, rows)
    is_bad = (weights < 0) | (weights == inf)
    if strict and is_bad.any():
        row = is_bad.argmax()
        raise ValueError(f"a weight is a finite number of 0 or more, and row {row} has {weights[row]}")
    return np.where(is_bad, 0.0, np.nan_to_num(weights, nan=1.0))


@inlined
def relative_weight(weight: float, mean_log: float, seen: int) -> tuple[float, float]:
    """A weight over the geometric mean of the weights so far, and the new logarithm of that mean.

    So the weights' unit does not matter. `mean_log` starts at 0, and stays 0 while every weight is 1.
    """
    if weight == 1 and mean_log == 0:
        return 1.0, 0.0
    mean_log += (log(weight) - mean_log) / (seen + 1)
    return exp(min(log(weight) - mean_log, _LOG_HEAVIEST)), mean_log
