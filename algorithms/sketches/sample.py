"""A uniform sample that merges: the rows with the smallest random priorities."""

from collections.abc import Callable, Iterable, Sequence
from itertools import chain
from typing import Any, Self

import msgspec
import numpy as np

from sketchwood.algorithms.core.columns import Hashes, Ints, Runs
from sketchwood.algorithms.sketches.packed import Packed
from sketchwood.algorithms.sketches.runs import (
    bounds_of,
    reduce_runs,
)
from sketchwood.algorithms.sketches.sketch import Sketch

_encode = msgspec.msgpack.Encoder().encode
_LIST_HEADER = np.dtype([("marker", "u1"), ("count", ">u4")])
_LIST_16, _LIST_32 = 0xDC, 0xDD  # msgpack's markers; that of a shorter list holds its count
_records_of = msgspec.msgpack.Decoder(list[bytes]).decode


class SampleSketch(Sketch):
    """Keeps `size` of the rows, each as likely as any other. A row is any value that msgpack can hold.

    Serialized, it is a msgpack list of records. A record is a big-endian priority and then the row.

    >>> sorted(SampleSketch().update_many([3, 1, 2]).rows())
    [1, 2, 3]
    """

    sizes_can_differ = False

    def __init__(self, size: int = 100) -> None:
        if size < 1:
            raise ValueError(f"a sample holds at least 1 row, not {size!r}")
        super().__init__(size)

    def update_many(self, rows: Any, seed: int | np.random.Generator | None = None) -> Self:
        """Give no two calls the same integer `seed`, or they will favour the same positions."""
        listed = rows.tolist() if isinstance(rows, np.ndarray) else list(rows)
        priorities = np.random.default_rng(seed).integers(2**64, size=len(listed), dtype=np.uint64)
        runs = Runs.single(len(listed))
        self._add_built(
            self.build(priorities, lambda chosen: [listed[row] for row in chosen], runs, self.size)
        )
        return self

    @staticmethod
    def build(priorities: Hashes, fetch: Callable[[Ints], Iterable[Any]], runs: Runs, size: int) -> Packed:
        kept = np.ones(len(priorities), np.bool_)
        for start, end in bounds_of(runs, (runs.lengths > size).nonzero()[0]):
            kept[start + np.argpartition(priorities[start:end], size)[size:]] = False
        prefixes = priorities[kept].astype(">u8").view("V8").tolist()
        records = map(bytes.__add__, prefixes, map(_encode, fetch(np.flatnonzero(kept))))
        runs = runs.where(kept)
        return _as_lists(Packed.of(list(map(_encode, records))).joined(runs), runs.lengths)

    @staticmethod
    def _small_bytes(size: int) -> int:
        return 11 * size  # a record takes at least 11 bytes

    @staticmethod
    def _combine_small(packed: Packed, runs: Runs, size: int) -> Packed:
        filled = packed.sizes().nonzero()[0]
        bodies, counts = packed.edges[:-1].copy(), np.zeros(len(packed), np.int64)
        markers = packed.data[bodies[filled]]
        counts[filled] = markers & 0xF
        bodies[filled] += 1
        for marker, width in ((_LIST_16, 2), (_LIST_32, 4)):
            long = filled[markers == marker]
            counts[long] = packed.values_at(bodies[long], f">u{width}")
            bodies[long] += width
        records = packed.within(bodies, packed.edges[1:])
        return _as_lists(records.joined(runs), reduce_runs(np.add, counts, runs))

    @staticmethod
    def _combine(sketches: Sequence[bytes], size: int) -> bytes:
        return _encode(sorted(chain.from_iterable(map(_records_of, sketches)))[:size])

    def rows(self) -> list[Any]:
        """In random order, so that the first few are a uniform sample too."""
        records = sorted(_records_of(self.serialized)) if self.serialized else []
        return [msgspec.msgpack.decode(record[8:]) for record in records]


def _as_lists(records: Packed, counts: Ints) -> Packed:
    headers = np.empty(len(counts), _LIST_HEADER)
    headers["marker"], headers["count"] = _LIST_32, counts
    return Packed.side_by_side(Packed.of_runs(headers), records)
