"""The row loops of online PCA."""

import numpy as np
from numpy.typing import NDArray

from sketchwood.algorithms.core.kernels import fastmath_kernel, kernel
from sketchwood.algorithms.online.rows import Floats

_TILE = 32


def project(
    rows: Floats, directions: Floats, position: int = 0, rests: Floats | None = None
) -> tuple[Floats, Floats]:
    """Each row's coordinates and squared residual. The residual vectors go to `rests`.

    A matrix product's rounding depends on its shape, and on a row's place in it. So that batching changes
    nothing, products are taken in tiles of one size, where a row's place follows from its `position`.
    """
    (count, width), first = directions.shape, position % _TILE
    tiles, own = -(-(first + len(rows)) // _TILE), slice(first, first + len(rows))
    padded = np.empty((tiles * _TILE, width))
    padded[:first], padded[own], padded[own.stop :] = 0, rows, 0
    tiled = padded.reshape(tiles, _TILE, width)
    coordinates = tiled @ directions.T.copy()
    if count < width:  # or else the rows are their own projections, exactly
        np.matmul(coordinates, directions, out=tiled)
    squares = np.empty(len(rows))
    _subtract(rows, padded[own], np.empty_like(rows) if rests is None else rests, squares)
    return coordinates.reshape(len(padded), count)[own], squares


@fastmath_kernel("reassoc")
def _subtract(rows: Floats, projections: Floats, rests: Floats, squares: Floats) -> None:
    for row in range(len(rows)):
        for j in range(rows.shape[1]):
            rests[row, j] = rows[row, j] - projections[row, j]
        square = 0.0
        for j in range(rows.shape[1]):
            square += rests[row, j] * rests[row, j]
        squares[row] = square


@kernel
def mark_checks(squares: Floats, unchecked: float, allowance: float, due: NDArray[np.bool_]) -> float:
    """Mark the rows at which ω, the residual since the last check, passes the allowance. Returns ω."""
    for row in range(len(squares)):
        unchecked += squares[row]
        due[row] = unchecked > allowance
        if due[row]:
            unchecked = 0.0
    return unchecked
