import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyarrow as pa
import pytest

from benchmarks import streams
from benchmarks.trees_ensemble import accuracies, dealings
from sketchwood.algorithms import CVFDT, VFDT, TreeEnsemble
from tests.support.classifier_contract import awkward_stream


def grown_apart(X, y, partition_of):
    trees = {partition: CVFDT() for partition in np.unique(partition_of)}
    for partition, tree in trees.items():
        tree.learn_many(X.filter(partition_of == partition), y[partition_of == partition])
    return TreeEnsemble([tree.snapshot() for tree in trees.values()])


@pytest.mark.parametrize("make", [CVFDT, VFDT])
def test_a_snapshot_predicts_as_its_tree_and_is_much_smaller(make):
    X, y = awkward_stream(30_000)
    tree = make()
    tree.learn_many(X, y)
    alone = pickle.loads(pickle.dumps(TreeEnsemble([CVFDT().snapshot(), tree.snapshot()])))
    assert np.array_equal(alone.predict_proba_many(X), tree.predict_proba_many(X))
    assert alone.trees[1].rules() == tree.rules()
    assert len(tree.snapshot()) < len(tree.to_bytes()) / 3


def test_it_is_within_a_point_of_one_tree_however_the_rows_are_dealt():
    X, y = streams.agrawal(400_000, seed=3)
    one, _ = accuracies(X, y, np.zeros(len(y), int))
    for _, partition_of in dealings(X, 4):
        assert accuracies(X, y, partition_of)[0] > one - 1


def test_with_one_class_a_partition_it_predicts_every_class():
    random = np.random.default_rng(0)
    y = random.integers(0, 4, 8000)
    site = np.where((y >= 2) ^ (random.random(8000) < 0.02), "Apps", "Music")
    X = pa.table({"spent": random.normal(4 * (y % 2)), "site": site, "noise": random.random(8000)})
    predicted = grown_apart(X[:6000], y[:6000], y[:6000]).predict_many(X[6000:])
    for label in range(4):
        assert np.mean(predicted[y[6000:] == label] == label) > 0.9


def test_a_tree_does_not_vote_on_a_key_that_it_never_saw():
    random = np.random.default_rng(0)
    site, spent = random.integers(0, 8, 16_000), random.random(16_000)
    X, y = pa.table({"site": site.astype(str), "spent": spent}), (spent > 0.5) ^ (site == 5)
    ensemble = grown_apart(X, y, site)
    assert np.mean(ensemble.predict_many(X) == y) > 0.97
    reason = ensemble.explain({"site": "5", "spent": 0.1})
    assert (reason["prediction"], reason["tree"]) == (True, 5)
    assert reason["weight"] > 0.99


def test_threads_can_share_it_and_it_refuses_to_learn():
    X, y = streams.agrawal(8000)
    ensemble = grown_apart(X, y, np.arange(8000) % 2)
    parts = [X[start : start + 1000] for start in range(0, 8000, 1000)]
    with ThreadPoolExecutor(4) as pool:
        assert np.array_equal(
            np.vstack(list(pool.map(ensemble.predict_proba_many, parts))), ensemble.predict_proba_many(X)
        )
    with pytest.raises(TypeError, match="does not learn"):
        ensemble.learn_many(X, y)
