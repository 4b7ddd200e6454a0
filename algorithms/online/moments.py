"""Carries linear weights between learners that standardized their features differently.

Moments are each feature's count, mean and sum of squared deviations. Weights start with the intercept.
"""

import math

import numpy as np
from numpy.typing import NDArray

from sketchwood.algorithms.core.fences import are_outsized, weighted_median
from sketchwood.algorithms.online.linear_arrays import COUNT, MEAN, SQUARES
from sketchwood.algorithms.online.linear_kernels import MOST_DEVIATIONS
from sketchwood.algorithms.online.rows import Floats

_TINY = 1e-140


def pool_moments(first: Floats, second: Floats) -> Floats:
    count, offset = first[COUNT] + second[COUNT], second[MEAN] - first[MEAN]
    share = second[COUNT] / np.maximum(count, 1)
    squares = first[SQUARES] + second[SQUARES] + offset**2 * first[COUNT] * share
    return np.array([count, first[MEAN] + offset * share, squares])


def wild_among(moments: Floats) -> NDArray[np.bool_]:
    """Given one feature's moments with a column for each learner, the learners that hold wild values."""
    offsets = np.abs(moments[MEAN] - weighted_median(moments[MEAN], moments[COUNT]))
    return np.asarray(are_outsized(offsets + _spread(moments), moments[COUNT]) & (moments[COUNT] > 0))


def restandardized(weights: Floats, own: Floats, other: Floats) -> Floats:
    """A row for each class, giving the same scores on features standardized by `other`."""
    # A feature that hardly varied here says little about its wider range elsewhere.
    per_unit = weights[:, 1:] / np.maximum(_spread(own), _spread(other) / MOST_DEVIATIONS)
    return np.column_stack([weights[:, 0] + per_unit @ (other[MEAN] - own[MEAN]), per_unit * _spread(other)])


def unstandardized(weights: Floats, moments: Floats) -> Floats:
    per_unit = weights[1:] / _spread(moments)
    return np.append(weights[0] - per_unit @ moments[MEAN], per_unit)


def naive_bayes(own: Floats, pooled: Floats, squares_within: Floats, prior: float) -> Floats:
    """Weights for the log odds that a row is one learner's, if all learners' features have equal spreads."""
    offset = (own[MEAN] - pooled[MEAN]) / _spread(pooled)
    weights = offset / np.maximum(squares_within / (pooled[SQUARES] + _TINY**2), 1e-3)
    return np.append(math.log(prior) - weights @ offset / 2, weights)


def _spread(moments: Floats) -> Floats:
    return np.asarray(np.sqrt(moments[SQUARES] / np.maximum(moments[COUNT], 1)) + _TINY)
