"""The summary of a numeric field's distribution."""

from collections.abc import Iterable, Sequence
from typing import Any

from sketchwood.algorithms.sketches.kll import KllSketch, Ranks
from sketchwood.schemas.rollup import Rollup
from sketchwood.workers.rollups.rows import Rows
from sketchwood.workers.rollups.summary import Part, SketchSummary, singly


class Quantiles(SketchSummary):
    setting = "quantiles"

    @staticmethod
    def wanted_by(rollup: Rollup) -> Iterable[tuple[str, ...]]:
        return singly(*rollup.quantiles)

    def choose_sketch(self) -> tuple[Any, int]:
        return KllSketch, KllSketch.size_for(self.rollup.quantile_error.fraction)

    def summarize(self, rows: Rows) -> Sequence[Part]:
        return KllSketch.build(rows.numbers(self.fields[0]), rows.runs, self.size)

    def read(self, parts: Sequence[Part]) -> Ranks:
        return Ranks(parts)
