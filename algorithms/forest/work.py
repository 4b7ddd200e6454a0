"""The arrays of one round of boosting, and the kernels that find its residuals and sample its rows."""
# ruff: noqa: RUF009 - `array` makes a dataclass field

from dataclasses import dataclass, fields
from math import exp, sqrt
from typing import Self

import numpy as np

from sketchwood.algorithms.core.bundle import Bundle, array
from sketchwood.algorithms.core.kernels import helper
from sketchwood.algorithms.core.randomness import uniform
from sketchwood.algorithms.forest.grove import LEAVES
from sketchwood.algorithms.trees.arrays import MAX_BINS, Array

_EASY_ROWS = 0.3  # how far a row's Hessian, beside its squared residual, earns it a place in the sample


@dataclass(frozen=True, eq=False)
class Work(Bundle):
    bins: Array = array(np.uint8, "rows", "features")
    labels: Array = array(np.uint8, "rows")
    weights: Array = array(np.float32, "rows")
    scores: Array = array(np.float32, "rows", "classes")
    widths: Array = array(np.int64, "features")

    # Scratch
    slopes: Array = array(np.float32, "rows", "outputs", 2)  # the residual and the Hessian
    sizes: Array = array(np.float32, "rows")  # in proportion to a row's chance of being sampled
    sample: Array = array(np.uint32, 2, "rows")  # the sampled rows, node by node, and room to part them
    drawn: Array = array(np.float32, "rows", "outputs + 1")  # residuals, Hessian; over the chance
    bounds: Array = array(np.int64, 2 * LEAVES, 2)  # each node's part of the sample
    node_gains: Array = array(np.float64, 2, 2 * LEAVES)  # of each node's split, and of its pruned subtree
    histogram: Array = array(np.float32, MAX_BINS, "outputs + 1")
    sums: Array = array(np.float64, 2, "outputs + 1")  # of a node, and of the bins left of a cut
    order: Array = array(np.uint8, MAX_BINS + 1)
    ranks: Array = array(np.float64, MAX_BINS)
    node_sums: Array = array(np.float64, 2 * LEAVES, "outputs", 2)
    reached: Array = array(np.uint8, "rows")  # each row's leaf

    @classmethod
    def of(cls, bins: Array, labels: Array, weights: Array, scores: Array, widths: list[int]) -> Self:
        outputs = 1 if scores.shape[1] == 2 else scores.shape[1]
        sizes = {"rows": len(bins), "outputs": outputs, "outputs + 1": outputs + 1}
        scratch = (
            np.zeros([sizes.get(size, size) for size in field.metadata["shape"]], field.metadata["dtype"])
            for field in fields(cls)[5:]
        )
        return cls(bins, labels, weights, scores, np.array(widths, np.int64), *scratch)


@helper
def find_slopes(work: Work) -> tuple[float, float]:
    """Each row's residuals and Hessians under the log loss. Returns the sum of `sizes`, and the
    dispersion: the squared residuals over the Hessians, which is about 1 while the probabilities are true.
    """
    classes, total, floor = work.scores.shape[1], 0.0, np.float32(_EASY_ROWS)
    one, squares, curves = np.float32(1), 0.0, 1e-30
    for row in range(len(work.labels)):
        weight, truth = work.weights[row], work.labels[row]
        if classes == 2:
            share = one / (one + exp(min(work.scores[row, 0] - work.scores[row, 1], np.float32(30))))
            residual, curve = np.float32(truth) - share, share * (one - share)
            work.slopes[row, 0, 0], work.slopes[row, 0, 1] = weight * residual, weight * curve
            square, spread = residual * residual, curve
        else:
            highest, scale = work.scores[row, 0], np.float32(0)
            square = spread = np.float32(0)
            for label in range(1, classes):
                highest = max(highest, work.scores[row, label])
            for label in range(classes):
                work.slopes[row, label, 0] = exp(max(work.scores[row, label] - highest, np.float32(-30)))
                scale += work.slopes[row, label, 0]
            scale = one / scale
            for label in range(classes):
                share = work.slopes[row, label, 0] * scale
                residual, curve = np.float32(label == truth) - share, share * (one - share)
                work.slopes[row, label, 0], work.slopes[row, label, 1] = weight * residual, weight * curve
                square, spread = square + residual * residual, spread + curve
        work.sizes[row] = weight * sqrt(square + floor * spread)
        squares, curves = squares + weight * weight * square, curves + weight * spread
        total += work.sizes[row]
    return total, squares / curves


@helper
def draw_sample(work: Work, chance: float, seed: int) -> tuple[int, float]:
    """Sample rows by the size of their residuals. Returns how many, and the gain that noise gives a split."""
    size, outputs, squares, curves = 0, work.slopes.shape[1], 0.0, 1e-30
    for row in range(len(work.labels)):
        work.sample[0, size] = row
        size += uniform(seed, row) < chance * work.sizes[row]
    for index in range(size):
        row = work.sample[0, index]
        scale, curve = max(1.0, 1 / (chance * work.sizes[row])), 0.0
        for output in range(outputs):
            residual = work.drawn[row, output] = scale * work.slopes[row, output, 0]
            squares += residual * residual
            curve += scale * work.slopes[row, output, 1]
        work.drawn[row, outputs] = curve / outputs
        curves += curve
    return size, squares / curves
