"""The summary of a field's distinct values in little space."""

from collections.abc import Iterable
from typing import Any

from sketchwood.algorithms.sketches.hll import HllSketch
from sketchwood.algorithms.sketches.packed import Packed
from sketchwood.schemas.rollup import Rollup
from sketchwood.workers.rollups.rows import CellRows
from sketchwood.workers.rollups.summary import SketchSummary, singly


class Hll(SketchSummary):
    setting = "hll"

    @staticmethod
    def wanted_by(rollup: Rollup) -> Iterable[tuple[str, ...]]:
        return singly(*rollup.hll)

    def choose_sketch(self) -> tuple[Any, int]:
        return HllSketch, HllSketch.size_for(self.rollup.distinct_error.fraction)

    def summarize(self, rows: CellRows) -> Packed:
        return HllSketch.build(rows.column(self.fields[0]).take(rows.order), rows.runs, self.size)
