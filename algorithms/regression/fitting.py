"""The row loop of every regressor.

The base opinion is a sum of linear functions: the shared one, and one for each tree node on the row's paths.
They learn together by a Kalman filter with a diagonal covariance: a weight moves less as its evidence grows.
"""

from math import exp, log, nan, sqrt
from typing import NamedTuple

from sketchwood.algorithms.core.features import Examples
from sketchwood.algorithms.core.kernels import helper, inlined, kernel, wide
from sketchwood.algorithms.forest.mixer import LOST
from sketchwood.algorithms.online.linear_arrays import GRADIENTS, WEIGHT, LinearModel
from sketchwood.algorithms.online.linear_kernels import count_row, end_row, read_row, score_of, slot_of
from sketchwood.algorithms.online.rows import Floats, Integers
from sketchwood.algorithms.regression.arrays import (
    BASE,
    ERA,
    EVIDENCE,
    FADED,
    FAST_CORRECTION,
    FIRST_OPINION,
    LEARNED,
    LOG_SPREAD,
    MEAN_TARGET,
    NODE_MASK,
    NODE_WEIGHTS,
    ROWS,
    SLOW_CORRECTION,
    STARTS_AGAIN,
    STEADY,
    Fit,
)
from sketchwood.algorithms.regression.blending import (
    ERROR_MEMORY,
    clip,
    follow_error,
    learn_blend,
    say,
    start_blend,
)
from sketchwood.algorithms.regression.targets import Fates


class RowSteps(NamedTuple):
    """What goes with each of the rows."""

    targets: Floats
    fates: Fates
    paths: Integers  # (trees, rows, depths): the keys of the nodes from the root down, and then 0
    origins: Integers  # which of the notes was made of the row when it first came. Negative if that is now


class Pace(NamedTuple):
    """How a linear function learns. Evidence is counted in rows."""

    prior: float  # the evidence that a number's weight starts with
    token_prior: float
    gain: float  # the evidence that a row adds. Below 1, it makes up for inputs that are correlated
    memory: float  # rows


_BASE = Pace(0.5, 5.0, 0.25, 20_000.0)
_SLOW = Pace(300.0, 75.0, 1.0, 150.0)
_FAST = Pace(20.0, 5.0, 1.0, 10.0)
_SPREAD = Pace(50.0, 50.0, 1.0, 2000.0)
_NODE = Pace(12.0, 0.0, 0.5, 5000.0)
_HASTE = 0.02  # the base's share of evidence forgotten at each row, for each unit of `lag`
# Once errors have fallen this many times, what nodes learned while they were high is largely noise.
_FALL, _FADE_A_FALL = 3.0, 1.5
_HUBER = 2.0  # an error counts as at most this many times the expected one
_USUAL_MEMORY, _SETTLED = 10_000, 1000  # rows
_MOST_LOG_SPREAD = 2.0


@helper
def leverage_of(linear: LinearModel, function: int, tokens: int, pace: Pace) -> float:
    """The variance of a function's value on the row, in units of the noise's."""
    leverage = 0.0
    for j in range(len(linear.inputs)):
        leverage += linear.inputs[j] ** 2 / (pace.prior + linear.dense[GRADIENTS, function, j])
    for token in range(tokens):
        leverage += 1 / (pace.token_prior + linear.hashed[slot_of(linear, function, token), GRADIENTS])
    return leverage


@helper
def move(
    linear: LinearModel, function: int, tokens: int, pace: Pace, error: float, weight: float, others: float
) -> float:
    """Reduce a function's error. `others` is the leverage of what shares it. Returns the step for those."""
    step = error / (1 / weight + others + leverage_of(linear, function, tokens, pace))
    dense, hashed, gain, decay = linear.dense, linear.hashed, pace.gain * weight, 1 - 1 / pace.memory
    for j in range(len(linear.inputs)):
        x, evidence = linear.inputs[j], dense[GRADIENTS, function, j]
        dense[WEIGHT, function, j] += step * x / (pace.prior + evidence)
        dense[GRADIENTS, function, j] = evidence * decay + gain * x * x
    for token in range(tokens):
        slot = slot_of(linear, function, token)
        hashed[slot, WEIGHT] += step / (pace.token_prior + hashed[slot, GRADIENTS])
        hashed[slot, GRADIENTS] = hashed[slot, GRADIENTS] * decay + gain
    return step


@inlined
def node_variance(fit: Fit, tree: int, node: int) -> float:
    """Of its intercept. Its slopes share as much again. The trees overlap, so each of many gets less."""
    return float(1 / (sqrt(len(fit.keys)) * (_NODE.prior + _NODE.gain * fit.values[tree, node, EVIDENCE])))


@inlined
def node_value(fit: Fit, tree: int, node: int, x: Floats, learns: bool) -> float:
    """It first forgets what has been outdated since its last row: evidence, and more slowly its weights."""
    values, faded, total = fit.values[tree, node], fit.progress[0].faded, 0.0
    kept = 1.0 if values[FADED] == faded else exp((values[FADED] - faded) / 2)
    for j in range(len(x)):
        total += values[NODE_WEIGHTS + j] * x[j]
    if learns and kept < 1:
        values[FADED], values[EVIDENCE] = faded, values[EVIDENCE] * kept * kept
        for j in range(len(x)):
            values[NODE_WEIGHTS + j] *= kept
    return kept * total


@inlined
def sum_paths(fit: Fit, x: Floats, paths: Integers, row: int, learns: bool) -> tuple[float, float]:
    """What the nodes add to the base, and their leverage. A new node starts by adding nothing."""
    total = variance = length = 0.0
    for tree in range(len(paths)):
        depth = 0
        while paths[tree, row, depth]:
            key = paths[tree, row, depth]
            node = key & NODE_MASK
            if learns and fit.keys[tree, node] != key:
                fit.keys[tree, node] = key
                for column in range(fit.values.shape[2]):
                    fit.values[tree, node, column] = 0
            if fit.keys[tree, node] == key:
                total += node_value(fit, tree, node, x, learns)
                variance += node_variance(fit, tree, node) if depth else 0  # the root has no weights
            depth += 1
    for j in range(1, len(x)):
        length += x[j] * x[j]
    return total, variance * (1 + length / len(x))


@inlined
def move_paths(fit: Fit, x: Floats, steps: RowSteps, row: int, step: float, weight: float) -> None:
    for tree in range(len(steps.paths)):
        depth = 0
        while steps.paths[tree, row, depth]:
            node = steps.paths[tree, row, depth] & NODE_MASK
            values = fit.values[tree, node]
            if depth:
                own = step * node_variance(fit, tree, node)
                values[NODE_WEIGHTS] += own
                for j in range(1, len(x)):
                    values[NODE_WEIGHTS + j] += own / len(x) * x[j]
            values[EVIDENCE] = values[EVIDENCE] * (1 - 1 / _NODE.memory) + weight
            values[ROWS] += 1
            values[MEAN_TARGET] += (steps.targets[row] - values[MEAN_TARGET]) * weight / values[EVIDENCE]
            depth += 1


@helper
def start_again(fit: Fit, linear: LinearModel, target: float) -> None:
    for index in range(linear.dense.size):
        linear.dense.flat[index] = 0
    for index in range(linear.hashed.size if linear.state[0].seen > 1 else 0):
        linear.hashed.flat[index] = 0
    for index in range(fit.keys.size):
        fit.keys.flat[index] = 0
    progress = fit.progress[0]
    linear.dense[WEIGHT, BASE, 0], progress.era = target, progress.era + 1
    progress.typical_target, progress.peak_error = target, 0
    progress.error = progress.usual_error = progress.lag = progress.last_error = progress.has_negative = 0
    for blend in range(2):
        start_blend(fit, blend)


@inlined
def follow_errors(fit: Fit, base_error: float, target: float, notes: Floats, said: int) -> Pace:
    """Returns the base's pace, which forgets faster while the slow correction is doing better."""
    now = fit.progress[0]
    rows, usual = now.rows - 1, now.usual_error
    now.error = follow_error(now.error, usual, base_error, min(rows, ERROR_MEMORY))
    now.usual_error = follow_error(usual, now.error, base_error, min(rows, _USUAL_MEMORY))
    expected = fit.blends[STEADY].error
    if expected and said >= 0:
        saved = abs(target - notes[said, FIRST_OPINION]) - abs(target - notes[said, FIRST_OPINION + 1])
        now.lag += (clip(saved / expected, _HUBER) - now.lag) / ERROR_MEMORY
    now.typical_target += clip(target - now.typical_target, expected) * 2 / min(now.rows, _USUAL_MEMORY)
    haste = _HASTE * max(now.lag, 0.0)
    now.peak_error = max(now.peak_error, expected)
    if now.peak_error > _FALL * expected > 0:
        now.faded += _FADE_A_FALL * log(now.peak_error / (_FALL * expected))
        now.peak_error = _FALL * expected
    memory = 1 / (1 / _BASE.memory + haste)
    return Pace(_BASE.prior, _BASE.token_prior, _BASE.gain, memory)


@kernel
def step(fit: Fit, linear: LinearModel, rows: Examples, steps: RowSteps, notes: Floats, first: int) -> None:
    """Write each row's note, from `notes[first]` on, and then learn the row."""
    now, x = fit.progress[0], linear.inputs
    for row in range(len(steps.targets)):
        target, learns, own = steps.targets[row], steps.fates[row] & LEARNED != 0, first + row
        tokens, _ = read_row(linear, rows, row, learns)
        base, node_leverage = sum_paths(fit, x, steps.paths, row, learns)
        base += score_of(linear, wide(BASE), tokens)
        slow = base + score_of(linear, wide(SLOW_CORRECTION), tokens)
        fast = slow + score_of(linear, wide(FAST_CORRECTION), tokens)
        spread = exp(clip(score_of(linear, wide(LOG_SPREAD), tokens), _MOST_LOG_SPREAD))
        opinions = base, slow, now.typical_target, fast, slow + now.last_error, now.last_target
        for opinion, value in enumerate(opinions):
            notes[own, FIRST_OPINION + opinion] = value
        for blend in range(2):
            say(fit, blend, spread, notes, own)
        notes[own, ERA] = now.era if now.rows else nan
        for column in range(0 if linear.state[0].seen else notes.shape[1]):
            notes[own, column] = nan
        if learns:
            weight = count_row(linear, rows.weights[row])
            now.rows += 1
            if now.rows == 1:
                start_again(fit, linear, target)
            else:
                said = steps.origins[row]
                is_lost = said == LOST and now.rows > _SETTLED  # today's note would flatter it
                said = said if said >= 0 and notes[said, ERA] == now.era else own
                for blend in range(0 if is_lost else 2):
                    learn_blend(fit, blend, target, weight, notes, said)
                pace = follow_errors(fit, abs(target - base), target, notes, -1 if is_lost else said)
                expected = now.error * spread
                limit = _HUBER * expected
                shared = move(
                    linear, wide(BASE), tokens, pace, clip(target - base, limit), weight, node_leverage
                )
                move_paths(fit, x, steps, row, shared, weight)
                move(
                    linear, wide(SLOW_CORRECTION), tokens, _SLOW, clip(target - slow, 2 * limit), weight, 0.0
                )
                move(
                    linear, wide(FAST_CORRECTION), tokens, _FAST, clip(target - fast, 2 * limit), weight, 0.0
                )
                surprise = min(abs(target - base), 2 * limit) / expected - 1 if expected else 0.0
                move(linear, wide(LOG_SPREAD), tokens, _SPREAD, surprise, weight, 0.0)
                now.last_error = clip(target - slow, 4 * limit)
            now.last_target, now.has_negative = target, max(now.has_negative, target < 0)
            end_row(linear)
        if steps.fates[row] & STARTS_AGAIN:
            now.rows = 0


@kernel
def find_leverages(linear: LinearModel, rows: Examples, leverages: Floats) -> None:
    for row in range(len(leverages)):
        tokens, _ = read_row(linear, rows, row, row < 0)
        leverages[row] = leverage_of(linear, wide(BASE), tokens, _BASE)
