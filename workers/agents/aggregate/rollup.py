"""A rollup's global cells, at every time level."""

import heapq
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain, groupby

from sketchwood.schemas.definitions import RollupDefinition
from sketchwood.workers.agents.aggregate.lateness import Lateness
from sketchwood.workers.agents.aggregate.task import AggregateTask
from sketchwood.workers.rollups import CellType
from sketchwood.workers.rollups.levels import spans_of
from sketchwood.workers.state import keys
from sketchwood.workers.state.journal import Journal
from sketchwood.workers.state.keys import Version
from sketchwood.workers.state.store import Stored, newest_complete


class GlobalRollup(AggregateTask):
    def __init__(self, definition: RollupDefinition, journal: Journal, slot: int, writer: bytes) -> None:
        super().__init__(definition, journal, slot, writer)
        self._type = CellType(definition)
        self._spans = spans_of(definition.rollup.every) if definition.rollup.every else []
        self._written: set[bytes] = set()
        self._keep = definition.rollup.keep or 0
        if self.state.reached is None:
            self._upgrade_state()

    async def write_changes(self, now: int, final: bool) -> None:
        await super().write_changes(now, final)
        self._count_late_rows()
        written, self._written = self._written, set()
        if written:
            latest = keys.start_of(max(written))
            self.state.newest = latest if self.state.newest is None else max(self.state.newest, latest)
        was_reached = self.state.closed_until
        self.state.reached = self._latest_reached(was_reached, written)
        for level in range(1, len(self._spans)):
            written = await self._coarsen(level, written, was_reached)
        self.store.adopt(self.offset, self._is_open)

    def _merge(self, old: Stored, rows: int, parts: Mapping[int, bytes]) -> None:
        self.store.write(old, self.offset, rows, self._type.merge(list(parts.values())))
        self._written.add(old.cell)

    def _upgrade_state(self) -> None:
        """Format 1 counted no late rows here, and let a time in the future close every span."""
        state = self.state
        state.clock = max((heard.latest.sent_at for heard in state.heard.values()), default=None)
        state.reached = self._latest_reached(keys.EARLIEST, ())
        for partition, heard in state.heard.items():
            tally = heard.latest.tally
            state.lateness[partition] = Lateness(tally.accepted, tally.too_late, too_late=tally.too_late)

    def _note_rows(self, cell: bytes, partition: int, rows: int) -> None:
        if keys.start_of(cell) >= self.oldest or keys.start_of(cell) >= self._in_time_from(partition):
            self.state.lateness.setdefault(partition, Lateness()).in_time += rows

    def _in_time_from(self, partition: int) -> int:
        """A bucket that expires at this checkpoint was still live for rows that have just come.

        Not so for a partition that is more than `keep` behind: it is late in whatever order it is read.
        """
        heard = self.state.heard.get(partition)
        own = heard.latest.horizon if heard else None
        return self.oldest if own is None or own + self._keep < self.oldest else self.store.horizon

    def _count_late_rows(self) -> None:
        for partition, heard in self.state.heard.items():
            report = heard.latest
            if heard.since == 0 and self.state.ahead.get(partition, 0) <= report.offset:
                trails = report.horizon is None or report.horizon < self._in_time_from(partition)
                self.state.lateness.setdefault(partition, Lateness()).settle(report.tally, trails=trails)

    def _latest_reached(self, known: int, written: Iterable[bytes]) -> int:
        """Goes by the reports' clock and not by ours, so that every writer builds the same cells."""
        clock = self.state.clock
        if clock is None or len(self._spans) < 2:
            return known
        stored = self.store.live_between(keys.CELLS, max(known + 1, self.oldest), clock + 1)
        starts = map(keys.start_of, chain(written, (cell for cell, _ in stored)))
        return max((start for start in starts if known < start <= clock), default=known)

    def _is_open(self, cell: bytes) -> bool:
        """Whether it is a coarse cell of a span that has not closed. Only format 1 wrote those."""
        level, start = cell[0] - keys.CELLS, keys.start_of(cell)
        return level > 0 and start >= self.oldest and start + self._spans[level] > self.state.closed_until

    async def _coarsen(self, level: int, finer: set[bytes], was_reached: int) -> set[bytes]:
        """Build the cells of the spans that have just closed, and again those whose finer cells changed."""
        space, span = keys.CELLS + level, self._spans[level]
        first = -(-self.oldest // span) * span
        was_open, still_open = was_reached // span * span, self.state.closed_until // span * span
        changed = {keys.moved(cell, space, keys.start_of(cell) // span * span) for cell in finer}
        starts = {start for start in map(keys.start_of, changed) if first <= start < still_open}
        if starts or was_open < still_open:
            await self.journal.flush()  # so that the finer cells can be read
            starts.update(self._filled_spans(level, max(first, was_open), still_open))
        written = set()
        for start in sorted(starts):
            for cell, children in self._children(level, start):
                if start >= was_open or cell in changed:
                    data = self._type.merge([self.store.data(*child) for child in children])
                    rows = sum(version.rows for _, version in children)
                    self.store.write(self.store.find(cell), self.offset, rows, data)
                    written.add(cell)
                    await self.journal.make_room()
        return written

    def _filled_spans(self, level: int, start: int, end: int) -> Iterator[int]:
        """The starts of those that have finer cells, with one seek for each."""
        finer, span = keys.CELLS + level - 1, self._spans[level]
        while start < end:
            child = next(self.store.stored(keys.span_key(finer, start), keys.span_key(finer, end)), None)
            if child is None:
                return
            start = keys.start_of(child.cell) // span * span
            yield start
            start += span

    def _children(self, level: int, start: int) -> Iterator[tuple[bytes, list[tuple[bytes, Version]]]]:
        """Each cell of a span with its finer ones as of this checkpoint, one group in memory at a time."""
        space, step = keys.CELLS + level, self._spans[level - 1]
        scans = [
            self.store.stored(keys.span_key(space - 1, at), keys.span_key(space - 1, at + step))
            for at in range(start, start + self._spans[level], step)
        ]
        by_group = heapq.merge(*scans, key=lambda child: keys.group_bytes(child[0]))
        for cell, stored in groupby(by_group, lambda child: keys.moved(child[0], space, start)):
            versions = ((child, newest_complete(chunks, self.offset)) for child, chunks, _ in stored)
            if children := [(child, version) for child, version in versions if version]:
                yield cell, children
