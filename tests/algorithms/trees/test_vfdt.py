from math import ceil, log

import numpy as np
import pytest

from benchmarks import streams
from sketchwood.algorithms import VFDT, WindowedVFDT
from sketchwood.algorithms.trees.arrays import NONE


def rows_until_the_first_split(model, X, y):
    for end in range(50, len(y), 50):
        model.learn_many(X[end - 50 : end], y[end - 50 : end])
        if model.n_nodes > 1:
            return end
    return None


def test_a_clear_winner_splits_at_n_min_and_a_tie_when_the_bound_falls_under_tau():
    a, b = np.random.default_rng(0).integers(0, 2, (2, 6000))
    assert rows_until_the_first_split(VFDT.paper(n_min=300), np.c_[a, b], a) == 300
    tie_broken = 300 * ceil(log(1e7) / (2 * 0.05**2) / 300)
    assert rows_until_the_first_split(VFDT.paper(n_min=300), np.c_[a, a], a) == tie_broken
    assert rows_until_the_first_split(VFDT.paper(), np.c_[a, b], np.zeros(6000)) is None


@pytest.mark.parametrize("drop_poor", [True, False])
def test_a_poor_feature_is_dropped_while_two_good_ones_tie(drop_poor):
    a, b = np.random.default_rng(0).integers(0, 2, (2, 1000))
    model = VFDT(drop_poor=drop_poor)
    model.learn_many(np.c_[a, a, b], a)
    assert model._tree.dropped[0].tolist() == [False, False, drop_poor]


def test_at_the_memory_limit_leaves_are_deactivated_and_reactivated():
    X, y = streams.hyperplane(120_000, 150, drift=0)
    model, inactive, came_back = VFDT(max_bytes=400_000, tau=0.2, leaves="majority"), set(), set()
    for start in range(0, 120_000, 4096):
        model.learn_many(X[start : start + 4096], y[start : start + 4096])
        nodes = model._tree.nodes
        active = set(np.flatnonzero(nodes["used"] & (nodes["slot"] != NONE)))
        came_back |= inactive & active
        inactive = set(np.flatnonzero(nodes["used"] & (nodes["feature"] == NONE))) - active
    assert inactive
    assert came_back
    assert model.nbytes <= 400_000


def test_the_windowed_tree_is_a_vfdt_of_the_last_rows():
    X, y = streams.sea(25_000)
    windowed, retrained = WindowedVFDT(window=15_000, every=5000, like=VFDT(tau=0.1)), VFDT(tau=0.1)
    windowed.learn_many(X, y)
    retrained.learn_many(X[-15_000:], y[-15_000:])
    assert windowed.tree.n_nodes > 3
    assert windowed.tree.rules() == retrained.rules()
