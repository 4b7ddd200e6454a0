"""One shard of a rollup's global cells. It adds each delta once, and keeps no partition's part.

The newest deltas are stored with their partition and number, so that whoever reads several shards can leave
out those that another shard has not stored yet.
"""

from collections.abc import Mapping

import numpy as np

from sketchwood.schemas.definitions import RollupDefinition
from sketchwood.schemas.duration import SECOND
from sketchwood.schemas.snapshots import Delta, Parcel, Progress, Rebuild
from sketchwood.workers.agents.aggregate.state import Heard
from sketchwood.workers.agents.aggregate.task import AggregateTask
from sketchwood.workers.agents.format_1.history import is_carried_over
from sketchwood.workers.rollups.folding import BYTES_AT_ONCE, DELTAS, RollupPages, in_batches, split
from sketchwood.workers.rollups.levels import Coarsener, Level, level_grids
from sketchwood.workers.rollups.page import EARLIEST, Page
from sketchwood.workers.state.journal import Journal
from sketchwood.workers.state.manifest import PageRef

_DELTAS_TO_FOLD = 16
_YOUNG, _OLD = 5 * SECOND, 60 * SECOND  # a delta is folded between these ages
_NUMBER_BITS = 40


def origin_of(partition: int, number: int) -> int:
    return partition << _NUMBER_BITS | number


def from_deltas(cells: Page, after: Mapping[int, int], up_to: Mapping[int, int] | None = None) -> Page:
    """The cells whose delta's number is in its partition's range."""
    assert cells.origins is not None
    origins, origin_of_cell = np.unique(cells.origins, return_inverse=True)
    wanted = [
        after.get(partition, 0) < number and (up_to is None or number <= up_to.get(partition, 0))
        for partition, number in (divmod(origin, 1 << _NUMBER_BITS) for origin in origins.tolist())
    ]
    return cells if all(wanted) else cells.take(np.flatnonzero(np.array(wanted)[origin_of_cell]))


class RollupAggregator(AggregateTask):
    def __init__(
        self, definition: RollupDefinition, shard: int, journal: Journal, slot: int, writer: bytes
    ) -> None:
        super().__init__(definition, shard, journal, slot, writer)
        self._rollup = rollup = definition.rollup
        self._pages = RollupPages(self.store, definition)
        self._level_grids = level_grids(rollup)
        self.state.levels = self.state.levels or [Level() for _ in self._level_grids]
        self._counts_expired = shard == 0  # each shard hears the same count
        self._deltas: list[tuple[int | None, Page]] = []  # each with its partition, if rows can be late
        self._resent: list[Page] = []
        if self.state.horizon is not None:
            self._pages.horizon = rollup.oldest_start(self.state.horizon)

    async def write_pages(self, now: int, final: bool) -> None:
        deltas, resent, self._deltas, self._resent, self.unsaved_bytes = self._deltas, self._resent, [], [], 0
        self._count_late_rows(deltas)
        pages, state = self._pages, self.state
        pages.expire(state.horizon)
        if self._rollup.max_groups:  # a limit that the file sets is of each partition
            pages.max_groups = self._rollup.max_groups * max(1, state.partitions, len(state.heard))
        if resent:
            await self._add(pages.type.concat(resent), now)
        fresh = pages.type.concat([page for _, page in deltas])
        fresh = fresh.since(pages.horizon)
        stored = self.store.labelled(DELTAS)
        is_large = fresh.nbytes >= BYTES_AT_ONCE // 4 or (final and self.is_only_shard)
        if state.rebuild is None and is_large:  # a backlog, whose answers are not exact in any case
            await self._fold(stored, now)
            await self._fold_cells(fresh, now)
        else:
            for piece in split(fresh) if len(fresh) else ():
                pages.add_delta(piece, now)
                await self.journal.make_room()
            if state.rebuild is None:
                await self._fold(_due(stored, now), now)

    def _take(self, record: Parcel) -> None:
        if isinstance(record, Rebuild):
            self._rebuild(record)
        elif isinstance(record, Delta) and self._wants(record):
            self._heard_up_to(record.partition, record.history, record.number - 1).applied = record.number
            is_of_use = self.state.rebuild or not self.state.is_short
            if record.data and is_of_use:
                origin = origin_of(record.partition, record.number)
                partition = None if is_carried_over(record) else record.partition
                self._deltas.append((partition, self._decode(record.data).of_origin(origin)))

    def _hear(self, report: Progress) -> None:
        self.state.note_report(self._heard_up_to(report.partition, report.history, report.number), report)

    def _wants(self, record: Parcel) -> bool:
        if not isinstance(record, Delta):
            return isinstance(record, Rebuild) and record.attempt == self.state.rebuild
        heard = self.state.heard.get(record.partition)
        return heard is None or heard.history != record.history or record.number > heard.applied

    def _heard_up_to(self, partition: int, history: bytes, number: int) -> Heard:
        """A partition has sent this many deltas. Unless they have all come, some were lost."""
        heard = self.state.heard.setdefault(partition, Heard(history))
        heard.history = heard.history if heard.applied else history
        if heard.history != history:
            self.state.abandon_rebuild()  # its pages would not account for the other history's deltas
        if heard.history != history or number > heard.applied:
            heard.history, heard.since, heard.applied, heard.is_whole = history, number, number, False
        return heard

    def _rebuild(self, step: Rebuild) -> None:
        """Deltas go on coming meanwhile. Those that the pages turn out to hold are left out afterwards."""
        state = self.state
        if step.step == "begin":
            if state.is_short or state.has_skipped or state.rebuild is not None or not state.heard:
                self._begin_again(step.attempt)
        elif step.attempt != state.rebuild:
            return
        elif step.step == "page":
            self._resent.append(self._decode(step.data))
        elif step.step == "end":
            state.rebuild = None
        elif (report := step.report) and state.is_from_the_same_topic(report.topic_id):
            heard = state.heard.setdefault(report.partition, Heard(report.history))
            has_heard = heard.applied > 0
            heard.is_whole = not has_heard or (
                heard.history == report.history and heard.since <= report.number
            )
            heard.history = heard.history if has_heard else report.history
            heard.applied, heard.resent = max(heard.applied, report.number), report.number
            heard.folded = report.number
            state.note_report(heard, report)

    def _begin_again(self, attempt: bytes) -> None:
        state = self.state
        for page in list(self.store.pages.values()):
            self.store.remove(page)
        self._deltas, self._resent = [], []
        state.heard = {
            partition: Heard(heard.history, late=heard.late, expired=heard.expired)
            for partition, heard in state.heard.items()
        }
        state.rebuild, state.has_skipped, state.levels = attempt, False, [Level() for _ in self._level_grids]

    def _decode(self, data: bytes) -> Page:
        page = self._pages.type.from_bytes(data)
        self.unsaved_bytes += page.nbytes
        return page

    async def _fold(self, deltas: list[PageRef], now: int) -> None:
        for batch in in_batches(deltas):
            cells = await self._pages.read(batch)
            for page in batch:
                self.store.remove(page)
            await self._fold_cells(cells, now)

    async def _fold_cells(self, cells: Page, now: int) -> None:
        if not len(cells):
            return
        assert cells.origins is not None
        heard = self.state.heard
        for origin in np.unique(cells.origins).tolist():
            partition, number = divmod(origin, 1 << _NUMBER_BITS)
            heard[partition].folded = max(heard[partition].folded, number)
        await self._add(
            from_deltas(cells, {partition: each.resent for partition, each in heard.items()}), now
        )

    async def _add(self, cells: Page, now: int) -> None:
        state, cells = self.state, self._pages.merge(cells.since(self._pages.horizon))
        if not len(cells):
            return
        await self._pages.insert(0, cells, now)
        coarsener = Coarsener(self._pages, self._level_grids, state.levels)
        await coarsener.add(cells, now)
        if len(begun := cells.starts[cells.starts <= now]):
            state.reached = max(int(begun[-1]), EARLIEST if state.reached is None else state.reached)
        if state.reached is not None:
            await coarsener.copy_closed_spans(state.reached, now)

    def _count_late_rows(self, deltas: list[tuple[int | None, Page]]) -> None:
        """A partition knows only its own horizon, so rows that another's has passed are counted here."""
        if (horizon := self.state.horizon) is None:
            return
        in_time_from, first_live = {}, self._rollup.oldest_start(horizon)
        for partition, heard in self.state.heard.items():
            own = heard.latest.horizon if heard.latest else None
            # A bucket that expires at this checkpoint was still live for rows that have just come. Not so for
            # a partition that is more than `keep` behind, which is late in whatever order it is read.
            is_far_behind = own is None or own + (self._rollup.keep or 0) < horizon
            in_time_from[partition] = oldest = first_live if is_far_behind else self._pages.horizon
            if heard.latest and self._counts_expired:
                trails = own is None or own < oldest
                heard.late += trails * max(0, heard.latest.tally.expired - heard.expired)
                heard.expired = heard.latest.tally.expired
        for sender, page in deltas:
            if sender is not None:
                self.state.heard[sender].late += int(page.rows[page.starts < in_time_from[sender]].sum())


def _due(deltas: list[PageRef], now: int) -> list[PageRef]:
    ages = [abs(now - page.label[-1]) for page in deltas]
    if sum(page.size for page in deltas) >= 2 * BYTES_AT_ONCE:
        return deltas
    grown = [page for page, age in zip(deltas, ages, strict=True) if age >= _YOUNG]
    is_due = len(grown) >= _DELTAS_TO_FOLD or sum(page.size for page in grown) >= BYTES_AT_ONCE // 4
    return grown if is_due or max(ages, default=0) >= _OLD else []
