"""Distinct counts and set operations: the Theta sketch (Dasgupta, Lang, Rhodes and Thaler, 2016)."""

import math
import struct
from collections.abc import Iterable, Sequence
from typing import Any, Self

import datasketches
import numpy as np

from sketchwood.algorithms.core.columns import Hashes, Mask, Runs, Spans
from sketchwood.algorithms.sketches.estimate import DEVIATIONS, Estimate, distinct_count
from sketchwood.algorithms.sketches.packed import Packed, edges_of
from sketchwood.algorithms.sketches.runs import (
    bounds_of,
    reduce_runs,
    sort_runs,
)
from sketchwood.algorithms.sketches.sketch import Sketch, check_error, open_with

ALL = 2**63 - 1  # theta while every hash is kept
SEED_HASH = 0x93CC
_ALL_BYTES = ALL.to_bytes(8, "little")
_AT_ONCE = 1 << 18  # bytes of sketches that are sorted together before theta is lowered


class ThetaSketch(Sketch):
    """Keeps the `size` smallest hashes, so it is exact up to that many values.

    Serialized, it is the hashes in order and then theta, which all of them are below.

    >>> ThetaSketch().update_many(["a", "b", "a"]).estimate()
    Estimate(value=2, low=2, high=2)
    """

    def __init__(self, error: float = 0.03) -> None:
        super().__init__(self.size_for(error))

    @staticmethod
    def size_for(error: float) -> int:
        return 1 << max(5, math.ceil(2 * math.log2(DEVIATIONS / check_error(error, 0.001))))

    def update_many(self, values: Any) -> Self:
        return self.update_spans(self._slices(values))

    def update_spans(self, slices: Iterable[Spans]) -> Self:
        """Once the sketch is full, most hashes are above theta, and go no further than one comparison."""
        theta, found, held = self.theta, [np.empty(0, np.uint64)], 0
        for spans in slices:
            hashes = spans.hashes()
            found.append(hashes[hashes < theta])
            if (held := held + len(found[-1]) + 1) > self.size:
                self._add_hashes(np.concatenate(found))
                theta, found, held = self.theta, found[:1], 0
        self._add_hashes(np.concatenate(found))
        return self

    def _add_hashes(self, hashes: Hashes) -> None:
        self._add_built(self.build(hashes, Runs.single(len(hashes)), self.size))

    @staticmethod
    def build(hashes: Hashes, runs: Runs, size: int) -> Packed:
        return _smallest_in_runs(hashes.copy(), runs, np.full(len(runs), ALL, np.uint64), size)

    @staticmethod
    def _small_bytes(size: int) -> int:
        return _AT_ONCE

    @staticmethod
    def _combine_small(packed: Packed, runs: Runs, size: int) -> Packed:
        words, filled = packed.data.view(np.uint64).copy(), packed.sizes() > 0
        thetas = reduce_runs(np.minimum, words[packed.edges[1:][filled] // 8 - 1], runs.where(filled), ALL)
        return _smallest_in_runs(words, Runs(packed.edges[runs.edges] // 8), thetas, size)

    @staticmethod
    def _combine(sketches: Sequence[bytes], size: int) -> bytes:
        if sum(map(len, sketches)) <= _AT_ONCE:
            return _smallest(sketches, size)
        merged, waiting, held = _ALL_BYTES, [], 0
        theta = np.uint64(min(map(theta_of, sketches)))
        for serialized in sorted(sketches, key=len, reverse=True):
            below = serialized[: 8 * int(np.frombuffer(serialized, np.uint64).searchsorted(theta))]
            waiting.append(below)
            held += len(below)
            if held > max(_AT_ONCE, 8 * size):
                merged, waiting, held = _smallest([merged, *waiting], size, int(theta)), [], 0
                theta = np.uint64(theta_of(merged))
        return _smallest([merged, *waiting], size, int(theta))

    @property
    def theta(self) -> int:
        return theta_of(self.serialized) if self.serialized else ALL

    @property
    def hashes(self) -> Hashes:
        return np.frombuffer(self.serialized, np.uint64)[:-1]

    @classmethod
    def holding(cls, hashes: Hashes, theta: int, size: int, kind: Any = None) -> Self:
        """The sketch of those of these ordered hashes that are below `theta`."""
        return cls.of([hashes[hashes < theta].tobytes() + theta.to_bytes(8, "little")], size, kind)

    def contains(self, hashes: Hashes) -> Mask:
        found: Mask = np.append(self.hashes, np.uint64(ALL))[self.hashes.searchsorted(hashes)] == hashes
        return found

    def estimate(self) -> Estimate:
        if self.theta == ALL:
            return Estimate.exactly(len(self.hashes))
        return distinct_count(datasketches.compact_theta_sketch.deserialize(self.to_datasketches()))

    def __or__(self, other: Self) -> Self:
        return self._with(other, np.union1d(self.hashes, other.hashes))

    def __and__(self, other: Self) -> Self:
        return self._with(other, np.intersect1d(self.hashes, other.hashes, assume_unique=True))

    def __sub__(self, other: Self) -> Self:
        return self._with(other, np.setdiff1d(self.hashes, other.hashes, assume_unique=True))

    def _with(self, other: Self, hashes: Hashes) -> Self:
        result = self.holding(hashes, min(self.theta, other.theta), max(self.size, other.size))
        result._expect(self.kind)
        result._expect(other.kind)
        return result

    def to_datasketches(self) -> bytes:
        """A compact, ordered Theta sketch."""
        count, ordered_and_compact, empty = len(self.hashes), 0b11010, 0b100
        if self.theta < ALL:
            header = struct.pack("<BBBxxBHI4xQ", 3, 3, 3, ordered_and_compact, SEED_HASH, count, self.theta)
        elif count:
            header = struct.pack("<BBBxxBHI4x", 2, 3, 3, ordered_and_compact, SEED_HASH, count)
        else:
            header = struct.pack("<BBBxxBH", 1, 3, 3, ordered_and_compact | empty, SEED_HASH)
        return header + self.serialized[:-8]

    @classmethod
    def from_datasketches(cls, data: bytes, error: float = 0.03) -> Self:
        theirs = open_with(datasketches.compact_theta_sketch, data)
        return cls.holding(np.sort(np.fromiter(theirs, np.uint64)), theirs.theta64, cls.size_for(error))


def theta_of(serialized: bytes) -> int:
    return int.from_bytes(serialized[-8:], "little")


def _smallest(sketches: Sequence[bytes], size: int, theta: int | None = None) -> bytes:
    thetas = np.array([min(map(theta_of, sketches)) if theta is None else theta], np.uint64)
    words = np.frombuffer(bytearray().join(sketches), np.uint64)
    return _smallest_in_runs(words, Runs.single(len(words)), thetas, size)[0]


def _smallest_in_runs(words: Hashes, runs: Runs, thetas: Hashes, size: int) -> Packed:
    """Of each run, the `size` least words above 0 and below its theta. Changes `words` and `thetas`."""
    sort_runs(words, runs)
    kept = runs.firsts(words)
    kept &= words < (ALL if thetas.min(initial=ALL) == ALL else thetas.repeat(runs.lengths))
    kept &= words > 0
    places = kept.nonzero()[0]
    words, runs = words[places], Runs(places.searchsorted(runs.edges))
    if len(words) > size and len(full := (runs.lengths > size).nonzero()[0]):
        thetas[full], kept = words[runs.edges[full] + size], np.ones(len(words), np.bool_)
        for start, end in bounds_of(runs, full):
            kept[start + size : end] = False
        words, runs = words[kept], Runs(edges_of(np.minimum(runs.lengths, size)))
    edges = runs.edges + np.arange(len(runs.edges))
    out, is_hash = np.empty(edges[-1], np.uint64), np.ones(edges[-1], np.bool_)
    lasts = edges[1:] - 1
    out[lasts], is_hash[lasts] = thetas, False
    out[is_hash] = words
    return Packed(out, 8 * edges)
