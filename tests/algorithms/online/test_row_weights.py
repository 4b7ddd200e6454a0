import numpy as np
import pytest

from sketchwood.algorithms import OnlineLinearClassifier
from tests.support.classifier_contract import awkward_stream


def coin(size=20_000):
    random = np.random.default_rng(0)
    return random.random((size, 2)), random.random(size) < 0.2


@pytest.mark.parametrize("unit", [1e-9, 1, 1e9])
def test_weights_of_any_unit_move_the_odds_by_their_ratio(unit):
    X, y = coin()
    model = OnlineLinearClassifier()
    probabilities = model.run(X, y, unit * np.where(y, 4, 1)).probabilities
    assert probabilities[-5000:, model.classes.index(True)].mean() == pytest.approx(0.5, abs=0.02)


def test_a_wild_weight_does_no_lasting_harm():
    X, weights = coin()[0], np.ones(20_000)
    weights[[0, 5000]] = 1e18
    y = X[:, 0] > 0.5
    assert np.mean(OnlineLinearClassifier().test_then_train(X, y, weights)[-2000:] == y[-2000:]) > 0.97


def test_a_row_of_weight_0_is_as_if_absent_and_a_missing_weight_is_1():
    X, y = awkward_stream()
    kept = np.arange(len(y)) % 3 == 2
    weighted, filtered = OnlineLinearClassifier(), OnlineLinearClassifier()
    weighted.learn_many(X, y, np.where(kept, np.nan, 0))
    filtered.learn_many(X.filter(kept), y.filter(kept))
    assert weighted.to_bytes() == filtered.to_bytes()


def test_weighted_rows_one_at_a_time_and_through_a_restart_equal_a_batch():
    X, y = awkward_stream()
    weights = np.random.default_rng(0).integers(0, 4, len(y))
    batched, single = OnlineLinearClassifier(), OnlineLinearClassifier()
    batched.learn_many(X[:1000], y[:1000], weights[:1000])
    batched = OnlineLinearClassifier.from_bytes(batched.to_bytes())
    batched.learn_many(X[1000:], y[1000:], weights[1000:])
    for row in zip(X.to_pylist(), y.to_pylist(), weights, strict=True):
        single.learn_one(*row)
    assert single.to_bytes() == batched.to_bytes()


@pytest.mark.parametrize("weight", [-1, np.inf, "heavy"])
def test_a_bad_weight_is_refused_and_changes_nothing(weight):
    model = OnlineLinearClassifier()
    with pytest.raises(ValueError, match="a weight is"):
        model.learn_one({"a": 1}, "yes", weight)
    with pytest.raises((TypeError, ValueError), match="weight"):
        model.learn_many([{"a": 1}], ["yes"], [weight])
    assert model.to_bytes() == OnlineLinearClassifier().to_bytes()


def test_a_row_with_a_bad_weight_is_skipped_when_not_strict():
    outcome = OnlineLinearClassifier().run(np.ones((3, 1)), ["a", "b", "c"], [-1, np.inf, 2], strict=False)
    assert outcome.labels.tolist() == [-1, -1, 0]
