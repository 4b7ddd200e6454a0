"""The summary of a field's distinct values, with set operations."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from sketchwood.algorithms.sketches.packed import Packed
from sketchwood.algorithms.sketches.theta import ThetaSketch
from sketchwood.schemas.rollup import Rollup
from sketchwood.workers.rollups.rows import CellRows
from sketchwood.workers.rollups.summary import SketchSummary, singly


class Theta(SketchSummary):
    setting = "distinct"
    trailer = (np.int64,)

    @staticmethod
    def wanted_by(rollup: Rollup) -> Iterable[tuple[str, ...]]:
        return singly(*rollup.distinct)

    def choose_sketch(self) -> tuple[Any, int]:
        return ThetaSketch, ThetaSketch.size_for(self.rollup.distinct_error.fraction)

    def summarize(self, rows: CellRows) -> Packed:
        return ThetaSketch.build(rows.hashes(self.fields[0]), rows.runs, self.size)
