import datasketches
import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sketchwood.algorithms import HllSketch, ThetaSketch, TupleSketch

COLUMNS = st.one_of(
    st.lists(st.text(max_size=70)),
    st.lists(st.integers(-(2**63), 2**63 - 1)),
    st.lists(st.floats(allow_nan=False)),
)


def fed(sketch, values):
    for value in values:
        sketch.update(value)
    return sketch


@given(COLUMNS)
def test_hashes_are_the_librarys(values):
    theirs = fed(datasketches.update_theta_sketch(), values)
    assert ThetaSketch().update_many(values).hashes.tolist() == sorted(theirs)


@pytest.mark.parametrize("count", [8191, 8192, 8193, 200_000])
@pytest.mark.parametrize("pieces", [1, 3, 50])
def test_the_same_hashes_are_kept_however_the_values_are_split(count, pieces):
    theirs = fed(datasketches.update_theta_sketch(13), range(count))
    theirs.trim()
    serialized = [
        ThetaSketch().update_many(piece).serialized for piece in np.array_split(np.arange(count), pieces)
    ]
    ours = ThetaSketch.of([*serialized, serialized[0]], 8192)
    assert (ours.hashes.tolist(), ours.theta) == (sorted(theirs), theirs.theta64)
    assert ours.estimate().exact == (count <= 8192)


def test_set_operations_are_the_librarys():
    left, right = (ThetaSketch().update_many(np.arange(start, start + 50_000)) for start in (0, 30_000))
    a, b = (datasketches.compact_theta_sketch.deserialize(side.to_datasketches()) for side in (left, right))
    assert (left & right).hashes.tolist() == list(fed(datasketches.theta_intersection(), [a, b]).get_result())
    assert (left - right).hashes.tolist() == list(datasketches.theta_a_not_b().compute(a, b))
    assert (left | right).hashes.tolist() == list(fed(datasketches.theta_union(15), [a, b]).get_result())


def test_nan_and_empty_text_are_missing_and_large_integers_are_apart():
    assert ThetaSketch().update_many(np.array([np.nan, 0.0, -0.0])).estimate().value == 1
    assert ThetaSketch().update_many(pl.Series(["", None, "a"])).estimate().value == 1
    assert ThetaSketch().update_many(np.arange(1000, dtype=np.uint64) + 2**63).estimate().value == 1000


@pytest.mark.parametrize("values", [["1"], [1.0], "12"])
def test_values_that_would_hash_differently_are_refused(values):
    with pytest.raises(TypeError):
        ThetaSketch().update_many([1]).update_many(values)


@pytest.mark.parametrize("count", [1, 9, 10, 29, 70, 380, 700, 5000, 100_000])
def test_hll_is_the_same_as_if_the_library_had_seen_every_row(count):
    values = [f"u{value}" for value in np.random.default_rng(count).integers(count, size=2 * count)]
    theirs = fed(datasketches.hll_sketch(13, datasketches.HLL_4), values)
    ours, theirs = HllSketch().update_many(values).to_datasketches(), theirs.serialize_compact()
    if ours[0] == 3:  # the header of a set, whose coupons have no order
        ours, theirs = (
            data[:12] + np.sort(np.frombuffer(data[12:], "u4")).tobytes() for data in (ours, theirs)
        )
    assert ours == theirs


@pytest.mark.parametrize("family", [ThetaSketch, HllSketch])
def test_bounds_hold_and_are_as_narrow_as_asked(family):
    estimates = []
    for seed in range(200):
        halves = np.split(np.arange(10_000) + seed * 10**6, 2)
        estimates.append(
            family(0.1).update_many(halves[0]).merge(family(0.1).update_many(halves[1])).estimate()
        )
    assert np.mean([low <= 10_000 <= high for _, low, high in estimates]) >= 0.95
    assert max((high - low) / 2 / value for value, low, high in estimates) <= 0.1


@pytest.mark.parametrize("shape", ["even", "lognormal", "pareto", "a few giants"])
@pytest.mark.parametrize("share", [0.01, 0.5])
def test_bounds_on_a_joined_sum_hold_when_a_few_keys_outweigh_the_rest(shape, share):
    held, count = 0, 20_000
    for seed in range(60):
        rng, keys = np.random.default_rng(seed), np.arange(count) + seed * 10**6
        spent = {
            "even": rng.random(count),
            "lognormal": rng.lognormal(0, 2, count),
            "pareto": rng.pareto(1.1, count),
            "a few giants": np.where(np.arange(count) < 3, 1e5, 1),
        }[shape]
        chosen = int(count * share)
        sketch = TupleSketch(0.1).update_many(keys[::2], spent[::2]).update_many(keys[1::2], spent[1::2])
        _, low, high = sketch.sum(among=ThetaSketch(0.1).update_many(keys[:chosen]))
        held += low <= spent[:chosen].sum() <= high
    assert held >= 57


def test_a_join_takes_sums_from_one_side_only():
    spent = TupleSketch().update_many(["a", "b", None], [1, 2, 4], [8, None, 16])
    buyers = TupleSketch().update_many(["a", "c"], [100, 200])
    assert [spent.sum(among=buyers.keys()).value, spent.sum().value, spent.sum(1).value] == [1, 7, 24]
