"""Batch k-means on a few weighted points: how many learners' clusters become one set of centres."""

import math

import numpy as np

from sketchwood.algorithms.online.kmeans_kernels import nearest_centers
from sketchwood.algorithms.online.rows import Floats, Integers

MOST_ROUNDS = 10


def weighted_kmeans(points: Floats, weights: Floats, k: int) -> Floats:
    """At most `k` centres, by greedy k-means++ and Lloyd's rounds. Equal input gives equal centres."""
    centers = _spread(points, weights, k)
    owners = None
    for _ in range(MOST_ROUNDS):
        before, (owners, _costs) = owners, nearest_centers(centers, points)
        if before is not None and np.array_equal(before, owners):
            break
        sums = np.zeros_like(centers)
        np.add.at(sums, owners, points * weights[:, None])
        totals = np.bincount(owners, weights, len(centers))
        centers = sums[totals > 0] / totals[totals > 0, None]
    return centers


def groups_of(points: Floats, weights: Integers, least: int) -> Integers:
    """Each point's group, so that every group weighs `least` or more. The total weight must reach it."""
    anchors = np.argsort(-weights, kind="stable")[: min(np.count_nonzero(weights), weights.sum() // least)]
    while True:
        groups = nearest_centers(points[anchors], points)[0]
        totals = np.bincount(groups, weights, len(anchors))
        if not (light := np.count_nonzero(totals < least)):
            return groups
        anchors = np.delete(anchors, np.argsort(totals, kind="stable")[: (light + 1) // 2])


def _spread(points: Floats, weights: Floats, k: int) -> Floats:
    generator = np.random.default_rng(0)
    shifted = points - np.average(points, axis=0, weights=weights)  # centring avoids cancellation below
    lengths = (shifted**2).sum(axis=1)

    def costs_from(candidates: list[int]) -> Floats:
        squares = lengths[candidates, None] + lengths - 2 * shifted[candidates] @ shifted.T
        squares[range(len(candidates)), candidates] = 0
        return np.asarray(np.maximum(squares, 0) * weights)

    chosen = [int(weights.argmax())]
    costs = costs_from(chosen)[0]
    while len(chosen) < k and costs.any():
        shares = np.cumsum(costs)
        candidates = np.searchsorted(shares, (1 - generator.random(2 + int(math.log(k)))) * shares[-1])
        outcomes = np.minimum(costs, costs_from(candidates.tolist()))
        best = outcomes.sum(axis=1).argmin()
        chosen.append(int(candidates[best]))
        costs = outcomes[best]
    return points[chosen]
