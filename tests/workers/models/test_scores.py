"""The scores of probabilities equal a recount of the decisions."""

import json

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from sketchwood.schemas.errors import SketchwoodError
from sketchwood.workers.models.scores.comparison import compare
from tests.support.engine import batch_of
from tests.support.late import chances, classifier_for, labels_late, published
from tests.support.payments import FEATURES, log_loss, payments, pr_auc


def frauds(size, seed=0):
    stream = payments(size, seed=seed)
    columns = stream.columns.select([*FEATURES, "fraud"]).rename_columns({"fraud": "label"})
    return batch_of(columns, stream.times)


def roc_auc(actual, scores):
    ranks, hits = pd.Series(scores).rank().to_numpy(), actual.sum()
    return (ranks[actual].mean() - (hits + 1) / 2) / (len(actual) - hits)


def learned(kind, *batches):
    """The description, and each learner's decisions."""
    learners = [kind.start() for _ in batches]
    decisions = [learner.learn(batch) for learner, batch in zip(learners, batches, strict=True)]
    return json.loads(json.dumps(kind.describe(published(kind, *learners)), allow_nan=False)), decisions


def assert_recounted(found, actual, said):
    foreseen = np.where(actual, said, 1 - said) > 0
    assert found["log_loss"] == pytest.approx(log_loss(actual[foreseen], said[foreseen]), rel=1e-5)
    if found.get("weight") is None:
        assert found["new_class_rows"] == np.sum(~foreseen)
    constant = np.full(foreseen.sum(), actual[foreseen].mean())
    assert found["constant_log_loss"] == pytest.approx(log_loss(actual[foreseen], constant))
    assert found["roc_auc"] == pytest.approx(roc_auc(actual, said), abs=0.002)
    assert found["pr_auc"] == pytest.approx(pr_auc(actual, said), abs=0.005)
    assert len(found["thresholds"]) > 20
    for each in found["thresholds"]:
        flagged = said >= each["threshold"]
        assert each["recall"] == pytest.approx(flagged[actual].mean())
        assert each["precision"] == (pytest.approx(actual[flagged].mean()) if flagged.any() else None)
    assert sum(each["rows"] for each in found["calibration"]) == len(actual)
    for each in found["calibration"]:
        inside = (each["from"] <= said) & ((said < each["to"]) | (each["to"] == 1))
        assert each["actual"] == pytest.approx(actual[inside].mean())
        assert each["predicted"] == pytest.approx(said[inside].mean(), abs=0.005)


def test_scores_of_all_rows_and_lately_pool_over_learners_whose_classes_came_in_another_order():
    first, second = frauds(34_000), frauds(6000, seed=1)
    second = second.since(int(np.argmax(np.array(second.columns["label"]))))
    found, decisions = learned(classifier_for(first.columns), first, second)
    actual = [np.array(batch.columns["label"])[1:] for batch in (first, second)]
    said = [chances(each)[1:] for each in decisions]
    assert (found["positive"], found["scored"], found["warnings"]) == (True, found["seen"] - 2, [])
    assert_recounted(found, np.concatenate(actual), np.concatenate(said))
    assert found["recent"]["rows"] == len(actual[0][20_000:]) + len(actual[1])
    assert_recounted(found["recent"], *(np.r_[own[0][20_000:], own[1]] for own in (actual, said)))
    assert {each["feature"] for each in found["importance"][:3]} == {"amount", "distance", "terminal"}


def test_a_row_that_came_before_any_model_is_learned_and_not_scored():
    columns = frauds(12_000).columns
    kind = classifier_for(columns)
    learner = kind.start()
    decisions = labels_late(learner, columns, 3000)[3001:9000]
    found, actual = kind.describe(published(kind, learner)), np.array(columns["label"])[3001:9000]
    assert (found["seen"], found["scored"]) == (9000, 5999)
    assert found["accuracy"] == pytest.approx(np.mean(np.array(decisions["prediction"]) == actual))
    then_last = np.array(columns["label"])[:5999]
    assert found["baselines"]["repeat_last_label"] == pytest.approx(np.mean(then_last == actual))
    assert found["history"][0]["seen"] > 3000
    assert_recounted(found, actual, chances(decisions))


def test_each_of_many_classes_has_its_own_areas():
    random = np.random.default_rng(0)
    x = random.random(6000)
    label = (4 * x**3 + random.normal(0, 0.4, 6000)).clip(0, 3).astype(int)
    batch = batch_of(pa.record_batch({"x": x, "label": label}), np.arange(6000))
    found, (decisions,) = learned(classifier_for(batch.columns, 'kind = "linear"\nthreshold = 0.1'), batch)
    for each in found["classes"]:
        actual, said = label[1:] == each["class"], chances(decisions, str(each["class"]))[1:]
        assert each["roc_auc"] == pytest.approx(roc_auc(actual, said), abs=0.002)
        assert each["pr_auc"] == pytest.approx(pr_auc(actual, said), abs=0.005)
    assert found["roc_auc"] == pytest.approx(np.mean([each["roc_auc"] for each in found["classes"]]))
    assert found["warnings"] == [
        "`threshold` is not used, because there are 4 classes. Name one with `positive`."
    ]


def test_weights_undo_the_sampling_of_good_payments_in_probabilities_and_in_scores():
    whole = frauds(100_000)
    is_fraud = np.array(whole.columns["label"])
    kept = np.flatnonzero(is_fraud | (whole.offsets % 10 == 0))
    weights = np.where(is_fraud[kept], 1, 10)
    sample = batch_of(whole.columns.take(kept).append_column("w", pa.array(weights)), whole.times[kept])
    found, (decisions,) = learned(classifier_for(sample.columns, 'kind = "cvfdt"\nweight = "w"'), sample)
    actual, said = (np.repeat(each[1:], weights[1:]) for each in (is_fraud[kept], chances(decisions)))
    assert found["seen"] == len(kept)
    assert said[20_000:].mean() == pytest.approx(is_fraud.mean(), rel=0.25)
    assert_recounted(found, actual, said)


@pytest.mark.parametrize(
    ("good", "bad", "more"),
    [(False, True, ""), (0, 1, ""), ("no", "Yes", ""), ("ok", "fraud", ""), (7, 3, "positive = 3")],
)
def test_the_positive_class_is_predicted_from_the_threshold_up(good, bad, more):
    batch = frauds(8000)
    columns = batch.columns.set_column(4, "label", pa.array(np.where(batch.columns["label"], bad, good)))
    kind = classifier_for(columns, f'kind = "linear"\nthreshold = 0.05\n{more}')
    learner, name = kind.start(), bad if isinstance(bad, str) else json.dumps(bad)
    own = learner.learn(batch_of(columns, batch.times))[1000:]
    for decisions in (own, kind.predict(published(kind, learner), columns)):
        is_flagged = np.array(decisions["prediction"]) == bad
        assert np.array_equal(is_flagged, chances(decisions, name) >= 0.05)
        assert np.any(is_flagged & (chances(decisions, name) < 0.5))
    assert kind.describe(published(kind, learner))["positive"] == bad
    assert kind.definition.id == classifier_for(columns, 'kind = "linear"').definition.id


def test_a_model_that_has_seen_one_class_or_cannot_beat_a_constant_says_so():
    batch = frauds(6000)
    kind, is_fraud = classifier_for(batch.columns), np.array(batch.columns["label"])
    (warning,) = learned(kind, batch.take(np.flatnonzero(is_fraud)))[0]["warnings"]
    assert warning == "it has seen one class, true, so it predicts nothing else."
    coin = batch.columns.set_column(4, "label", pa.array(np.random.default_rng(0).random(6000) < 0.3))
    (warning,) = learned(kind, batch_of(coin, batch.times))[0]["warnings"]
    assert warning.startswith("it does no better than a constant")


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ('kind = "cvfdt"\npositive = "yes"', 'positive: "label" is boolean, and "yes" is not.'),
        ('kind = "kmeans"', "label: a kmeans model has no label"),
    ],
)
def test_a_setting_that_cannot_apply_is_refused(settings, message):
    with pytest.raises(SketchwoodError, match=message):
        classifier_for(frauds(10).columns, settings)


def test_two_models_are_compared_on_the_rows_that_both_have_scored():
    batch, models, losses = frauds(20_000), [], []
    for name, rows in (("cvfdt", np.arange(19_000)), ("linear", np.arange(8000, 20_000))):
        kind = classifier_for(batch.columns, f'kind = "{name}"')
        found, (decisions,) = learned(kind, batch.take(rows))
        models.append((kind.definition, found | {"name": name}))
        losses.append(pd.Series(chances(decisions), batch.times[rows]))
    found = compare(models)
    start, end = (pd.Timestamp(found[side]).value // 1000 for side in ("from", "to"))
    is_common = (batch.times > start) & (batch.times < end + 10**6)
    assert 5000 < found["rows"] == pytest.approx(is_common.sum(), abs=1)
    actual = np.array(batch.columns["label"])[is_common]
    recounted = [log_loss(actual, own[(own.index > start) & (own.index < end + 10**6)]) for own in losses]
    assert found["scores"]["log_loss"] == pytest.approx(recounted, rel=0.001)
    apart, _ = learned(kind, batch.take(np.arange(0, 20_000, 2)))
    with pytest.raises(SketchwoodError, match="no span of time"):
        compare([models[0], (kind.definition, apart | {"name": "half"})])
