"""The summary that counts a field's values."""

from collections.abc import Iterable

import numpy as np

from sketchwood.algorithms.core.columns import Ints
from sketchwood.schemas.rollup import Rollup
from sketchwood.workers.rollups.column import ExactColumn
from sketchwood.workers.rollups.rows import CellRows
from sketchwood.workers.rollups.summary import ExactSummary


class Present(ExactSummary):
    """Its one array is the number of rows that have a value in the field."""

    setting = "distinct"
    reductions = ((np.add, np.int64(0)),)

    @classmethod
    def wanted_by(cls, rollup: Rollup) -> Iterable[tuple[str, ...]]:
        return ((use.field,) for use in rollup.uses() if use.field not in rollup.by)

    def summarize(self, rows: CellRows) -> ExactColumn:
        if not rows.column(self.fields[0]).null_count:
            return ExactColumn(rows.runs.lengths)
        return self.reduce([rows.present(self.fields[0]).astype(np.int64)], rows.runs)

    def read(self, column: ExactColumn, indices: Ints) -> int:
        return int(column.arrays[0][indices].sum())
