"""The row loop of online k-means."""

import math
from typing import NamedTuple

import numpy as np
from numba import njit

from sketchwood.algorithms.online.chance import uniform
from sketchwood.algorithms.online.rows import Floats, Integers

SEEN, OPENED, OPENED_IN_PHASE = range(3)  # positions in `Clusters.counts`
PRICE, COST, DISTANCES = range(3)  # positions in `Clusters.totals`
ROWS_PER_TOP_UP = 20


class Clusters(NamedTuple):
    centers: Floats  # a column for each, so that one feature of all of them is one vector operation
    sums: Floats  # a row for each
    sizes: Integers
    counts: Integers
    totals: Floats


class Schedule(NamedTuple):
    """When the price f of a new centre rises, and by how much."""

    seeds: int
    phase: int  # openings at one price; in the paper's variant, times 1 + log n
    growth: float
    paper: bool
    floor: int
    seed: int


@njit(cache=True, nogil=True)
def measure(centers: Floats, opened: int, rows: Floats, row: int, distances: Floats) -> int:
    """Fill in the row's squared distance to each centre, and return the nearest."""
    width = rows.shape[1]
    for center in range(opened):
        distances[center] = 0.0
    for j in range(0, width - 3, 4):  # four at a time, to load and store `distances` less often
        x0, x1, x2, x3 = rows[row, j], rows[row, j + 1], rows[row, j + 2], rows[row, j + 3]
        for center in range(opened):
            a, b = centers[j, center] - x0, centers[j + 1, center] - x1
            c, d = centers[j + 2, center] - x2, centers[j + 3, center] - x3
            distances[center] += (a * a + b * b) + (c * c + d * d)
    for j in range(width - width % 4, width):
        x0 = rows[row, j]
        for center in range(opened):
            a = centers[j, center] - x0
            distances[center] += a * a
    nearest, least = 0, math.inf
    for center in range(opened):
        if distances[center] < least:
            nearest, least = center, distances[center]
    return nearest


@njit(cache=True, nogil=True)
def assign(centers: Floats, opened: int, rows: Floats, ids: Integers, costs: Floats, scratch: Floats) -> None:
    for row in range(len(rows)):
        ids[row] = measure(centers, opened, rows, row, scratch)
        costs[row] = scratch[ids[row]]


@njit(cache=True, nogil=True)
def cluster(
    state: Clusters, schedule: Schedule, rows: Floats, ids: Integers, costs: Floats, scratch: Floats
) -> int:
    """Give each row a cluster. Returns the rows done: it stops at the last seed, for f to be set."""
    centers, sums, sizes, counts, totals = state
    for row in range(len(rows)):
        opened = counts[OPENED]
        nearest = measure(centers, opened, rows, row, scratch)
        distance = scratch[nearest] if opened else 0.0
        counts[SEEN] += 1
        totals[DISTANCES] += distance
        if opened < schedule.seeds:
            opens = opened == 0 or distance > 0
        else:
            price = totals[PRICE]
            if opened < schedule.floor:
                price = min(price, ROWS_PER_TOP_UP * totals[DISTANCES] / counts[SEEN])
            opens = opened < len(sizes) and uniform(schedule.seed, counts[SEEN]) * price < distance
            if opens:
                counts[OPENED_IN_PHASE] += 1
                stretch = 1 + math.log2(counts[SEEN]) if schedule.paper else 1.0
                if counts[OPENED_IN_PHASE] >= schedule.phase * stretch:
                    counts[OPENED_IN_PHASE] = 0
                    totals[PRICE] *= schedule.growth
        if opens:
            nearest, distance = opened, 0.0
            counts[OPENED] += 1
            for j in range(rows.shape[1]):
                centers[j, nearest] = rows[row, j]
        for j in range(rows.shape[1]):
            sums[nearest, j] += rows[row, j]
        sizes[nearest] += 1
        totals[COST] += distance
        ids[row], costs[row] = nearest, distance
        if opens and counts[OPENED] == schedule.seeds:
            return row + 1
    return len(rows)


def nearest_centers(centers: Floats, rows: Floats) -> tuple[Integers, Floats]:
    """Each row's nearest centre and its squared distance to it."""
    ids, costs = np.empty(len(rows), np.int64), np.empty(len(rows))
    assign(np.array(centers.T, order="C"), len(centers), rows, ids, costs, np.empty(len(centers)))
    return ids, costs
