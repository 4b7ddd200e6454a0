"""What is kept in memory of each waiting row or label: about 25 bytes."""

from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from sketchwood.algorithms.core.columns import Ints
from sketchwood.workers.agents.join.page_queue import PageQueue
from sketchwood.workers.agents.join.waiting_kernels import BASE, END, FIRST, NO_ENTRY, Waiters, link_all
from sketchwood.workers.state.writer import StoreWriter

_STORED = {"ids": np.uint64, "since": np.int64, "states": np.uint8}
_CHANGES_AT_ONCE = 2**17


class WaiterIndex:
    """Stored as a log of the entries that have changed, which is dropped as they leave."""

    def __init__(self, store: StoreWriter, label: int, first: int, end: int, *, of_labels: bool) -> None:
        self._stored = _STORED | ({"labels": np.int64} if of_labels else {})
        self._log = PageQueue(store, (label,))
        columns: dict[str, NDArray[Any]] = {
            name: np.empty(_capacity(end - first), kind) for name, kind in self._stored.items()
        }
        for changes in self._log:
            positions = changes["number"].to_numpy() - first
            for name, column in columns.items():  # of two changes to one entry, NumPy keeps the last
                column[positions[positions >= 0]] = changes[name].to_numpy()[positions >= 0]
        self._link(first, end - first, columns | {"is_changed": np.zeros(len(columns["ids"]), np.bool_)})

    @property
    def first(self) -> int:
        return int(self.waiters.span[BASE] + self.waiters.span[FIRST])

    @property
    def end(self) -> int:
        return int(self.waiters.span[BASE] + self.waiters.span[END])

    @property
    def labels(self) -> Ints:
        return self.waiters.labels[self._live]

    def reserve(self, count: int) -> None:
        if self.waiters.span[END] + count <= len(self.waiters.ids):
            return
        first, live, size = self.first, self._live, self.end - self.first
        columns = {name: getattr(self.waiters, name) for name in (*self._stored, "is_changed")}
        del self.waiters  # so that each old column is freed before the next is copied
        for name in columns:
            moved = np.empty(_capacity(size + count), columns[name].dtype)
            moved[:size] = columns[name][live]
            columns[name] = moved
        self._link(first, size, columns)

    async def store(self) -> None:
        while self._log and (oldest := next(iter(self._log)))["number"].to_numpy().max() < self.first:
            self._log.drop_before(self._log.first + len(oldest))
        waiters, live = self.waiters, self._live
        await self._log.store()
        changed = np.flatnonzero(waiters.is_changed[live]) + live.start
        waiters.is_changed[live] = False
        for start in range(0, len(changed), _CHANGES_AT_ONCE):
            at = changed[start : start + _CHANGES_AT_ONCE]
            columns = {name: getattr(waiters, name)[at] for name in self._stored}
            self._log.append(pa.record_batch(columns | {"number": at + waiters.span[BASE]}))
            await self._log.store()

    @property
    def _live(self) -> slice:
        return slice(int(self.waiters.span[FIRST]), int(self.waiters.span[END]))

    def _link(self, first: int, size: int, columns: dict[str, NDArray[Any]]) -> None:
        capacity = len(columns["ids"])
        columns.setdefault("labels", columns["ids"].view(np.int64))
        self.waiters = Waiters(
            span=np.array([first, 0, size]),
            links=np.empty(capacity, np.int32),
            buckets=np.full(1 << (capacity // 2).bit_length(), NO_ENTRY, np.int32),
            **columns,
        )
        link_all(self.waiters)


def _capacity(size: int) -> int:
    return size + size // 3 + 1024
