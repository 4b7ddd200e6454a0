import statistics

import numpy as np
import pyarrow as pa
import pytest

from sketchwood.schemas.batch import Batch
from sketchwood.schemas.pipeline import parse_pipeline
from sketchwood.workers.rollups import PageType
from sketchwood.workers.rollups.summaries.spread import Spread
from tests.workers.rollups.recount import HEAD


def variance_through_cells(field, values):
    """Of values that are scattered over cells, stored and merged."""
    kind = PageType(parse_pipeline(f'{HEAD}every = "1s"\nspread = ["{field}"]').definitions[0])
    times = np.random.default_rng(0).integers(0, 50 * 10**6, len(values))
    page = kind.from_bytes(kind.encode(kind.build(Batch(pa.record_batch({field: values}), times, times))))
    (at,) = (at for at, summary in enumerate(kind.summaries) if isinstance(summary, Spread))
    spread = kind.summaries[at]
    return spread.answer("var_samp", spread.read(page.columns[at], np.arange(len(page))), print)


@pytest.mark.parametrize("offset", [0, 1e9, -1e15])
def test_a_common_offset_costs_the_variance_no_digits(offset):
    values = (offset + np.random.default_rng(1).normal(size=3000)).tolist()
    assert variance_through_cells("x", values) == pytest.approx(statistics.variance(values), rel=1e-12)


def test_times_in_microseconds_have_their_variance():
    values = (1_750_000_000_000_000 + np.random.default_rng(2).integers(0, 9, 3000)).tolist()
    assert variance_through_cells("n", values) == pytest.approx(statistics.variance(values), rel=1e-12)


def test_equal_values_have_a_variance_of_exactly_zero():
    assert variance_through_cells("x", [0.1] * 999) == 0
