"""Awkward input for the online learners, and what all of them promise."""

import pickle
from itertools import pairwise

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import strategies as st

from sketchwood.algorithms.core.errors import FormatError
from tests.support.wild import spoiled


@st.composite
def awkward_rows(draw, most_rows=300, most_columns=12):
    """Low-rank rows with duplicates, zero rows, a constant column, mixed scales and missing values."""
    random = np.random.default_rng(draw(st.integers(0, 2**32)))
    size, width = draw(st.integers(1, most_rows)), draw(st.integers(2, most_columns))
    rank = draw(st.integers(1, width))
    rows = random.normal(size=(size, rank)) @ random.normal(size=(rank, width))
    rows += draw(st.sampled_from([0, 0.1])) * random.normal(size=rows.shape)
    if draw(st.booleans()):
        rows = rows.round()
    rows *= 10.0 ** random.integers(-6, 10, draw(st.sampled_from([1, width])))
    if draw(st.booleans()):
        rows = rows[random.integers(0, size // 4 + 1, size)]
    if draw(st.booleans()):
        rows[:, 0] = rows[0, 0]
    rows[random.random(size) < draw(st.sampled_from([0, 0.3]))] = 0
    rows[random.random(rows.shape) < draw(st.sampled_from([0, 0.1]))] = np.nan
    return rows


def filled(rows):
    """Each missing value replaced by the mean of its column's earlier values."""
    frame = pd.DataFrame(rows)
    return frame.fillna(frame.expanding().mean().fillna(0)).to_numpy()


def blobs(size, width=6, count=10, seed=0):
    random = np.random.default_rng(seed)
    centers = random.normal(size=(count, width)) * 10
    return centers[random.integers(0, count, size)] + random.normal(size=(size, width))


def kmeans_cost(rows, centers):
    return np.min([((rows - center) ** 2).sum(axis=1) for center in centers], axis=0).sum()


class RowLearnerContract:
    """For learners of rows of numbers. Subclass it as `TestX`, and give it `make` and `harm`."""

    takes_negatives = True

    def make(self):
        raise NotImplementedError

    def harm(self, model, clean, rows):
        """How much worse than `clean` a model is for these rows: 0 is as good, and 1 is the most allowed."""
        raise NotImplementedError

    @pytest.fixture
    def rows(self):
        random = np.random.default_rng(0)
        rows = np.exp(blobs(5000, width=5) / 100)
        rows[random.random(rows.shape) < 0.02] = np.nan
        return rows

    def learned(self, X):
        model = self.make()
        model.learn_many(X)
        return model

    def test_wild_values_do_no_lasting_harm(self):
        rows = np.exp(blobs(7000, width=5) / 100)
        clean = self.learned(rows)
        for case, given in spoiled(rows, late=5000, largest=1e30):
            given = given if self.takes_negatives else np.abs(given)
            model = self.learned(given)
            assert model.seen == len(rows)
            expected = self.expected_after(given, clean)
            assert self.harm(model, expected, rows) < 1, case

    def expected_after(self, given, clean):
        """Among values near 1, a tiny one is not wild, and must do just what 0 does."""
        is_tiny = np.abs(given) < 1e-100
        return self.learned(np.where(is_tiny, 0, given)) if is_tiny.any() else clean

    def test_batch_sizes_and_restarts_change_nothing(self, rows):
        rows[[0, 300, 4200], 0], rows[4500:4700, 1] = 1e18, 1e9
        model = self.make()
        cuts = sorted([0, 0, 1, len(rows), *np.random.default_rng(1).integers(0, len(rows), 20)])
        for start, end in pairwise(cuts):
            model.learn_many(rows[start:end])
            model = type(model).from_bytes(model.to_bytes())
        assert model.seen == len(rows)
        assert model.to_bytes() == self.learned(rows).to_bytes()

    def test_one_row_at_a_time_equals_a_batch(self, rows):
        frame = pd.DataFrame(rows[:200], columns=list("abcde"))
        by_name, by_position = self.make(), self.make()
        for row in frame.to_dict("records"):
            by_name.learn_one(row)
            by_position.learn_one(list(row.values()))
        assert by_name.to_bytes() == self.learned(frame).to_bytes()
        assert by_position.to_bytes() == self.learned(rows[:200]).to_bytes()

    @pytest.mark.parametrize("convert", [pd.DataFrame, pl.DataFrame, pa.table])
    def test_columns_are_matched_by_name_and_an_absent_one_is_missing(self, rows, convert):
        first, second = (dict(zip("abcde", part.T, strict=True)) for part in (rows[:50], rows[50:99]))
        found, expected = self.learned(convert(first)), self.learned(pd.DataFrame(first))
        found.learn_many(convert({name: second[name] for name in "edcb"}))
        expected.learn_many(np.column_stack([np.full(49, np.nan), rows[50:99, 1:]]))
        assert found.to_bytes() == expected.to_bytes()

    def test_the_callers_array_is_left_alone(self, rows):
        before = rows.copy()
        self.learned(rows)
        assert np.array_equal(rows, before, equal_nan=True)

    @pytest.mark.parametrize(
        ("X", "cause"),
        [
            (np.ones((2, 4)), "has 5 columns"),
            (np.ones(5), "2-D"),
            ([[1] * 5, [1, 1, np.inf, 1, 1]], "column 2 is inf in row 1"),
            ([{"other": 1}], "no column 'other'"),
            ([{0: "text"}], "holds text"),
        ],
    )
    def test_rejected_input_changes_nothing(self, rows, X, cause):
        model = self.learned(rows[:50])
        before = model.to_bytes()
        with pytest.raises((TypeError, ValueError), match=cause):
            model.learn_many(X)
        assert model.to_bytes() == before

    def test_it_pickles_and_refuses_other_bytes(self, rows):
        model = self.learned(rows[:50])
        assert pickle.loads(pickle.dumps(model)).to_bytes() == model.to_bytes()
        with pytest.raises(FormatError):
            type(model).from_bytes(model.to_bytes()[:-10])

    def test_memory_does_not_grow_with_the_rows(self, rows):
        model = self.learned(rows[:4096])
        size = len(model.to_bytes())
        for _ in range(9):
            model.learn_many(rows[:4096])
        assert len(model.to_bytes()) < 2 * size
