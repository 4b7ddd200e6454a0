"""The summary of weights that can be negative."""

from typing import Any

from sketchwood.algorithms.core.columns import Ints
from sketchwood.algorithms.sketches.count_min import CountMinSketch, Sums
from sketchwood.algorithms.sketches.packed import Packed
from sketchwood.workers.rollups.rows import CellRows
from sketchwood.workers.rollups.summary import SketchSummary


class Net(SketchSummary):
    """Narrows an item's bounds where its gains and losses mostly cancel."""

    setting = "turnstile"
    described = "top-k, count of one value"

    def choose_sketch(self) -> tuple[Any, int]:
        return CountMinSketch, CountMinSketch.size_for(self.rollup.frequent_error.fraction)

    def summarize(self, rows: CellRows) -> Packed:
        item, weight = self.fields
        return CountMinSketch.build(rows.hashes(item), rows.numbers(weight), rows.runs, self.size)

    def read(self, column: Packed, indices: Ints) -> Sums:
        return Sums(self.sketch(column, indices).serialized, self.types[0])
