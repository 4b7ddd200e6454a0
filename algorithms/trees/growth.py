"""Kernels that make new nodes and splits."""

from math import inf

import numpy as np

from sketchwood.algorithms.core.fences import REACH
from sketchwood.algorithms.core.kernels import helper, inlined, wide
from sketchwood.algorithms.trees.arrays import ABOVE, BELOW, EXPERTS, MISSING, NONE, ROOT, Tree
from sketchwood.algorithms.trees.choice import counts_of, feature_gain
from sketchwood.algorithms.trees.counting import child_for, count, find_entries, select_rows
from sketchwood.algorithms.trees.criteria import (
    SIDES,
    Counts,
    threshold_gain,
)
from sketchwood.algorithms.trees.thresholds import rounded
from sketchwood.algorithms.trees.weighing import repeats_at

_EXPERT_COUNT = len(EXPERTS)
_FINE_BINS = 32
_MAIN_TREE_SHARE = 0.75  # of the nodes. The rest are for alternates, so that a full tree can still change


@helper
def in_alternate(tree: Tree, node: int) -> bool:
    while node != ROOT and not tree.nodes[node].is_alternate:
        node = wide(tree.nodes[node].parent)
    return node != ROOT


@helper
def new_node(tree: Tree, parent: int, since: int) -> int:
    """A leaf that predicts like its parent. It is inactive if no slot is free."""
    node, slot = 0, 0
    while tree.nodes[node].used:
        node += 1
    while slot < len(tree.owners) and tree.owners[slot] != NONE:
        slot += 1
    tree.state[0].node_count += 1
    record, above = tree.nodes[node], tree.nodes[parent]
    record.feature = record.slot = record.first_alternate = record.next_alternate = NONE
    record.unchecked = record.phase = record.mistakes = record.idle_tests = record.best_deficit = 0
    record.parent, record.depth, record.threshold = parent, above.depth + 1, 0
    record.since = record.counted_since = since
    record.used, record.test_mistakes = True, 0
    record.is_alternate = record.is_outdated = False
    for branch in range(tree.branches.shape[1]):
        tree.branches[node, branch] = NONE
    for expert in range(_EXPERT_COUNT):
        tree.trust[node, expert] = 0.8 * tree.trust[parent, expert] + 0.2 / _EXPERT_COUNT
    for label in range(tree.totals.shape[1]):
        tree.totals[node, label] = 0
    if slot < len(tree.owners):
        record.slot, tree.owners[slot] = slot, node
        for feature in range(tree.dropped.shape[1]):
            tree.dropped[slot, feature] = False
        for label in range(tree.totals.shape[1]):
            for cell in range(tree.counts.shape[1]):
                tree.counts[slot, cell, label] = 0
            for index in range(tree.leaf_weights.shape[2]):
                inherited = tree.leaf_weights[above.slot, label, index] if above.slot != NONE else 0
                tree.leaf_weights[slot, label, index] = inherited
    return node


@helper
def refine_threshold(tree: Tree, feature: int, below: int, above: int, size: int) -> float:
    """Refine a threshold from the selected rows in the two bins around it. NaN if they are too few."""
    low, high, near = inf, -inf, 0
    for index in range(size):
        place = tree.selected[index]
        if below <= tree.bins[place, feature] <= above:
            low, high = min(low, tree.values[place, feature]), max(high, tree.values[place, feature])
            near += 1
    # An outer bin has no bound, and a wild value in it must not blur the cut.
    start, cut, end = (
        tree.edges[feature, max(below - 2, 0)],
        tree.edges[feature, below - 1],
        tree.edges[feature, above - 1],
    )
    if end == inf and high - cut > REACH * (cut - start) > 0:
        high = cut + (cut - start)
    if below == 1 and cut - low > REACH * (end - cut):
        low = cut - (end - cut)
    fine, width = tree.histogram[: _FINE_BINS + 3], (high - low) / (_FINE_BINS - 1)
    if near < _FINE_BINS or not 0 < width < inf:
        return np.nan
    for index in range(len(fine)):
        for label in range(fine.shape[1]):
            fine[index, label] = 0
    for index in range(size):  # bin 1 takes all that is lower, and the last bin all that is higher
        place = tree.selected[index]
        if tree.bins[place, feature] != MISSING:
            position = (tree.values[place, feature] - low) / width + 2.5
            fine_bin = int(min(max(position, 1.0), _FINE_BINS + 2.0))
            fine[fine_bin, tree.labels[place]] += repeats_at(tree, wide(place))
    if threshold_gain(fine, tree.search) == 0:
        return np.nan
    below, above = bins_at_cut(tree.search, len(fine))
    return rounded(low + width * ((below + above) / 2 - 2), width)


@helper
def bins_at_cut(search: Counts, width: int) -> tuple[int, int]:
    """The last bin on the first side and the first bin on the second, leaving out the missing values."""
    below, above = MISSING, width
    for index in range(1, width):
        if search[SIDES, index] == 0:
            below = index
        elif search[SIDES, index] == 1:
            above = min(above, index)
    return below, above


@inlined
def start_round(tree: Tree, node: int) -> None:
    tree.nodes[node].phase = tree.nodes[node].mistakes = 0
    alternate = tree.nodes[node].first_alternate
    while alternate != NONE:
        tree.nodes[alternate].test_mistakes = 0
        alternate = tree.nodes[alternate].next_alternate


@helper
def split(tree: Tree, node: int, feature: int, as_alternate: bool) -> None:
    """Split a leaf, or start an alternate of an inner node with the split, if there is room.

    The new nodes start with the counts of the newest `replay` rows.
    """
    state, rules, slot = tree.state[0], tree.rules[0], wide(tree.nodes[node].slot)
    feature_gain(tree, slot, feature)
    width, children = len(counts_of(tree, slot, feature)), 0
    for index in range(width):
        children = max(children, tree.search[SIDES, index] + 1)
    share = 1.0 if as_alternate or not rules.max_alternates or in_alternate(tree, node) else _MAIN_TREE_SHARE
    if state.node_count + children + as_alternate > share * len(tree.nodes):
        return
    since = max(state.oldest, state.seen - rules.replay)
    size = select_rows(tree, node, since)
    if as_alternate:
        rival, node = tree.nodes[node], new_node(tree, node, since)
        record = tree.nodes[node]
        record.is_alternate = True
        record.depth, record.best_deficit = rival.depth, rules.test_rows
        record.next_alternate, rival.first_alternate = rival.first_alternate, node
        start_round(tree, wide(record.parent))
    for side in range(children):
        child = new_node(tree, node, since)
        for index in range(width):
            if tree.search[SIDES, index] == side:
                tree.branches[node, index] = child
    tree.nodes[node].feature = feature
    if feature < tree.values.shape[1]:
        below, above = bins_at_cut(tree.search, width)
        if below == MISSING or above == width:  # the split is between having a value and having none
            threshold, lower, upper = -inf, NONE, tree.branches[node, below if below else above]
        else:
            lower, upper = tree.branches[node, below], tree.branches[node, above]
            threshold = refine_threshold(tree, feature, below, above, size)
            if threshold != threshold:
                threshold = tree.edges[feature, (below + above - 1) // 2 - 1]
        for index in range(1, width):
            tree.branches[node, index] = NONE
        tree.nodes[node].threshold = threshold
        tree.branches[node, BELOW], tree.branches[node, ABOVE] = lower, upper
    record = tree.nodes[node]
    if not rules.forgets:  # an inner node's counts serve only to recheck it
        tree.owners[record.slot] = NONE
        record.slot = NONE
    for index in range(size):
        place = wide(tree.selected[index])
        child = child_for(tree, node, place)
        find_entries(tree, place)
        for counter in (child, node if as_alternate else NONE):
            if counter != NONE:
                count(tree, counter, since, repeats_at(tree, place))
                tree.nodes[counter].unchecked += 1
