"""The summary of a numeric field's sum and extremes."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sketchwood.algorithms.core.columns import Ints, Runs
from sketchwood.schemas.definitions import RollupDefinition
from sketchwood.schemas.rollup import Rollup
from sketchwood.workers.rollups.column import ExactColumn
from sketchwood.workers.rollups.rows import CellRows
from sketchwood.workers.rollups.summaries.times import Times
from sketchwood.workers.rollups.summary import ExactSummary

_LOW_BITS = 0xFFFFFFFF
_OF_INTEGERS = (*Times.reductions, (np.add, np.int64(0)), (np.add, np.int64(0)))
_OF_NUMBERS = ((np.minimum, np.float64(np.inf)), (np.maximum, np.float64(-np.inf)), (np.add, np.float64(0)))


class Total(NamedTuple):
    sum: float | None
    least: float | None
    most: float | None


class Totals(ExactSummary):
    """Its arrays are the least value, the greatest, and the sum. With no values, the least is the greater.

    The sum of an integer field is two arrays, `high * 2**32 + low`, so that it stays exact past 64 bits.
    """

    setting = "totals"
    implied_by = ("quantiles", "sequence", "spread")
    described = "sum, avg, min, max"
    example = "Total {name}", "sum({field}) AS total"

    def __init__(self, definition: RollupDefinition, *fields: str) -> None:
        super().__init__(definition, *fields)
        self._integers = self.types[0] == "integer"
        self.reductions = _OF_INTEGERS if self._integers else _OF_NUMBERS

    @classmethod
    def wanted_by(cls, rollup: Rollup) -> Iterable[tuple[str, ...]]:
        weights = ((use.field,) for use in rollup.uses() if "." in use.setting)  # listed under a key
        return (*super().wanted_by(rollup), *weights)

    def summarize(self, rows: CellRows) -> ExactColumn:
        field, runs = self.fields[0], rows.runs
        values: NDArray[Any] = rows.integers(field) if self._integers else rows.numbers(field)
        if rows.column(field).null_count:
            present = rows.present(field)
            values, runs = values[present], runs.where(present)
        addends = (values >> 32, values & _LOW_BITS) if self._integers else (values,)
        return self.reduce((values, values, *addends), runs)

    def reduce(self, arrays: Iterable[NDArray[Any]], runs: Runs) -> ExactColumn:
        with np.errstate(over="ignore", invalid="ignore"):
            column = super().reduce(arrays, runs)
        if not self._integers:
            return column
        least, most, high, low = column.arrays
        return ExactColumn(least, most, high + (low >> 32), low & _LOW_BITS)

    def merge_runs(self, column: ExactColumn, order: Ints, runs: Runs) -> ExactColumn:
        merged = super().merge_runs(column, order, runs)
        if self._integers or len(order) <= len(runs):
            return merged
        # One after another, unlike `reduceat`, so that stored cells give the same last digit as ever.
        sums = np.bincount(np.repeat(np.arange(len(runs)), runs.lengths), column.arrays[2][order], len(runs))
        return ExactColumn(*merged.arrays[:2], sums)

    def read(self, column: ExactColumn, indices: Ints) -> Total:
        least, most, *sums = self.merged(column, indices)
        if least > most:
            return Total(None, None, None)
        return Total(sums[0] * 2**32 + sums[1] if self._integers else sums[0], least, most)
