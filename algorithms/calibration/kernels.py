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
HEAD_START = 100.0  # nats that a correction must gain before it is used

PROGRESS = np.dtype([("seen", "i8"), ("classes", "i8"), ("unpredicted", "i8"), ("mean_log_weight", "f8")])


class Calibration(NamedTuple):
    progress: NDArray[np.void]
    counts: Floats  # of each class, lately
    shares: Floats  # the same, smoothed, at the last block's end
    losses: Floats  # (POWERS, MIXES): each candidate's recent log loss, up to the last block's end
    likelihoods: Floats  # (POWERS, MIXES): since then
    blend: Floats  # the weight of each power, then of the shares and of even odds
    scales: Floats  # scratch: what makes each power's probabilities add up to 1
    roots: Floats  # scratch: the fourth root of each class's lift


@kernel
def calibrate(
    state: Calibration, raw: Floats, then: Floats, labels: Labels, weights: Floats, corrected: Floats
) -> None:
    progress, is_late = state.progress[0], len(then) > 0
    for row in range(len(labels)):
        _raise(state, raw, row)
        _correct(state, row, corrected)
        label = labels[row]
        if label < 0:
            continue
        weight, progress.mean_log_weight = relative_weight(
            weights[row], progress.mean_log_weight, progress.seen
        )
        if label < progress.classes:
            if is_late:
                _raise(state, then, row)
            _judge(state, label, weight, state.scales[0] < np.inf and (not is_late or then[row, label] >= 0))
        state.counts[label] += weight
        progress.seen += 1
        if label >= progress.classes or progress.seen < BLOCK or progress.seen % BLOCK == 0:
            progress.classes = max(progress.classes, label + 1)
            _end_block(state)


@inlined
def _raise(state: Calibration, raw: Floats, row: int) -> None:
    """Fills in the scratch arrays. NaN, for a class that was unknown, counts as 0."""
    sums, classes = state.scales, state.progress[0].classes
    for power in range(POWERS):
        sums[power] = 0
    for label in range(classes):
        term = state.shares[label]
        root = state.roots[label] = sqrt(sqrt(raw[row, label] / term)) if raw[row, label] > 0 else 0.0
        for power in range(POWERS):
            term *= root
            sums[power] += term
    for power in range(POWERS):
        sums[power] = 1 / sums[power]


@inlined
def _correct(state: Calibration, row: int, corrected: Floats) -> None:
    classes = state.progress[0].classes
    for label in range(classes if state.scales[0] < np.inf else 0):
        share, root, lift = state.shares[label], state.roots[label], 0.0
        for power in range(POWERS - 1, -1, -1):
            lift = (lift + state.blend[power] * state.scales[power]) * root
        mixed = share * (lift + state.blend[POWERS]) + state.blend[POWERS + 1] / classes
        corrected[row, label] = min(mixed, 1.0) if classes > 1 else 1.0


@inlined
def _judge(state: Calibration, label: int, weight: float, was_predicted: bool) -> None:
    """A row that came before its class was known judges the constants alone."""
    progress, share = state.progress[0], state.shares[label]
    even = 1 / progress.classes
    progress.unpredicted += not was_predicted
    term, root = share, state.roots[label]
    for power in range(POWERS):
        term *= root
        said = max(LEAST_LIKELIHOOD, term * state.scales[power] if was_predicted else share)
        likelihoods, losses = state.likelihoods[power], state.losses[power]
        if weight == 1:
            for mix in range(MIXES):
                likelihoods[mix] *= _OF_MODEL[mix] * said + (_OF_SHARES[mix] * share + _OF_EVEN[mix] * even)
        else:
            for mix in range(MIXES):
                mixed = _OF_MODEL[mix] * said + (_OF_SHARES[mix] * share + _OF_EVEN[mix] * even)
                losses[mix] -= weight * log(mixed)


@inlined
def memory_at(seen: int) -> int:
    """In rows. It grows with the past, so that a young model's errors are soon forgotten."""
    return min(max(seen // 4, _SHORTEST_MEMORY), _LONGEST_MEMORY)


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
    """Exponential weights. Late labels bring late evidence, so the raw probabilities are trusted less."""
    progress, total = state.progress[0], 0.0
    for label in range(progress.classes):
        total += state.counts[label] + 0.5
    for label in range(progress.classes):
        state.shares[label] = (state.counts[label] + 0.5) / total
    lead = HEAD_START / 4 if progress.unpredicted else HEAD_START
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
