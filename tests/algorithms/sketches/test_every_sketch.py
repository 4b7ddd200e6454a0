"""The contract that every sketch keeps."""

import doctest
import pickle
import sys

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from sketchwood import algorithms
from sketchwood.algorithms import sketches
from sketchwood.algorithms.core.errors import FormatError

READINGS = {
    "ThetaSketch": lambda sketch: sketch.estimate(),
    "HllSketch": lambda sketch: sketch.estimate().value,
    "KllSketch": lambda sketch: sketch.quantile(0.5),
    "FrequentItemsSketch": lambda sketch: sorted(sketch.top(100)),
    "CountMinSketch": lambda sketch: sketch.estimate(2),
    "TupleSketch": lambda sketch: sketch.keys().estimate(),
    "SequenceSketch": lambda sketch: sketch.faults(),
    "SampleSketch": lambda sketch: sorted(sketch.rows()),
}


@pytest.fixture(params=[name for name in sketches.__all__ if name.endswith("Sketch")])
def family(request):
    return getattr(algorithms, request.param)


def read(sketch):
    return READINGS[type(sketch).__name__](sketch)


def test_the_example_in_its_docstring_runs(family):
    outcome = doctest.testmod(sys.modules[family.__module__])
    assert (outcome.attempted > 0, outcome.failed) == (True, 0)


def test_an_empty_update_or_merge_changes_nothing(family):
    assert read(family().update_many([]).merge(family())) == read(family())
    assert read(family().update_many([1, 2]).update_many([]).merge(family())) == read(
        family().update_many([1, 2])
    )


def test_it_goes_on_after_a_restart(family):
    before, whole = family().update_many([1, 2]), family().update_many([1, 2, 2, 5])
    for restored in (family.from_bytes(before.to_bytes()), pickle.loads(pickle.dumps(before))):
        assert read(restored.update_many([2, 5])) == read(whole)


def test_merging_is_like_seeing_both_and_leaves_the_other_alone(family):
    other = family().update_many([2, 5])
    stored = other.to_bytes()
    assert read(family().update_many([1, 2]).merge(other)) == read(family().update_many([1, 2, 2, 5]))
    assert other.to_bytes() == stored


def test_other_bytes_and_other_families_are_refused(family):
    other = algorithms.KllSketch() if family is algorithms.ThetaSketch else algorithms.ThetaSketch()
    with pytest.raises(FormatError):
        family.from_bytes(other.to_bytes())
    with pytest.raises(TypeError):
        family().merge(other)
    with pytest.raises(ValueError, match="not 0"):
        family(0)


@pytest.mark.parametrize(
    "column",
    [
        np.array([1, 2, 2, 5], np.int16),
        np.array([1, 0, 2, 0, 2, 0, 5])[::2],
        pd.Series([1, 2, None, 2, 5], dtype="Int64"),
        pd.Series([1, 2, 2, 5], dtype="category"),
        pl.Series([1, 2, 2, None, 5]),
        pa.chunked_array([[1, 2], [None, 2, 5]]),
        pa.array([9, 1, 2, None, 2, 5])[1:],
    ],
)
def test_any_column_will_do_and_missing_values_are_skipped(family, column):
    if family is not algorithms.SampleSketch:
        assert read(family().update_many(column)) == read(family().update_many([1, 2, 2, 5]))
