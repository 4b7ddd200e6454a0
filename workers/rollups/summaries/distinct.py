"""Summaries of a field's distinct values."""

from collections.abc import Iterable, Sequence
from typing import Any

from sketchwood.algorithms.sketches.hll import HllSketch
from sketchwood.algorithms.sketches.theta import ThetaSketch
from sketchwood.algorithms.sketches.tuples import TupleSketch
from sketchwood.schemas.rollup import Rollup
from sketchwood.workers.rollups.rows import Rows
from sketchwood.workers.rollups.summary import Part, SketchSummary, singly


class Theta(SketchSummary):
    setting = "distinct"

    @staticmethod
    def wanted_by(rollup: Rollup) -> Iterable[tuple[str, ...]]:
        return singly(*rollup.distinct)

    def choose_sketch(self) -> tuple[Any, int]:
        return ThetaSketch, ThetaSketch.size_for(self.rollup.distinct_error.fraction)

    def summarize(self, rows: Rows) -> Sequence[Part]:
        return ThetaSketch.build(rows.hashes(self.fields[0]), rows.runs, self.size)


class Hll(SketchSummary):
    setting = "hll"

    @staticmethod
    def wanted_by(rollup: Rollup) -> Iterable[tuple[str, ...]]:
        return singly(*rollup.hll)

    def choose_sketch(self) -> tuple[Any, int]:
        return HllSketch, HllSketch.size_for(self.rollup.distinct_error.fraction)

    def summarize(self, rows: Rows) -> Sequence[Part]:
        return HllSketch.build(rows.column(self.fields[0]).take(rows.order), rows.runs, self.size)


class PerKey(SketchSummary):
    """Its fields are the key and then the columns to sum."""

    setting = "per"

    @staticmethod
    def wanted_by(rollup: Rollup) -> Iterable[tuple[str, ...]]:
        return ((key, *fields) for key, fields in rollup.per.items())

    def choose_sketch(self) -> tuple[Any, int]:
        return TupleSketch, ThetaSketch.size_for(self.rollup.distinct_error.fraction)

    def summarize(self, rows: Rows) -> Sequence[Part]:
        key, *fields = self.fields
        return TupleSketch.build(rows.hashes(key), list(map(rows.numbers, fields)), rows.runs, self.size)
