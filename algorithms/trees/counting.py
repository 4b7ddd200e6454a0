"""Kernels that send the window's rows down the tree, to count or forget them."""

import numpy as np

from sketchwood.algorithms.core.kernels import helper, inlined, kernel, wide
from sketchwood.algorithms.trees.arrays import ABOVE, BELOW, NONE, ROOT, Tree
from sketchwood.algorithms.trees.weighing import repeats_at


@inlined
def branch_for(tree: Tree, feature: np.uint32, threshold: float, place: int) -> np.uint32:
    if feature >= tree.values.shape[1]:
        return np.uint32(tree.bins[np.uint32(place), feature])
    value = tree.values[np.uint32(place), feature]
    return np.uint32(BELOW * (value <= threshold) + ABOVE * (value > threshold))  # neither, if it is missing


@inlined
def child_for(tree: Tree, node: int, place: int) -> int:
    """Where an inner node sends the row at this place in the window."""
    record = tree.nodes[np.uint32(node)]
    branch = branch_for(tree, np.uint32(record.feature), record.threshold, place)
    return wide(tree.branches[np.uint32(node), branch])


@inlined
def descend(tree: Tree, node: int, place: int) -> int:
    """The row's leaf, or the inner node that has no branch for it."""
    while tree.nodes[np.uint32(node)].feature != NONE:
        child = child_for(tree, node, place)
        if child == NONE:
            break
        node = child
    return node


@inlined
def find_entries(tree: Tree, place: int) -> None:
    """Work out once where a row goes in a slot, for all the nodes that will count it."""
    at, classes = np.uint32(place), tree.totals.shape[1]
    label = tree.entries[0] = tree.labels[at]
    for feature in range(tree.bins.shape[1]):
        tree.entries[feature + 1] = (tree.first_cell[feature] + tree.bins[at, feature]) * classes + label


@inlined
def count(tree: Tree, node: int, row: int, change: int) -> None:
    """Add the row in `tree.entries` to a node or subtract it, unless the node is younger than the row."""
    record = tree.nodes[np.uint32(node)]
    if row >= record.since:
        tree.totals[np.uint32(node), tree.entries[0]] += change
    if record.slot != NONE and row >= record.counted_since:
        counts = tree.counts[np.uint32(record.slot)].flat
        for index in range(len(tree.entries)):
            counts[tree.entries[index]] += change


@inlined
def push_alternates(tree: Tree, node: int, height: int) -> int:
    alternate = tree.nodes[np.uint32(node)].first_alternate
    while alternate != NONE:
        tree.stack[height] = alternate
        height += 1
        alternate = tree.nodes[alternate].next_alternate
    return height


@inlined
def count_everywhere(tree: Tree, row: int, change: int) -> None:
    """Count a row along its path in the tree and in every alternate that it reaches."""
    place = row % len(tree.labels)
    find_entries(tree, place)
    change *= repeats_at(tree, place)
    tree.stack[0], height = ROOT, 1
    while height:
        height -= 1
        node = wide(tree.stack[height])
        while node != NONE:
            count(tree, node, row, change)
            height = push_alternates(tree, node, height)
            if tree.nodes[np.uint32(node)].feature == NONE:
                break
            node = child_for(tree, node, place)


@kernel
def recount(tree: Tree) -> None:
    """Count the whole window, after the counts have been cleared."""
    for row in range(tree.state[0].oldest, tree.state[0].seen):
        count_everywhere(tree, row, wide(1))


@helper
def select_rows(tree: Tree, node: int, first_row: int) -> int:
    """List in `tree.selected` the places of the rows from `first_row` on that reach a node."""
    size, place = wide(tree.state[0].seen - first_row), first_row % len(tree.labels)
    for index in range(size):
        tree.selected[index] = place
        place = place + 1 if place + 1 < len(tree.labels) else 0
    height = 0
    while node != ROOT:
        if not tree.nodes[node].is_alternate:
            tree.stack[height] = node
            height += 1
        node = tree.nodes[node].parent
    while height:  # filter by one split at a time, from the root, to avoid branch mispredictions
        height -= 1
        child = tree.stack[height]
        parent, kept = wide(tree.nodes[child].parent), 0
        feature, threshold = np.uint32(tree.nodes[parent].feature), tree.nodes[parent].threshold
        for index in range(size):
            place = wide(tree.selected[index])
            tree.selected[np.uint32(kept)] = place
            kept += tree.branches[np.uint32(parent), branch_for(tree, feature, threshold, place)] == child
        size = kept
    return size
