"""The day loops of the portfolio strategies, and the one solver that they need."""

import math
from typing import NamedTuple

from sketchwood.algorithms.core.kernels import fastmath_kernel, kernel
from sketchwood.algorithms.online.rows import Floats

MOST_MOVES_PER_ASSET = 200


class Pool(NamedTuple):
    """Constantly rebalanced portfolios. The wealth of each is exp(log_base) × growth, times the market's."""

    log_base: Floats
    growth: Floats  # since `log_base` was last updated, which saves a logarithm on most days
    share: Floats  # exp(log_base), relative to the richest


class Hindsight(NamedTuple):
    """With x a day's returns over the market's, the best log wealth lies between two quadratics in p."""

    returns: Floats  # Σ x
    most_drag: Floats  # Σ c x xᵀ, with c such that log(1 + p·x) ≥ p·x − c (p·x)² / 2
    least_drag: Floats  # the same for ≤


@kernel
def maximize(linear: Floats, quadratic: Floats, point: Floats, slope: Floats) -> None:
    """Move `point` to the maximum of linear·p − pᵀ quadratic p / 2 on the simplex; `slope` is the gradient.

    Each move shifts weight between two assets, so the point is a valid portfolio however the matrix is
    conditioned.
    """
    assets = len(point)
    tolerance = 0.0
    for i in range(assets):
        slope[i] = linear[i]
        for j in range(assets):
            slope[i] -= quadratic[i, j] * point[j]
        tolerance = max(tolerance, 1e-11 * abs(slope[i]))
    for _ in range(MOST_MOVES_PER_ASSET * assets):
        up = down = 0
        highest, lowest = -math.inf, math.inf
        for i in range(assets):
            if slope[i] > highest:
                up, highest = i, slope[i]
            if slope[i] < lowest and point[i] > 0:
                down, lowest = i, slope[i]
        gain = highest - lowest
        if not gain > tolerance:
            return
        curvature = quadratic[up, up] + quadratic[down, down] - 2 * quadratic[up, down]
        move = gain / curvature if gain < curvature * point[down] else point[down]
        point[up] += move
        point[down] -= move
        for i in range(assets):
            slope[i] -= move * (quadratic[up, i] - quadratic[down, i])


@kernel
def _drag(excess: float) -> float:
    """The c at which log(1 + y) = y − c y² / 2, for y = excess − 1. It falls as y rises."""
    y = excess - 1
    return 1 - 2 * y / 3 if abs(y) < 1e-5 else 2 * (y - math.log(excess)) / (y * y)


@kernel
def remember(hindsight: Hindsight, days: Floats) -> None:
    """`days` are price relatives over their own mean, here and below."""
    assets = days.shape[1]
    for day in range(len(days)):
        worst = best = 1.0
        for i in range(assets):
            worst, best = min(worst, days[day, i]), max(best, days[day, i])
        most, least = _drag(worst), _drag(best)
        for i in range(assets):
            excess = days[day, i] - 1
            hindsight.returns[i] += excess
            for j in range(assets):
                product = excess * (days[day, j] - 1)
                hindsight.most_drag[i, j] += most * product
                hindsight.least_drag[i, j] += least * product


@fastmath_kernel("reassoc", "contract")
def follow_pool(pool: Pool, members: Floats, days: Floats, means: Floats, scratch: Floats) -> None:
    """Grow each member (a column), and put their wealth-weighted mean after each day in `means`, if given."""
    assets, count = members.shape
    log_base, growth, share = pool
    for day in range(len(days)):
        for member in range(count):
            scratch[member] = 0.0
        for i in range(assets):
            relative = days[day, i]
            for member in range(count):
                scratch[member] += members[i, member] * relative
        extreme = 0
        for member in range(count):
            growth[member] *= scratch[member]
            extreme += (growth[member] > 1e50) | (growth[member] < 1e-50)
        if extreme:
            richest = -math.inf
            for member in range(count):
                log_base[member] += math.log(growth[member])
                richest = max(richest, log_base[member])
            for member in range(count):
                growth[member], share[member] = 1.0, math.exp(log_base[member] - richest)
        if len(means):
            total = 0.0
            for member in range(count):
                scratch[member] = share[member] * growth[member]
                total += scratch[member]
            for i in range(assets):
                held = 0.0
                for member in range(count):
                    held += members[i, member] * scratch[member]
                means[day, i] = held / total


@kernel
def newton_steps(
    curvature: Floats, target: Floats, pull: float, days: Floats, held: Floats, scratch: Floats
) -> None:
    """Fill `held` from its second row on. `curvature` is the paper's A, and `target` is δb.

    The projection of δA⁻¹b in the A-norm is the maximum of δb·p − pᵀAp / 2, so A is never inverted.
    """
    assets = days.shape[1]
    for day in range(len(days)):
        growth = 0.0
        for i in range(assets):
            growth += held[day, i] * days[day, i]
        for i in range(assets):
            scratch[i] = days[day, i] / growth
            held[day + 1, i] = held[day, i]
        for i in range(assets):
            target[i] += pull * scratch[i]
            for j in range(assets):
                curvature[i, j] += scratch[i] * scratch[j]
        maximize(target, curvature, held[day + 1], scratch)
