"""The summary of a field's distinct values, with set operations."""

from typing import Any

import numpy as np

from sketchwood.algorithms.sketches.packed import Packed
from sketchwood.algorithms.sketches.theta import ThetaSketch
from sketchwood.workers.rollups.rows import CellRows
from sketchwood.workers.rollups.summary import COUNT_DISTINCT, DISTINCT_EXAMPLE, SketchSummary


class Theta(SketchSummary):
    setting = "distinct"
    described = "count(DISTINCT), set operations"
    export = "theta_sketch"
    aggregates, example = COUNT_DISTINCT, DISTINCT_EXAMPLE
    trailer = (np.int64,)

    def choose_sketch(self) -> tuple[Any, int]:
        return ThetaSketch, ThetaSketch.size_for(self.rollup.distinct_error.fraction)

    def summarize(self, rows: CellRows) -> Packed:
        return ThetaSketch.build(rows.hashes(self.fields[0]), rows.runs, self.size)
