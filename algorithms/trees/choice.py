"""Kernels that find a node's best split, and decide whether a leaf has the evidence to make it."""

from math import inf, log, sqrt

from sketchwood.algorithms.core.kernels import expanded, helper, inlined, wide
from sketchwood.algorithms.trees.arrays import MAX_BINS, NONE, ROOT, SHARED_LINEAR, Tree
from sketchwood.algorithms.trees.criteria import (
    Counts,
    multiway_gain,
    row_sum,
    subset_gain,
    threshold_gain,
)
from sketchwood.algorithms.trees.weighing import design_effect

# Splits add little where the shared linear model predicts best, so such a leaf waits for more rows.
_FREE_DEPTH = 3
_RELUCTANCE = 100
# Under a concept like XOR no single split gains. So a full leaf with no clear majority splits anyway, by
# preference on its parent's feature, which is known to matter. If that leads nowhere it is collapsed.
_STUCK_SHARE = 0.65


@expanded
def counts_of(tree: Tree, slot: int, feature: int) -> Counts:
    return tree.counts[slot, tree.first_cell[feature] : tree.first_cell[feature + 1]]


@helper
def feature_gain(tree: Tree, slot: int, feature: int) -> float:
    """The gain of a feature's best split, whose sides are left in `tree.search`."""
    counts = counts_of(tree, slot, feature)
    if feature < tree.values.shape[1]:
        return threshold_gain(counts, tree.search)
    if tree.rules[0].multiway and len(counts) < MAX_BINS:
        return multiway_gain(counts, tree.search)
    return subset_gain(counts, tree.search, design_effect(tree))


@inlined
def hoeffding_bound(tree: Tree, rows: int) -> float:
    """The papers' ε, in bits."""
    return (
        log(tree.totals.shape[1]) / log(2) * sqrt(tree.rules[0].confidence * design_effect(tree) / (2 * rows))
    )


@inlined
def chance_gain(tree: Tree, slot: int) -> float:
    """The gain that the best of all possible splits reaches by chance with a probability of about δ."""
    classes = 0
    for label in range(tree.counts.shape[2]):
        classes += tree.counts[slot, 0, label] > 0
    return design_effect(tree) * float(tree.rules[0].confidence + log(tree.counts.shape[1]) + classes - 2)


@helper
def best_two(tree: Tree, slot: int) -> tuple[int, float, float]:
    """The best feature, its gain and the next gain. Not splitting competes with a gain of 0."""
    rows = row_sum(tree.counts[slot], wide(0))
    poor_by = hoeffding_bound(tree, rows) * rows * log(2) if tree.rules[0].drop_poor else inf
    best, best_gain, second_gain = NONE, 1e-6, 0.0
    for feature in range(tree.bins.shape[1]):
        gain = inf if tree.dropped[slot, feature] else feature_gain(tree, slot, feature)
        tree.gains[feature] = gain
        if second_gain < gain < inf:
            second_gain = min(gain, best_gain)
            if gain > best_gain:
                best, best_gain = feature, gain
    for feature in range(tree.bins.shape[1]):
        tree.dropped[slot, feature] |= best_gain - tree.gains[feature] > poor_by
    return best, best_gain, second_gain


@helper
def feature_to_split(tree: Tree, leaf: int) -> int:
    """The feature that a leaf's counts justify splitting on, or NONE."""
    rules, slot = tree.rules[0], wide(tree.nodes[leaf].slot)
    rows = row_sum(tree.counts[slot], wide(0))
    # A gain that was too small does not become large enough before the counts have changed by some share.
    tree.nodes[leaf].unchecked = 0 if rules.hoeffding else -(rows // 4)
    most = 0
    for label in range(tree.counts.shape[2]):
        most = max(most, tree.counts[slot, 0, label])
    is_deep = not rules.hoeffding and tree.nodes[leaf].depth >= _FREE_DEPTH
    is_reluctant = is_deep and tree.trust[leaf, SHARED_LINEAR] > 0.5 and rows < _RELUCTANCE * rules.n_min
    if most == rows:
        return NONE
    is_tied = hoeffding_bound(tree, rows) < rules.tau
    is_stuck = is_tied and most < _STUCK_SHARE * rows
    if is_reluctant and not is_stuck:
        return NONE
    feature, gain, second_gain = best_two(tree, slot)
    if rules.hoeffding:
        return (
            feature
            if is_tied or (gain - second_gain) / (rows * log(2)) > hoeffding_bound(tree, rows)
            else NONE
        )
    if gain > chance_gain(tree, slot):
        return NONE if is_reluctant else feature
    if is_stuck and feature != NONE and leaf != ROOT:
        relevant = wide(tree.nodes[tree.nodes[leaf].parent].feature)
        return relevant if relevant != NONE and tree.gains[relevant] > gain / 4 else feature
    return feature if is_stuck else NONE
