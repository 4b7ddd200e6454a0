"""The kernel that predicts rows and learns them."""

from collections.abc import Callable
from functools import cache
from math import sqrt

import numpy as np
from numba import types
from numpy.typing import NDArray

from sketchwood.algorithms.core.features import EXAMPLES_TYPE, Examples, Labels, hash_text
from sketchwood.algorithms.core.kernels import helper, inlined, kernel, wide
from sketchwood.algorithms.trees.arrays import BLOCK, MISSING, NAME_SIZE, NONE, OTHER, ROOT, TABLE_SIZE, Tree
from sketchwood.algorithms.trees.counting import (
    count,
    count_everywhere,
    descend,
    find_entries,
    push_alternates,
)
from sketchwood.algorithms.trees.leaves import majority, predict, train_experts
from sketchwood.algorithms.trees.weighing import design_effect, repeats_at, weigh_row

_DRIFT_CONFIDENCE = 9.0  # ln(1/δ) for one comparison of error rates
_MIN_BLOCKS = 2


@inlined
def text_key(rows: Examples, row: int, feature: int) -> np.uint32:
    start, end = rows.spans[row, feature, 0], rows.spans[row, feature, 1]
    return np.uint32(np.uint32(hash_text(rows.text, start, end)) | 1 if end > start else MISSING)


@inlined
def text_bin(table: NDArray[np.uint32], feature: int, key: np.uint32) -> int:
    probe = (key >> 1) % TABLE_SIZE
    while table[feature, probe, 0] != key and table[feature, probe, 0] != MISSING:
        probe = (probe + 1) % TABLE_SIZE
    return MISSING if key == MISSING else wide(table[feature, probe, 1])


@inlined
def place_row(tree: Tree, rows: Examples, row: int, place: int) -> None:
    """Copy a row's features into the window."""
    at = np.uint32(place)
    for feature in range(tree.values.shape[1]):
        tree.values[at, feature] = rows.numbers[row, feature]
    for feature in range(tree.hashes.shape[1]):
        tree.hashes[at, feature] = text_key(rows, row, feature)


@inlined
def find_bins(tree: Tree, place: int) -> None:
    at, numeric = np.uint32(place), tree.values.shape[1]
    for feature in range(numeric):
        value, index = tree.values[at, feature], 0
        for half in (8, 4, 2, 1):
            index += half * (value > tree.edges[feature, np.uint32(index + half - 1)])
        tree.bins[at, feature] = index + 1 if value == value else MISSING
    for feature in range(tree.hashes.shape[1]):
        tree.bins[at, numeric + feature] = text_bin(tree.table, feature, tree.hashes[at, feature])


@inlined
def keep_names(tree: Tree, rows: Examples, row: int, place: int) -> None:
    """The window holds only hashes, so a bin gets its name from the next row that falls into it."""
    for feature in range(tree.hashes.shape[1]):
        index = tree.bins[np.uint32(place), tree.values.shape[1] + feature]
        if index > OTHER and tree.names[feature, index, 0] == 0:
            start = rows.spans[row, feature, 0]
            length = tree.names[feature, index, 0] = min(rows.spans[row, feature, 1] - start, NAME_SIZE)
            for position in range(length):
                tree.names[feature, index, 1 + position] = rows.text[start + position]


@inlined
def count_and_test(tree: Tree, leaf: int, place: int) -> None:
    """Count the new row in the tree and its alternates, score those on test, and note what falls due."""
    state, rules = tree.state[0], tree.rules[0]
    top, height, repeats = ROOT, 0, repeats_at(tree, place)
    find_entries(tree, place)
    while True:
        wrong = majority(tree, leaf) != tree.labels[np.uint32(place)]
        if top == ROOT:
            state.mistakes += wrong
        elif tree.nodes[tree.nodes[top].parent].phase > rules.grow_rows:
            tree.nodes[top].test_mistakes += wrong * repeats
        record = tree.nodes[np.uint32(leaf)]
        can_split = record.feature == NONE and record.slot != NONE and record.depth < rules.max_depth
        if can_split and record.unchecked + 1 >= rules.n_min:
            state.due_leaf = leaf
        node = leaf
        while True:
            record = tree.nodes[np.uint32(node)]
            count(tree, node, state.seen, repeats)
            record.unchecked = min(record.unchecked + 1, rules.n_min)
            if record.first_alternate != NONE:
                height = push_alternates(tree, node, height)
                record.phase += repeats
                record.mistakes += repeats * (wrong and record.phase > rules.grow_rows)
                if record.phase >= rules.grow_rows + rules.test_rows * design_effect(tree):
                    state.due_test = node
            if node == top:
                break
            node = wide(record.parent)
        if height == 0:
            return
        height -= 1
        top = wide(tree.stack[height])
        leaf = descend(tree, top, place)


@helper
def first_row_to_keep(mistakes: NDArray[np.int64], oldest: int, seen: int) -> int:
    """Where the error rate rose, if it did, by the Bernstein bound that ADWIN uses."""
    first, last = (oldest + BLOCK - 1) // BLOCK, seen // BLOCK
    at_first, at_last = mistakes[first % len(mistakes)], mistakes[last % len(mistakes)]
    keep, clearest, blocks = oldest, 1.0, _MIN_BLOCKS
    while blocks + _MIN_BLOCKS <= last - first:
        at_cut = mistakes[(last - blocks) % len(mistakes)]
        newer, older = blocks * BLOCK, (last - first - blocks) * BLOCK
        rate, spread = (at_last - at_first) / (newer + older), _DRIFT_CONFIDENCE * (1 / newer + 1 / older)
        bound = sqrt(2 * rate * (1 - rate) * spread) + 2 * spread / 3
        clarity = ((at_last - at_cut) / newer - (at_cut - at_first) / older) / bound
        if clarity > clearest:
            keep, clearest = seen - newer, clarity
        blocks += (blocks + 1) // 2
    return keep


@inlined
def slide_window(tree: Tree) -> None:
    state, rules = tree.state[0], tree.rules[0]
    keep = max(state.oldest, state.seen - (len(tree.labels) - 1))
    if rules.adaptive and state.seen % BLOCK == 0:
        tree.mistakes[state.seen // BLOCK % len(tree.mistakes)] = state.mistakes
        state.dropped_rows = first_row_to_keep(tree.mistakes, keep, state.seen) - keep
        keep += state.dropped_rows
    for row in range(state.oldest, keep if rules.forgets else 0):
        count_everywhere(tree, row, wide(-1))
    state.oldest = keep


@inlined
def run_rows(
    tree: Tree, rows: Examples, labels: Labels, probabilities: NDArray[np.float64], start: int
) -> int:
    state = tree.state[0]
    for row in range(start, len(labels)):
        place = state.seen % len(tree.labels)
        place_row(tree, rows, row, place)
        find_bins(tree, place)
        leaf = descend(tree, wide(ROOT), place)
        predict(tree, leaf, place, probabilities, row)
        tree.stack[0] = leaf  # for `explain`
        if labels[row] < 0:
            continue
        tree.labels[place] = labels[row]
        keep_names(tree, rows, row, place)
        pace = 1.0
        if rows.weights[row] != 1 or state.mean_log_weight or len(tree.repeats):
            pace = weigh_row(tree, rows.weights[row], place)
        if tree.rules[0].mixed_leaves:
            train_experts(tree, leaf, place, probabilities[row, labels[row]], pace)
        count_and_test(tree, leaf, place)
        state.seen += 1
        slide_window(tree)
        if (
            state.due_leaf != NONE
            or state.due_test != NONE
            or state.dropped_rows
            or state.seen == state.pause_at
        ):
            return row + 1
    return 0


@kernel
def step(tree: Tree, rows: Examples, labels: Labels, probabilities: NDArray[np.float64], start: int) -> int:
    """Predict and learn the rows from `start` on. Returns 0, or the next row if work has fallen due first."""
    if tree.totals.shape[1] == 2:  # the optimizer makes a copy with the loops over classes unrolled
        return run_rows(tree, rows, labels, probabilities, start)
    return run_rows(tree, rows, labels, probabilities, start)


@cache
def compiled_step() -> Callable[..., int]:
    """`step` without Numba's dispatch on argument types, which costs more than learning a row."""
    signature = (Tree._numba_type_, EXAMPLES_TYPE, types.int32[::1], types.float64[:, ::1], types.int64)
    return step.compile(signature)  # type: ignore[attr-defined, no-any-return]


def text_keys(rows: Examples) -> NDArray[np.uint32]:
    keys = np.empty(rows.spans.shape[:2], np.uint32)
    if keys.size:
        _hash_all(rows, keys)
    return keys


@kernel
def _hash_all(rows: Examples, keys: NDArray[np.uint32]) -> None:
    for row in range(keys.shape[0]):
        for feature in range(keys.shape[1]):
            keys[row, feature] = text_key(rows, row, feature)


@kernel
def find_all_bins(tree: Tree) -> None:
    for row in range(tree.state[0].oldest, tree.state[0].seen):
        find_bins(tree, row % len(tree.labels))
