"""What waits with a row for its label: guesses at its class, probabilities, and the algorithm's notes."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from sketchwood.algorithms.core.classifier import UNLABELLED
from sketchwood.algorithms.core.features import Labels
from sketchwood.workers.models.notes import Late, recall
from sketchwood.workers.models.scores.scoreboard import GUESSERS, Floats

RAW, GIVEN, INHERITED, CALIBRATED = range(4)  # kinds of probabilities. The last two are for `start_from`
_FIRST = GUESSERS + 1  # after the guesses comes the number of classes


def noted(guesses: Labels, probabilities: Sequence[Floats], own: NDArray[np.float32]) -> NDArray[np.float32]:
    classes = np.full((len(guesses), 1), probabilities[RAW].shape[1])
    return np.hstack([guesses, classes, *probabilities, own], dtype=np.float32, casting="unsafe")


class AtTheTime:
    """What was said of each step's row when it first came. With prompt labels, that is what is said now."""

    def __init__(self, late: Late | None, kinds: int) -> None:
        self._late = self.own = late
        if late is None:
            return
        # Rows were noted with different numbers of classes. What a row lacks is NaN.
        matrix = np.pad(late.earlier, ((0, 0), (0, _FIRST)), constant_values=np.nan)
        counts = [int(classes) for classes in np.unique(matrix[:, GUESSERS]) if classes >= 0]
        self._probabilities = np.full((kinds, len(matrix), max(counts, default=0)), np.nan, np.float32)
        width = late.earlier.shape[1] - _FIRST - kinds * counts[0] if counts else 0
        self.own = Late(late.origins, np.full((len(matrix), width), np.nan, np.float32))
        for classes in counts:
            rows = matrix[:, GUESSERS] == classes
            *by_kind, own = np.split(late.earlier[rows, _FIRST:], classes * np.arange(1, kinds + 1), axis=1)
            self._probabilities[:, rows, :classes], self.own.earlier[rows, : own.shape[1]] = by_kind, own

    def probabilities(self, kind: int, now: Floats) -> Floats:
        return now if self._late is None else recall(self._probabilities[kind], now, self._late.origins)

    def guesses(self, now: Labels) -> Labels:
        if self._late is None:
            return now
        guesses = recall(self._late.earlier, now, self._late.origins)
        return np.asarray(np.nan_to_num(guesses, nan=UNLABELLED), np.int32)
