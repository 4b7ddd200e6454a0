"""The summary that keeps sums for a sample of keys."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from sketchwood.algorithms.sketches.packed import Packed
from sketchwood.algorithms.sketches.theta import ThetaSketch
from sketchwood.algorithms.sketches.tuples import TupleSketch
from sketchwood.schemas.rollup import Rollup
from sketchwood.workers.rollups.rows import CellRows
from sketchwood.workers.rollups.summary import SketchSummary


class PerKey(SketchSummary):
    """Its fields are the key and then the columns to sum."""

    setting = "per"
    header = (np.int64, np.int64)

    @staticmethod
    def wanted_by(rollup: Rollup) -> Iterable[tuple[str, ...]]:
        return ((key, *fields) for key, fields in rollup.per.items())

    def choose_sketch(self) -> tuple[Any, int]:
        return TupleSketch, ThetaSketch.size_for(self.rollup.distinct_error.fraction)

    def summarize(self, rows: CellRows) -> Packed:
        key, *fields = self.fields
        return TupleSketch.build(rows.hashes(key), list(map(rows.numbers, fields)), rows.runs, self.size)
