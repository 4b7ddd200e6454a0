"""The summary of event times."""

from collections.abc import Iterable

import numpy as np

from sketchwood.algorithms.core.columns import Ints
from sketchwood.schemas.rollup import Rollup
from sketchwood.workers.rollups.column import ExactColumn
from sketchwood.workers.rollups.rows import CellRows
from sketchwood.workers.rollups.summary import ExactSummary


class Times(ExactSummary):
    """Its arrays are the first and the last event time."""

    setting = "every"
    reductions = ((np.minimum, np.int64(2**63 - 1)), (np.maximum, np.int64(-(2**63))))

    @classmethod
    def wanted_by(cls, rollup: Rollup) -> Iterable[tuple[str, ...]]:
        return [()]

    def summarize(self, rows: CellRows) -> ExactColumn:
        times = rows.batch.times[rows.order]
        return self.reduce((times, times), rows.runs)

    def read(self, column: ExactColumn, indices: Ints) -> tuple[int | None, int | None]:
        first, last = self.merged(column, indices)
        return (first, last) if first <= last else (None, None)
