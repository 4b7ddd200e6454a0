"""The row loop of online k-means."""

import math
from typing import NamedTuple

import numpy as np

from sketchwood.algorithms.core.kernels import expanded, fastmath_kernel, kernel
from sketchwood.algorithms.core.randomness import uniform
from sketchwood.algorithms.online.rows import Floats, Integers

SEEN, OPENED, OPENED_IN_PHASE = range(3)  # positions in `Clusters.counts`
PRICE, COST, DISTANCES = range(3)  # positions in `Clusters.totals`
ROWS_PER_TOP_UP = 20
TILE_ROWS = 256


class Clusters(NamedTuple):
    centers: Floats
    sums: Floats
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


class Tile(NamedTuple):
    """Scratch space for a few rows, transposed so that one feature of all of them is one vector operation."""

    features: Floats  # padded with zeros to a multiple of four
    centers: Floats  # four at a time, padded alike
    distances: Floats  # to those four
    ids: Integers  # the nearest centre so far
    costs: Floats


def new_tile(rows: Floats) -> Tile:
    width, size = -(-rows.shape[1] // 4) * 4, min(len(rows), TILE_ROWS)
    stride = size + 8  # a power of two would map every feature to the same cache lines
    features, distances = np.zeros((width, stride)), np.empty((4, stride))
    return Tile(features, np.zeros((4, width)), distances, np.empty(size, np.int64), np.empty(size))


@expanded
def _plus_squares(total: float, w: float, x: float, y: float, z: float) -> float:
    return total + w * w + x * x + y * y + z * z


@fastmath_kernel("contract")
def _measure(tile: Tile, centers: Floats, first: int, end: int, ids: Integers, costs: Floats) -> None:
    """Lower each row's cost to its squared distance from centres `first` to `end`, where that is less."""
    features, four, distances = tile.features, tile.centers, tile.distances
    for center in range(first, end, 4):
        for i in range(4):
            for j in range(centers.shape[1]):
                four[i, j] = centers[min(center + i, end - 1), j]
            for row in range(len(ids)):
                distances[i, row] = 0.0
        for quad in range(len(features) // 4):
            j = 4 * quad
            for i in (0, 2):  # two centres for each load of the features
                a, b, c, d = four[i, j], four[i, j + 1], four[i, j + 2], four[i, j + 3]
                e, f, g, h = four[i + 1, j], four[i + 1, j + 1], four[i + 1, j + 2], four[i + 1, j + 3]
                for row in range(len(ids)):
                    w, x = features[j, row], features[j + 1, row]
                    y, z = features[j + 2, row], features[j + 3, row]
                    distances[i, row] = _plus_squares(distances[i, row], w - a, x - b, y - c, z - d)
                    distances[i + 1, row] = _plus_squares(distances[i + 1, row], w - e, x - f, y - g, z - h)
        for i in range(min(4, end - center)):
            for row in range(len(ids)):
                nearer = distances[i, row] < costs[row]
                ids[row] += nearer * (center + i - ids[row])
                costs[row] = min(costs[row], distances[i, row])


@kernel
def _assign(tile: Tile, centers: Floats, opened: int, rows: Floats, ids: Integers, costs: Floats) -> None:
    """Each row's nearest centre. The last tile of rows stays in `tile`."""
    features, first = tile.features, int(np.int64(0))  # a literal 0 would compile `_measure` twice
    for start in range(0, len(rows), TILE_ROWS):
        end = min(start + TILE_ROWS, len(rows))
        part = rows[start:end]
        for row in range(len(part)):
            ids[start + row], costs[start + row] = 0, math.inf
            for j in range(part.shape[1]):
                features[j, row] = part[row, j]
        _measure(tile, centers, first, opened, ids[start:end], costs[start:end])


@kernel
def cluster(
    state: Clusters, schedule: Schedule, rows: Floats, ids: Integers, costs: Floats, tile: Tile
) -> int:
    """Give each row a cluster. Returns the rows done: it stops at the last seed, for f to be set."""
    centers, sums, sizes, counts, totals = state
    nearests, least = tile.ids, tile.costs
    start = end = 0
    for row in range(len(rows)):
        opened = counts[OPENED]
        if row == end:
            start, end = row, min(row + TILE_ROWS, len(rows))
            _assign(tile, centers, opened, rows[start:end], nearests, least)
        nearest, distance = nearests[row - start], least[row - start] if opened else 0.0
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
                centers[nearest, j] = rows[row, j]
            _measure(tile, centers, opened, opened + 1, nearests[: end - start], least[: end - start])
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
    _assign(new_tile(rows), centers, len(centers), rows, ids, costs)
    return ids, costs
