"""Wild values, and where in a stream to plant them."""

from itertools import cycle, product

import numpy as np

HUGE = [2.0**31 - 1, -1e18, 1e38, -1e300, 1e300, -(2.0**31), 1e18]
TINY = [1e-300, -5e-324]


def spoiled(rows, late, largest=np.inf):
    """Copies with one wild value or a run of them in the first column: first, early, and at row `late`."""
    huge, tiny = cycle(np.clip(HUGE, -largest, largest)), cycle(TINY)
    places = list(product((0, 5, 40, late), (1, 30, 300)))
    cases = [(*place, next(huge)) for place in places] + [(*place, next(tiny)) for place in places[::2]]
    for start, length, value in cases:
        copy = rows.copy()
        copy[start : start + length, 0] = value * (np.linspace(1, 0.5, length) if length == 30 else 1)
        yield f"{length} of {value:g} from row {start}", copy


def plane(size, seed=0):
    """Three features from 0 to 100, and labels from a plane through their middle, with a gap along it."""
    rows = 100 * np.random.default_rng(seed).random((2 * size, 3))
    sides = (rows - 50) @ [1, -0.7, -0.3]
    clear = np.flatnonzero(np.abs(sides) > 4)[:size]
    return rows[clear], sides[clear] > 0
