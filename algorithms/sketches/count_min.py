"""Sums that can also fall: the count-min sketch (Cormode and Muthukrishnan, 2005)."""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import Any, Self

import numpy as np

from sketchwood.algorithms.core.columns import (
    Floats,
    Hashes,
    Ints,
    Kind,
    Runs,
    arrow_of,
    name_of,
    numbers_of,
    spans_of,
    spans_of_names,
)
from sketchwood.algorithms.sketches.estimate import Estimate
from sketchwood.algorithms.sketches.packed import Packed
from sketchwood.algorithms.sketches.sketch import Sketch, check_error, check_lengths, scramble

_DEPTH = 5
_ENTRY = np.dtype([("hash", "<u8"), ("weight", "<f8")])
_TABLE = b"T"  # ends a serialized sketch that is a table, and gives it an odd length


class CountMinSketch(Sketch):
    """Sums signed weights by item. Its error follows what is left after deletions, not what passed through.

    Serialized, it lists hashes and weights, exactly, until a table of 5 rows of `size` sums is smaller.

    >>> CountMinSketch().update_many(["a", "b", "a"], [5, 1, -2]).estimate("a").value
    3.0
    """

    sizes_can_differ = False

    def __init__(self, error: float = 0.001) -> None:
        super().__init__(self.size_for(error))

    @staticmethod
    def size_for(error: float) -> int:
        return 1 << max(9, math.ceil(math.log2(2 / check_error(error, 0.000001))))

    def update_many(self, values: Any, weights: Any = None) -> Self:
        values = arrow_of(values)
        amounts = np.ones(len(values)) if weights is None else numbers_of(arrow_of(weights))
        runs = check_lengths(values, amounts)
        if np.isinf(amounts).any():
            raise ValueError("weights must be finite")
        self._add_built(self.build(spans_of(self._items(values)).hashes(), amounts, runs, self.size))
        return self

    @staticmethod
    def build(hashes: Hashes, weights: Floats, runs: Runs, size: int) -> Packed:
        entries = np.empty(len(hashes), _ENTRY)
        entries["hash"], entries["weight"] = hashes, np.nan_to_num(weights)
        listed = Packed.of_runs(entries.view(np.uint64).reshape(-1, 2), runs)
        large = (listed.sizes() > CountMinSketch._small_bytes(size)).nonzero()[0]
        return listed.replacing(large, (_shrink(listed[index], (), size) for index in large.tolist()))

    @staticmethod
    def _small_bytes(size: int) -> int:
        return 8 * _DEPTH * size

    @staticmethod
    def _combine(sketches: Sequence[bytes], size: int) -> bytes:
        listed = b"".join([each for each in sketches if not len(each) % 2])
        return _shrink(listed, [each for each in sketches if len(each) % 2], size)

    def estimate(self, item: Any) -> Estimate:
        return Sums(self.serialized, self.kind).estimate(item)


class Sums:
    """Reads a serialized sketch. The textbook's least counter is no upper bound once sums can be negative.

    What other items add to an item's counter is distributed like any counter of that row, so the row's own
    quantiles give bounds for weights of either sign (after Ting, 2018).
    """

    def __init__(self, serialized: bytes, kind: Kind | None) -> None:
        self._serialized, self._kind = serialized, kind

    def estimate(self, item: Any) -> Estimate:
        hashes = spans_of_names([name_of(item, self._kind)]).hashes()
        if not len(self._serialized) % 2:
            entries = np.frombuffer(self._serialized, _ENTRY)
            return Estimate.exactly(float(entries["weight"][entries["hash"] == hashes[0]].sum()))
        table = _table_of(self._serialized)
        counters = table.ravel()[_places(hashes, table.shape[1]).ravel()]
        least, low_fifth, middle, high_fifth, most = counters - self._noise
        # All five counters are in the noisiest fifth once in 3,000 times.
        low, high = sorted((max(high_fifth.min(), most.max()), min(low_fifth.max(), least.min())))
        margin = 1e-9 * max(1.0, abs(low), abs(high))  # however quiet the rows are, this is not a proof
        return Estimate.within(float(np.sort(middle)[_DEPTH // 2]), float(low - margin), float(high + margin))

    @cached_property
    def _noise(self) -> Floats:
        ordered = np.sort(_table_of(self._serialized))
        width = ordered.shape[1]
        return ordered[:, [0, width // 5, width // 2, -1 - width // 5, -1]].T


def _table_of(serialized: bytes) -> Floats:
    return np.frombuffer(serialized, np.float64, len(serialized) // 8).reshape(_DEPTH, -1)


def _places(hashes: Hashes, size: int) -> Ints:
    return scramble(hashes, _DEPTH, size) + size * np.arange(_DEPTH)[:, None]


def _shrink(listed: bytes, tables: Sequence[bytes], size: int) -> bytes:
    room = CountMinSketch._small_bytes(size)
    if not tables and len(listed) <= room:
        return listed
    entries = np.frombuffer(listed, _ENTRY)
    hashes, weights = entries["hash"], entries["weight"]
    if not tables and 2 * _ENTRY.itemsize * len(np.unique(hashes[: room // 8])) <= room:
        hashes, places = np.unique(hashes, return_inverse=True)
        weights = np.bincount(places, weights)
        if 2 * _ENTRY.itemsize * len(hashes) <= room:
            return np.rec.fromarrays([hashes, weights], _ENTRY).tobytes()
    table = np.bincount(_places(hashes, size).ravel(), np.tile(weights, _DEPTH), _DEPTH * size)
    return (
        sum((_table_of(serialized).ravel() for serialized in tables), table.astype(np.float64)).tobytes()
        + _TABLE
    )
