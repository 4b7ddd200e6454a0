"""The ids that a partition has had lately, for `unique`.

They are forgotten a block at a time, by the median times of blocks. So stray times make nothing forgotten,
and what is remembered depends only on the rows, and not on how they were batched.
"""

from collections import deque
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from sketchwood.algorithms.core.columns import Ints, Mask, spans_of
from sketchwood.schemas.stream import Unique
from sketchwood.workers.input.shaping.seen_kernels import (
    HIGH,
    LOW,
    PREVIOUS,
    TIME,
    describe_rows,
    log_new_ids,
)

BLOCK = 4096  # ids


class Sifted(NamedTuple):
    is_new: Mask
    logged: Ints  # a hash of 128 bits and a time, for each new id
    forgotten: int  # ids that had to go while a repeat could still come


class SeenIds:
    """Logged ids are numbered from 0. Those from `first` to `stop` are remembered."""

    def __init__(self, unique: Unique, first: int = 0, logged: Iterable[Ints] = ()) -> None:
        self._within, self._most = int(unique.within), unique.max_ids
        self.first = self.stop = first
        self._fill(logged, 4 * BLOCK)

    def sift(self, ids: pa.RecordBatch, times: Ints) -> Sifted:
        """A second column of `ids` has integers that tell apart the rows of one id."""
        spans, rows = spans_of(ids[0]), np.empty((len(ids), PREVIOUS), np.int64)
        describe_rows(spans.data, spans.begins, spans.ends, np.array(times), rows)
        if ids.num_columns > 1:
            rows[:, HIGH] += ids[1].to_numpy()
        is_new, forgotten = self._log(rows, may_forget=True)
        return Sifted(is_new, rows.compress(is_new & (rows[:, LOW] != 0), axis=0), forgotten)

    def _fill(self, logged: Iterable[Ints], size: int) -> None:
        self._ring, self._heads = np.empty((size, PREVIOUS + 1), np.int64), np.full(size, -1)
        self._medians: deque[int] = deque()  # of the whole blocks
        self.stop = self.first
        for rows in logged:
            self._log(np.ascontiguousarray(rows), may_forget=False)

    def _log(self, rows: Ints, *, may_forget: bool) -> tuple[Mask, int]:
        is_new, done, forgotten = np.empty(len(rows), np.bool_), 0, 0
        while done < len(rows):
            if self.stop - self.first == len(self._ring):
                blocks = [self._block(start) for start in range(self.first, self.stop, BLOCK)]
                self._fill(blocks, 2 * len(self._ring))
            where = self._ring, self._heads, self.first, self.stop, BLOCK - self.stop % BLOCK
            read, logged = log_new_ids(*where, self._within, rows[done:], is_new[done:])
            done, self.stop = done + read, self.stop + logged
            if logged and not self.stop % BLOCK:
                times = np.sort(self._block(self.stop - BLOCK)[:, TIME])
                self._medians.append(int(times[BLOCK // 2]))
                forgotten += self._forget(int(times[BLOCK // 4])) if may_forget else 0
        return is_new, forgotten

    def _forget(self, now: int) -> int:
        """A repeat may be `within` after its original, and may itself come that much late."""
        medians, early = self._medians, 0
        while len(medians) > 2:
            if now - max(medians[0], medians[1]) <= 2 * self._within:
                if self.stop - self.first + BLOCK <= self._most:
                    break
                early += int(np.count_nonzero(abs(self._block(self.first)[:, TIME] - now) <= self._within))
            medians.popleft()
            self.first += BLOCK
        return early

    def _block(self, start: int) -> Ints:
        at = start % len(self._ring)
        return self._ring[at : at + BLOCK, :PREVIOUS]
