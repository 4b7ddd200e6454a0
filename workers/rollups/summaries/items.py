"""Summaries of a field's heaviest values, by rows or by a weight."""

from collections.abc import Iterable, Sequence
from typing import Any, ClassVar

import numpy as np

from sketchwood.algorithms.sketches.count_min import CountMinSketch, Sums
from sketchwood.algorithms.sketches.frequent import Counters, FrequentItemsSketch
from sketchwood.schemas.rollup import Rollup
from sketchwood.workers.rollups.rows import Rows
from sketchwood.workers.rollups.summary import Part, SketchSummary, in_pairs, singly

_POOLED_BYTES = 32 << 20  # reading parts without merging them drops nothing, but takes ten times their size


class Frequent(SketchSummary):
    setting = "frequent"

    @staticmethod
    def wanted_by(rollup: Rollup) -> Iterable[tuple[str, ...]]:
        return singly(*rollup.frequent, *rollup.weighted, *rollup.turnstile)

    def choose_sketch(self) -> tuple[Any, int]:
        return FrequentItemsSketch, FrequentItemsSketch.size_for(self.rollup.frequent_error.fraction)

    def summarize(self, rows: Rows) -> Sequence[Part]:
        item = self.fields[0]
        return FrequentItemsSketch.build(rows.spans(item), rows.hashes(item), None, rows.runs, self.size)

    def read(self, parts: Sequence[Part]) -> Counters:
        too_many = sum(map(len, parts)) > _POOLED_BYTES
        return Counters([self.merge(parts)] if too_many else parts, self.types[0])


class Gains(Frequent):
    """An item's weights that are not negative. Its fields are the item and the weight."""

    setting = "weighted"
    sign: ClassVar[int] = 1

    @staticmethod
    def wanted_by(rollup: Rollup) -> Iterable[tuple[str, ...]]:
        return in_pairs(rollup.weighted, rollup.turnstile)

    def summarize(self, rows: Rows) -> Sequence[Part]:
        item, weight = self.fields
        weights = rows.numbers(weight)
        kept = weights >= 0 if self.sign > 0 else weights < 0
        spans, hashes = rows.spans(item).take(kept), rows.hashes(item)[kept]
        return FrequentItemsSketch.build(
            spans, hashes, np.abs(weights[kept]), rows.runs.where(kept), self.size
        )


class Losses(Gains):
    """Counters cannot subtract, so negative weights have their own."""

    sign = -1


class Net(SketchSummary):
    """Narrows an item's bounds where its gains and losses mostly cancel."""

    setting = "turnstile"

    @staticmethod
    def wanted_by(rollup: Rollup) -> Iterable[tuple[str, ...]]:
        return in_pairs(rollup.turnstile)

    def choose_sketch(self) -> tuple[Any, int]:
        return CountMinSketch, CountMinSketch.size_for(self.rollup.frequent_error.fraction)

    def summarize(self, rows: Rows) -> Sequence[Part]:
        item, weight = self.fields
        return CountMinSketch.build(rows.hashes(item), rows.numbers(weight), rows.runs, self.size)

    def read(self, parts: Sequence[Part]) -> Sums:
        return Sums(self.merge(parts), self.types[0])
