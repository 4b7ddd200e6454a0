"""A tree as flat arrays."""
# ruff: noqa: RUF009 - `array` makes a dataclass field

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sketchwood.algorithms.core.bundle import Bundle, array
from sketchwood.algorithms.core.fences import FENCE

NONE = -1
ROOT = 0

# Each feature's values fall into bins. A node counts rows by cell (a bin of a feature) and class.
MISSING = 0  # the first bin of every feature
OTHER = 1  # the bin of text values that have none of their own
NUMERIC_BINS = 16
MAX_BINS = 256
BELOW, ABOVE = 1, 2  # with MISSING, the branches of a numeric test
TABLE_SIZE = 1024  # of the hash table from a text value to its bin
NAME_SIZE = 64  # the bytes of a text value that are kept to show it
BLOCK = 128  # rows between looks at the error rate

MAJORITY, BAYES, SHARED_LINEAR, LEAF_LINEAR = range(4)
EXPERTS = ("majority", "naive Bayes", "shared linear", "leaf linear")

NODE = np.dtype(
    [
        ("feature", "i4"),  # NONE at a leaf. Numeric features come before text ones
        ("threshold", "f8"),
        ("parent", "i4"),  # for the root of an alternate, the node that it may replace
        ("slot", "i4"),  # where its counts are. NONE if it is inactive
        ("since", "i8"),  # the first row in its totals. This does the job of the paper's node ID
        ("counted_since", "i8"),  # the first row in its slot
        ("first_alternate", "i4"),
        ("next_alternate", "i4"),
        ("depth", "i4"),
        ("unchecked", "i4"),  # rows since its split was last considered
        ("phase", "i4"),  # rows into the present round of growing and testing its alternates
        ("mistakes", "i4"),  # of its subtree, in the present test
        ("test_mistakes", "i4"),  # an alternate's, in its test against its parent
        ("best_deficit", "i4"),  # an alternate's best test so far: its mistakes less its rival's
        ("idle_tests", "i4"),  # since that one
        ("used", "?"),
        ("is_outdated", "?"),  # at its last recheck, its split had lost most of its worth
        ("is_alternate", "?"),  # the root of one
    ],
    align=True,
)

STATE = np.dtype(
    [
        ("seen", "i8"),  # the next row's number
        ("oldest", "i8"),  # the number of the window's first row
        ("mistakes", "i8"),  # made by the leaves' majorities
        ("pause_at", "i8"),  # the kernel hands back to Python when `seen` gets here
        ("node_count", "i8"),
        ("due_leaf", "i8"),  # one that may be ready to split, or NONE
        ("due_test", "i8"),  # a node whose alternates' test has ended, or NONE
        ("dropped_rows", "i8"),  # by which the window has just shrunk
        ("surprise", "f8"),  # the recent share of labels that the shared linear model took for noise
    ]
)

RULES = np.dtype(
    [
        ("confidence", "f8"),  # ln(1/δ)
        ("tau", "f8"),
        ("n_min", "i8"),
        ("max_depth", "i8"),
        ("replay", "i8"),
        ("max_alternates", "i8"),
        ("grow_rows", "i8"),
        ("test_rows", "i8"),
        ("hoeffding", "?"),
        ("multiway", "?"),
        ("mixed_leaves", "?"),
        ("forgets", "?"),
        ("adaptive", "?"),
        ("nested_alternates", "?"),
        ("drop_poor", "?"),
    ],
    align=True,
)


@dataclass(frozen=True, eq=False)
class Tree(Bundle):
    state: NDArray[Any] = array(STATE)  # just one
    rules: NDArray[Any] = array(RULES)  # just one

    # By node
    nodes: NDArray[Any] = array(NODE)
    branches: NDArray[Any] = array(np.int16, 2)  # by branch or text bin: the child, or NONE to stop here
    totals: NDArray[Any] = array(np.int64, 2)  # by class
    trust: NDArray[Any] = array(np.float32, 2)  # by expert: its share of the prediction

    # By slot
    owners: NDArray[Any] = array(np.int32)
    counts: NDArray[Any] = array(np.int32, 3)  # by cell and class: the papers' n_ijk. Cell 0 has every row
    leaf_weights: NDArray[Any] = array(np.float32, 3)  # by class and input
    dropped: NDArray[Any] = array(np.bool_, 2)  # by feature

    # By feature
    first_cell: NDArray[Any] = array(np.uint32)  # with one more for the end
    edges: NDArray[Any] = array(np.float64, 2)  # by bin: its upper bound
    moments: NDArray[Any] = array(np.float64, 2)  # recent mean, variance, 1 / deviation, and values seen
    fences: NDArray[Any] = array(FENCE)  # which keep wild values out of the moments
    table: NDArray[Any] = array(np.uint32, 3)  # TABLE_SIZE pairs of hash and bin
    names: NDArray[Any] = array(np.uint8, 3)  # by bin: a length, and UTF-8

    # The shared linear model
    weights: NDArray[Any] = array(np.float32, 2)  # by class and input: the numeric features, then 1
    text_weights: NDArray[Any] = array(np.float32, 2)  # by cell and class, then the squared gradients' sum

    # The window: row n is at n % len(labels). One place is always free, for the row in hand
    values: NDArray[Any] = array(np.float64, 2)
    hashes: NDArray[Any] = array(np.uint32, 2)
    bins: NDArray[Any] = array(np.uint8, 2)
    labels: NDArray[Any] = array(np.uint8)
    mistakes: NDArray[Any] = array(np.int64)  # a ring of `state.mistakes` at the start of each BLOCK

    # Scratch
    stack: NDArray[Any] = array(np.int32)
    selected: NDArray[Any] = array(np.uint32)
    entries: NDArray[Any] = array(np.uint32)  # where the row in hand is counted, within a slot
    inputs: NDArray[Any] = array(np.float32)
    opinions: NDArray[Any] = array(np.float64, 2)  # by expert and class
    noise: NDArray[Any] = array(np.float64)  # by class
    histogram: NDArray[Any] = array(np.int32, 2)
    search: NDArray[Any] = array(np.int32, 2)
    gains: NDArray[Any] = array(np.float64)  # by feature
