"""The row loops of online PCA.

A matrix product's rounding depends on how many rows it is given. These loops treat each row alike, so
that state does not depend on batching.
"""

import numpy as np
from numba import njit
from numpy.typing import NDArray

from sketchwood.algorithms.online.rows import Floats


@njit(cache=True, nogil=True, fastmath={"reassoc", "contract"})
def _project(rows: Floats, directions: Floats, coordinates: Floats, rests: Floats, squares: Floats) -> None:
    count, width = directions.shape
    for row in range(len(rows)):
        for j in range(width):
            rests[row, j] = rows[row, j]
        for i in range(0, count - 3, 4):  # four at a time, to load and store the row less often
            a = b = c = d = 0.0
            for j in range(width):
                a += directions[i, j] * rows[row, j]
                b += directions[i + 1, j] * rows[row, j]
                c += directions[i + 2, j] * rows[row, j]
                d += directions[i + 3, j] * rows[row, j]
            coordinates[row, i], coordinates[row, i + 1] = a, b
            coordinates[row, i + 2], coordinates[row, i + 3] = c, d
            if count < width:
                for j in range(width):
                    pair = a * directions[i, j] + b * directions[i + 1, j]
                    rests[row, j] -= pair + c * directions[i + 2, j] + d * directions[i + 3, j]
        for i in range(count - count % 4, count):
            a = 0.0
            for j in range(width):
                a += directions[i, j] * rows[row, j]
            coordinates[row, i] = a
            for j in range(width):
                rests[row, j] -= a * directions[i, j]
        square = 0.0
        for j in range(width):
            if count == width:
                rests[row, j] = 0.0
            square += rests[row, j] * rests[row, j]
        squares[row] = square


def project(rows: Floats, directions: Floats, rests: Floats | None = None) -> tuple[Floats, Floats]:
    """Each row's coordinates and squared residual. The residual vectors go to `rests`."""
    coordinates, squares = np.empty((len(rows), len(directions))), np.empty(len(rows))
    _project(rows, directions, coordinates, np.empty_like(rows) if rests is None else rests, squares)
    return coordinates, squares


@njit(cache=True, nogil=True)
def mark_checks(squares: Floats, unchecked: float, allowance: float, due: NDArray[np.bool_]) -> float:
    """Mark the rows at which ω, the residual since the last check, passes the allowance. Returns ω."""
    for row in range(len(squares)):
        unchecked += squares[row]
        due[row] = unchecked > allowance
        if due[row]:
            unchecked = 0.0
    return unchecked
