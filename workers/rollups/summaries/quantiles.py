"""The summary of a numeric field's distribution."""

from collections.abc import Iterable
from typing import Any

from sketchwood.algorithms.core.columns import Ints
from sketchwood.algorithms.sketches.kll import KllSketch, Ranks
from sketchwood.algorithms.sketches.packed import Packed
from sketchwood.schemas.rollup import Rollup
from sketchwood.workers.rollups.rows import CellRows
from sketchwood.workers.rollups.summary import SketchSummary, singly


class Quantiles(SketchSummary):
    setting = "quantiles"

    @staticmethod
    def wanted_by(rollup: Rollup) -> Iterable[tuple[str, ...]]:
        return singly(*rollup.quantiles)

    def choose_sketch(self) -> tuple[Any, int]:
        return KllSketch, KllSketch.size_for(self.rollup.quantile_error.fraction)

    def summarize(self, rows: CellRows) -> Packed:
        return Packed.of(KllSketch.build(rows.numbers(self.fields[0]), rows.runs, self.size))

    def read(self, column: Packed, indices: Ints) -> Ranks:
        return Ranks(column.entries(indices))
