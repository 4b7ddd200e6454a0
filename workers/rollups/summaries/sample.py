"""The summary that keeps whole rows."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from sketchwood.algorithms.core.columns import Ints
from sketchwood.algorithms.core.splitmix import mix
from sketchwood.algorithms.sketches.packed import Packed
from sketchwood.algorithms.sketches.sample import SampleSketch
from sketchwood.schemas.rollup import Rollup
from sketchwood.workers.rollups.rows import CellRows
from sketchwood.workers.rollups.summary import SketchSummary


class RowSample(SketchSummary):
    """A row is its event time and then the fields."""

    setting = "sample"
    described = "sample rows"

    @classmethod
    def wanted_by(cls, rollup: Rollup) -> Iterable[tuple[str, ...]]:
        fields = rollup.listed(cls.setting)
        return [tuple(dict.fromkeys((*rollup.by, *fields)))] if fields else []

    def choose_sketch(self) -> tuple[Any, int]:
        return SampleSketch, self.rollup.sample_size

    def summarize(self, rows: CellRows) -> Packed:
        times, offsets = rows.batch.times[rows.order], rows.batch.offsets[rows.order]
        # A priority comes from the row itself, so that a replay after a crash keeps the same rows.
        priorities = mix(mix(offsets.view(np.uint64) + np.uint64(1)) + times.view(np.uint64))
        for field in self.fields:
            priorities = mix(priorities + rows.hashes(field))

        def fetch(chosen: Ints) -> Iterable[Any]:
            columns = (rows.column(field).take(rows.order[chosen]).to_pylist() for field in self.fields)
            return zip(times[chosen].tolist(), *columns, strict=True)

        return SampleSketch.build(priorities, fetch, rows.runs, self.size)
