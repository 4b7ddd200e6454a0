"""The summary that keeps sums for a sample of keys."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from sketchwood.algorithms.sketches.packed import Packed
from sketchwood.algorithms.sketches.theta import ThetaSketch
from sketchwood.algorithms.sketches.tuples import TupleSketch
from sketchwood.schemas.rollup import Rollup
from sketchwood.workers.rollups.rows import CellRows
from sketchwood.workers.rollups.summary import COUNT_DISTINCT, DISTINCT_EXAMPLE, SketchSummary


class PerKey(SketchSummary):
    """Its fields are the key and then the columns to sum."""

    setting = "per"
    described = "count(DISTINCT), set operations, joins"
    export = "tuple_sketch"
    aggregates, example = COUNT_DISTINCT, DISTINCT_EXAMPLE
    header = (np.int64, np.int64)

    @classmethod
    def wanted_by(cls, rollup: Rollup) -> Iterable[tuple[str, ...]]:
        return ((key, *fields) for key, fields in rollup.keyed(cls.setting).items())

    def choose_sketch(self) -> tuple[Any, int]:
        return TupleSketch, ThetaSketch.size_for(self.rollup.distinct_error.fraction)

    def summarize(self, rows: CellRows) -> Packed:
        key, *fields = self.fields
        return TupleSketch.build(rows.hashes(key), list(map(rows.numbers, fields)), rows.runs, self.size)

    def answer(self, function: str, found: Any, warn: Callable[[str], None]) -> Any:
        return found.keys().estimate()
