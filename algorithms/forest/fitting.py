"""Kernels that fit a grove by Newton boosting (Friedman, 2001).

A tree is grown to its full depth on a sample, whether or not its splits gain, and then pruned on the whole
window. That is how it finds features that tell nothing alone.
"""

import numpy as np

from sketchwood.algorithms.core.kernels import helper, inlined, kernel, wide
from sketchwood.algorithms.forest.grove import DEPTH, LEAVES, ROWS_A_BLOCK, Grove, add_leaves, find_leaves
from sketchwood.algorithms.forest.splits import part_rows, split_node
from sketchwood.algorithms.forest.work import Work, draw_sample, find_slopes

GRAIN = 2.0**-10  # scores are multiples of it, so they add up exactly, and a dropped grove leaves no trace

_LONGEST_STEP = 0.6
_LEAF_RIDGE = 2.0  # added to a leaf's Hessian
_SPLIT_COST = 5.0  # times the gain of a split by chance
_FEWEST_TO_SPLIT = 16  # sampled rows
_PATIENCE = 4  # trees that are pruned to their root, after which a grove is left as it is


@inlined
def sum_nodes(grove: Grove, work: Work, tree: int) -> None:
    """Send the whole window down a tree, and sum each node's residuals and Hessians."""
    sums, outputs, rows = work.node_sums, work.drawn.shape[1] - 1, len(work.labels)
    cells = sums.flat
    for cell in range(sums.size):
        cells[cell] = 0
    for start in range(0, rows, ROWS_A_BLOCK):
        find_leaves(grove, tree, work.bins, work.reached, start, min(start + ROWS_A_BLOCK, rows))
    for row in range(rows):
        leaf = np.uint64(LEAVES + work.reached[row])
        for output in range(outputs):
            sums[leaf, output, 0] += work.slopes[row, output, 0]
            sums[leaf, output, 1] += work.slopes[row, output, 1]
    for cell in range(2 * outputs):
        for node in range(LEAVES - 1, 0, -1):
            at = cell // 2, cell % 2
            sums[node, *at] = sums[2 * node, *at] + sums[2 * node + 1, *at]


@helper
def fit_of(work: Work, node: int) -> float:
    fit, curve, outputs = 0.0, 0.0, work.node_sums.shape[1]
    for output in range(outputs):
        fit += work.node_sums[node, output, 0] ** 2
        curve += work.node_sums[node, output, 1]
    return float(fit / (curve / outputs + _LEAF_RIDGE))


@helper
def prune(grove: Grove, work: Work, tree: int, cost: float) -> None:
    """From the leaves up, so that a split that gains nothing stays if those below it gain enough."""
    gains, sums = work.node_gains, work.node_sums
    for node in range(LEAVES - 1, 0, -1):
        gains[0, node] = fit_of(work, 2 * node) + fit_of(work, 2 * node + 1) - fit_of(work, node)
        gains[1, node] = max(0.0, gains[0, node] - cost + gains[1, 2 * node] + gains[1, 2 * node + 1])
    grove.depths[tree] = 0
    for node in range(1, LEAVES):
        if gains[1, node] > 0:
            grove.gains[grove.tested[tree, node]] += max(gains[0, node], 0)
            while node >> grove.depths[tree]:
                grove.depths[tree] += 1
            continue
        grove.tested[tree, node] = 0
        for word in range(grove.sides.shape[2]):
            grove.sides[tree, node, word] = 0
        for child in range(2 * node, 2 * node + 2):  # all the leaves below get this node's step
            gains[1, child] = 0
            for output in range(sums.shape[1]):
                sums[child, output, 0], sums[child, output, 1] = sums[node, output, 0], sums[node, output, 1]


@helper
def set_leaves(grove: Grove, work: Work, tree: int, rate: float) -> None:
    """A damped Newton step in each."""
    sums = work.node_sums
    for leaf in range(LEAVES):
        for output in range(sums.shape[1]):
            step = sums[LEAVES + leaf, output, 0] / (sums[LEAVES + leaf, output, 1] + _LEAF_RIDGE)
            step = min(max(rate * step, -_LONGEST_STEP), _LONGEST_STEP)
            grove.leaves[tree, leaf, output] = GRAIN * np.rint(step / GRAIN)


@inlined
def fit_trees(grove: Grove, work: Work, sampled: int, rate: float, seed: int) -> int:
    outputs, idle = work.drawn.shape[1] - 1, 0
    for tree in range(len(grove.leaves)):
        total, dispersion = find_slopes(work)
        size, noise = draw_sample(work, sampled / total, seed + tree)
        work.bounds[1, 0], work.bounds[1, 1], grove.depths[tree] = 0, size, DEPTH
        for node in range(1, LEAVES):
            if work.bounds[node, 1] - work.bounds[node, 0] >= _FEWEST_TO_SPLIT:
                split_node(grove, work, tree, node, noise, seed + tree)
            if node < LEAVES // 2:
                part_rows(grove, work, tree, node)
        sum_nodes(grove, work, tree)
        prune(grove, work, tree, dispersion * (_SPLIT_COST + outputs - 1))
        set_leaves(grove, work, tree, rate)
        add_leaves(grove, tree, work.reached, work.scores, np.float32(1), wide(0), len(work.labels))
        idle += grove.depths[tree] == 0
        if idle == _PATIENCE:
            return tree + 1
    return len(grove.leaves)


@kernel
def fit(grove: Grove, work: Work, sampled: int, rate: float, seed: int) -> int:
    """Fill in a blank grove's trees, and add their outputs to `work.scores`. Returns how many."""
    if work.drawn.shape[1] == 2:  # the optimizer makes a copy with the loops over outputs unrolled
        return fit_trees(grove, work, sampled, rate, seed)
    return fit_trees(grove, work, sampled, rate, seed)
