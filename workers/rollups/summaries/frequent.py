"""The summary of a field's most frequent values."""

from typing import Any, ClassVar

import numpy as np

from sketchwood.algorithms.core.columns import Ints, Runs
from sketchwood.algorithms.sketches.frequent import Counters, FrequentItemsSketch
from sketchwood.algorithms.sketches.packed import Packed
from sketchwood.workers.rollups.rows import CellRows
from sketchwood.workers.rollups.summary import SketchSummary

_POOLED_BYTES = 32 << 20  # reading cells without merging them drops nothing, but takes ten times their size


class Frequent(SketchSummary):
    setting = "frequent"
    implied_by: ClassVar[tuple[str, ...]] = ("weighted", "turnstile")
    described = "top-k, count of one value"
    export: ClassVar[str | None] = "frequent_sketch"
    header = (np.float64, np.float64, np.float64)

    def choose_sketch(self) -> tuple[Any, int]:
        return FrequentItemsSketch, FrequentItemsSketch.size_for(self.rollup.frequent_error.fraction)

    def summarize(self, rows: CellRows) -> Packed:
        item = self.fields[0]
        return FrequentItemsSketch.build(rows.spans(item), rows.hashes(item), None, rows.runs, self.size)

    def read(self, column: Packed, indices: Ints) -> Counters:
        if column.sizes(indices).sum() > _POOLED_BYTES:
            return Counters(self.merge_runs(column, indices, Runs.single(len(indices))), self.types[0])
        return Counters(column.take(indices), self.types[0])
