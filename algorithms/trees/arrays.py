"""A tree as flat arrays, and the way its kernels are compiled."""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar, cast

import numpy as np
from numba import njit
from numpy.typing import NDArray

F = TypeVar("F", bound=Callable[..., Any])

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
        ("threshold", "f4"),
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
        ("x", "f8", (8,)),
    ],
    align=True,
)


class Tree(NamedTuple):
    state: NDArray[Any]  # one STATE
    rules: NDArray[Any]  # one RULES

    # By node
    nodes: NDArray[Any]
    branches: NDArray[np.int16]  # (node, branch or text bin): the child, or NONE if the row stops here
    totals: NDArray[np.int64]  # (node, class)
    trust: NDArray[np.float32]  # (node, expert): shares of the prediction

    # By slot
    owners: NDArray[np.int32]
    counts: NDArray[np.int32]  # (slot, cell, class): the papers' n_ijk. Cell 0 counts every row
    leaf_weights: NDArray[np.float32]  # (slot, class, numeric feature or bias)
    dropped: NDArray[np.bool_]  # (slot, feature)

    # By feature
    first_cell: NDArray[np.uint32]  # with one more for the end
    edges: NDArray[np.float32]  # (numeric feature, NUMERIC_BINS): each bin's upper bound
    moments: NDArray[np.float64]  # (numeric feature, 3): recent mean, variance, and values seen
    table: NDArray[np.uint32]  # (text feature, TABLE_SIZE, 2): hash and bin
    names: NDArray[np.uint8]  # (text feature, bin, 1 + NAME_SIZE): length and UTF-8
    weights: NDArray[np.float32]  # (class, numeric feature or bias)
    text_weights: NDArray[np.float32]  # (cell, class and then the sum of squared gradients)

    # The window: row n is at n % len(labels). One place is always free, for the row in hand
    values: NDArray[np.float32]
    hashes: NDArray[np.uint32]
    bins: NDArray[np.uint8]
    labels: NDArray[np.uint8]
    mistakes: NDArray[np.int64]  # a ring of `state.mistakes` at the start of each BLOCK

    # Scratch
    stack: NDArray[np.int32]
    selected: NDArray[np.uint32]
    inputs: NDArray[np.float32]
    opinions: NDArray[np.float64]  # (expert, class)
    histogram: NDArray[np.int32]  # (MAX_BINS, class)
    search: NDArray[np.int32]  # (3, 2 * MAX_BINS)
    gains: NDArray[np.float64]  # by feature


def _compiler(**options: bool) -> Callable[[F], F]:
    # No kernel allocates, and counting references to a Tree's arrays would cost more than the work itself.
    return cast(Callable[[F], F], njit(_nrt=False, error_model="numpy", no_cfunc_wrapper=True, **options))


def kernel(function: F) -> F:
    """Called from Python."""
    return _compiler(cache=True, nogil=True)(function)


def helper(function: F) -> F:
    """Called from kernels only, and cached as part of them."""
    return _compiler(no_cpython_wrapper=True)(function)


def inlined(function: F) -> F:
    """A helper that runs for every row."""
    return _compiler(no_cpython_wrapper=True, forceinline=True)(function)
