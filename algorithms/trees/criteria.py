"""Information gain from counts by bin and class. Gains are in nats and summed over the rows."""

from math import log

import numpy as np
from numpy.typing import NDArray

from sketchwood.algorithms.core.kernels import helper, inlined, kernel, wide
from sketchwood.algorithms.trees.arrays import MISSING, NONE

Counts = NDArray[np.int32]  # (bin, class)

# The rows of the scratch array `search`. SIDES holds the result: each bin's branch, or NONE if it is empty.
SIDES, ORDER, SUMS = range(3)

_SMALL = np.array([0.0, *(x * log(x) for x in range(1, 8192))])


@inlined
def x_log_x(x: int) -> float:
    return _SMALL[np.uint32(x)] if x < len(_SMALL) else x * log(x)


@inlined
def row_sum(counts: NDArray[np.integer], index: int | np.uint32) -> int:
    total = 0
    for label in range(counts.shape[1]):
        total += counts[index, label]
    return total


@helper
def gain_of_sides(counts: Counts, search: Counts) -> float:
    """The gain of sending each bin to its side. Bins with no side form one more group."""
    last = 0
    for index in range(len(counts)):
        last = max(last, search[SIDES, index])
    gain = 0.0
    for side in range(NONE - 1, last + 1):  # the first pass takes all bins: the entropy before the split
        size, entropy = 0, 0.0
        for label in range(counts.shape[1]):
            rows = 0
            for index in range(len(counts)):
                if side < NONE or search[SIDES, index] == side:
                    rows += counts[index, label]
            size += rows
            entropy -= x_log_x(rows)
        entropy += x_log_x(size)
        gain += entropy if side < NONE else -entropy
    return gain


@kernel
def multiway_gain(counts: Counts, search: Counts) -> float:
    """The gain of a branch for each bin that has rows."""
    gain, size, branches = 0.0, 0, 0
    for index in range(len(counts)):
        rows = row_sum(counts, index)
        search[SIDES, index] = branches if rows else NONE
        branches += rows > 0
        size += rows
        gain -= x_log_x(rows)
    for label in range(counts.shape[1]):
        rows = 0
        for index in range(len(counts)):
            rows += counts[index, label]
            gain += x_log_x(wide(counts[index, label]))
        gain -= x_log_x(rows)
    return gain + x_log_x(size)


@helper
def list_bins(counts: Counts, search: Counts) -> int:
    """Put the bins that have rows in ORDER, and take all sides away."""
    listed = 0
    for index in range(len(counts)):
        search[SIDES, index] = NONE
        if row_sum(counts, index):
            search[ORDER, listed] = index
            listed += 1
    return listed


@helper
def best_cut(counts: Counts, search: Counts, listed: int, to_beat: float) -> float:
    """Cut ORDER in two where it gains most. If that is above `to_beat`, set SIDES. Returns the higher."""
    classes = counts.shape[1]
    size, before = 0, 0.0
    for label in range(classes):
        rows = 0
        for position in range(listed):
            rows += counts[search[ORDER, position], label]
        search[SUMS, label], search[SUMS, classes + label] = 0, rows
        size += rows
        before -= x_log_x(rows)
    before += x_log_x(size)
    left, cut = 0, 0
    for position in range(listed - 1):
        gain = before
        for label in range(classes):
            rows = counts[search[ORDER, position], label]
            search[SUMS, label] += rows
            search[SUMS, classes + label] -= rows
            left += rows
            gain += x_log_x(wide(search[SUMS, label])) + x_log_x(wide(search[SUMS, classes + label]))
        gain -= x_log_x(left) + x_log_x(size - left)
        if gain > to_beat:
            to_beat, cut = gain, position + 1
    for position in range(listed if cut else 0):
        search[SIDES, search[ORDER, position]] = position >= cut
    return to_beat


@helper
def threshold_gain(counts: Counts, search: Counts) -> float:
    """The best two-way split of ordered bins, with the missing values on whichever side suits them."""
    listed = list_bins(counts, search)
    gain = best_cut(counts, search, listed, 0.0)
    if listed and search[ORDER, 0] == MISSING:
        for position in range(1, listed):
            search[ORDER, position - 1] = search[ORDER, position]
        search[ORDER, listed - 1] = MISSING
        gain = best_cut(counts, search, listed, gain)
    return gain


@helper
def subset_gain(counts: Counts, search: Counts, design_effect: float) -> float:
    """The best split on "the value is in this set", less the gain that such a search finds by chance.

    With two classes, the best set is a run of the bins sorted by one class's share (Breiman). With more,
    each class's order is tried.
    """
    listed, gain = list_bins(counts, search), 0.0
    for label in range(1 if counts.shape[1] == 2 else counts.shape[1]):
        rows = 0
        for position in range(listed):
            search[SUMS, search[ORDER, position]] = row_sum(counts, wide(search[ORDER, position]))
            rows += counts[search[ORDER, position], label]
        if rows == 0:
            continue
        for position in range(1, listed):
            moved = search[ORDER, position]
            while position:
                other = search[ORDER, position - 1]
                if counts[other, label] * search[SUMS, moved] <= counts[moved, label] * search[SUMS, other]:
                    break
                search[ORDER, position] = other
                position -= 1
            search[ORDER, position] = moved
        gain = best_cut(counts, search, listed, gain)
    return gain - 0.5 * design_effect * max(listed - 2, 0)
