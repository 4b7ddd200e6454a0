import numpy as np
import pandas as pd
import pytest
from hypothesis import assume, given

from sketchwood.algorithms import OnlineLinearClassifier
from tests.support.classifier_contract import ClassifierContract
from tests.support.data import LABEL_NOISE, data_file
from tests.support.online import awkward_rows


class TestLogistic(ClassifierContract):
    def make(self):
        return OnlineLinearClassifier(bits=14)


class TestPerceptron(ClassifierContract):
    takes_any_scale = False

    def make(self):
        return OnlineLinearClassifier("perceptron", bits=14)


def hyperplane(size, classes=2, seed=0):
    random = np.random.default_rng(seed)
    X = random.normal(size=(size, 8))
    return X, (X @ random.normal(size=(8, classes)) + 0.3 * random.gumbel(size=(size, classes))).argmax(
        axis=1
    )


@given(awkward_rows())
def test_the_perceptron_keeps_its_mistake_bound(X):
    rows = np.column_stack([np.ones(len(X)), np.nan_to_num(X)])
    lengths = np.linalg.norm(rows, axis=1)
    margins = rows @ rows[lengths.argmax()] / lengths.max()
    if (margins > 0).all():  # then any threshold needs the intercept
        margins = rows[:, -1]
    clear = np.abs(margins) > 0.1 * np.abs(margins).max()
    assume(clear.any())
    X, y = np.tile(X[clear], (20, 1)), np.tile(margins[clear] > 0, 20)
    mistakes = np.sum(OnlineLinearClassifier("perceptron").test_then_train(X, y)[1:] != y[1:])
    assert mistakes <= (lengths[clear].max() / np.abs(margins[clear]).min()) ** 2 * (1 + 1e-9)


def test_the_perceptron_is_rosenblatts():
    X, y = hyperplane(500)
    signs, weights = np.where(y == y[0], 1, -1), np.zeros(9)
    for row, sign in list(zip(np.column_stack([np.ones(500), X]), signs, strict=True))[signs.argmin() :]:
        weights += sign * row * (sign * weights @ row <= 0)
    model = OnlineLinearClassifier("perceptron")
    model.learn_many(X, y)
    assert list(model.weights[y[0]].values()) == pytest.approx(weights[1:])


@pytest.mark.parametrize("classes", [2, 6])
def test_logistic_regression_does_not_care_about_scale_or_offset(classes):
    X, y = hyperplane(10_000, classes)
    plain = OnlineLinearClassifier().test_then_train(X, y)
    stretched = OnlineLinearClassifier().test_then_train((X + 1000) * np.logspace(-6, 9, 8), y)
    assert np.mean(plain == y) > 0.83
    assert np.mean(plain == stretched) > 0.995


@pytest.mark.parametrize("share", [1, 0.02])
def test_heavy_tails_and_mostly_zero_features_are_not_taken_for_wild(share):
    random = np.random.default_rng(0)
    values = 1e6 * (1 + random.pareto(1, 20_000)) * (random.random(20_000) < share)
    model = OnlineLinearClassifier()
    model.learn_many(values[:, None], values > 2e6)
    assert model._weights.moments[0, 0] >= 19_950


def test_a_feature_that_creeps_and_now_and_then_jumps_keeps_its_scale():
    days = np.arange(12_000) // 50 + 5000 * (np.arange(12_000) > 9000)
    model = OnlineLinearClassifier()
    model.learn_many(days[:, None], days % 2)
    assert model._weights.moments[0, 0] == 12_000


@pytest.mark.parametrize("wild", [0, 1e18])
@pytest.mark.parametrize("row", [0, 3, 5000])
def test_a_wild_value_among_rising_times_stays_out_of_their_mean(row, wild):
    times = 1.7e9 + np.arange(6000)
    times[row] = wild
    model = OnlineLinearClassifier()
    model.learn_many(times[:, None], np.arange(6000) % 2)
    assert model._weights.moments[1, 0] == pytest.approx(1.7e9 + 3000, abs=100)


@given(awkward_rows())
def test_awkward_rows_give_valid_probabilities(X):
    probabilities = OnlineLinearClassifier().run(X, np.arange(len(X)) % 3).probabilities
    assert np.allclose(probabilities[1:].sum(axis=1), 1)


def test_words_are_learned_from_sentences_that_never_repeat():
    random = np.random.default_rng(0)
    y = random.choice(["refund", "login", "delivery"], 3000)
    X = [{"text": f"ticket {n}: my {topic}, order {random.integers(1e6)}"} for n, topic in enumerate(y)]
    assert np.mean(OnlineLinearClassifier().test_then_train(X, y)[500:] == y[500:]) > 0.99


def test_it_recovers_when_the_concept_flips_late():
    X, y = hyperplane(60_000)
    y[50_000:] = 1 - y[50_000:]
    assert np.mean(OnlineLinearClassifier().test_then_train(X, y)[-2000:] == y[-2000:]) > 0.85


@pytest.mark.parametrize("loss", ["logistic", "perceptron"])
def test_averaging_matches_features_and_classes_by_name(loss):
    X, y = hyperplane(4000, classes=3)
    frame = pd.DataFrame(X * 100 + 7).add_prefix("x").assign(kind=np.where(X[:, 0] > 0, "a b", "c"))
    first, second = OnlineLinearClassifier(loss), OnlineLinearClassifier(loss)
    first.learn_many(frame, y)
    second.learn_many(frame.iloc[::-1, ::-1], y[::-1])
    alone = OnlineLinearClassifier.average([OnlineLinearClassifier(loss), first])
    assert alone.predict_proba_many(frame) == pytest.approx(first.predict_proba_many(frame))
    both = OnlineLinearClassifier.average([first, second])
    assert np.mean(both.predict_many(frame) == y) > np.mean(first.predict_many(frame) == y) - 0.02


@pytest.mark.parametrize(
    ("loss", "groups"),
    [("logistic", [[0], [1], [1], [2]]), ("perceptron", [[0], [1], [2]]), ("logistic", [[0, 1], [2]])],
)
def test_the_average_tells_classes_apart_that_no_model_saw_together(loss, groups):
    y = np.arange(3000) % 3
    X = (4 * np.eye(3)[y] + np.random.default_rng(0).normal(size=(3000, 3)) + 50) * [1e-3, 1, 1e3]
    models = [OnlineLinearClassifier(loss) for _ in groups]
    for model, classes in zip(models, groups, strict=True):
        model.learn_many(X[np.isin(y, classes)], y[np.isin(y, classes)])
    assert np.mean(OnlineLinearClassifier.average(models).predict_many(X) == y) > 0.95


# Vowpal Wabbit 9.11's accuracy with the better of its squared and logistic losses: see benchmarks/online.
@pytest.mark.parametrize(
    ("stream", "accuracy"),
    [("generated_electricity", 1 - LABEL_NOISE - 0.04), ("electricity", 0.8150), ("airlines", 0.6717)],
)
def test_accuracy_is_near_the_noise_or_within_half_a_point_of_vowpal_wabbits(tmp_path, stream, accuracy):
    X = pd.read_csv(data_file(stream, tmp_path))
    y = X.pop("label")
    assert np.mean(OnlineLinearClassifier().test_then_train(X, y) == y) > accuracy - 0.005
