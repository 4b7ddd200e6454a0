"""A tree as flat arrays."""
# ruff: noqa: RUF009 - `array` makes a dataclass field

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sketchwood.algorithms.core.bundle import Bundle, array
from sketchwood.algorithms.core.fences import FENCE

Array = NDArray[Any]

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
COUNT_LIMIT = 2**30
BLOCK = 128  # rows between checks of the error rate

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
        ("idle_tests", "i4"),  # tests since `best_deficit` last improved
        ("used", "?"),
        ("is_outdated", "?"),  # at its last recheck, its split had lost most of its gain
        ("is_alternate", "?"),  # it is the root of an alternate subtree
    ],
    align=True,
)

# Recent means, which stay 0 while every weight is 1: of a weight's logarithm, and of by how much a relative
# weight and its square exceed 1.
WEIGHING = ("mean_log_weight", "weight_excess", "square_excess")

STATE = np.dtype(
    [
        ("seen", "i8"),  # the next row's number
        ("oldest", "i8"),  # the number of the window's first row
        ("mistakes", "i8"),  # so far, of predicting each leaf's majority class
        ("pause_at", "i8"),  # the kernel hands back to Python when `seen` gets here
        ("node_count", "i8"),
        ("due_leaf", "i8"),  # a leaf that may be ready to split, or NONE
        ("due_test", "i8"),  # a node whose alternates' test has ended, or NONE
        ("dropped_rows", "i8"),  # by which the window has just shrunk
        ("surprise", "f8"),  # the recent share of labels that the shared linear model took for noise
        *((name, "f8") for name in WEIGHING),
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
    state: Array = array(STATE, 1)
    rules: Array = array(RULES, 1)

    nodes: Array = array(NODE, "nodes")
    branches: Array = array(np.int16, "nodes", "branches")  # the child, or NONE to stop here
    totals: Array = array(np.int64, "nodes", "classes")
    trust: Array = array(np.float32, "nodes", len(EXPERTS))  # each expert's weight in the prediction

    # An active node owns a slot, which holds its statistics.
    owners: Array = array(np.int32, "slots")
    counts: Array = array(np.int32, "slots", "cells", "classes")  # the papers' n_ijk. Cell 0 counts every row
    leaf_weights: Array = array(np.float32, "slots", "classes", "inputs")
    dropped: Array = array(np.bool_, "slots", "features")

    first_cell: Array = array(np.uint32, "features + 1")
    edges: Array = array(np.float64, "numeric", NUMERIC_BINS)  # each bin's upper bound
    moments: Array = array(np.float64, 4, "numeric")  # recent mean, variance, 1 / deviation, and values seen
    fences: Array = array(FENCE, "numeric")  # keep outliers out of the moments
    table: Array = array(np.uint32, "text", TABLE_SIZE, 2)  # pairs of hash and bin
    names: Array = array(np.uint8, "text", "text bins", 1 + NAME_SIZE)  # a length, then UTF-8

    # The shared linear model. Its inputs are the numeric features, then a constant 1.
    weights: Array = array(np.float32, "classes", "inputs")
    text_weights: Array = array(np.float32, "text cells", "classes + 1")  # the last is AdaGrad's sum

    # The window is a ring: row n is at n % places. One place is always free, for the current row.
    values: Array = array(np.float64, "places", "numeric")
    hashes: Array = array(np.uint32, "places", "text")
    bins: Array = array(np.uint8, "places", "features")
    labels: Array = array(np.uint8, "places")
    repeats: Array = array(np.uint16, "weighted places")  # how often a row is counted. Empty: all once
    mistakes: Array = array(np.int64, "blocks")  # a ring of `state.mistakes` at the start of each BLOCK

    # Scratch
    stack: Array = array(np.int32, "nodes")
    selected: Array = array(np.uint32, "places")
    entries: Array = array(np.uint32, "features + 1")  # where the current row is counted, within a slot
    inputs: Array = array(np.float32, "inputs")
    opinions: Array = array(np.float64, len(EXPERTS), "classes")  # each expert's probabilities
    noise: Array = array(np.float64, "classes")
    histogram: Array = array(np.int32, MAX_BINS // 4, "classes")
    search: Array = array(np.int32, 3, 2 * MAX_BINS)
    gains: Array = array(np.float64, "features")
