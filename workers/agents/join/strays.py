"""Keeps stray event times from holding up the records behind them."""

import numpy as np

from sketchwood.algorithms.core.columns import Ints
from sketchwood.schemas.joins import NO_TIME

LOOKAHEAD = 7  # a run of up to this many stray times holds nothing up


def without_strays(times: Ints) -> Ints:
    """The earliest of each time and the next few, which is the time itself if they are in order."""
    times, step = times.copy(), 1
    while step <= LOOKAHEAD:
        times[:-step] = np.minimum(times[:-step], times[step:])
        step *= 2
    return times


def time_order(times: Ints) -> Ints:
    """Sorts them, but one that is unknown or far beyond the others stays beside its neighbour."""
    low, high = np.quantile(times, [0.05, 0.95], method="nearest")
    is_stray = (times == NO_TIME) | (times - high > high - low)
    neighbours = np.maximum.accumulate(np.where(is_stray, is_stray.argmin(), np.arange(len(times))))
    return np.argsort(times[neighbours], kind="stable")
