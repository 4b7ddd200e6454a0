import numpy as np
import pyarrow as pa
import pytest

from sketchwood.algorithms import CVFDT, VFDT, TreeEnsemble
from sketchwood.algorithms.trees.arrays import ROOT
from sketchwood.algorithms.trees.layout import window_places


def stream(size=12_000, seed=0):
    """The chance of True is 10% where `a` is low, and 30% where it is high."""
    random = np.random.default_rng(seed)
    a, noise = random.random((2, size))
    X = pa.table({"a": a, "noise": noise, "colour": random.choice(["red", "green", "blue"], size)})
    return X, random.random(size) < np.where(a > 0.5, 0.3, 0.1)


@pytest.mark.parametrize("make", [CVFDT, VFDT, lambda: CVFDT(leaves="majority")])
def test_weights_multiply_the_odds(make):
    X, y = stream(30_000)
    model = make()
    chances = model.run(X, y, np.where(y, 9, 1)).probabilities[-10_000:, model.classes.index(True)]
    is_high = X["a"].to_numpy()[-10_000:] > 0.5
    assert chances[~is_high].mean() == pytest.approx(0.9 / (0.9 + 0.9), abs=0.05)
    assert chances[is_high].mean() == pytest.approx(2.7 / (2.7 + 0.7), abs=0.05)


def test_equal_weights_are_as_good_as_none():
    X, y = stream()
    assert np.array_equal(CVFDT().run(X, y, np.full(len(y), 250.0))[0], CVFDT().run(X, y)[0])


def test_uneven_weights_do_not_make_noise_look_like_a_reason_to_split():
    X, _ = stream()
    random, model = np.random.default_rng(1), CVFDT()
    model.learn_many(X, random.random(len(X)) < 0.1, random.lognormal(0, 1.5, len(X)))
    assert model.n_nodes <= 5


def test_a_weighted_row_is_forgotten_as_often_as_it_was_counted_whatever_the_batches():
    X, y = stream()
    weights = np.where(np.arange(len(y)) < 700, 1, np.random.default_rng(2).lognormal(0, 1, len(y)))
    whole, pieces = CVFDT(window=2000), CVFDT(window=2000)
    whole.learn_many(X, y, weights)
    for start in range(0, len(y), 701):
        pieces.learn_many(X[start : start + 701], y[start : start + 701], weights[start : start + 701])
        pieces = CVFDT.from_bytes(pieces.to_bytes())
    assert pieces.to_bytes() == whole.to_bytes()
    tree = whole._tree
    places = window_places(tree)
    assert tree.totals[ROOT].tolist() == np.bincount(tree.labels[places], tree.repeats[places]).tolist()


@pytest.mark.parametrize("leaves", ["mixed", "majority"])
def test_importance_goes_to_the_features_that_decide_the_label(leaves):
    X, _ = stream()
    model = CVFDT(leaves=leaves)
    model.learn_many(X, (X["a"].to_numpy() > 0.3) & (X["colour"].to_numpy() != "red"))
    shares = model.feature_importances
    assert sum(shares.values()) == pytest.approx(1)
    assert min(shares["a"], shares["colour"]) > 0.25
    assert list(shares)[-1] == "noise"
    assert shares["noise"] < 0.02
    assert TreeEnsemble([model.snapshot()]).feature_importances == pytest.approx(shares)


def test_an_ensemble_weighs_importance_by_its_trees_rows():
    X, _ = stream()
    large, small = CVFDT(leaves="majority"), CVFDT(leaves="majority")
    large.learn_many(X[:9000], X["a"].to_numpy()[:9000] > 0.5)
    small.learn_many(X[9000:], X["colour"].to_numpy()[9000:] == "red")
    shares = TreeEnsemble([large.snapshot(), small.snapshot(), CVFDT().snapshot()]).feature_importances
    assert shares == pytest.approx({"a": 0.75, "colour": 0.25, "noise": 0}, abs=0.02)
    assert CVFDT().feature_importances == {}
