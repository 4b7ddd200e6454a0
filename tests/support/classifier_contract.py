"""What every classifier promises. Subclass `ClassifierContract` as `TestX`, and give it `make`."""

import pickle
from itertools import pairwise

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from sketchwood.algorithms.core.classifier import MAX_CLASSES
from sketchwood.algorithms.core.errors import FormatError
from tests.support.wild import plane, spoiled


def awkward_stream(size=3000, seed=0):
    """Mixed types, gaps, unlabelled rows, a change of concept, and a feature and a class that come late."""
    random = np.random.default_rng(seed)
    a, b, late = random.random((3, size))
    colour = random.choice(["red", "green", "blü"], size)
    position = np.arange(size) / size
    labels = np.where((a + 0.3 * (colour == "red") > 0.6) ^ (position > 0.5), "yes", "no").astype(object)
    labels[(position > 0.7) & (b > 0.8)] = "maybe"
    columns = {
        "a": pa.array(a, mask=random.random(size) < 0.05),
        "b": pa.array(np.where(np.arange(size) % 700 < 2, 1e18, b * 1000)),
        "late": pa.array(late, mask=position < 0.3),
        "colour": pa.array(colour, mask=random.random(size) < 0.05),
    }
    return pa.table(columns), pa.array(labels, mask=random.random(size) < 0.05)


class ClassifierContract:
    takes_any_scale = True
    wild_tolerance = 0.01

    def make(self):
        raise NotImplementedError

    @pytest.fixture
    def trained(self):
        model = self.make()
        model.learn_many(*awkward_stream())
        return model

    def test_a_new_model_predicts_nothing(self):
        model = self.make()
        assert model.predict_one({"a": 1}) is None
        assert model.predict_proba_one({"a": 1}) == {}
        assert model.predict_many(np.ones((2, 3))).tolist() == [None, None]
        assert type(model).from_bytes(model.to_bytes()).to_bytes() == model.to_bytes()

    def test_it_learns_an_easy_concept(self):
        X = np.random.default_rng(1).random((6000, 3))
        y = X[:, 1] > 0.4
        assert np.mean(self.make().test_then_train(X, y)[-1000:] == y[-1000:]) > 0.93

    def late_accuracy(self, X, y):
        return np.mean(self.make().test_then_train(X, y)[-4000:] == y[-4000:])

    def test_wild_values_do_no_lasting_harm(self):
        X, y = plane(14_000)
        clean = self.late_accuracy(X, y)
        for case, rows in spoiled(X, late=7000):
            assert self.late_accuracy(rows, y) > clean - self.wild_tolerance, case

    @pytest.mark.parametrize(("offset", "wild"), [(0, 2**31 - 1), (1.7e9, 0)])
    def test_a_code_that_keeps_coming_costs_only_its_own_rows(self, offset, wild):
        X, y = plane(14_000)
        X[:, 0] += offset * self.takes_any_scale
        clean = self.late_accuracy(X, y)
        X[::100, 0] = wild if self.takes_any_scale else 2**31 - 1
        assert self.late_accuracy(X, y) > clean - 0.01 - self.wild_tolerance

    @pytest.mark.parametrize(("factor", "offset"), [(1e6, 0), (1e-6, 0), (1, 1e9)])
    def test_a_lasting_change_of_scale_is_followed(self, factor, offset):
        if not self.takes_any_scale:
            pytest.skip("it takes numbers as they are")
        X, y = plane(20_000)
        clean = self.late_accuracy(X, y)
        X[2000:, 0] = factor * X[2000:, 0] + offset
        assert self.late_accuracy(X, y) > clean - 0.01 - self.wild_tolerance

    @pytest.mark.parametrize("start", [1.7e9, 1e18, -1e60])
    def test_large_numbers_are_told_apart(self, start):
        if not self.takes_any_scale:
            pytest.skip("it takes numbers as they are")
        steps = np.random.default_rng(0).integers(0, 10, 8000)
        assert self.late_accuracy((start + steps * abs(start) / 1.7e9)[:, None], steps > 3) > 0.99

    @pytest.mark.parametrize("seed", range(3))
    def test_batch_sizes_and_restarts_change_nothing(self, seed):
        X, y = awkward_stream(seed=seed)
        whole, pieces = self.make(), self.make()
        expected = whole.test_then_train(X, y).tolist()
        cuts = sorted([0, 1, len(y), *np.random.default_rng(seed).integers(0, len(y), 12)])
        found = []
        for start, end in pairwise(cuts):
            found += pieces.test_then_train(X[start:end], y[start:end]).tolist()
            pieces = type(pieces).from_bytes(pieces.to_bytes())
        assert found == expected
        assert pieces.to_bytes() == whole.to_bytes()

    def test_one_row_at_a_time_equals_a_batch(self):
        X, y = awkward_stream()
        batched, single = self.make(), self.make()
        expected = batched.test_then_train(X, y).tolist()
        found = []
        for row, label in zip(X.to_pylist(), y.to_pylist(), strict=True):
            found.append(single.predict_one(row))
            single.learn_one(row, label)
        assert found == expected
        assert single.to_bytes() == batched.to_bytes()

    @pytest.mark.parametrize(
        "convert",
        [
            lambda X, y: (X.to_pandas(), y.to_pandas()),
            lambda X, y: (X.to_pandas().astype({"colour": "category"}), y.to_pandas().astype("category")),
            lambda X, y: (pl.from_arrow(X), pl.from_arrow(y)),
            lambda X, y: (
                pl.from_arrow(X).cast({"colour": pl.Categorical}),
                pl.from_arrow(y).cast(pl.Categorical),
            ),
            lambda X, y: (X.to_pylist(), y.to_pylist()),
        ],
        ids=["pandas", "pandas categories", "polars", "polars categories", "dicts"],
    )
    def test_every_kind_of_table_gives_the_same_model(self, trained, convert):
        model = self.make()
        model.learn_many(*convert(*awkward_stream()))
        assert model.to_bytes() == trained.to_bytes()

    def test_the_order_of_columns_does_not_matter_to_a_prediction(self, trained):
        X, _ = awkward_stream(100, seed=5)
        reordered = X.select(X.column_names[::-1])
        assert np.array_equal(trained.predict_proba_many(reordered), trained.predict_proba_many(X))

    def test_predicting_and_unlabelled_rows_change_nothing(self, trained):
        before = trained.to_bytes()
        X, _ = awkward_stream(200, seed=5)
        trained.predict_many(X)
        trained.predict_proba_one({"a": 0.5, "colour": "new", "other": 1})
        trained.learn_one({"a": 0.5, "other": 1}, None)
        trained.learn_many(X.append_column("other", X["b"]), [None] * 200)
        assert trained.to_bytes() == before

    @pytest.mark.parametrize(
        "row",
        [{}, {"a": None}, {"a": float("nan"), "colour": ""}, {"colour": "new"}, {"a": 1e308, "b": -1e308}],
    )
    def test_probabilities_are_valid_for_any_row(self, trained, row):
        for _ in range(3):
            probabilities = trained.predict_proba_one(row)
            assert set(probabilities) == {"yes", "no", "maybe"}
            assert min(probabilities.values()) >= 0
            assert sum(probabilities.values()) == pytest.approx(1)
            trained.learn_one(row, "yes")

    @pytest.mark.parametrize(
        ("learn", "cause"),
        [
            (lambda model: model.learn_one({"new": 1, "a": "0.5"}, "new"), "'a' has held numbers"),
            (lambda model: model.learn_one({"new": 1, "colour": 3}, "new"), "'colour' has held text"),
            (lambda model: model.learn_one({"a": float("inf")}, "new"), "'a' is infinite"),
            (lambda model: model.learn_one({"new": [1]}, "new"), "'new' is a list"),
            (lambda model: model.learn_one({"new": 1}, ("a", "tuple")), "a label is"),
            (lambda model: model.learn_one({"new": 1}, "x" * 1000), "characters"),
            (lambda model: model.learn_many([{"a": 1}, {"a": np.inf}], ["new", "no"]), "infinite in row 1"),
            (
                lambda model: model.learn_many([{"a": 1}, {"a": "x"}], ["new", "no"]),
                "all numbers or all text",
            ),
            (lambda model: model.learn_many(pd.DataFrame({"a": ["x"]}), ["new"]), "'a' has held numbers"),
            (lambda model: model.learn_many([{"a": 1}], ["new", "no"]), "1 rows and 2 labels"),
            (lambda model: model.learn_many([{"a": 1}] * 300, range(300)), "at most 256 classes"),
            (lambda model: model.learn_many(np.ones((1, 4)), ["no"]), "arrays or named columns"),
            (lambda model: model.learn_many(np.ones(4), ["no"]), "2-D"),
        ],
    )
    def test_rejected_input_changes_nothing(self, trained, learn, cause):
        before = trained.to_bytes()
        with pytest.raises((TypeError, ValueError), match=cause):
            learn(trained)
        assert trained.to_bytes() == before

    def test_an_array_with_too_few_columns_is_refused(self):
        model = self.make()
        model.learn_many(np.eye(3), [0, 1, 0])
        with pytest.raises(ValueError, match="from 3 columns, and this array has 2"):
            model.predict_many(np.eye(2))

    def test_rows_past_a_limit_are_skipped_when_not_strict(self):
        model = self.make()
        outcome = model.run(np.full((300, 1), np.inf), np.arange(300), strict=False)
        assert model.classes == list(range(MAX_CLASSES))
        assert (outcome.labels >= 0).sum() == MAX_CLASSES

    def test_a_numeric_feature_that_starts_out_missing_stays_numeric(self):
        model = self.make()
        model.learn_one({"a": None}, "no")
        model.learn_one({"a": 1.5}, "yes")
        assert (model.features.numeric, model.features.text) == (["a"], [])

    def test_it_pickles_and_refuses_other_bytes(self, trained):
        assert pickle.loads(pickle.dumps(trained)).to_bytes() == trained.to_bytes()
        with pytest.raises(FormatError):
            type(trained).from_bytes(trained.to_bytes()[:-10])

    def test_memory_is_bounded_when_every_value_is_new(self):
        model, random, sizes = self.make(), np.random.default_rng(2), []
        for start in range(0, 600_000, 150_000):
            ids = pa.array(np.arange(start, start + 150_000))
            model.learn_many(pa.table({"id": ids.cast(pa.string()), "n": ids}), random.random(150_000) < 0.5)
            sizes.append(len(model.to_bytes()))
        assert sizes[-1] < 1.2 * max(sizes[:2])
