"""The summary of a numeric field's distribution."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sketchwood.algorithms.core.columns import Ints
from sketchwood.algorithms.sketches.kll import KllSketch, Ranks
from sketchwood.algorithms.sketches.packed import Packed
from sketchwood.workers.rollups.rows import CellRows
from sketchwood.workers.rollups.stored_arrays import Section
from sketchwood.workers.rollups.summary import SketchSummary


class Quantiles(SketchSummary):
    setting = "quantiles"
    described = "sum, avg, min, max, quantiles, histogram, count by range"
    export = "kll_sketch"
    example = "Quantiles of {name}", "median({field}) AS median, quantile_disc({field}, 0.95) AS p95"

    def choose_sketch(self) -> tuple[Any, int]:
        return KllSketch, KllSketch.size_for(self.rollup.quantile_error.fraction)

    def summarize(self, rows: CellRows) -> Packed:
        return KllSketch.build(rows.numbers(self.fields[0]), rows.runs, self.size)

    def read(self, column: Packed, indices: Ints) -> Ranks:
        return Ranks(KllSketch.fewer(column, indices, self.size))

    def to_arrays(self, column: Packed) -> Sequence[NDArray[Any]]:
        """Plain values go apart from the library's sketches, so that they can be stored narrow."""
        sizes = column.sizes()
        is_sketch = sizes & 1
        if not np.count_nonzero(is_sketch):
            return sizes >> 3, column.data.view(np.float64), is_sketch, column.data[:0]
        plain, sketches = (column.take(np.flatnonzero(is_sketch == which)) for which in (0, 1))
        return (sizes >> 3) * (1 - is_sketch), plain.data.view(np.float64), sizes * is_sketch, sketches.data

    def from_arrays(self, section: Section, start: int, end: int) -> Packed:
        values, edges = section.lists(np.float64, start, end)
        plain, sketches = Packed(values, 8 * edges), section.packed(start, end)
        if not (len(plain.data) and len(sketches.data)):
            return plain if len(plain.data) else sketches
        return Packed.side_by_side(plain, sketches)
