"""The learners inside the real River and scikit-learn."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from river import evaluate, metrics, preprocessing
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from sketchwood import algorithms

CHANGES = {
    "CVFDT": {"n_min": 50},
    "Forest": {"trees": 2},
    "VFDT": {"n_min": 50},
    "OnlineLinearClassifier": {"bits": 10},
    "CVFDTRegressor": {"n_min": 100},
    "ForestRegressor": {"trees": 3},
    "OnlineLinearRegressor": {"coverage": 0.5},
}
X = np.random.default_rng(0).random((1500, 3))


@pytest.fixture(params=CHANGES)
def model(request):
    return getattr(algorithms, request.param)(**CHANGES[request.param])


def is_regressor(model):
    return type(model).__name__.endswith("Regressor")


def truth(model):
    return 10 * X[:, 1] if is_regressor(model) else X[:, 1] > 0.4


def river_score(model, y, **options):
    stream = zip(pd.DataFrame(X).to_dict("records"), y.tolist(), strict=True)
    metric = metrics.Accuracy() if y.dtype == bool else metrics.R2()
    return evaluate.progressive_val_score(stream, model, metric, **options).get()


def test_rivers_progressive_validation_gives_what_test_then_train_does(model):
    y = truth(model)
    predictions = model.clone().test_then_train(X, y)[1:].astype(float)
    errors = (predictions - y[1:]) ** 2
    expected = 1 - errors.mean() / (y[1:].var() if is_regressor(model) else 1)
    assert river_score(model, y, measure_memory=True) == pytest.approx(expected)


def test_it_learns_in_a_river_pipeline_with_late_labels(model):
    pipeline = (preprocessing.StandardScaler() | model).clone()
    assert river_score(pipeline, truth(model), delay=100) > 0.8
    assert (model.seen, pipeline[-1].seen) == (0, len(X))
    assert type(model).__name__ in repr(pipeline)


def test_clones_have_the_same_arguments_and_have_learned_nothing(model):
    blank = model.to_bytes()
    model.learn_many(X, truth(model))
    restored = type(model).from_bytes(model.to_bytes())
    assert clone(restored).to_bytes() == model.clone().to_bytes() == blank
    assert model.clone(include_attributes=True).to_bytes() == model.to_bytes()
    ((name, value),) = CHANGES[type(model).__name__].items()
    assert repr(restored) == f"{type(model).__name__}({name}={value})"


def test_fit_starts_again_and_partial_fit_goes_on(model):
    y = truth(model)
    once = model.fit(X, y).to_bytes()
    assert model.fit(X[:700].tolist(), y[:700]).partial_fit(X[700:], y[700:]).to_bytes() == once


def test_it_is_cross_validated_in_a_scikit_learn_pipeline(model):
    pipeline = make_pipeline(StandardScaler(), model)
    with pytest.raises(NotFittedError):
        pipeline.predict(X)
    assert cross_val_score(pipeline, X, truth(model), cv=2, error_score="raise").min() > 0.9


def test_a_grid_search_sets_arguments_and_passes_sparse_rows():
    frame = pd.DataFrame({"shop": (30 * X[:, 0]).astype(int).astype(str)})
    encoder = make_column_transformer((OneHotEncoder(), ["shop"]))
    pipeline = make_pipeline(encoder, algorithms.OnlineLinearClassifier())
    grid = {"onlinelinearclassifier__learning_rate": [1e-9, 0.5]}
    search = GridSearchCV(pipeline, grid, scoring="neg_log_loss", cv=2).fit(frame, X[:, 0] > 0.5)
    assert search.best_estimator_[-1].learning_rate == 0.5


def test_classes_are_sorted_for_scikit_learn_whatever_order_they_came_in():
    y = np.where(X[:, 1] > 0.4, "no", "yes")
    y[0] = "yes"
    model = algorithms.CVFDT().fit(X, y)
    assert (model.classes, model.classes_.tolist()) == (["yes", "no"], ["no", "yes"])
    assert np.array_equal(model.classes_[model.predict_proba(X).argmax(axis=1)], model.predict(X))
    assert cross_val_score(model, X, y, scoring="roc_auc", cv=2).min() > 0.95


def test_neither_library_is_imported_and_river_may_come_after_the_model():
    program = """
import sys
from sketchwood.algorithms import OnlineLinearClassifier
model = OnlineLinearClassifier().clone().fit([[1], [2]], [0, 1])
assert not isinstance(model, dict) and not {"river", "sklearn"} & set(sys.modules)
from river import base
assert isinstance(model, base.Classifier) and not isinstance(model, base.Regressor)
"""
    subprocess.run([sys.executable, "-c", program], check=True)
