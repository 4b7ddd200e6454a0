"""The summary that keeps the first and last event time of a sample of keys."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sketchwood.algorithms.core.columns import Hashes, Ints, Runs
from sketchwood.algorithms.sketches.packed import Packed, edges_of
from sketchwood.algorithms.sketches.runs import order_in_runs, reduce_runs
from sketchwood.algorithms.sketches.sketch import Sketch
from sketchwood.algorithms.sketches.theta import ALL, ThetaSketch
from sketchwood.workers.rollups.rows import CellRows
from sketchwood.workers.rollups.stored_arrays import Section
from sketchwood.workers.rollups.summary import COUNT_DISTINCT, DISTINCT_EXAMPLE, SketchSummary

_HASH, _ROWS, _FIRST, _LAST = range(4)
_ENTRY_SIZE = 32
_AT_ONCE = 1 << 20  # bytes of sketches that are sorted together before theta is lowered


class KeyTimes(NamedTuple):
    theta: int
    hashes: Hashes  # in order. Rows with no key are under 0, which is always kept
    rows: Ints
    first: Ints
    last: Ints


class KeyTimesSketch(Sketch):
    """Keeps the same keys as a Theta sketch.

    Serialized, it is four words for each key, in order of hash. Once keys have been dropped, a last entry
    has theta as its hash, and no rows.
    """

    @staticmethod
    def build(hashes: Hashes, times: Ints, runs: Runs, size: int) -> Packed:
        return _smallest(np.stack([hashes.view(np.int64), np.ones_like(times), times, times], 1), runs, size)

    @staticmethod
    def _small_bytes(size: int) -> int:
        return _AT_ONCE

    @staticmethod
    def _combine_small(packed: Packed, runs: Runs, size: int) -> Packed:
        return _smallest(_table(packed.data), Runs(packed.edges[runs.edges] // _ENTRY_SIZE), size)

    @staticmethod
    def _combine(sketches: Sequence[bytes], size: int) -> bytes:
        merged, waiting, held, theta = b"", [], 0, ALL
        for count, entries in enumerate(map(_table, sketches), 1):
            waiting.append(entries[: entries[:, _HASH].searchsorted(theta)])
            held += waiting[-1].nbytes
            if held > max(_AT_ONCE, len(merged)) or count == len(sketches):
                together = np.concatenate([_table(merged), *waiting])
                merged, waiting, held = _smallest(together, Runs.single(len(together)), size)[0], [], 0
                theta = FirstLast.entries(merged).theta
        return merged


def _table(serialized: Any) -> Ints:
    return np.frombuffer(serialized, np.int64).reshape(-1, 4)


def _smallest(entries: Ints, runs: Runs, size: int) -> Packed:
    """Merges each run's entries by key, and ends it at its least theta or after `size` keys."""
    entries = entries.take(order_in_runs(entries[:, _HASH].astype(np.uint64), runs), axis=0)
    is_new = runs.firsts(entries[:, _HASH])
    of_keys, runs = Runs(np.append(is_new.nonzero()[0], len(entries))), runs.where(is_new)
    operations = (np.minimum, np.add, np.minimum, np.maximum)
    keys = np.stack([reduce_runs(op, entries[:, at], of_keys) for at, op in enumerate(operations)], 1)
    is_theta = reduce_runs(np.minimum, entries[:, _ROWS], of_keys) == 0
    ranks = np.arange(len(keys)) - runs.edges[:-1].repeat(runs.lengths)
    room = size + reduce_runs(np.add, (keys[:, _HASH] == 0).astype(np.int64), runs)
    cuts = np.minimum(room, reduce_runs(np.minimum, np.where(is_theta, ranks, ALL), runs, ALL))
    past_cut = ranks - cuts.repeat(runs.lengths)
    keys[past_cut == 0, _ROWS:] = 0
    return Packed.of_runs(keys[past_cut <= 0], Runs(edges_of(np.minimum(runs.lengths, cuts + 1))))


class FirstLast(SketchSummary):
    setting = "first_last"
    described = "count(DISTINCT), set operations, each one's first and last time"
    aggregates, example = COUNT_DISTINCT, DISTINCT_EXAMPLE

    @staticmethod
    def entries(serialized: bytes) -> KeyTimes:
        table, theta = _table(serialized), ALL
        if len(table) and not table[-1, _ROWS]:
            table, theta = table[:-1], int(table[-1, _HASH])
        return KeyTimes(theta, table[:, _HASH].astype(np.uint64), *table.T[_ROWS:])

    def choose_sketch(self) -> tuple[Any, int]:
        return KeyTimesSketch, ThetaSketch.size_for(self.rollup.distinct_error.fraction)

    def summarize(self, rows: CellRows) -> Packed:
        times = rows.batch.times[rows.order]
        return KeyTimesSketch.build(rows.hashes(self.fields[0]), times, rows.runs, self.size)

    def answer(self, function: str, found: Any, warn: Callable[[str], None]) -> Any:
        theta, hashes, *_ = self.entries(found.serialized)
        return ThetaSketch.holding(hashes[hashes > 0], theta, self.size).estimate()

    def to_arrays(self, column: Packed) -> Sequence[NDArray[Any]]:
        """In columns, which can be stored narrow."""
        hashes, rows, first, last = _table(column.data).T
        return (
            column.sizes() // _ENTRY_SIZE,
            hashes.astype(np.uint64),
            rows.copy(),
            first.copy(),
            last - first,
        )

    def from_arrays(self, section: Section, start: int, end: int) -> Packed:
        edges = edges_of(section.array(np.int64, 0, end))[start:]
        hashes, rows, first, length = (section.array(np.int64, edges[0], edges[-1]) for _ in range(4))
        return Packed.of_runs(np.stack([hashes, rows, first, first + length], 1), Runs(edges - edges[0]))
