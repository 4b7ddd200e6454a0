"""Thresholds as short decimals: how they are chosen, shown and stored."""

from math import floor, inf, log10
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sketchwood.algorithms.core.kernels import helper


@helper
def rounded(threshold: float, gap: float) -> float:
    """A short decimal within a hundredth of `gap`, so that a rule can show it in full."""
    if not 0 < gap < inf:
        return threshold
    places = 2.0 - floor(log10(gap))
    unit = 10.0 ** abs(places)
    short = np.rint(threshold * unit) / unit if places > 0 else np.rint(threshold / unit) * unit
    return float(short) if abs(short - threshold) <= gap / 100 else threshold


def threshold_text(threshold: float) -> str:
    if (single := to_stored(np.array([threshold]))).dtype == np.float32:
        return np.format_float_positional(single[0], trim="-")
    return f"{threshold:.0f}" if 1e16 <= abs(threshold) < 1e20 else repr(float(threshold)).removesuffix(".0")


def from_stored(thresholds: NDArray[Any]) -> NDArray[np.float64]:
    """A 32-bit threshold was compared with 32-bit values, so it means the last value that rounds to it."""
    if thresholds.dtype != np.float32:
        return thresholds
    with np.errstate(over="ignore"):
        halfway = (thresholds.astype(np.float64) + np.nextafter(thresholds, np.float32(inf))) / 2
        rounds_down = halfway.astype(np.float32) == thresholds
        return np.asarray(np.where(rounds_down, halfway, np.nextafter(halfway, -inf)))


def to_stored(thresholds: NDArray[np.float64]) -> NDArray[Any]:
    with np.errstate(over="ignore"):
        single = thresholds.astype(np.float32)
    return single if np.array_equal(from_stored(single), thresholds) else thresholds
