"""One task's part in `unique`.

Each task stores the ids that it has seen under its own manifest, so they always agree with its offset. The
tasks of a partition that have seen the same ids share one table of them in memory.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple
from weakref import WeakSet

import msgspec
import numpy as np
import pyarrow as pa

from sketchwood.algorithms.core.columns import Ints
from sketchwood.schemas.batch import SIBLING, Batch
from sketchwood.schemas.stored import StoredFormat
from sketchwood.schemas.stream import Unique
from sketchwood.workers.state.manifest import PageRef
from sketchwood.workers.state.writer import StoreWriter

if TYPE_CHECKING:
    from sketchwood.workers.input.shaping.seen import SeenIds, Sifted

SEEN_IDS = -9  # a page's label, then its first number, its last time, and the number after its last
_NO_LAST_TIME = 2**63 - 1  # so that it does not expire with a rollup's buckets
_IDS_A_PAGE = 1 << 17
_SMALL_PAGE = 1 << 15  # bytes
_SMALL_PAGES_TO_JOIN = 16
_FORMAT = StoredFormat[tuple[bytes, bytes]]("seen ids", 1, tuple[bytes, bytes])


class Remembered(msgspec.Struct, frozen=True, array_like=True):
    """The numbers of the ids that a task remembers, and a checksum of all that it has logged."""

    first: int = 0
    stop: int = 0
    checksum: int = 0


class _Step(NamedTuple):
    before: Remembered
    ids: pa.RecordBatch
    times: Ints
    sifted: "Sifted"


@dataclass(eq=False)
class SharedIds:
    unique: Unique
    seen: "SeenIds"
    remembered: Remembered
    last_step: _Step | None = None

    def is_after(self, before: Remembered, ids: pa.RecordBatch, times: Ints) -> bool:
        step = self.last_step
        return bool(
            step and step.before == before and np.array_equal(step.times, times) and step.ids.equals(ids)
        )

    def sift(self, ids: pa.RecordBatch, times: Ints) -> None:
        before, sifted = self.remembered, self.seen.sift(ids, times)
        weights = 2 * np.arange(before.stop, self.seen.stop) + 1
        checksum = (before.checksum + int((sifted.logged[:, 0] ^ sifted.logged[:, 2]) @ weights)) % 2**64
        self.remembered = Remembered(self.seen.first, self.seen.stop, checksum)
        self.last_step = _Step(before, ids, times, sifted)


def ids_in(batch: Batch, unique: Unique) -> pa.RecordBatch:
    return batch.columns.select(
        [name for name in (unique.field, SIBLING) if name in batch.columns.schema.names]
    )


class Repeats:
    def __init__(
        self, unique: Unique, remembered: Remembered, store: StoreWriter, tables: WeakSet[SharedIds]
    ) -> None:
        self.remembered = remembered
        self._unique, self._store, self._tables = unique, store, tables
        self._table: SharedIds | None = None
        self._unstored: dict[int, Ints] = {}  # by their first numbers

    def sift(self, batch: Batch) -> "Sifted":
        ids, before = ids_in(batch, self._unique), self.remembered
        alike = (table for table in self._tables if table.unique == self._unique)
        if (table := next((t for t in alike if t.is_after(before, ids, batch.times)), None)) is None:
            is_current = self._table is not None and self._table.remembered == before
            table = self._table if self._table and is_current else self._restored()
            table.sift(ids, batch.times)
        assert table.last_step is not None
        self._table, self.remembered, sifted = table, table.remembered, table.last_step.sifted
        if len(sifted.logged):
            self._unstored[before.stop] = sifted.logged
        while (
            self._unstored
            and (start := next(iter(self._unstored))) + len(self._unstored[start]) <= table.remembered.first
        ):
            del self._unstored[start]
        return sifted

    def write_pages(self) -> None:
        """Only the new ids, unless many small pages have gathered."""
        if not self._unstored:
            return
        first, stop, small = self.remembered.first, self.remembered.stop, list[PageRef]()
        for page in self._pages():
            if page.label[3] <= first:
                self._store.remove(page)
            else:
                small = [*small, page] if page.size < _SMALL_PAGE else []
        joined = small if len(small) >= _SMALL_PAGES_TO_JOIN else []
        logged = np.concatenate(list(self._logged(joined)))
        for page in joined:
            self._store.remove(page)
        for at in range(0, len(logged), _IDS_A_PAGE):
            part, start = logged[at : at + _IDS_A_PAGE], stop - len(logged) + at
            data = _FORMAT.encode((part[:, :2].tobytes(), np.diff(part[:, 2], prepend=0).tobytes()))
            self._store.write((SEEN_IDS, start, _NO_LAST_TIME, start + len(part)), data)
        self._unstored = {}

    def _restored(self) -> SharedIds:
        from sketchwood.workers.input.shaping.seen import SeenIds  # Numba is slow to import

        seen = SeenIds(self._unique, self.remembered.first, self._logged(self._pages()))
        self._tables.add(table := SharedIds(self._unique, seen, self.remembered))
        return table

    def _pages(self) -> list[PageRef]:
        return sorted(self._store.labelled(SEEN_IDS), key=lambda page: page.label)

    def _logged(self, pages: list[PageRef]) -> Iterator[Ints]:
        """What is remembered of these pages, and of the ids since them."""
        first = self.remembered.first
        for page in pages:
            hashes, steps = (np.frombuffer(part, "<i8") for part in _FORMAT.decode(self._store.read(page)))
            yield np.column_stack([hashes.reshape(-1, 2), steps.cumsum()])[max(0, first - page.label[1]) :]
        yield from (logged[max(0, first - start) :] for start, logged in self._unstored.items())
