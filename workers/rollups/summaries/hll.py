"""The summary of a field's distinct values in little space."""

from typing import Any

from sketchwood.algorithms.sketches.hll import HllSketch
from sketchwood.algorithms.sketches.packed import Packed
from sketchwood.workers.rollups.rows import CellRows
from sketchwood.workers.rollups.summary import COUNT_DISTINCT, DISTINCT_EXAMPLE, SketchSummary


class Hll(SketchSummary):
    setting = "hll"
    described = "count(DISTINCT)"
    export = "hll_sketch"
    aggregates, example = COUNT_DISTINCT, DISTINCT_EXAMPLE

    def choose_sketch(self) -> tuple[Any, int]:
        return HllSketch, HllSketch.size_for(self.rollup.distinct_error.fraction)

    def summarize(self, rows: CellRows) -> Packed:
        return HllSketch.build(rows.column(self.fields[0]).take(rows.order), rows.runs, self.size)
