"""Frequent Directions (Liberty, 2013): a few rows whose covariance is close to that of all rows."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from sketchwood.algorithms.online.rows import Floats


class MatrixSketch(NamedTuple):
    """Rows B such that ‖XᵀX − BᵀB‖ ≤ `error`. They are orthogonal, and the longest comes first."""

    rows: Floats
    error: float

    @property
    def energies(self) -> Floats:
        """The squared singular values."""
        return np.asarray((self.rows**2).sum(axis=1))

    def components(self, count: int) -> Floats:
        """The leading unit directions, each with its largest entry positive."""
        leading = self.rows[:count]
        if not len(leading):
            return leading
        signs = np.sign(leading[range(len(leading)), np.abs(leading).argmax(axis=1)])
        return np.ascontiguousarray(leading * (signs / np.sqrt(self.energies[:count]))[:, None])


def shrink(rows: Floats, size: int, error: float = 0.0) -> MatrixSketch:
    """Fewer than `size` rows: the size-th eigenvalue is taken from all of them, and added to `error`."""
    if not rows.size:
        return MatrixSketch(rows[:0], error)
    tall = len(rows) >= rows.shape[1]
    energies, vectors = np.linalg.eigh(small_gram(rows))
    energies, vectors = energies[::-1], vectors.T[::-1]
    cut = max(float(energies[size - 1]), 0.0) if len(energies) >= size else 0.0
    # Below this, a direction is rounding noise and would not be orthogonal to the others.
    kept = energies > max(cut, energies[0] * 1e-15, 1e-300)
    directions = vectors[kept] if tall else vectors[kept] @ rows / np.sqrt(energies[kept, None])
    return MatrixSketch(np.ascontiguousarray(directions * np.sqrt(energies[kept, None] - cut)), error + cut)


def merge(sketches: Sequence[MatrixSketch], size: int) -> MatrixSketch:
    stacked = np.concatenate([sketch.rows for sketch in sketches])
    return shrink(stacked, size, sum(sketch.error for sketch in sketches))


def small_gram(rows: Floats) -> Floats:
    """The smaller of the two Gram matrices, which have the same eigenvalues apart from zeros."""
    return rows.T @ rows if len(rows) >= rows.shape[1] else rows @ rows.T
