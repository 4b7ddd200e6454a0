"""Distinct counts in little space: HyperLogLog (Flajolet, Fusy, Gandouet and Meunier, 2007)."""

import math
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from datasketches import HLL_4, hll_sketch, hll_union

from sketchwood.algorithms.core.columns import Runs, kind_of, spans_of
from sketchwood.algorithms.sketches.estimate import DEVIATIONS, Estimate, distinct_count
from sketchwood.algorithms.sketches.sketch import Sketch, check_error, open_with

_SHORT = 64  # rows that cost less to pass on than to sift


class HllSketch(Sketch):
    """Takes a sixteenth of a Theta sketch's bytes, but has no intersections. The image is the library's.

    >>> HllSketch().update_many(["a", "b", "a"]).estimate().value
    2
    """

    def __init__(self, error: float = 0.03) -> None:
        super().__init__(self.size_for(error))

    @staticmethod
    def size_for(error: float) -> int:
        """The base-2 logarithm of the number of registers."""
        return min(21, max(7, math.ceil(2 * math.log2(1.04 * DEVIATIONS / check_error(error, 0.0018)))))

    def update_many(self, values: Any) -> Self:
        array = self._items(values)
        self._add(self.build(array, Runs.single(len(array)), self.size))
        return self

    @staticmethod
    def build(array: Any, runs: Runs, size: int) -> list[bytes]:
        from sketchwood.algorithms.sketches.hll_kernels import sift

        spans, kind = spans_of(array), kind_of(array)
        wanted = spans.ends > spans.begins
        for start, end in runs:
            if end - start > _SHORT:
                registers, latest = np.zeros(1 << size, np.uint8), np.zeros(1 << size, np.uint64)
                sift(*spans.take(slice(start, end)), registers, latest, wanted[start:end])
        data, begins, _ = spans.take(wanted)
        if kind == "text":
            items = array.filter(wanted).cast("large_string").to_pylist()
        else:
            items = data.view(np.float64 if kind == "number" else np.int64)[begins // 8].tolist()
        images = []
        for start, end in runs.where(wanted):
            sketch = hll_sketch(size, HLL_4)
            for item in items[start:end]:
                sketch.update(item)
            images.append(sketch.serialize_compact() if end > start else b"")
        return images

    @staticmethod
    def _combine(images: Sequence[bytes], size: int) -> bytes:
        union = hll_union(size)
        for image in images:
            union.update(hll_sketch.deserialize(image))
        merged: bytes = union.get_result(HLL_4).serialize_compact()
        return merged

    def estimate(self) -> Estimate:
        return distinct_count(hll_sketch.deserialize(self.to_datasketches()))

    def to_datasketches(self) -> bytes:
        """A compact HLL sketch, with text hashed as UTF-8."""
        return self.image or hll_sketch(self.size, HLL_4).serialize_compact()

    @classmethod
    def from_datasketches(cls, data: bytes) -> Self:
        theirs = open_with(hll_sketch, data)
        return cls.of([] if theirs.is_empty() else [theirs.serialize_compact()], theirs.lg_config_k)
