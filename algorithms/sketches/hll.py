"""Distinct counts in little space: HyperLogLog (Flajolet, Fusy, Gandouet and Meunier, 2007)."""

import math
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from datasketches import HLL_4, hll_sketch, hll_union

from sketchwood.algorithms.core.columns import Hashes, Runs, kind_of, spans_of
from sketchwood.algorithms.sketches.estimate import DEVIATIONS, Estimate, distinct_count
from sketchwood.algorithms.sketches.packed import Packed, edges_of
from sketchwood.algorithms.sketches.runs import (
    bounds_of,
    number_in_runs,
)
from sketchwood.algorithms.sketches.sketch import Sketch, check_error, open_with

# A small sketch of the library is a header and then a 32-bit coupon for each item: a list, or from 8 a set.
_LISTED = 7
_HLL_FAMILY, _COMPACT = 0x0701, 8  # with the serial version; a flag


class HllSketch(Sketch):
    """Takes a sixteenth of a Theta sketch's bytes, but has no intersections. Serialized, it is the library's.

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
        self._add_built(self.build(array, Runs.single(len(array)), self.size))
        return self

    @staticmethod
    def build(array: Any, runs: Runs, size: int) -> Packed:
        from sketchwood.algorithms.sketches.hll_kernels import make_coupons

        spans, is_large = spans_of(array), runs.lengths > _most_coupons(size)
        listed, large = (spans.ends > spans.begins) & ~is_large.repeat(runs.lengths), is_large.nonzero()[0]
        coupons = np.empty(np.count_nonzero(listed), np.uint64)
        make_coupons(*spans.take(listed), coupons)
        dense = (_library(array.slice(start, end - start), size) for start, end in bounds_of(runs, large))
        return _of_coupons(coupons, runs.where(listed), size).replacing(large, dense)

    @staticmethod
    def _small_bytes(size: int) -> int:
        return 4 * _most_coupons(size)

    @staticmethod
    def _combine_small(packed: Packed, runs: Runs, size: int) -> Packed:
        bodies, filled = packed.edges[:-1].copy(), packed.sizes() > 0
        bodies[filled] += 4 * packed.data[bodies[filled]]  # the first byte is the header's length in words
        coupons = packed.within(bodies, packed.edges[1:]).joined(runs)
        return _of_coupons(coupons.data.view(np.uint32).astype(np.uint64), Runs(coupons.edges // 4), size)

    @staticmethod
    def _combine(sketches: Sequence[bytes], size: int) -> bytes:
        union = hll_union(size)
        for serialized in sketches:
            union.update(hll_sketch.deserialize(serialized))
        merged: bytes = union.get_result(HLL_4).serialize_compact()
        return merged

    def estimate(self) -> Estimate:
        return distinct_count(hll_sketch.deserialize(self.to_datasketches()))

    def to_datasketches(self) -> bytes:
        """A compact HLL sketch, with text hashed as UTF-8."""
        return self.serialized or hll_sketch(self.size, HLL_4).serialize_compact()

    @classmethod
    def from_datasketches(cls, data: bytes) -> Self:
        theirs = open_with(hll_sketch, data)
        return cls.of([] if theirs.is_empty() else [theirs.serialize_compact()], theirs.lg_config_k)


def _most_coupons(size: int) -> int:
    """Past this many, the library turns to registers."""
    return 3 << (size - 5) if size > 7 else _LISTED


def _of_coupons(coupons: Hashes, runs: Runs, size: int) -> Packed:
    _, firsts, runs = number_in_runs(coupons, runs)
    counts = runs.lengths
    is_set = counts > _LISTED
    header_words = (2 + is_set) * (counts > 0)
    lg_slots = np.maximum(5, np.frexp((4 * counts - 1) // 3)[1])  # a set is at most three quarters full
    headers = np.empty((len(runs), 3), np.uint32)
    headers[:, 0] = header_words | _HLL_FAMILY << 8 | size << 24
    headers[:, 1] = np.where(is_set, lg_slots | 1 << 24, 3 | counts << 16) | _COMPACT << 8
    headers[:, 2] = counts
    heads = Packed.of_runs(headers[np.arange(3) < header_words[:, None]], Runs(edges_of(header_words)))
    return Packed.side_by_side(heads, Packed.of_runs(coupons[firsts].astype(np.uint32), runs))


def _library(array: Any, size: int) -> bytes:
    from sketchwood.algorithms.sketches.hll_kernels import sift

    spans, kind = spans_of(array), kind_of(array)
    wanted = spans.ends > spans.begins
    sift(*spans, np.zeros(1 << size, np.uint8), np.zeros(1 << size, np.uint64), wanted)
    if kind == "text":
        items = array.filter(wanted).cast("large_string").to_pylist()
    else:
        items = spans.data.view(np.float64 if kind == "number" else np.int64)[wanted].tolist()
    sketch = hll_sketch(size, HLL_4)
    for item in items:
        sketch.update(item)
    return sketch.serialize_compact() if items else b""
