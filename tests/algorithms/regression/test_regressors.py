"""What every regressor promises."""

import pickle
from functools import partial
from itertools import pairwise

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from sketchwood.algorithms import CVFDTRegressor, ForestRegressor, OnlineLinearRegressor, RegressorEnsemble
from sketchwood.algorithms.core.errors import FormatError
from sketchwood.algorithms.regression.arrays import SAID, STEADY
from tests.support.classifier_contract import awkward_stream
from tests.support.wild import spoiled

MAKERS = {
    "linear": OnlineLinearRegressor,
    "tree": CVFDTRegressor,
    "forest": partial(ForestRegressor, trees=3),
}
NOISE = np.sqrt(2 / np.pi)  # the least MAE where the noise is a standard normal


@pytest.fixture(params=MAKERS)
def make(request):
    return MAKERS[request.param]


def awkward(size=1500):
    X, labels = awkward_stream(size)
    values = {"yes": 10.0, "no": -3.0, "maybe": 40.0, None: np.nan}
    y = np.array([values[label] for label in labels.to_pylist()]) + np.random.default_rng(0).normal(size=size)
    y[700] = 1e18
    return X, y


def slope(size, seed=0):
    random = np.random.default_rng(seed)
    X = 100 * random.random((size, 3))
    return X, X @ [0.3, -0.2, 0.1] + random.normal(size=size)


def mae(predictions, y, last=2000):
    return np.abs(predictions - y)[-last:].mean()


def covered(forecast, y):
    return (forecast.low <= y) & (y <= forecast.high)


def late(model, X, y, delay, with_notes=True, size=100):
    """Each row's forecast, when a batch is learned `delay` rows after it was predicted."""
    forecasts = []
    for start in range(0, len(y), size):
        forecasts.append(model.run(X[start : start + size]))
        if (due := start - delay) >= 0:
            notes = forecasts[due // size].notes if with_notes else None
            model.learn_many(X[due : due + size], y[due : due + size], notes=notes)
    return type(forecasts[0])(*map(np.concatenate, zip(*forecasts, strict=True)))


def test_a_new_model_predicts_nothing(make):
    model = make()
    assert (model.predict_one({"a": 1}), model.predict_interval_one({})) == (None, (None, None))
    assert np.isnan(model.predict_many(np.ones((2, 3)))).all()
    assert type(model).from_bytes(model.to_bytes()).to_bytes() == model.to_bytes()
    assert RegressorEnsemble([model.snapshot()]).explain({"a": 1})["prediction"] is None


@pytest.mark.parametrize(("factor", "offset"), [(1, 0), (1e-9, 0), (1e30, 0), (1, 1.7e9)])
def test_it_comes_near_the_noise_in_any_units(make, factor, offset):
    X, y = slope(5000)
    y = factor * y + offset
    assert mae(make().test_then_train(X, y), y) < 1.07 * NOISE * factor


def test_trees_find_an_interaction_of_text_and_a_number_and_say_so():
    random = np.random.default_rng(0)
    X = pd.DataFrame(
        {"km": random.random(8000), "by": random.choice(["van", "bike"], 8000), "idle": random.random(8000)}
    )
    y = 20 + 30 * ((X.km > 0.5) & (X.by == "bike")).to_numpy() + random.normal(size=8000)
    assert mae(OnlineLinearRegressor().test_then_train(X, y), y) > 5
    for model in (CVFDTRegressor(), ForestRegressor()):
        assert mae(model.test_then_train(X, y), y) < 2
        reason = model.explain({"km": 0.9, "by": "bike", "idle": 0.5})
        assert reason["leaf"]["mean"] == pytest.approx(50, abs=1)
        assert "by = 'bike'" in reason["path"] or "by != 'van'" in reason["path"]
        assert model.feature_importances["idle"] < 0.05
        assert " then about " in model.rules(max_leaves=3)


def test_it_follows_a_change_of_concept(make):
    X, y = slope(14_000)
    y[8000:] = 50 - y[8000:]
    assert mae(make().test_then_train(X, y), y) < 1.5 * NOISE


@pytest.mark.parametrize("kind", ["linear", "tree"])
def test_wild_values_do_no_lasting_harm(kind):
    X, y = slope(7000)
    for (case, rows), (_, targets) in zip(spoiled(X, late=2000), spoiled(y[:, None], late=2000), strict=True):
        assert mae(MAKERS[kind]().test_then_train(rows, y), y) < 1.25 * NOISE, f"features: {case}"
        forecast = MAKERS[kind]().run(X, targets[:, 0])
        assert mae(forecast.prediction, y) < 1.15 * NOISE, f"targets: {case}"
        assert (forecast.high - forecast.low)[-2000:].mean() < 4, f"targets: {case}"


@pytest.mark.parametrize(("factor", "offset"), [(1e6, 0), (1e-6, 0), (1, 1e9)])
def test_a_lasting_change_in_the_scale_of_the_target_is_followed(make, factor, offset):
    X, y = slope(9000)
    y[2000:] = factor * y[2000:] + offset
    assert mae(make().test_then_train(X, y), y) < 1.15 * NOISE * factor


@pytest.mark.parametrize("coverage", [0.5, 0.9, 0.99])
def test_intervals_hold_their_share_in_each_stretch_as_skewed_noise_grows_and_shrinks(make, coverage):
    X, y = slope(12_000)
    y += np.random.default_rng(1).exponential(np.repeat([1, 20, 0.1, 5], 3000))
    shares = covered(make(coverage=coverage).run(X, y), y).reshape(4, -1).mean(axis=1)
    assert shares == pytest.approx(coverage, abs=0.01 if coverage > 0.9 else 0.02)


def test_intervals_are_wider_for_rows_that_are_harder_and_never_negative_for_counts(make):
    random = np.random.default_rng(0)
    X = random.normal(size=(8000, 1))
    y = random.poisson(np.exp(1 + X[:, 0]))
    forecast = make().run(X, y)
    widths = forecast.high - forecast.low
    assert np.nanmean(widths[X[:, 0] > 1]) > 3 * np.nanmean(widths[X[:, 0] < -1])
    assert np.nanmin(forecast.low) == 0


@pytest.mark.parametrize("with_notes", [True, False])
def test_intervals_allow_for_late_targets(make, with_notes):
    X, y = slope(20_000)
    y += 6 * np.sin(np.arange(len(y)) / 130)  # easy to follow while targets are prompt
    forecast, blind = late(make(), X, y, 300, with_notes), make()
    assert covered(forecast, y)[2000:].mean() == pytest.approx(0.9, abs=0.03)
    blind.learn_many(X[:-400], y[:-400])
    assert covered(blind.run(X[-100:]), y[-100:]).mean() < 0.5
    assert mae(forecast.prediction, y, 10_000) < 6  # following the latest level would give 7.6


def test_batch_sizes_restarts_and_kinds_of_table_change_nothing(make):
    X, y = awkward()
    weights = np.random.default_rng(1).integers(0, 4, len(y))
    whole, pieces, found = make(), make(), []
    expected = whole.run(X, y, weights).notes
    cuts = sorted([0, 1, len(y), *np.random.default_rng(0).integers(0, len(y), 6)])
    for (start, end), convert in zip(pairwise(cuts), [pa.Table.to_pandas, pl.from_arrow] * 4, strict=True):
        found.append(pieces.run(convert(X[start:end]), y[start:end], weights[start:end]).notes)
        pieces = pickle.loads(pickle.dumps(pieces))
    assert np.array_equal(np.concatenate(found), expected, equal_nan=True)
    assert pieces.to_bytes() == whole.to_bytes()


def test_one_row_at_a_time_equals_a_batch(make):
    X, y = awkward()
    batched, single, found = make(), make(), []
    expected = batched.run(X, y)
    for row, target in zip(X.to_pylist(), y, strict=True):
        found.append([single.predict_one(row), *single.predict_interval_one(row)])
        single.learn_one(row, target)
    said = np.column_stack([expected.prediction, expected.low, expected.high])
    assert np.array_equal(np.array(found, float), said, equal_nan=True)
    assert single.to_bytes() == batched.to_bytes()


def test_predicting_and_refused_input_change_nothing(make):
    model, (X, y) = make(), awkward()
    model.learn_many(X, y)
    before, row = model.to_bytes(), {"a": 1e308, "b": -1e308, "colour": "new", "other": 1}
    low, high = model.predict_interval_one(row)
    assert -1e4 < low <= model.predict_one(row) <= high < 1e4
    model.learn_one(row, None)
    model.learn_many([row], [None])
    for learn, cause in [
        (lambda: model.learn_one(row, "12"), "a target is a number, not a str"),
        (lambda: model.learn_one(row, np.inf), "the target is infinite"),
        (lambda: model.learn_many([row] * 2, [1, -np.inf]), "infinite in row 1"),
        (lambda: model.learn_many([row], ["12"]), "targets must be numbers"),
        (lambda: model.learn_many([row], [1, 2]), "1 rows and 2 targets"),
        (lambda: model.learn_many([row], [1], notes=np.ones((1, 3))), "`notes` must be"),
        (lambda: model.run([row], [1], origins=[1]), "each row needs an origin"),
        (lambda: model.set_params(coverage=1), "coverage must be"),
    ]:
        with pytest.raises((TypeError, ValueError), match=cause):
            learn()
    assert model.to_bytes() == before
    with pytest.raises(FormatError):
        type(model).from_bytes(before[:-10])


def test_heavier_rows_pull_the_prediction_their_way(make):
    y = np.random.default_rng(0).integers(0, 2, 6000)
    predictions = make().test_then_train(np.ones((6000, 1)), y, 1e-6 * (1 + 2 * y))
    assert 0.68 < predictions[-2000:].mean() < 0.9


def test_memory_is_bounded_when_every_value_is_new():
    model, random, sizes = CVFDTRegressor(window=5000, max_bytes=1_000_000), np.random.default_rng(2), []
    for start in range(0, 450_000, 150_000):
        ids = pa.array(np.arange(start, start + 150_000))
        model.learn_many(pa.table({"id": ids.cast(pa.string()), "n": ids}), random.random(150_000))
        sizes.append(len(model.to_bytes()))
    assert sizes[-1] < 1.05 * sizes[1]


def test_a_snapshot_predicts_as_the_steady_blend_of_its_model(make):
    model, (X, y) = make(), slope(3000)
    model.learn_many(X, np.abs(y))
    ensemble = pickle.loads(pickle.dumps(RegressorEnsemble([model.snapshot()])))
    gaps = ensemble.predict_many(X) - model.run(X).notes[:, STEADY * SAID]
    assert np.median(np.abs(gaps)) < 1e-9  # it leaves out the nodes that have had few rows
    with pytest.raises(TypeError, match="does not learn"):
        ensemble.learn_many(X, y)


@pytest.mark.parametrize("dealt", ["in turn", "by shop", "by x"])
def test_a_global_model_is_as_good_however_rows_were_dealt(make, dealt):
    random = np.random.default_rng(0)
    shop, x = random.integers(0, 12, 14_000), random.random(14_000)
    X = pd.DataFrame({"shop": shop.astype(str), "x": x})
    y = 100 + 10 * random.normal(size=12)[shop] + 20 * x + random.normal(size=14_000)
    parts = {"in turn": np.arange(14_000) % 4, "by shop": shop % 4, "by x": (4 * x).astype(int)}[dealt][
        :12_000
    ]
    snapshots = [
        make().fit(X[:12_000][parts == part], y[:12_000][parts == part]).snapshot() for part in range(4)
    ]
    forecast = RegressorEnsemble(snapshots).run(X[12_000:])
    assert mae(forecast.prediction, y[12_000:]) < 1.2 * NOISE
    assert 0.85 < covered(forecast, y[12_000:]).mean() < 0.96


@pytest.mark.parametrize(("size", "wild"), [(1, 1), (12, 1), (200, 200)])
def test_a_partition_that_goes_quiet_after_wild_first_targets_does_no_harm(make, size, wild):
    X, y = slope(3000)
    quiet = make().fit(X[:size], np.where(np.arange(size) < wild, 2**31 - 1, y[:size]))
    ensemble = RegressorEnsemble([quiet.snapshot(), make().fit(X, y).snapshot()])
    assert mae(ensemble.predict_many(X), y) < 1.1 * NOISE
