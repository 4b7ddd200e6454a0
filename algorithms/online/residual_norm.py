"""Finds the row at which a growing matrix's spectral norm reaches a limit, with few decompositions."""

from bisect import bisect_left

import numpy as np
from numpy.typing import NDArray

from sketchwood.algorithms.online.frequent_directions import small_gram
from sketchwood.algorithms.online.rows import Floats


class ResidualNorm:
    """Of the first rows of `rests`. Its state is only a cache, and never changes a result."""

    def __init__(self, rests: Floats, squares: Floats) -> None:
        self._rests = rests
        self._ceiling = float(squares.sum())  # on the squared norm: a row adds at most its squared length
        self._summed = 0  # the rows that are in `_covariance`
        self._covariance: Floats | float = 0.0

    def first_reaching(self, limit: float, start: int, squares: Floats, due: NDArray[np.bool_]) -> int | None:
        """Of the new rows from `start` on, the first due one that brings the squared norm to `limit`."""
        self._ceiling += float(squares.sum())
        if self._ceiling < limit or not len(heights := start + 1 + np.flatnonzero(due)):
            return None
        gram = self._gram(heights[-1])
        # The norm only grows, so one check at the last row can rule out all earlier rows.
        if (norm := float(np.linalg.eigvalsh(gram)[-1])) < limit:
            self._keep(gram, heights[-1])
            self._ceiling = norm + float(squares[heights[-1] - start :].sum())
            return None
        first = bisect_left(heights[:-1], True, key=lambda height: self._reaches(limit, height))
        return int(heights[first]) - 1 - start

    def _reaches(self, limit: float, height: int) -> bool:
        gram = self._gram(height)
        try:
            np.linalg.cholesky(limit * np.eye(len(gram)) - gram)
        except np.linalg.LinAlgError:
            return True
        self._keep(gram, height)
        return False

    def _gram(self, height: int) -> Floats:
        if height < self._rests.shape[1]:
            return small_gram(self._rests[:height])
        new = self._rests[self._summed : height]
        return self._covariance + new.T @ new

    def _keep(self, gram: Floats, height: int) -> None:
        if height >= self._rests.shape[1]:
            self._covariance, self._summed = gram, height
