"""CVFDT's kernels: recheck the splits, test alternate subtrees, and replace or prune."""

from math import log, sqrt

from sketchwood.algorithms.core.kernels import helper, kernel, wide
from sketchwood.algorithms.trees.arrays import ABOVE, BELOW, MISSING, NONE, Tree
from sketchwood.algorithms.trees.choice import (
    best_two,
    chance_gain,
    counts_of,
    feature_to_split,
    hoeffding_bound,
)
from sketchwood.algorithms.trees.criteria import SIDES, gain_of_sides, row_sum
from sketchwood.algorithms.trees.growth import in_alternate, split, start_round
from sketchwood.algorithms.trees.weighing import design_effect

_LEAD = 1.1  # how many times the installed split's gain another must have, beyond chance
_OUTDATED = 0.1  # of the best split's gain
_PATIENCE = 4  # tests in a row that an alternate may go without progress


@helper
def installed_gain(tree: Tree, node: int) -> float:
    """What an inner node's split gains on its counts now."""
    record = tree.nodes[node]
    counts = counts_of(tree, wide(record.slot), wide(record.feature))
    if record.feature >= tree.values.shape[1]:
        for index in range(len(counts)):
            child, side = tree.branches[node, index], 0
            while tree.branches[node, side] != child:
                side += 1
            tree.search[SIDES, index] = side
        return gain_of_sides(counts, tree.search)
    straddling = 1
    while tree.edges[record.feature, straddling - 1] < record.threshold:
        straddling += 1
    gain, missing = 0.0, tree.branches[node, MISSING]
    for first_above in range(straddling, straddling + 2):
        for index in range(len(counts)):
            tree.search[SIDES, index] = index >= first_above
        is_below, is_above = missing == tree.branches[node, BELOW], missing == tree.branches[node, ABOVE]
        tree.search[SIDES, MISSING] = 0 if is_below else 1 if is_above else NONE
        gain = max(gain, gain_of_sides(counts, tree.search))
    return gain


@helper
def feature_for_alternate(tree: Tree, node: int) -> int:
    """The feature that would now make a better split than an inner node's own, or NONE."""
    rules, record = tree.rules[0], tree.nodes[node]
    slot = wide(record.slot)
    rows = row_sum(tree.counts[slot], wide(0))
    record.unchecked = 0 if rules.hoeffding else -(rows // 4)
    feature, gain, second_gain = best_two(tree, slot)
    installed = 0.0 if rules.hoeffding else installed_gain(tree, node)
    record.is_outdated = installed < _OUTDATED * gain
    alternate, room = record.first_alternate, rules.max_alternates
    while alternate != NONE:
        if tree.nodes[alternate].feature == feature:
            return NONE
        alternate, room = tree.nodes[alternate].next_alternate, room - 1
    if feature == NONE or room <= 0:
        return NONE
    if rules.hoeffding:
        lead, bound = (gain - second_gain) / (rows * log(2)), hoeffding_bound(tree, rows)
        better = feature != record.feature and (lead > bound or (bound < rules.tau and lead >= rules.tau / 2))
    else:
        better = gain > _LEAD * installed + chance_gain(tree, slot)
    return feature if better else NONE


@kernel
def release(tree: Tree, node: int) -> None:
    """Free a node, its descendants and their alternates."""
    tree.stack[0], height = node, 1
    tree.nodes[node].used = False
    while height:
        height -= 1
        node = tree.stack[height]
        record = tree.nodes[node]
        tree.state[0].node_count -= 1
        if record.slot != NONE:
            tree.owners[record.slot] = NONE
        alternate = record.first_alternate
        while alternate != NONE:
            tree.nodes[alternate].used = False
            tree.stack[height], height = alternate, height + 1
            alternate = tree.nodes[alternate].next_alternate
        for branch in range(tree.branches.shape[1]):
            child = tree.branches[node, branch]
            if child != NONE and tree.nodes[child].used:
                tree.nodes[child].used = False
                tree.stack[height], height = child, height + 1


@kernel
def end_test(tree: Tree, node: int) -> int:
    """The best alternate, if it beat the node's subtree. Otherwise NONE, and idle alternates are pruned."""
    record, best = tree.nodes[node], NONE
    alternate = record.first_alternate
    while alternate != NONE:
        if best == NONE or tree.nodes[alternate].test_mistakes < tree.nodes[best].test_mistakes:
            best = alternate
        alternate = tree.nodes[alternate].next_alternate
    variance = design_effect(tree) * (record.mistakes + tree.nodes[best].test_mistakes + 0.5)
    luck = 0.0 if tree.rules[0].hoeffding else sqrt(variance)
    if record.is_outdated:  # the alternate is simpler, so it replaces an outdated split unless it loses
        luck = -luck
    if tree.nodes[best].test_mistakes + luck < record.mistakes:
        return best
    alternate, record.first_alternate = record.first_alternate, NONE
    while alternate != NONE:
        rival, following = tree.nodes[alternate], tree.nodes[alternate].next_alternate
        deficit = rival.test_mistakes - record.mistakes
        rival.idle_tests = 0 if deficit < rival.best_deficit else rival.idle_tests + 1
        rival.best_deficit = min(deficit, rival.best_deficit)
        if rival.idle_tests < _PATIENCE:
            rival.next_alternate, record.first_alternate = record.first_alternate, alternate
        else:
            release(tree, wide(alternate))
        alternate = following
    start_round(tree, node)
    return NONE


@kernel
def reconsider(tree: Tree, first: int, end: int) -> None:
    """Of the nodes in this range that have had enough new rows, split leaves and recheck inner nodes."""
    rules = tree.rules[0]
    for node in range(first, end):
        record = tree.nodes[node]
        if not record.used or record.slot == NONE or record.unchecked < rules.n_min:
            continue
        is_inner, feature = record.feature != NONE, NONE
        if not is_inner and record.depth < rules.max_depth:
            feature = feature_to_split(tree, node)
        elif is_inner and (rules.nested_alternates or not in_alternate(tree, node)):
            feature = feature_for_alternate(tree, node)
        if feature != NONE:
            split(tree, node, feature, is_inner)
