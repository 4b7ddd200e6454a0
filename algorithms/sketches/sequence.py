"""Lost and doubled numbers, from an invertible Bloom lookup table (Goodrich and Mitzenmacher, 2011)."""

from collections.abc import Iterable, Sequence
from itertools import accumulate, pairwise
from typing import Any, NamedTuple, Self

import numpy as np

from sketchwood.algorithms.core.columns import Ints, Runs, arrow_of, integers_of, kind_of, present_in
from sketchwood.algorithms.core.splitmix import mix
from sketchwood.algorithms.sketches.packed import Packed
from sketchwood.algorithms.sketches.runs import (
    order_in_runs,
    sort_runs,
)
from sketchwood.algorithms.sketches.sketch import Sketch, scramble

_ROWS = 5
_TABLE = b"T"  # ends a serialized sketch that is a table, and gives it an odd length


class Fault(NamedTuple):
    """Consecutive numbers that were each seen `times` times, instead of once."""

    first: int
    last: int
    times: int


class SequenceSketch(Sketch):
    """Names the numbers that were lost or doubled, in up to `capacity` stretches, whatever their order.

    A number n is a step up at n and a step down at n + 1. The steps of consecutive numbers cancel, so only
    the ends and the faults remain. Serialized, it lists the steps until a table of them is smaller.

    >>> SequenceSketch().update_many([1, 2, 5, 5]).faults()
    [Fault(first=3, last=4, times=0), Fault(first=5, last=5, times=2)]
    """

    sizes_can_differ = False

    def __init__(self, capacity: int = 1000) -> None:
        if capacity < 1:
            raise ValueError(f"the capacity is at least 1, not {capacity!r}")
        super().__init__(capacity)

    def update_many(self, values: Any) -> Self:
        if kind_of(array := arrow_of(values)) not in ("integer", None):
            raise TypeError("sequence numbers are integers")
        return self.update_integers([integers_of(array)[present_in(array)]])

    def update_integers(self, slices: Iterable[Ints]) -> Self:
        return self._add_in_batches(self.build(each, Runs.single(len(each)), self.size)[0] for each in slices)

    @staticmethod
    def build(numbers: Ints, runs: Runs, size: int) -> Packed:
        ordered = numbers.astype(np.uint64)
        sort_runs(ordered, runs)
        # Within a stretch of consecutive numbers, a number less its position is constant.
        begins = runs.firsts(ordered - np.arange(len(ordered), dtype=np.uint64))
        firsts = begins.nonzero()[0]
        steps = np.empty((len(firsts), 4), np.int64)
        steps[:, 0], steps[:, 2] = ordered[firsts], ordered[np.append(firsts, len(ordered))[1:] - 1] + 1
        steps[:, 1::2] = 1, -1
        steps, runs = _cancel(steps.reshape(-1, 2), Runs(2 * firsts.searchsorted(runs.edges)))
        listed = Packed.of_runs(steps, runs)
        large = (listed.sizes() > SequenceSketch._small_bytes(size)).nonzero()[0]
        return listed.replacing(
            large, (_tabulate(_steps_of(listed[index]), (), size) for index in large.tolist())
        )

    @staticmethod
    def _small_bytes(size: int) -> int:
        return 4 * 8 * _ROWS * _width(size)

    @staticmethod
    def _combine_small(packed: Packed, runs: Runs, size: int) -> Packed:
        return Packed.of_runs(*_cancel(_steps_of(packed.data), Runs(packed.edges[runs.edges] // 16)))

    @staticmethod
    def _combine(sketches: Sequence[bytes], size: int) -> bytes:
        steps, _ = _cancel(_steps_of(b"".join([each for each in sketches if not len(each) % 2])))
        tables = [each for each in sketches if len(each) % 2]
        if not tables and steps.nbytes <= SequenceSketch._small_bytes(size):
            return steps.tobytes()
        return _tabulate(steps, tables, size)

    def faults(self, first: int | None = None, last: int | None = None) -> list[Fault] | None:
        """Faults from the least number seen, or `first`, to the greatest, or `last`. None if too many."""
        steps = (
            _peel(_table_of(self.serialized).copy())
            if len(self.serialized) % 2
            else _steps_of(self.serialized)
        )
        if steps is None:
            return None
        # The step down after the greatest possible number has wrapped round.
        ordered = sorted(
            (at + 2**64 * (at == -(2**63) and by < 0), by) for at, by in _cancel(steps)[0].tolist()
        )
        if not ordered and (first is None or last is None):
            return []
        first = ordered[0][0] if first is None else first
        end = ordered[-1][0] if last is None else last + 1
        edges = pairwise([first, *(at for at, _ in ordered), end])
        heights = accumulate((by for _, by in ordered), initial=0)
        stretches = zip(edges, heights, strict=True)
        faults = (Fault(max(start, first), min(stop, end) - 1, times) for (start, stop), times in stretches)
        return [fault for fault in faults if fault.times != 1 and fault.first <= fault.last]


def _steps_of(serialized: Any) -> Ints:
    return np.frombuffer(serialized, np.int64).reshape(-1, 2)


def _table_of(serialized: bytes) -> Ints:
    return np.frombuffer(serialized, np.int64, len(serialized) // 8).reshape(4, -1)


def _cancel(steps: Ints, runs: Runs | None = None) -> tuple[Ints, Runs]:
    """Add up each run's steps at the same position, and drop those that come to nothing."""
    runs = Runs.single(len(steps)) if runs is None else runs
    steps = steps.take(order_in_runs(steps[:, 0].astype(np.uint64), runs), axis=0)
    firsts = runs.firsts(steps[:, 0]).nonzero()[0]
    heights = np.add.reduceat(steps[:, 1], firsts)
    firsts, heights = firsts[heights != 0], heights[heights != 0]
    return np.stack([steps[firsts, 0], heights], 1), Runs(firsts.searchsorted(runs.edges))


def _width(capacity: int) -> int:
    return 2 * capacity // 3 + 24  # a stretch has two steps, and peeling needs 1.43 cells a step


def _tabulate(steps: Ints, tables: Sequence[bytes], capacity: int) -> bytes:
    table = sum(map(_table_of, tables), np.zeros((4, _ROWS * _width(capacity)), np.int64))
    _insert(table, steps[:, 0], steps[:, 1])
    return table.tobytes() + _TABLE


def _check(positions: Ints) -> Ints:
    return mix(positions.view(np.uint64) ^ np.uint64(0x5851F42D4C957F2D)).view(np.int64)


def _insert(table: Ints, positions: Ints, heights: Ints) -> None:
    """A cell sums its steps' heights, and times their height the halves of their positions and a check."""
    width = table.shape[1] // _ROWS
    cells = (scramble(positions.view(np.uint64), _ROWS, width) + width * np.arange(_ROWS)[:, None]).ravel()
    parts = [np.ones_like(positions), positions >> 32, positions & 0xFFFFFFFF, _check(positions)]
    for sums, part in zip(table, parts, strict=True):
        np.add.at(sums, cells, np.tile(heights * part, _ROWS))


def _peel(table: Ints) -> Ints | None:
    found = [np.empty((0, 2), np.int64)]
    for _ in range(table.shape[1]):
        heights, highs, lows, checks = table[:, table[0] != 0]
        positions = (highs // heights << 32) + lows // heights
        alone = _check(positions) * heights == checks
        if not alone.any():
            break
        positions, firsts = np.unique(positions[alone], return_index=True)
        found.append(np.stack([positions, heights[alone][firsts]], 1))
        _insert(table, positions, -heights[alone][firsts])
    return None if table.any() else np.concatenate(found)
