"""The kernel that corrects each row's probabilities, and judges every candidate correction by its label."""

from math import exp, log, sqrt
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sketchwood.algorithms.core.features import Labels
from sketchwood.algorithms.core.kernels import helper, inlined, kernel
from sketchwood.algorithms.core.weights import relative_weight

Floats = NDArray[np.float64]

# A candidate raises each class's lift over its share of the rows to a power, from 1/4 to 6/4, and then mixes
# in the classes' shares and even odds. Every candidate keeps the order of two classes' probabilities.
POWERS, _UNCHANGED = 6, 3
_OF_SHARES = np.array([0, 0.02, 0.15, 0.5, 0.85, 1, 0, 0.15, 0.15])
_OF_EVEN = np.array([0, 0, 0, 0, 0, 0, 0.05, 0.3, 0.75])
_OF_MODEL = 1 - _OF_SHARES - _OF_EVEN
MIXES = len(_OF_MODEL)

BLOCK = 32  # rows between two choices of the blend
LEAST_LIKELIHOOD = 1e-9  # so that a block's product cannot underflow
_SHORTEST_MEMORY, _LONGEST_MEMORY = 500, 100_000
STEP = 0.1  # of a full Bayesian update, because neighbouring rows err together
HEAD_START = 100.0  # nats that a correction must gain before it is used, while labels are prompt

PROGRESS = np.dtype([("seen", "i8"), ("classes", "i8"), ("unpredicted", "i8"), ("mean_log_weight", "f8")])


class Calibration(NamedTuple):
    progress: NDArray[np.void]
    counts: Floats  # of each class, lately
    shares: Floats  # the same, smoothed, at the last block's end
    losses: Floats  # (POWERS, MIXES): each candidate's recent log loss, up to the last block's end
    likelihoods: Floats  # (POWERS, MIXES): since then
    blend: Floats  # the weight of each power, then of the shares and of even odds
    sums: Floats  # scratch, for each power


@kernel
def calibrate(
    state: Calibration, raw: Floats, then: Floats, labels: Labels, weights: Floats, corrected: Floats
) -> None:
    progress = state.progress[0]
    for row in range(len(labels)):
        _correct(state, raw, row, corrected)
        label = labels[row]
        if label < 0:
            continue
        weight, progress.mean_log_weight = relative_weight(
            weights[row], progress.mean_log_weight, progress.seen
        )
        if label < progress.classes:
            _judge(state, then, row, label, weight)
        state.counts[label] += weight
        progress.seen += 1
        if label >= progress.classes or progress.seen < BLOCK or progress.seen % BLOCK == 0:
            progress.classes = max(progress.classes, label + 1)
            _end_block(state)


@inlined
def _sum_powers(state: Calibration, raw: Floats, row: int, classes: int) -> None:
    """NaN, for a class that was unknown, counts as 0."""
    for power in range(POWERS):
        state.sums[power] = 0
    for label in range(classes):
        if raw[row, label] > 0:
            term = state.shares[label]
            root = sqrt(sqrt(raw[row, label] / term))
            for power in range(POWERS):
                term *= root
                state.sums[power] += term


@inlined
def _correct(state: Calibration, raw: Floats, row: int, corrected: Floats) -> None:
    classes = state.progress[0].classes
    _sum_powers(state, raw, row, classes)
    if state.sums[0] == 0:
        return
    for power in range(POWERS):
        state.sums[power] = state.blend[power] / state.sums[power]
    for label in range(classes):
        share, lift = state.shares[label], 0.0
        root = sqrt(sqrt(raw[row, label] / share))
        for power in range(POWERS - 1, -1, -1):
            lift = (lift + state.sums[power]) * root
        mixed = share * (lift + state.blend[POWERS]) + state.blend[POWERS + 1] / classes
        corrected[row, label] = min(mixed, 1.0) if classes > 1 else 1.0


@inlined
def _judge(state: Calibration, then: Floats, row: int, label: int, weight: float) -> None:
    """A row that came before its class was known judges the constants alone."""
    progress, share = state.progress[0], state.shares[label]
    was_predicted, even = then[row, label] >= 0, 1 / progress.classes
    progress.unpredicted += not was_predicted
    _sum_powers(state, then, row, progress.classes)
    term, root = share, sqrt(sqrt(then[row, label] / share))
    for power in range(POWERS):
        term *= root
        said = term / state.sums[power] if was_predicted else share
        for mix in range(MIXES):
            mixed = _OF_MODEL[mix] * said + _OF_SHARES[mix] * share + _OF_EVEN[mix] * even
            if weight == 1:
                state.likelihoods[power, mix] *= max(LEAST_LIKELIHOOD, mixed)
            else:
                state.losses[power, mix] -= weight * log(max(LEAST_LIKELIHOOD, mixed))


@inlined
def memory_at(seen: int) -> int:
    """In rows. It grows with the past, so that a young model's errors are soon forgotten."""
    return min(max(seen, _SHORTEST_MEMORY), _LONGEST_MEMORY)


@helper
def _end_block(state: Calibration) -> None:
    progress = state.progress[0]
    is_whole = progress.seen % BLOCK == 0
    kept = 1 - BLOCK / memory_at(progress.seen) if is_whole else 1.0
    for power in range(POWERS):
        for mix in range(MIXES):
            state.losses[power, mix] = kept * (state.losses[power, mix] - log(state.likelihoods[power, mix]))
            state.likelihoods[power, mix] = 1
    for label in range(progress.classes if is_whole else 0):
        state.counts[label] *= 1 - BLOCK / _LONGEST_MEMORY
    choose_blend(state)


@kernel
def choose_blend(state: Calibration) -> None:
    """Exponential weights. Late labels bring late evidence, so until then no candidate is preferred."""
    progress, total = state.progress[0], 0.0
    for label in range(progress.classes):
        total += state.counts[label] + 0.5
    for label in range(progress.classes):
        state.shares[label] = (state.counts[label] + 0.5) / total
    lead = 0.0 if progress.unpredicted else HEAD_START
    least = state.losses[_UNCHANGED, 0] - lead
    for loss in state.losses.flat:
        least = min(least, loss)
    for part in range(len(state.blend)):
        state.blend[part] = 0
    state.blend[POWERS] = total = LEAST_LIKELIHOOD  # no known class is impossible
    for power in range(POWERS):
        for mix in range(MIXES):
            loss = state.losses[power, mix] - lead * (power == _UNCHANGED and mix == 0)
            weight = exp(STEP * (least - loss))
            total += weight
            state.blend[power] += weight * _OF_MODEL[mix]
            state.blend[POWERS] += weight * _OF_SHARES[mix]
            state.blend[POWERS + 1] += weight * _OF_EVEN[mix]
    for part in range(len(state.blend)):
        state.blend[part] /= total
