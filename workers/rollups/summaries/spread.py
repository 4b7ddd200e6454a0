"""The summary of a numeric field's variance."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sketchwood.algorithms.core.columns import Floats, Ints, Runs
from sketchwood.algorithms.sketches.runs import reduce_runs
from sketchwood.workers.rollups.column import ExactColumn
from sketchwood.workers.rollups.rows import CellRows
from sketchwood.workers.rollups.summary import Aggregate, ExactSummary


class Spread(ExactSummary):
    """Its arrays are the number of values, the least, their mean's distance from it, and their squared
    deviations from the mean. Nothing is measured from 0, so a large common offset costs no digits.
    """

    setting = "spread"
    described = "sum, avg, min, max, stddev, variance"
    aggregates = dict.fromkeys(("var_samp", "var_pop", "stddev_samp", "stddev_pop"), Aggregate("number"))
    example = "Spread of {name}", "avg({field}) AS mean, stddev_samp({field}) AS stddev"
    reductions = (
        (np.add, np.int64(0)),
        (np.minimum, np.float64(np.inf)),
        (np.add, np.float64(0)),
        (np.add, np.float64(0)),
    )

    def summarize(self, rows: CellRows) -> ExactColumn:
        present = rows.present(self.fields[0])
        values = rows.numbers(self.fields[0])[present]
        zeros = np.zeros(len(values))
        return self.reduce((np.ones(len(values), np.int64), values, zeros, zeros), rows.runs.where(present))

    def reduce(self, arrays: Iterable[NDArray[Any]], runs: Runs) -> ExactColumn:
        """The update of Chan, Golub and LeVeque (1979), for any number of parts at once."""
        counts, leasts, offsets, squares = arrays
        if not counts.all():
            filled = counts > 0
            return self.reduce((a[filled] for a in (counts, leasts, offsets, squares)), runs.where(filled))
        count, least = reduce_runs(np.add, counts, runs), reduce_runs(np.minimum, leasts, runs, np.inf)
        with np.errstate(over="ignore", invalid="ignore"):
            means = leasts - least.repeat(runs.lengths) + offsets
            offset = reduce_runs(np.add, counts * means, runs) / np.maximum(count, 1)
            squares = squares + counts * (means - offset.repeat(runs.lengths)) ** 2
            return ExactColumn(count, least, offset, reduce_runs(np.add, squares, runs))

    def read(self, column: ExactColumn, indices: Ints) -> ExactColumn:
        return self.merge_runs(column, indices, Runs.single(len(indices)))

    def values(self, function: str, column: ExactColumn) -> Floats:
        """One of `aggregates` for each entry, and NaN where SQL gives NULL."""
        count, _, _, squares = column.arrays
        freedom = count - function.endswith("_samp")
        variance: Floats = squares / np.where(freedom > 0, freedom, np.nan)
        return np.sqrt(variance) if function.startswith("stddev") else variance

    def answer(self, function: str, found: Any, warn: Callable[[str], None]) -> float | None:
        value = self.values(function, found)[0]
        return None if np.isnan(value) else float(value)
