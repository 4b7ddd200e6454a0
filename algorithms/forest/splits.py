"""Kernels that split a boosted tree's nodes, from histograms of the sampled rows' residuals."""

from math import ceil, sqrt

import numpy as np

from sketchwood.algorithms.core.kernels import helper, inlined, wide
from sketchwood.algorithms.core.randomness import uniform
from sketchwood.algorithms.forest.grove import FINE_BINS, Grove, goes_right
from sketchwood.algorithms.forest.work import Work
from sketchwood.algorithms.trees.arrays import MISSING

_RIDGE = 4.0  # added to each side's Hessian
_TEXT_SMOOTHING = 0.3  # of a value's mean Hessian, by which rare values are ranked nearer the middle
_TEXT_COST = 0.4  # what each further value gains by chance, in units of one split's gain by chance


@inlined
def features_to_try(features: int) -> int:
    return min(features, max(4, min(ceil(0.4 * features), int(3 * sqrt(features)))))


@inlined
def fill_histogram(work: Work, feature: int, start: int, end: int) -> int:
    """Sum a node's rows by bin, and list the bins that have any in `order`. Returns how many do."""
    histogram, width, at = work.histogram, work.drawn.shape[1], np.uint64(feature)
    cells = histogram.flat
    for cell in range(work.widths[feature] * width):
        cells[cell] = 0
    for position in range(start, end):
        row = work.sample[0, np.uint64(position)]
        index = work.bins[row, at]
        for column in range(width):
            histogram[index, column] += work.drawn[row, column]
    listed = 0
    for index in range(work.widths[feature]):
        work.order[np.uint64(listed)] = index
        listed += histogram[index, width - 1] > 0
    return listed


@helper
def sort_text_bins(work: Work, listed: int, output: int) -> None:
    """Shell's sort by one output's mean residual, in whose order the best set of values is a run."""
    histogram, order, ranks = work.histogram, work.order, work.ranks
    smoothing = _TEXT_SMOOTHING * work.sums[0, -1] / listed
    for position in range(listed):
        index = order[position]
        centred = histogram[index, output] - histogram[index, -1] * work.sums[0, output] / work.sums[0, -1]
        ranks[index] = centred / (histogram[index, -1] + smoothing)
    for gap in (57, 23, 10, 4, 1):
        for position in range(gap, listed):
            moved = order[position]
            while position >= gap and ranks[order[position - gap]] > ranks[moved]:
                order[position] = order[position - gap]
                position -= gap
            order[position] = moved


@inlined
def best_cut(work: Work, listed: int) -> tuple[float, int]:
    """The highest sum over both sides of squared residuals over Hessians, and the first bin on the right."""
    sums, outputs = work.sums, work.drawn.shape[1] - 1
    for output in range(outputs):
        sums[1, output] = 0
    best, cut, left = 0.0, 0, _RIDGE
    whole = sums[0, outputs] + 2 * _RIDGE
    for position in range(listed - 1):
        index, on_left, on_right = work.order[position], 0.0, 0.0
        left += work.histogram[index, outputs]
        for output in range(outputs):
            residual = sums[1, output] = sums[1, output] + work.histogram[index, output]
            on_left += residual * residual
            on_right += (sums[0, output] - residual) ** 2
        fit = (on_left * (whole - left) + on_right * left) / (left * (whole - left))
        cut = position + 1 if fit > best else cut
        best = max(fit, best)
    return best, cut


@inlined
def split_node(grove: Grove, work: Work, tree: int, node: int, noise: float, seed: int) -> None:
    """Give a node the best split on a sample of the features, however little that gains."""
    start, end, sums = work.bounds[node, 0], work.bounds[node, 1], work.sums
    outputs, features = work.drawn.shape[1] - 1, len(work.widths)
    for column in range(outputs + 1):
        total = 0.0
        for position in range(start, end):
            total += work.drawn[work.sample[0, np.uint64(position)], column]
        sums[0, column] = total
    best, wanted = -np.inf, features_to_try(features)
    for feature in range(features):
        luck = uniform(seed, -1 - node * features - feature) * (features - feature)
        if luck >= wanted:
            continue
        luck, wanted = luck / wanted, wanted - 1  # uniform again, for one more choice
        listed, cost = fill_histogram(work, feature, start, end), 0.0
        if listed < 2:
            continue
        if feature >= len(grove.edges):
            sort_text_bins(work, listed, int(luck * outputs))
            cost = _TEXT_COST * noise * (listed - 2)
        elif work.order[0] == MISSING and luck < 0.5:  # try the missing values on the right
            for position in range(1, listed):
                work.order[position - 1] = work.order[position]
            work.order[listed - 1] = MISSING
        fit, cut = best_cut(work, listed)
        if cut and fit - cost > best:
            best, grove.tested[tree, node] = fit - cost, feature
            set_sides(grove, work, tree, node, wide(cut), listed)


@helper
def set_sides(grove: Grove, work: Work, tree: int, node: int, cut: int, listed: int) -> None:
    order, sides = work.order, grove.sides
    for word in range(sides.shape[2]):
        sides[tree, node, word] = 0
    if grove.tested[tree, node] >= len(grove.edges):
        for position in range(cut, listed):
            sides[tree, node, order[position] >> 6] |= np.uint64(1) << np.uint64(order[position] & 63)
        return
    below, above = wide(order[cut - 1]), wide(order[cut])
    first = FINE_BINS + 1 if above == MISSING else 1 if below == MISSING else (below + above + 1) // 2
    if first < FINE_BINS:  # bins with no rows go with the nearer side
        sides[tree, node, 0] = ~np.uint64(0) << np.uint64(first)
    sides[tree, node, 1] = first <= FINE_BINS
    sides[tree, node, 0] |= np.uint64(order[listed - 1] == MISSING)


@inlined
def part_rows(grove: Grove, work: Work, tree: int, node: int) -> None:
    start, end, sample = work.bounds[node, 0], work.bounds[node, 1], work.sample
    middle, right = start, 0
    for position in range(start, end):
        row = sample[0, np.uint64(middle)] = sample[1, np.uint64(right)] = sample[0, np.uint64(position)]
        side = wide(goes_right(grove, np.uint64(tree), np.uint64(node), work.bins, np.uint64(row)))
        middle, right = middle + 1 - side, right + side
    for position in range(right):
        sample[0, middle + position] = sample[1, position]
    work.bounds[2 * node, 0], work.bounds[2 * node, 1] = start, middle
    work.bounds[2 * node + 1, 0], work.bounds[2 * node + 1, 1] = middle, end
