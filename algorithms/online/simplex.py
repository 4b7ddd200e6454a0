"""Sets of portfolios that cover the simplex, a column for each. All keys of a model share one."""

import math
from functools import lru_cache
from itertools import combinations

import numpy as np

from sketchwood.algorithms.core.kernels import kernel
from sketchwood.algorithms.core.randomness import uniform
from sketchwood.algorithms.online.rows import Floats

MOST_WEIGHTS = 5_000_000  # portfolios × assets


def grid_size(assets: int, points: int) -> int:
    return math.comb(points + assets - 2, assets - 1)


@lru_cache(maxsize=8)
def grid(assets: int, points: int) -> Floats:
    """Every portfolio whose weights are multiples of 1 / (points − 1)."""
    if grid_size(assets, points) * assets > MOST_WEIGHTS:
        raise ValueError(f"a grid of {points} points is too large for {assets} assets: use samples instead")
    places = points + assets - 2
    bars = np.array([(-1, *inner, places) for inner in combinations(range(places), assets - 1)])
    return np.ascontiguousarray((np.diff(bars) - 1).T / (points - 1))


@lru_cache(maxsize=8)
def sample(assets: int, count: int, seed: int) -> Floats:
    """At least `count` uniform draws. Each comes in all its rotations, so that no asset is favoured."""
    if count * assets > MOST_WEIGHTS:
        raise ValueError(
            f"{count} samples are too many for {assets} assets: the limit is {MOST_WEIGHTS // assets}"
        )
    draws = np.empty(math.ceil(count / assets) * assets)
    _draw_exponentials(seed, draws)
    drawn = draws.reshape(assets, -1) / draws.reshape(assets, -1).sum(axis=0)
    return np.hstack([np.roll(drawn, turn, axis=0) for turn in range(assets)])


@kernel
def _draw_exponentials(seed: int, draws: Floats) -> None:
    # Not NumPy's generator: stored wealth belongs to these very draws, and its stream may change.
    for position in range(len(draws)):
        draws[position] = -math.log(uniform(seed, position))
