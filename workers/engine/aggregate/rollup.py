"""A rollup's global cells, at every time level."""

import heapq
from collections.abc import Iterator, Mapping
from itertools import groupby

from sketchwood.schemas.definitions import RollupDefinition
from sketchwood.workers.engine.aggregate.levels import spans_of
from sketchwood.workers.engine.aggregate.task import AggregateTask
from sketchwood.workers.engine.cells import CellType
from sketchwood.workers.engine.store import keys
from sketchwood.workers.engine.store.journal import Journal
from sketchwood.workers.engine.store.keys import Version
from sketchwood.workers.engine.store.ledger import Stored, newest_complete


class GlobalRollup(AggregateTask):
    def __init__(self, definition: RollupDefinition, journal: Journal, slot: int, writer: bytes) -> None:
        super().__init__(definition, journal, slot, writer)
        self._type = CellType(definition)
        self._spans = spans_of(definition.rollup.every) if definition.rollup.every else []
        self._written: set[bytes] = set()

    async def write_changes(self, now: int, final: bool) -> None:
        await super().write_changes(now, final)
        written, self._written = self._written, set()
        if not written:
            return
        was_newest, latest = self.state.newest, keys.start_of(max(written))
        self.state.newest = newest = latest if was_newest is None else max(was_newest, latest)
        for level in range(1, len(self._spans)):
            written = await self._coarsen(level, written, was_newest, newest)

    def _merge(self, old: Stored, rows: int, parts: Mapping[int, bytes]) -> None:
        self.ledger.write(old, self.offset, rows, self._type.merge(list(parts.values())))
        self._written.add(old.cell)

    async def _coarsen(
        self, level: int, finer: set[bytes], was_newest: int | None, newest: int
    ) -> set[bytes]:
        """Build the cells of the span that has just closed, and again those whose finer cells changed."""
        space, span = keys.CELLS + level, self._spans[level]
        changed = {keys.moved(cell, space, keys.start_of(cell) // span * span) for cell in finer}
        was_open = set() if was_newest is None else {was_newest // span * span}
        oldest = keys.EARLIEST if self.horizon is None else self.horizon
        starts = [
            s for s in sorted({*map(keys.start_of, changed), *was_open}) if oldest <= s <= newest - span
        ]
        if starts:
            await self.journal.flush()  # so that the finer cells can be read
        written = set()
        for start in starts:
            for cell, children in self._children(level, start):
                if start in was_open or cell in changed:
                    data = self._type.merge([self.ledger.data(*child) for child in children])
                    rows = sum(version.rows for _, version in children)
                    self.ledger.write(self.ledger.find(cell), self.offset, rows, data)
                    written.add(cell)
                    await self.journal.make_room()
        return written

    def _children(self, level: int, start: int) -> Iterator[tuple[bytes, list[tuple[bytes, Version]]]]:
        """Each cell of a span with its finer ones as of this checkpoint, one group in memory at a time."""
        space, step = keys.CELLS + level, self._spans[level - 1]
        scans = [
            self.ledger.stored(keys.span_key(space - 1, at), keys.span_key(space - 1, at + step))
            for at in range(start, start + self._spans[level], step)
        ]
        by_group = heapq.merge(*scans, key=lambda child: keys.group_bytes(child[0]))
        for cell, stored in groupby(by_group, lambda child: keys.moved(child[0], space, start)):
            versions = ((child, newest_complete(chunks, self.offset)) for child, chunks, _ in stored)
            if children := [(child, version) for child, version in versions if version]:
                yield cell, children
