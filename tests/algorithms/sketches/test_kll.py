import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sketchwood.algorithms import KllSketch
from sketchwood.algorithms.sketches.kll import Ranks


def test_no_values_give_no_quantile():
    assert KllSketch().update_many([None, np.nan]).quantile(0.5).value is None


@given(st.lists(st.floats(allow_nan=False), min_size=1), st.integers(0, 100))
def test_few_values_give_exact_inclusive_quantiles(values, percent):
    truth = sorted(values)[max(0, -(-percent * len(values) // 100) - 1)]
    assert KllSketch().update_many(values).quantile(percent / 100) == (truth, truth, truth)


@pytest.mark.parametrize("pieces", [1, 7, 400])
@pytest.mark.parametrize("order", [np.sort, np.asarray])
def test_default_quantiles_are_within_three_thousandths_of_rank(pieces, order):
    values = order(np.random.default_rng(pieces).lognormal(0, 2, 500_000))
    sketches, ordered = [KllSketch().update_many(p) for p in np.array_split(values, pieces)], np.sort(values)
    serialized = [sketch.serialized for sketch in sketches]
    fractions = np.arange(101) / 100
    truths = np.quantile(values, fractions, method="inverted_cdf")
    for ranks in (Ranks(serialized), Ranks([KllSketch.combine(serialized, sketches[0].size)])):
        found = np.array([ranks.quantile(fraction) for fraction in fractions])
        assert np.mean(np.abs(ordered.searchsorted(found[:, 0]) / len(values) - fractions) <= 0.003) >= 0.95
        assert np.mean((found[:, 1] <= truths) & (truths <= found[:, 2])) >= 0.95
        assert [ranks.quantile(0), ranks.quantile(1)] == [(ordered[0],) * 3, (ordered[-1],) * 3]
        assert ranks.count_between(-np.inf, np.inf) == (len(values),) * 3


def test_pooling_one_sketch_reads_as_the_library_does():
    from datasketches import kll_doubles_sketch

    ours = KllSketch().update_many(np.random.default_rng(0).integers(5000, size=100_000))
    theirs = kll_doubles_sketch.deserialize(ours.to_datasketches())
    for fraction in (0.125, 0.25, 0.5, 0.875):
        assert ours.quantile(fraction).value == theirs.get_quantile(fraction, inclusive=True)
    assert ours.count_up_to(77).value == round(theirs.get_rank(77, inclusive=True) * 100_000)
