from collections import Counter

import datasketches
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sketchwood.algorithms import CountMinSketch, FrequentItemsSketch

ITEMS = st.sampled_from([*"abcdefghij", "é", "x" * 254, "y" * 255, "z" * 1000])
WEIGHTS = st.sampled_from([0, 1, 2, 254, 255, 0.25, 1e9])


@given(st.lists(st.lists(st.tuples(ITEMS, WEIGHTS), min_size=1, max_size=30), max_size=6))
def test_every_bound_holds_through_any_merges(pieces):
    sketch, truth = FrequentItemsSketch(error=0.25), Counter()
    for piece in pieces:
        sketch.merge(FrequentItemsSketch(error=0.25).update_many(*map(list, zip(*piece, strict=True))))
        for item, weight in piece:
            truth[item] += weight
    assert sketch.counters().total == truth.total()
    for item in [*truth, "never seen"]:
        _, low, high = sketch.estimate(item)
        assert low <= truth[item] <= high <= low + truth.total() / 4 + 1e-9


def test_more_singletons_than_it_holds_keep_their_total_through_a_restart_and_an_export():
    sketch = FrequentItemsSketch().update_many([str(item) for item in range(1001)])
    restored = FrequentItemsSketch.from_bytes(sketch.to_bytes()).merge(sketch)
    theirs = datasketches.frequent_strings_sketch.deserialize(restored.to_datasketches())
    assert restored.counters().total == theirs.total_weight == 2002
    for item in map(str, range(1001)):
        assert restored.estimate(item).low <= 2 <= restored.estimate(item).high
        assert theirs.get_lower_bound(item) <= 2 <= theirs.get_upper_bound(item)


def test_items_that_were_never_dropped_are_exact():
    items = np.random.default_rng(0).zipf(1.2, 300_000) % 100_000
    top = FrequentItemsSketch().update_many(items).top(10)
    assert top == [(item, (count,) * 3) for item, count in Counter(items.tolist()).most_common(10)]


@pytest.mark.parametrize("weights", [[-1], [np.inf], [1, 2]])
def test_bad_weights_are_refused_and_change_nothing(weights):
    sketch = FrequentItemsSketch()
    with pytest.raises(ValueError, match=r"weights|length"):
        sketch.update_many(["a"], weights)
    assert sketch.to_bytes() == FrequentItemsSketch().to_bytes()


@pytest.mark.parametrize("kept", [0.02, 0.5])
def test_count_min_bounds_hold_with_sums_of_either_sign_and_follow_what_is_left(kept):
    rng = np.random.default_rng(0)
    items, weights = rng.zipf(1.1, 100_000) % 50_000, rng.integers(-5, 10, 100_000)
    undone = rng.random(len(items)) > kept
    sketch = CountMinSketch().update_many(items, weights)
    sketch.merge(CountMinSketch().update_many(items[undone], -weights[undone]))
    truth = np.bincount(items[~undone], weights[~undone])
    _, lows, highs = np.array([sketch.estimate(item) for item in range(500)]).T
    assert np.mean((lows <= truth[:500]) & (truth[:500] <= highs)) >= 0.95
    assert np.median(highs - lows) / 2 <= 0.002 * np.abs(truth).sum() < 0.002 * np.abs(weights).sum() * kept
