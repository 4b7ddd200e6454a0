"""Kernels for row weights. Counts are whole numbers, so a row is counted its weight, rounded at random."""

import numpy as np

from sketchwood.algorithms.core.kernels import helper, inlined, wide
from sketchwood.algorithms.core.randomness import uniform
from sketchwood.algorithms.core.weights import relative_weight
from sketchwood.algorithms.trees.arrays import COUNT_LIMIT, Tree

_MEMORY = 20_000  # rows over which the weights' means are taken
_LONGEST_STEP = 4.0  # times the experts' usual step


@inlined
def repeats_at(tree: Tree, place: int) -> int:
    return wide(tree.repeats[np.uint32(place)] if len(tree.repeats) else 1)


@inlined
def design_effect(tree: Tree) -> float:
    """Kish's factor: how many times the variance of a count exceeds that of as many unweighted rows."""
    return float(max(1.0, (1 + tree.state[0].square_excess) / (1 + tree.state[0].weight_excess)))


@helper
def weigh_row(tree: Tree, weight: float, place: int) -> float:
    """Set how often the new row is counted. Returns the factor on the experts' steps."""
    state = tree.state[0]
    past = min(state.seen, _MEMORY)
    weight, state.mean_log_weight = relative_weight(weight, state.mean_log_weight, past)
    state.weight_excess += (weight - 1 - state.weight_excess) / (past + 1)
    state.square_excess += (weight * weight - 1 - state.square_excess) / (past + 1)
    if len(tree.repeats):
        tree.repeats[place] = min(int(weight + uniform(0, state.seen)), COUNT_LIMIT // len(tree.repeats))
    elif weight != 1:  # the first uneven weight, so the window must get room for repeats
        state.pause_at = state.seen + 1
    return min(weight / design_effect(tree), _LONGEST_STEP)
