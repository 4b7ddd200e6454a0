"""Counts a learner's probabilities by their size and by what came true. Every score of them follows."""

from math import log
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from sketchwood.algorithms.core.features import Labels
from sketchwood.algorithms.core.kernels import inlined, kernel
from sketchwood.algorithms.core.storage import Storable
from sketchwood.workers.models.scores.compression import compressed, decompressed

Floats = NDArray[np.float64]

_TURN = 10_000  # rows. "Lately" is this turn and the last
ALL, THIS_TURN, LAST_TURN = range(3)
ROWS, LOSS = range(2)

# Round numbers, so that a threshold is an edge, and finer towards 0 and 1, where rare classes are ranked.
_DECADE = (1, 1.2, 1.5, 1.7, 2, 2.5, 3, 3.5, 4, 4.5, 5, 6, 7, 8, 9)
_TAIL = [
    0,
    *(step / 1e7 for step in (0.01, 0.1, 1, 2, 5, 10, 20, 30, 50, 70)),
    *(step / 10**power for power in (5, 4, 3) for step in _DECADE),
    *np.r_[10:20:1, 20:50:2.5, 50:100:5] / 1000,
]
EDGES = np.round([*_TAIL, *np.arange(10, 91) / 100, *(1 - np.array(_TAIL[::-1]))], 12)
BINS = 256


class Counts(NamedTuple):
    """The first axis is ALL, THIS_TURN or LAST_TURN."""

    totals: Floats  # (.., 2): the ROWS, and their weighted log LOSS
    foreseen: Floats  # (.., classes): the weight of the rows in that loss
    actual: Floats  # (.., classes): the weight of all rows
    bins: Floats  # (.., classes, is the row of this class, BINS). A probability of 0 is left out


class Histograms(Storable):
    """A class that the model does not yet know has the probability 0. Its rows have no finite log loss."""

    def __init__(self) -> None:
        self.counts = Counts(*map(np.zeros, ((3, 2), (3, 0), (3, 0), (3, 0, 2, BINS))))

    def add(self, probabilities: Floats, actual: Labels, weights: Floats) -> Floats:
        """Rows with a negative label do not count. Returns each row's log loss, or NaN."""
        if more := probabilities.shape[1] - self.counts.actual.shape[1]:
            totals, *by_class = self.counts
            padding = [(0, 0), (0, more), (0, 0), (0, 0)]
            self.counts = Counts(totals, *(np.pad(each, padding[: each.ndim]) for each in by_class))
        losses = np.full(len(actual), np.nan)
        _add(self.counts, probabilities, actual, weights, losses)
        return losses

    def _state(self) -> bytes:
        return compressed(self.counts)

    @classmethod
    def _from_state(cls, state: bytes) -> Self:
        histograms = cls()
        histograms.counts = Counts(*decompressed(state))
        return histograms


@inlined
def _bin_of(probability: float) -> int:
    found = 0
    for half in (128, 64, 32, 16, 8, 4, 2, 1):
        found += half * (probability >= EDGES[np.uint32(found + half)])
    return found


@inlined
def _end_turn(sums: Floats) -> None:
    this, last = sums[THIS_TURN].flat, sums[LAST_TURN].flat
    for index in range(sums[THIS_TURN].size):
        last[index], this[index] = this[index], 0


@kernel
def _add(counts: Counts, probabilities: Floats, actual: Labels, weights: Floats, losses: Floats) -> None:
    for row in range(len(actual)):
        label, weight = actual[row], weights[row]
        if label < 0:
            continue
        if counts.totals[THIS_TURN, ROWS] == _TURN:
            _end_turn(counts.totals)
            _end_turn(counts.foreseen)
            _end_turn(counts.actual)
            _end_turn(counts.bins)
        is_foreseen = probabilities[row, label] > 0
        if is_foreseen:
            losses[row] = -log(probabilities[row, label])
        for period in (ALL, THIS_TURN):
            counts.totals[period, ROWS] += 1
            counts.actual[period, label] += weight
            if is_foreseen:
                counts.totals[period, LOSS] += weight * losses[row]
                counts.foreseen[period, label] += weight
        for code in range(probabilities.shape[1]):
            if probabilities[row, code] > 0:
                place, is_actual = _bin_of(probabilities[row, code]), np.uint32(code == label)
                counts.bins[ALL, code, is_actual, place] += weight
                counts.bins[THIS_TURN, code, is_actual, place] += weight
