"""Probabilities allow for the delay of labels, and cost prompt labels nothing."""

import numpy as np
import pyarrow as pa
import pytest
from pyarrow import csv

from sketchwood.schemas.model_kinds import KINDS
from sketchwood.workers.models import kind_class
from sketchwood.workers.models.classifier import ClassifierKind
from tests.support.data import shared_file
from tests.support.engine import batch_of
from tests.support.late import chances, classifier_for, labels_late, published
from tests.support.payments import FEATURES, log_loss, payments, pr_auc

CLASSIFIERS = [name for name in KINDS if issubclass(kind_class(name), ClassifierKind)]


def flights(size=24_000, seed=0):
    """Weather delays a carrier's flights for a few hundred rows. By the time that is known, it is over."""
    random = np.random.default_rng(seed)
    carrier, hour = random.integers(0, 4, size), random.uniform(5, 23, size)
    weather = random.normal(0, 2, (size // 400 + 1, 4))[np.arange(size) // 400, carrier]
    is_late = random.logistic(size=size) < weather + (hour - 14) / 5
    return pa.record_batch({"carrier": carrier.astype(str), "hour": hour, "label": is_late})


def real_flights():
    table = csv.read_csv(shared_file("airlines.csv.gz")).combine_chunks().to_batches()[0]
    return table.drop_columns("label").append_column("label", pa.array(np.array(table["label"]) == "YES"))


@pytest.mark.parametrize("name", CLASSIFIERS)
@pytest.mark.parametrize("stream", [flights, real_flights])
def test_with_labels_1000_rows_late_probabilities_mean_what_they_say(name, stream):
    columns = stream()
    kind = classifier_for(columns, f'kind = "{name}"')
    learner = kind.start()
    said = chances(labels_late(learner, columns, 1000))
    actual, said = np.array(columns["label"])[said == said], said[said == said]
    assert log_loss(actual, said) < log_loss(actual, np.full(len(actual), actual.mean()))
    is_sure = said > np.quantile(said, 0.9)
    assert actual[is_sure].mean() == pytest.approx(said[is_sure].mean(), abs=0.12)
    served = chances(kind.predict(published(kind, learner), columns[-200:]))
    assert served == pytest.approx(chances(labels_late(learner, columns[-200:], 1000)), abs=0.02)


@pytest.mark.parametrize("name", CLASSIFIERS)
def test_prompt_labels_lose_neither_log_loss_nor_the_ranking_of_a_rare_class(name):
    stream = payments(40_000)
    columns = stream.columns.select([*FEATURES, "fraud"]).rename_columns({"fraud": "label"})
    kind = classifier_for(columns, f'kind = "{name}"')
    bare = kind.start().model
    outcome = bare.run(columns.select(FEATURES), columns["label"])
    raw = outcome.probabilities[2000:, bare.classes.index(True)]
    said, actual = chances(kind.start().learn(batch_of(columns, stream.times)))[2000:], stream.frauds[2000:]
    assert log_loss(actual, said) < 1.01 * log_loss(actual, raw)
    assert pr_auc(actual, said) > pr_auc(actual, raw) - 0.01


@pytest.mark.parametrize("name", CLASSIFIERS)
def test_where_batches_of_late_labels_are_cut_changes_nothing_though_classes_appear(name):
    random = np.random.default_rng(1)
    x, row = random.random(3000), np.arange(3000)
    label = np.minimum((5 * x + random.normal(0, 0.5, 3000)).clip(0).astype(int), row // 500 + 1)
    columns = pa.record_batch({"x": x, "w": random.integers(0, 4, 3000), "label": label})
    kind = classifier_for(columns, f'kind = "{name}"\nweight = "w"\nthreshold = 0.3')
    whole, pieces = kind.start(), kind.start()
    at_once, in_pieces = labels_late(whole, columns, 300, 10**6), labels_late(pieces, columns, 300, 170)
    assert whole.to_bytes() == pieces.to_bytes() == kind.restore(pieces.to_bytes()).to_bytes()
    assert at_once["prediction"].equals(in_pieces["prediction"])
    assert np.array_equal(chances(at_once, "4"), chances(in_pieces, "4"), equal_nan=True)
    assert sum(chances(at_once, str(code))[400:] for code in range(6)) == pytest.approx(1)
