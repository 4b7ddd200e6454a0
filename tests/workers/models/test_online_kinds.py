"""Every kind of model, and then those that are not trees, driven as the engine drives them."""

import json
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pytest

from sketchwood.algorithms import OnlineNewtonStep, SkiRental
from sketchwood.schemas.errors import SketchwoodError
from tests.support.engine import batch_of
from tests.support.online import blobs, kmeans_cost
from tests.support.online_kinds import (
    EVERY_KIND,
    SETTINGS,
    columns_of,
    from_partitions,
    global_model,
    kind_for,
    mixed_rows,
)

every_kind = pytest.mark.parametrize("name", EVERY_KIND)
keyed_kinds = pytest.mark.parametrize("name", ["ski_rental", "portfolio"])


def describe(settings, columns, partition_of_row=0, times=None):
    kind = kind_for(columns, settings)
    return kind.describe(global_model(kind, columns, partition_of_row, times))


def decisions(settings, columns, times=None):
    learner = kind_for(columns, f'{settings}\noutput = "out"').start()
    return learner.learn(batch_of(columns, np.arange(len(columns)) if times is None else times)).to_pydict()


@every_kind
@pytest.mark.parametrize("wild", [False, True])
def test_batching_and_restarts_change_neither_state_nor_decisions(name, wild):
    columns = mixed_rows(3000, wild)
    kind = kind_for(columns, f'{EVERY_KIND[name]}\noutput = "out"')
    batch, whole, pieces = batch_of(columns, np.arange(3000)), kind.start(), kind.start()
    expected, found = whole.learn(batch).to_pylist(), []
    for start, end in pairwise(sorted([0, 0, 1, 3000, *np.random.default_rng(0).integers(100, 3000, 15)])):
        found += pieces.learn(batch.take(np.arange(start, end))).to_pylist()
        pieces.snapshot()
        pieces = kind.restore(pieces.to_bytes())
    assert found[1:] == expected[1:]
    assert (pieces.to_bytes(), pieces.snapshot()) == (whole.to_bytes(), whole.snapshot())
    json.dumps([found, kind.describe(kind.combine({0: whole.snapshot()}))], allow_nan=False)


@every_kind
def test_a_partition_with_no_rows_changes_nothing(name):
    columns = mixed_rows(100)
    kind = kind_for(columns, EVERY_KIND[name])
    learner = kind.start()
    idle = learner.snapshot()
    learner.learn(batch_of(columns, np.arange(100)))
    assert kind.describe(kind.combine({0: idle}))["seen"] == 0
    assert kind.describe(kind.combine({0: idle, 1: learner.snapshot()}))["seen"] == 100


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ('kind = "kmeans"\nfeatures = ["a", "who"]', 'models.m.features: "who" is text'),
        ('kind = "kmeans"\nfeatures = ["a", "a"]', '"a" is there twice'),
        ('kind = "kmeans"\nfeatures = ["a"]\nlabel = "b"', "models.m.label: a kmeans model has no label"),
        ('kind = "kmeans"\nfeatures = ["a"]\nmax_centres = 9', 'Did you mean "max_centers"'),
        ('kind = "kmeans"\nfeatures = ["a"]\nk = 501', "at most 500"),
        ('kind = "kmeans"\nfeatures = ["a"]\nscale = { b = 2 }', 'models.m.scale: no feature "b"'),
        ('kind = "pca"\nfeatures = ["a"]\nk = 1\nscale = { a = 0 }', "models.m.scale.a: must be above 0"),
        ('kind = "pca"\nfeatures = ["a"]\nk = 1\nscales = { a = 2 }', 'Did you mean "scale"'),
        ('kind = "pca"\nfeatures = ["a"]', "give either delta"),
        ('kind = "pca"\nk = 1', "takes from 1 to 2,000"),
        ('kind = "ski_rental"\nfeatures = ["a"]', "missing key `price`"),
        ('kind = "ski_rental"\nfeatures = ["a", "b"]\nprice = 1', "takes exactly 1"),
        ('kind = "portfolio"\nfeatures = ["a", "b"]\nbeta = 2', 'beta goes with strategy = "newton"'),
        ('kind = "portfolio"\nfeatures = ["a", "b", "c"]\ngrid = 9000', "use samples instead"),
        ('kind = "linear"\nfeatures = ["a"]\nlabel = "up"\nloss = "hinge"', "models.m.loss"),
    ],
)
def test_wrong_settings_are_refused_before_any_row(settings, message):
    with pytest.raises(SketchwoodError, match=message):
        kind_for(mixed_rows(1), settings)


def test_the_global_linear_model_is_within_a_point_of_one_learner():
    columns = mixed_rows(40_000)
    kind, learned, held_out = kind_for(columns, SETTINGS["linear"]), columns[:30_000], columns[30_000:]
    one, eight = (
        kind.predict(global_model(kind, learned, np.arange(30_000) % count), held_out)["prediction"]
        for count in (1, 8)
    )
    accuracy = [np.mean(np.array(found) == np.array(held_out["up"])) for found in (one, eight)]
    assert accuracy[1] > accuracy[0] - 0.01 > 0.9


def test_global_centres_cost_at_most_a_tenth_more_than_one_learners():
    rows = blobs(20_000, count=30)
    one, eight = (from_partitions(rows, 'kind = "kmeans"\nk = 40', count) for count in (1, 8))
    assert kmeans_cost(rows, eight["centers"]) < 1.1 * kmeans_cost(rows, one["centers"])
    assert (len(eight["centers"]), sum(eight["sizes"])) == (40, 20_000)


def test_centres_are_shown_and_matched_in_the_fields_own_units():
    columns = columns_of(np.array([[0, 100], [1, 300]] * 50, float))
    kind = kind_for(columns, 'kind = "kmeans"\nfeatures = ["x0", "x1"]\nk = 2\nscale = { x1 = 1000 }')
    model = global_model(kind, columns, np.arange(100) // 80)
    described = kind.describe(model)
    assert np.allclose(described["centers"], [[0, 100], [1, 300]])
    assert described["partitions"]["1"]["global_centers"] == [0, 1]
    assert kind.predict(model, columns_of(np.array([[1, 100], [0, np.nan]]))).to_pydict() == {
        "prediction": [1, 0],
        "distance": pytest.approx([0.2, 0.1]),
    }


@pytest.mark.parametrize("sketch_size", [8, 128])
def test_global_components_are_near_the_exact_ones_and_their_bounds_hold(sketch_size):
    rows = np.random.default_rng(0).normal(size=(20_000, 20)) / np.arange(1, 21)
    found = from_partitions(rows, f'kind = "pca"\nk = 3\nsketch_size = {sketch_size}', 8)
    components, shares = np.array(found["components"]), np.linalg.svd(rows, compute_uv=False) ** 2
    assert np.sum((rows - rows @ components.T @ components) ** 2) < 1.01 * shares[3:].sum()
    for share, (low, high) in zip(shares[:3] / shares.sum(), found["explained_bounds"], strict=True):
        assert low - 1e-9 <= share <= high + 1e-9


def test_global_components_score_rows():
    columns = columns_of(np.array([[1.0, 0], [-2, 0]] * 10))
    kind = kind_for(columns, 'kind = "pca"\nfeatures = ["x0", "x1"]\nk = 1')
    scored = kind.predict(global_model(kind, columns, [0, 1] * 10), columns_of(np.array([[3.0, 4]])))
    assert scored.to_pylist() == [{"coordinates": [3], "anomaly": 4}]


@pytest.mark.parametrize("name", ["kmeans", "pca"])
def test_a_model_that_has_seen_no_rows_scores_none(name):
    kind = kind_for(mixed_rows(1), SETTINGS[name])
    with pytest.raises(SketchwoodError, match="has seen no rows yet"):
        kind.predict(kind.combine({0: kind.start().snapshot()}), mixed_rows(1))


def test_ski_rental_over_partitions_equals_the_library_on_all_rows():
    columns, alone = mixed_rows(2000), SkiRental(50, randomized=True)
    alone.learn_many(columns["a"], columns["who"])
    found = describe(SETTINGS["ski_rental"], columns, np.array(columns["home"]))
    assert (found["cost"], found["best_cost"]) == pytest.approx((alone.cost, alone.best_cost))
    assert (found["keying"]["ok"], found["keying"]["keys"], found["warnings"]) == (True, 12, [])


def test_each_keys_portfolio_equals_the_library_on_its_rows():
    columns = mixed_rows(6000)
    found = describe(SETTINGS["portfolio"] + '\nstrategy = "newton"', columns, np.array(columns["home"]))
    assert len(found["portfolios"]) == 12
    for portfolio in found["portfolios"]:
        alone, curve = OnlineNewtonStep(), portfolio["curve"]
        own = columns.filter(np.array(columns["who"]) == portfolio["key"]).select(["a", "b", "c"])
        log_wealth = alone.learn_trade_many(own).log_wealth
        assert (portfolio["wealth"], portfolio["best_wealth"]) == (alone.wealth, alone.best_wealth)
        assert curve["log_wealth"] == log_wealth[curve["every"] - 1 :: curve["every"]].tolist()


def test_a_price_move_across_a_gap_still_counts():
    prices = columns_of(np.array([[10, 50], [np.nan, 50], [20, 50]]))
    settings = 'kind = "portfolio"\nfeatures = ["x0", "x1"]'
    assert decisions(f"{settings}\nprices = true", prices)["wealth"] == pytest.approx([1, 1, 1.5])
    assert "set prices = true" in describe(settings, prices)["warnings"][0]


@keyed_kinds
def test_one_key_in_two_partitions_is_reported(name):
    columns = mixed_rows(500)
    homes = np.array(columns["home"])
    homes[-1] += 1
    found = describe(SETTINGS[name], columns, homes)
    assert (found["keying"]["ok"], found["keying"]["split_keys"]) == (False, 1)
    assert 'UNRELIABLE: 1 values of "who" arrive in more than one partition' in found["warnings"][0]


@keyed_kinds
def test_with_no_key_a_second_partition_is_reported(name):
    settings = SETTINGS[name].replace('key = "who"', "")
    assert describe(settings, mixed_rows(10))["warnings"] == []
    assert "Use one partition" in describe(settings, mixed_rows(10), np.arange(10) % 2)["warnings"][0]


def test_unkeyed_input_is_noticed_among_more_keys_than_are_compared():
    columns = pa.record_batch({"a": np.ones(60_000), "who": np.arange(60_000) // 2})
    found = describe(SETTINGS["ski_rental"], columns, np.arange(60_000) % 2)
    assert "at least 8,192 values" in found["warnings"][0]


@keyed_kinds
def test_time_running_backwards_is_reported_for_its_own_key_only(name):
    columns = mixed_rows(4).drop_columns("who").append_column("who", pa.array(["x", "y", "x", "x"]))
    times = [10, 5, 10, 9]
    assert decisions(SETTINGS[name], columns, times)["out_of_order"] == [False, False, False, True]
    assert "time ran backwards at 1 rows" in describe(SETTINGS[name], columns, 0, times)["warnings"][0]


@keyed_kinds
def test_rows_with_no_key_or_past_the_limit_are_left_undecided_and_counted(name):
    keys = pa.array(["x", None, "y" * 257, "y", "z", "x"])
    columns, settings = mixed_rows(6).drop_columns("who").append_column("who", keys), SETTINGS[name]
    settings += "\nmax_keys = 2"
    first_column = next(iter(decisions(settings, columns).values()))
    assert [value is not None for value in first_column] == [True, False, False, True, False, True]
    found = describe(settings, columns)
    assert (found["seen"], found["keying"]["without_key"], found["keying"]["over_limit"]) == (3, 2, 1)
    assert len(found["warnings"]) == 2


def test_a_negative_rent_counts_as_missing_and_is_reported():
    found = describe(SETTINGS["ski_rental"], pa.record_batch({"a": [2.0, -5], "who": ["x", "x"]}))
    assert (found["cost"], found["warnings"]) == (
        2,
        ["1 values outside 0 to 1e+100 were treated as missing."],
    )
