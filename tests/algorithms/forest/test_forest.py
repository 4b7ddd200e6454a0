import numpy as np
import pyarrow as pa
import pytest

from benchmarks import streams
from sketchwood.algorithms import CVFDT, Forest, ForestEnsemble
from sketchwood.algorithms.core.errors import FormatError
from sketchwood.algorithms.forest.frozen import FrozenForest
from tests.support.classifier_contract import awkward_stream


def log_loss(model, probabilities, y):
    return -np.log(probabilities[np.arange(len(y)), [model.classes.index(label) for label in y]]).mean()


def moods(size, seed=0):
    """The label comes in runs of 100 rows, which the last label tells of, and an older one does not."""
    random = np.random.default_rng(seed)
    mood = random.integers(0, 2, size // 100).repeat(100)
    return random.random((size, 3)), mood ^ (random.random(size) < 0.05)


def late_steps(X, y, delay):
    """The arguments of `run_late` by which each row is predicted `delay` rows before it is learned."""
    order = np.argsort(np.r_[np.arange(len(y)), np.arange(len(y) - delay) + delay + 0.5])
    rows, is_new = order % len(y), order < len(y)
    return X[rows], pa.array(y[rows], mask=is_new), np.where(is_new, -1, np.flatnonzero(is_new)[rows])


@pytest.mark.parametrize(("stream", "least"), [(streams.pairs, 0.97), (streams.xor, 0.95)])
def test_it_finds_features_that_tell_nothing_alone(stream, least):
    X, y = stream(12_000, seed=5)
    assert np.mean((Forest().test_then_train(X, y) == y)[-3000:]) > least


def test_its_log_loss_is_well_below_one_trees_on_a_curved_boundary():
    X, y = streams.friedman(10_000, seed=5)
    forest, tree = (log_loss(model, model.run(X, y)[0][-3000:], y[-3000:]) for model in (Forest(), CVFDT()))
    assert forest < 0.75 * tree


def test_the_boosted_trees_start_again_when_the_concept_changes():
    X, y = streams.friedman(26_000, seed=5)
    X[20_000:] = X[20_000:, ::-1]
    model = Forest()
    assert log_loss(model, model.run(X, y)[0][-1500:], y[-1500:]) < 0.25
    assert model.drift_count == len(model.drift_events) > 0
    assert set(list(model.feature_importances)[:5]) == {5, 6, 7, 8, 9}


def test_with_prompt_labels_it_follows_the_runs_and_with_late_ones_it_learns_not_to():
    X, y = moods(8000)
    prompt, late = Forest(), Forest()
    assert log_loss(prompt, prompt.run(X, y)[0][-3000:], y[-3000:]) < 0.45
    said = []
    for start in range(0, len(y), 50):
        said.append(late.predict_proba_many(X[start : start + 50]))
        if start >= 500:
            late.learn_many(X[start - 500 : start - 450], y[start - 500 : start - 450])
    assert log_loss(late, np.vstack(said[-60:]), y[-3000:]) < np.log(2) + 0.04


def test_one_row_at_a_time_a_late_label_finds_the_votes_made_on_its_row():
    X, y = moods(3000)
    y[:2] = 0, 1
    rows, labels, origins = late_steps(X, y, 300)
    noted, single = Forest(), Forest()
    noted.run_late(rows, labels, None, np.zeros((0, 0), np.float32), origins)
    for row, label in zip(rows.tolist(), labels.to_pylist(), strict=True):
        if label is None:
            single.predict_one(dict(enumerate(row)))
        else:
            single.learn_one(dict(enumerate(row)), label)
    assert single.weights == pytest.approx(noted.weights, abs=0.05)
    assert sum(single.weights.values()) < 0.5


def test_with_notes_batch_sizes_and_restarts_change_nothing():
    X, y = moods(3000)
    y[2000:] += X[2000:, 0] > 0.9
    rows, labels, origins = late_steps(X, y, 300)
    whole, pieces, notes = Forest(), Forest(), np.full((len(rows), 21), np.nan, np.float32)
    expected, _ = whole.run_late(rows, labels, None, notes[:0], origins)
    for start in range(0, len(rows), 437):
        part = slice(start, start + 437)
        (found, _), notes[part] = pieces.run_late(
            rows[part], labels[part], None, notes[:start], origins[part]
        )
        assert np.array_equal(found, expected.probabilities[part, : found.shape[1]])
        pieces = Forest.from_bytes(pieces.to_bytes())
    assert pieces.to_bytes() == whole.to_bytes()
    with pytest.raises(ValueError, match="the number of an earlier note"):
        whole.run_late(X[:1], y[:1], None, notes[:5], np.array([5]))


def test_weights_multiply_the_odds():
    random = np.random.default_rng(0)
    X, y, model = random.random((12_000, 3)), random.random(12_000) < 0.1, Forest()
    chances = model.run(X, y, np.where(y, 900, 100)).probabilities[-4000:]
    assert chances.mean(axis=0) == pytest.approx([0.5, 0.5], abs=0.05)


def test_a_class_that_comes_late_starts_out_rare():
    X, y = streams.friedman(6000)
    model = Forest()
    model.learn_many(X, np.append(y[:-1], 2))
    assert model.predict_proba_many(X[:500])[:, 2].mean() < 0.02


def test_a_snapshot_predicts_and_explains_as_its_forest_does():
    X, y = awkward_stream()
    model = Forest()
    model.learn_many(X, y)
    frozen, row = FrozenForest.from_bytes(model.snapshot()), {"a": 0.9, "b": 3.0, "colour": "red"}
    X = X[2:700]  # a snapshot has no fences, so it reads wild values otherwise
    assert np.allclose(frozen.predict_proba_many(X), model.predict_proba_many(X), atol=1e-5)
    assert frozen.feature_importances == pytest.approx(model.feature_importances)
    assert frozen.explain(row)["path"] == model.explain(row)["path"]
    with pytest.raises(TypeError, match="a snapshot does not learn"):
        frozen.learn_one(row, "yes")


def test_a_snapshot_holds_no_value_of_a_row():
    random = np.random.default_rng(0)
    X = pa.table({"a": random.random(3000), "who": [f"person-{number}" for number in range(3000)]})
    model = Forest()
    model.learn_many(X, X["a"].to_numpy() > 0.5)
    snapshot = model.snapshot()
    edges = [grove.edges for grove in FrozenForest.from_bytes(snapshot)._boosted.groves]
    assert not np.isin(X["a"], edges).any()
    assert not any(value.tobytes() in snapshot for value in X["a"].to_numpy())
    assert b"person" not in snapshot
    assert X["a"].to_numpy()[-1].tobytes() in model.to_bytes()


def test_a_reason_names_the_features_of_an_interaction():
    X = np.random.default_rng(0).random((6000, 6))
    model = Forest()
    model.learn_many(X, (X[:, 1] > 0.5) ^ (X[:, 4] > 0.5))
    reason = model.explain(dict(enumerate([0.5, 0.9, 0.5, 0.5, 0.1, 0.5])))
    assert reason["prediction"] is True
    assert set(reason["boosted_features"][:2]) == set(list(model.feature_importances)[:2]) == {1, 4}
    assert reason["members"][-1]["member"] == "boosted trees"
    assert reason["members"][-1]["probability"] > 0.9


def test_in_an_ensemble_each_forest_answers_for_the_rows_that_it_has_seen():
    X, y = streams.friedman(12_000)
    is_low, forests = X[:, 3] < 0.5, [Forest(), Forest(), Forest()]
    for forest, own in zip(forests, (is_low, ~is_low), strict=False):
        forest.learn_many(X[own], y[own])
    ensemble = ForestEnsemble.from_bytes(ForestEnsemble([each.snapshot() for each in forests]).to_bytes())
    X, y = streams.friedman(2000, seed=1)
    assert np.mean(ensemble.predict_many(X) == y) > 0.9 > np.mean(forests[0].predict_many(X) == y)


@pytest.mark.parametrize(("max_bytes", "trees"), [(64_000_000, 3), (8_000_000, 10)])
def test_it_stays_within_its_memory_limit(max_bytes, trees):
    X, y = streams.blobs(4000, 40, classes=5)
    model = Forest(max_bytes=max_bytes, trees=trees)
    model.learn_many(X, y)
    assert max_bytes / 3 < model.nbytes <= max_bytes


def test_a_damaged_grove_is_refused():
    model = Forest()
    model.learn_many(*streams.friedman(500))
    model._boosted.groves[0].tested[0, 1] = 10
    with pytest.raises(FormatError, match="damaged"):
        Forest.from_bytes(model.to_bytes())


@pytest.mark.parametrize("wrong", [{"trees": 0}, {"window": 10}, {"max_bytes": 1000}, {"trees": 2.5}])
def test_a_wrong_parameter_is_named(wrong):
    with pytest.raises(ValueError, match=f"{next(iter(wrong))} must be a whole number"):
        Forest(**wrong)
