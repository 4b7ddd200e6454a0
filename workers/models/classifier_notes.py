"""What waits with a row for its label: guesses at its class, probabilities, and the algorithm's notes."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from sketchwood.workers.models.scores.scoreboard import GUESSERS

_FIRST = GUESSERS + 1  # after the guesses comes the number of classes


class Noted(NamedTuple):
    guesses: NDArray[Any]
    planes: Sequence[NDArray[Any]]  # probabilities by class: raw, as given, and two more with `start_from`
    own: NDArray[Any]

    def matrix(self) -> NDArray[np.float32]:
        classes = np.full((len(self.guesses), 1), self.planes[0].shape[1])
        return np.hstack([self.guesses, classes, *self.planes, self.own], dtype=np.float32, casting="unsafe")

    @classmethod
    def of(cls, matrix: NDArray[np.float32], planes: int) -> Self:
        """Rows were noted with different numbers of classes. What a row lacks is NaN."""
        missing = max(0, _FIRST - matrix.shape[1])
        matrix = np.pad(matrix, ((0, 0), (0, missing)), constant_values=np.nan) if missing else matrix
        groups = {
            int(classes): matrix[:, GUESSERS] == classes
            for classes in np.unique(matrix[:, GUESSERS])
            if classes >= 0
        }
        by_class = np.full((planes, len(matrix), max(groups, default=0)), np.nan, matrix.dtype)
        widest = matrix.shape[1] - _FIRST - planes * min(groups, default=0)
        own = np.full((len(matrix), widest), np.nan, matrix.dtype)
        for classes, rows in groups.items():
            *probabilities, rest = np.split(matrix[rows, _FIRST:], classes * np.arange(1, planes + 1), axis=1)
            by_class[:, rows, :classes], own[rows, : rest.shape[1]] = probabilities, rest
        return cls(matrix[:, :GUESSERS], list(by_class), own)
