"""Quantiles and ranks: the KLL sketch (Karnin, Lang and Liberty, 2016)."""

import math
import struct
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from fractions import Fraction
from functools import cache
from typing import Any, Self

import numpy as np
from datasketches import kll_doubles_sketch

from sketchwood.algorithms.core.columns import Floats, Runs, arrow_of, numbers_of
from sketchwood.algorithms.sketches.estimate import Estimate
from sketchwood.algorithms.sketches.packed import Packed
from sketchwood.algorithms.sketches.sketch import Sketch, check_error, open_with

_LIBRARY = b"K"  # ends a serialized sketch that the library wrote, and gives it an odd length
_HEADER = struct.Struct("<8xQHBx")  # the count, the least k that was merged in, and the number of levels


class KllSketch(Sketch):
    """Finds values by rank, to within `error` of the count. It is exact up to `size` values.

    Serialized, it is those values themselves, and from then on the library's own sketch of doubles.

    >>> KllSketch().update_many([1, 5, 9]).quantile(0.5)
    Estimate(value=5.0, low=5.0, high=5.0)
    """

    def __init__(self, error: float = 0.003) -> None:
        super().__init__(self.size_for(error))

    @staticmethod
    def size_for(error: float) -> int:
        check_error(error, 0.0001)
        return 8 + bisect_left(range(8, 65535), True, key=lambda size: _rank_error(size) <= error)

    def update_many(self, values: Any) -> Self:
        return self.update_numbers(numbers_of(arrow_of(values)))

    def update_numbers(self, numbers: Floats) -> Self:
        self._add_built(self.build(numbers, Runs.single(len(numbers)), self.size))
        return self

    @staticmethod
    def build(numbers: Floats, runs: Runs, size: int) -> Packed:
        if not (present := ~np.isnan(numbers)).all():
            numbers, runs = numbers[present], runs.where(present)
        plain, large = Packed.of_runs(numbers, runs), (runs.lengths > size).nonzero()[0]
        return plain.replacing(large, (_library(values, (), size) for values in plain.views(large)))

    @staticmethod
    def _small_bytes(size: int) -> int:
        return 4 * size  # the library's sketch is larger, since it holds at least `size / 2` values

    @staticmethod
    def _combine(sketches: Sequence[bytes], size: int) -> bytes:
        plain = b"".join([each for each in sketches if not len(each) % 2])
        compacted = [each for each in sketches if len(each) % 2]
        return _library(plain, compacted, size) if compacted or len(plain) > 8 * size else plain

    def quantile(self, fraction: float) -> Estimate:
        """The least value that this fraction of the values is at or below. None if there are none."""
        return Ranks([self.serialized]).quantile(fraction)

    def count_up_to(self, value: float) -> Estimate:
        return Ranks([self.serialized]).count_between(-math.inf, value)

    def to_datasketches(self) -> bytes:
        """A KLL sketch of doubles."""
        return (self.serialized if len(self.serialized) % 2 else _library(self.serialized, (), self.size))[
            :-1
        ]

    @classmethod
    def from_datasketches(cls, data: bytes) -> Self:
        theirs = open_with(kll_doubles_sketch, data)
        if theirs.is_estimation_mode():
            return cls.of([theirs.serialize() + _LIBRARY], theirs.k)
        return cls.of([np.array([value for value, _ in theirs]).tobytes()], theirs.k)


class Ranks:
    """Reads any number of sketches as one.

    The library's merge would toss coins and lose accuracy. Pooling the sketches' values does neither, so the
    same question gets the same answer, and exact sketches give an exact one.
    """

    def __init__(self, sketches: Iterable[bytes]) -> None:
        by_level: dict[int, list[bytes | memoryview]] = defaultdict(list)
        ends: list[float] = []
        one_sided = two_sided = 0.0
        for serialized in sketches:
            if len(serialized) % 2:
                count, size, levels = _HEADER.unpack_from(serialized)
                ends += struct.unpack_from("<2d", serialized, _HEADER.size + 4 * levels)
                for level, values in enumerate(_levels(serialized, levels)):
                    by_level[level].append(values)
                # Each sketch has tossed its own coins, so their errors add as variances.
                one_sided += (count * _rank_error(size)) ** 2
                two_sided += (count * _rank_error(size, two_sided=True)) ** 2
            else:
                by_level[0].append(serialized)
        self._levels: list[tuple[int, Floats]] = []
        for level, pieces in by_level.items():
            if len(pooled := np.frombuffer(bytearray().join(pieces), np.float64)):
                pooled.sort()
                self._levels.append((1 << level, pooled))
                ends += (float(pooled[0]), float(pooled[-1]))
        self.count = sum(weight * len(values) for weight, values in self._levels)
        self.least, self.most = min(ends, default=math.inf), max(ends, default=-math.inf)
        self._slack = (0, math.ceil(math.sqrt(one_sided)), math.ceil(math.sqrt(two_sided)))

    def quantile(self, fraction: float) -> Estimate:
        if not self.count:
            return Estimate.exactly(None)
        return self.at(rank_of(fraction, self.count))

    def at(self, rank: int, share: float = 0) -> Estimate:
        """The value at a position in order, from 1, or a share of the way from there to the next."""
        value, last = self._value_at(rank), rank + (share > 0)
        if share and self._count_to(value) == rank:
            value += (self._value_at(last) - value) * share
        if not self._slack[1] or last == 1 or rank == self.count:
            return Estimate.exactly(value)
        return Estimate(value, self._value_at(rank - self._slack[1]), self._value_at(last + self._slack[1]))

    def is_certain(self, fraction: float) -> bool:
        return not self._slack[1] or self.least == self.most or fraction in (0, 1)

    def count_between(self, low: float, high: float) -> Estimate:
        """How many values lie from `low` to `high`, both included."""
        if not self.count or low > min(high, self.most) or high < self.least:
            return Estimate.exactly(0)
        count = self._count_to(high) - self._count_to(low, "left")
        cuts = (low > self.least) + (high < self.most)
        ends_inside = int(low <= self.least or high >= self.most)
        slack = self._slack[cuts]
        return Estimate.within(count, max(count - slack, ends_inside), min(count + slack, self.count))

    def _count_to(self, value: float, side: Any = "right") -> int:
        return sum(weight * int(values.searchsorted(value, side)) for weight, values in self._levels)

    def _value_at(self, rank: int) -> float:
        if not 1 < rank < self.count:
            return self.least if rank <= 1 else self.most
        if len(self._levels) == 1:
            weight, values = self._levels[0]
            return float(values[(rank - 1) // weight])
        # Each level is searched only between the closest values that the levels before it gave.
        low, high = -math.inf, self.most
        for _, values in sorted(self._levels, key=lambda level: -len(level[1])):
            start, end = int(values.searchsorted(low, "right")), int(values.searchsorted(high))
            found = bisect_left(values, rank, start, max(start, end), key=self._count_to)
            high = float(values[found]) if found < end else high
            low = float(values[found - 1]) if found > start else low
        return high


def rank_of(fraction: float, count: int) -> int:
    """The position of a quantile, from 1. The fraction is read as written: 0.07 of 100 is the 7th."""
    if not 0 <= fraction <= 1:
        raise ValueError(f"a quantile is from 0 to 1, not {fraction!r}")
    return max(1, math.ceil(Fraction(str(fraction)) * count))


@cache
def _rank_error(size: int, two_sided: bool = False) -> float:
    return float(kll_doubles_sketch.get_normalized_rank_error(size, two_sided))


def _levels(serialized: bytes, levels: int) -> Iterator[memoryview]:
    starts = struct.unpack_from(f"<{levels}I", serialized, _HEADER.size)
    values = memoryview(serialized)[_HEADER.size + 4 * levels + 16 : -1]
    edges = [8 * (start - starts[0]) for start in starts]
    return (values[start:end] for start, end in zip(edges, [*edges[1:], len(values)], strict=True))


def _library(plain: bytes | memoryview, compacted: Sequence[bytes], size: int) -> bytes:
    sketch = kll_doubles_sketch(size)
    for serialized in compacted:
        sketch.merge(kll_doubles_sketch.deserialize(serialized[:-1]))
    if len(plain):
        # The library sorts as it goes, and takes far less time over what NumPy has sorted already.
        sketch.update(np.sort(np.frombuffer(plain, np.float64)))
    return bytes(sketch.serialize()) + _LIBRARY
