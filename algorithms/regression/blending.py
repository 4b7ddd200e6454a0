"""Kernels that blend a row's opinions into a prediction with an interval.

Both are learned from what was said of a row at the time, so they allow for how late its target comes.
"""

from math import exp, log, sqrt

from sketchwood.algorithms.core.kernels import helper, inlined
from sketchwood.algorithms.online.rows import Floats
from sketchwood.algorithms.regression.arrays import (
    EXPECTED_ERROR,
    FIRST_OPINION,
    HIGH,
    LIVE,
    LOW,
    OPINIONS,
    PREDICTION,
    SAID,
    STEADY_OPINIONS,
    Fit,
)

ERROR_MEMORY = 100  # rows
_ALL_OPINIONS = len(OPINIONS)
_MOST_ERRORS = 10.0  # an error counts as at most this many times the usual one
_LEAST_STEP = 0.02  # of the trust and of the interval's ends, so that they never stop following
_LEAST_TRUST = 2e-5
_CAUTION_STEP = 2e-4
_LEAST_CAUTION, _MOST_CAUTION = -1.0, 2.0


@inlined
def clip(value: float, limit: float) -> float:
    return min(max(value, -limit), limit)


@inlined
def follow_error(mean: float, usual: float, error: float, rows: float) -> float:
    """A running mean over about this many rows, which one outlier moves only a little."""
    most = _MOST_ERRORS * max(mean, usual)
    return mean + ((min(error, most) if most else error) - mean) / rows


@inlined
def opinions_of(blend: int) -> int:
    return _ALL_OPINIONS if blend == LIVE else STEADY_OPINIONS


@inlined
def blended(fit: Fit, blend: int, notes: Floats, row: int) -> float:
    base, change = notes[row, FIRST_OPINION], 0.0
    for opinion in range(1, opinions_of(blend)):
        change += fit.trust[blend, opinion] * (notes[row, FIRST_OPINION + opinion] - base)
    return float(base + change)


@helper
def start_blend(fit: Fit, blend: int) -> None:
    record = fit.blends[blend]
    record.error = record.caution = 0
    record.below = record.above = -log(1 - fit.progress[0].coverage)  # as for Laplace's distribution
    for opinion in range(opinions_of(blend)):
        fit.trust[blend, opinion] = 1 / opinions_of(blend)


@inlined
def say(fit: Fit, blend: int, spread: float, notes: Floats, row: int) -> None:
    """Complete a note that has the opinions. Nothing is negative until a target has been."""
    record, at, centre = fit.blends[blend], blend * SAID, blended(fit, blend, notes, row)
    expected = notes[row, at + EXPECTED_ERROR] = record.error * spread
    for column, reach in ((PREDICTION, 0.0), (LOW, -max(record.below, 0.0)), (HIGH, max(record.above, 0.0))):
        value = centre + reach * expected
        notes[row, at + column] = value if fit.progress[0].has_negative else max(value, 0.0)


@helper
def learn_blend(fit: Fit, blend: int, target: float, weight: float, notes: Floats, row: int) -> None:
    record, progress, at = fit.blends[blend], fit.progress[0], blend * SAID
    error, expected = target - notes[row, at + PREDICTION], notes[row, at + EXPECTED_ERROR]
    rows = progress.rows - 1
    record.error = follow_error(record.error, progress.usual_error, abs(error), min(rows, ERROR_MEMORY))
    if not record.error:
        return
    step = min(weight * max(1 / sqrt(rows), _LEAST_STEP), 1.0)

    # Exponentiated gradient on the absolute error, smoothed near 0.
    centre, total = blended(fit, blend, notes, row), 0.0
    pull = step * clip(4 * (target - centre) / record.error, 1.0)
    for opinion in range(opinions_of(blend)):
        gain = clip(pull * (notes[row, FIRST_OPINION + opinion] - centre) / record.error, 1.0)
        fit.trust[blend, opinion] = fit.trust[blend, opinion] * exp(gain) + _LEAST_TRUST
        total += fit.trust[blend, opinion]
    for opinion in range(opinions_of(blend)):
        fit.trust[blend, opinion] /= total

    # Each end follows a quantile of the errors. It is compared as it stands now, so late targets cannot
    # make it swing. The slow `caution` makes up for whatever the intervals that were given still missed.
    if expected:
        allowed, missed = 1 - progress.coverage, not notes[row, at + LOW] <= target <= notes[row, at + HIGH]
        caution = record.caution + _CAUTION_STEP * weight * (missed / allowed - 1)
        record.caution = min(max(caution, _LEAST_CAUTION), _MOST_CAUTION)
        tail = min(allowed * exp(-record.caution), 1.0) / 2
        record.below += step * (1 + abs(record.below)) * ((-error > record.below * expected) - tail)
        record.above += step * (1 + abs(record.above)) * ((error > record.above * expected) - tail)
