"""The summaries of a field's heaviest values by a weight."""

from typing import ClassVar

import numpy as np

from sketchwood.algorithms.sketches.frequent import FrequentItemsSketch
from sketchwood.algorithms.sketches.packed import Packed
from sketchwood.workers.rollups.rows import CellRows
from sketchwood.workers.rollups.summaries.frequent import Frequent


class Gains(Frequent):
    """An item's weights that are not negative. Its fields are the item and the weight."""

    setting = "weighted"
    implied_by = ("turnstile",)
    export = None
    sign: ClassVar[int] = 1

    def summarize(self, rows: CellRows) -> Packed:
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
