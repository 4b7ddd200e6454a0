import math
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sketchwood.algorithms import SkiRental

rents = st.lists(st.sampled_from([0, None, 0.25, 1]) | st.floats(0, 2), max_size=40)
scales = st.sampled_from([1e-6, 1, 1e9])


@given(rents, scales)
def test_the_deterministic_rule_pays_at_most_twice_the_best(rents, scale):
    rents = np.array(rents, float) * scale
    model = SkiRental(price=3 * scale)
    actions = model.learn_many(rents)
    paid = np.nansum(rents[actions == "rent"]) + model.price * np.sum(actions == "buy")
    assert model.cost == pytest.approx(paid)
    assert model.best_cost == pytest.approx(min(np.nansum(rents), model.price))
    assert model.cost <= 2 * model.best_cost
    assert (actions != "rent").tolist() == (np.nancumsum(rents) >= model.price).tolist()


@given(rents, scales)
def test_the_randomized_rule_pays_at_most_1_582_times_the_best_on_average(rents, scale):
    keys, rents = 3000, np.array(rents, float) * scale
    model = SkiRental(price=3 * scale, randomized=True)
    model.learn_many(np.tile(rents, keys), np.arange(keys).repeat(len(rents)))
    # A key's cost is at most the price and its rent, which bounds the variance of the total.
    noise = 4 * math.sqrt(2 * model.price * model.best_cost * 1.582)
    assert model.cost <= math.e / (math.e - 1) * model.best_cost + noise


def test_randomizing_helps_when_demand_stops_just_as_the_deterministic_rule_buys():
    ratios = []
    for randomized in (False, True):
        model = SkiRental(price=100, randomized=randomized)
        model.learn_many(np.ones(500_000), np.arange(5000).repeat(100))
        ratios.append(model.ratio)
    assert ratios == [1.99, pytest.approx(1.572, abs=0.015)]


def test_a_key_decides_alike_whatever_other_keys_there_are():
    alone, crowded = (SkiRental(50, randomized=True) for _ in range(2))
    expected = alone.learn_many(np.ones(60), ["b"] * 60)
    assert crowded.learn_many(np.ones(120), ["a", "b"] * 60)[1::2].tolist() == expected.tolist()


@pytest.mark.parametrize("column", [list, np.array, pd.Series, pl.Series, pa.array])
def test_any_columns_equal_one_row_at_a_time_with_restarts(column):
    random = np.random.default_rng(0)
    rents, keys = random.random(100).tolist(), random.choice(list("abcdefg"), 100).tolist()
    whole, single, actions = SkiRental(5, randomized=True), SkiRental(5, randomized=True), []
    for rent, key in zip(rents, keys, strict=True):
        actions.append(single.learn_one(rent, key))
        single = pickle.loads(pickle.dumps(single))
    assert whole.learn_many(column(rents), column(keys)).tolist() == actions
    assert whole.to_bytes() == single.to_bytes()


@pytest.mark.parametrize(
    ("rents", "keys", "cause"),
    [
        ([1, -1], "bb", "not -1"),
        ([1, math.inf], "bb", "not inf"),
        ([1, 1], "bc", "max_keys=2"),
        ([1], "ab", "same length"),
        ([1], [math.nan], "NaN"),
        ([1], [b"bytes"], "not bytes"),
        ([1], [2**70], "64 bits"),
    ],
)
def test_rejected_input_changes_nothing(rents, keys, cause):
    model = SkiRental(5, max_keys=2)
    model.learn_one(1, "a")
    before = model.to_bytes()
    with pytest.raises((TypeError, ValueError), match=cause):
        model.learn_many(rents, list(keys))
    assert model.to_bytes() == before
