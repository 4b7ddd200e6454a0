"""A learner that takes rows from all partitions, and perhaps late labels. It reads the join topic."""

from collections import deque
from typing import TYPE_CHECKING, cast

import numpy as np

from sketchwood.schemas.definitions import ModelDefinition
from sketchwood.schemas.joins import JOIN_FORMAT
from sketchwood.schemas.snapshots import JoinTally
from sketchwood.workers.agents.ingest.model import ModelTask
from sketchwood.workers.agents.ingest.task import Source
from sketchwood.workers.agents.join.columns import OFFSET, as_batch, decode_rows, ints_in
from sketchwood.workers.agents.join.merge import Arrivals, Merged, TimeMerge
from sketchwood.workers.agents.join.state import JOIN_STATE_FORMAT, JoinState
from sketchwood.workers.agents.join.version_1 import WAITING, rows_in_record, waiting_in
from sketchwood.workers.state.journal import Journal

if TYPE_CHECKING:
    from sketchwood.workers.agents.join.waiting import WaitingRoom
    from sketchwood.workers.models.kind import LateLearner

_STATE = 2  # the label of its page
_MIB = 2**20
_OLD_PAGES_AT_ONCE = 128


class JoinTask(ModelTask):
    """Finishes what a record has released before it takes the next, so a replay gives the same learner."""

    def __init__(
        self, definition: ModelDefinition, source: Source, journal: Journal, slot: int, writer: bytes
    ) -> None:
        super().__init__(definition, source, journal, slot, writer)
        self._definition, tally = definition, self.state.tally
        self._counts = tally.join = tally.join or JoinTally()
        self._counts.learned = tally.learner_rows
        stored = self.store.labelled(_STATE)
        self._stored_state = self.store.read(stored[0]) if stored else b""
        self._state = JOIN_STATE_FORMAT.decode(self._stored_state) if stored else JoinState()
        self._merge = TimeMerge(
            definition, self.store, self._state.merge, self._counts, is_live=not source.is_beside_aggregator
        )
        self._inbox: deque[tuple[int, int, bytes]] = deque()
        self._has_worked = False
        self._room = self._open_room() if definition.model.labels else None

    @property
    def topic(self) -> str:
        return self._definition.join_topic

    @property
    def is_busy(self) -> bool:
        return bool(self._inbox) or self._is_releasing

    def receive_forwarded(self, offset: int, appended_at: int, data: bytes) -> None:
        """`work` takes it in its turn."""
        self._inbox.append((offset, appended_at, data))

    def work(self) -> None:
        """One short step, while `is_busy`. One record can release a whole backlog."""
        if self._is_releasing:
            with self._timed():
                self._release()
            self._has_worked = True
            self._weigh()
        else:
            self.take_forwarded(*self._inbox.popleft())

    def take_forwarded(self, offset: int, appended_at: int, data: bytes) -> None:
        if offset < self.offset:
            return
        record = JOIN_FORMAT.decode(data)
        side = self._definition.sides[record.is_labels]
        rows = decode_rows(record.rows) if record.rows else rows_in_record(record, side)
        self.state.tally.accepted += (count := self._merge.add(record, rows, appended_at))
        if record.ids:
            self._pass_old_version(2 * count)
        self.offset = offset + 1
        self._weigh()

    async def write_pages(self, now: int, final: bool) -> None:
        await super().write_pages(now, final)
        if self._is_storing and (data := JOIN_STATE_FORMAT.encode(self._state)) != self._stored_state:
            for page in self.store.labelled(_STATE):
                self.store.remove(page)
            self.store.write((_STATE,), data)
            self._stored_state = data

    @property
    def _is_releasing(self) -> bool:
        return self._state.merge.is_releasing or self._state.waiting.is_retiring

    @property
    def _has_unstored(self) -> bool:
        return self._has_worked or super()._has_unstored

    def _is_store_due(self, now: int) -> bool:
        return self.unsaved_bytes > 0 or super()._is_store_due(now)

    async def _store(self) -> int:
        await self._merge.store()
        if self._room:
            await self._room.store()
        for page in self.store.labelled(WAITING):
            self.store.remove(page)
        self._has_worked, self.unsaved_bytes = False, 0
        return await super()._store()

    def _weigh(self) -> None:
        unsaved = self._merge.unsaved_bytes + (self._room.unsaved_bytes if self._room else 0)
        # Storing them writes the learner too, so they wait until they outweigh it.
        is_worth_storing = unsaved >= min(max(4 * _MIB, 4 * self._stores.size), 48 * _MIB)
        self.unsaved_bytes = unsaved if is_worth_storing else 0

    def _release(self) -> None:
        if self._room and self._state.waiting.is_retiring:
            self._add_learned(self._room.take(Arrivals(), cast("LateLearner", self.learner)).learned)
            return
        merged = self._merge.peek()
        count = self._join(self._room, merged) if self._room else self._learn(merged)
        self._merge.drop(merged, count)

    def _learn(self, merged: Merged) -> int:
        if merged.arrivals.rows is None:
            return 0
        batch = as_batch(merged.arrivals.rows)
        if (decisions := self.learner.learn(batch)) is not None:
            versions = self._rows + np.arange(len(batch))
            self._publish(decisions, batch.columns, merged.partitions, batch.offsets, versions)
        self._add_learned(len(batch))
        return len(batch)

    def _join(self, room: "WaitingRoom", merged: Merged) -> int:
        taken = room.take(merged.arrivals, cast("LateLearner", self.learner))
        if merged.arrivals.rows is not None and taken.decisions is not None:
            rows = merged.arrivals.rows[: len(taken.decisions)]
            partitions, versions = merged.partitions[: len(rows)], self._rows + taken.learned_before
            self._publish(taken.decisions, rows, partitions, ints_in(rows, OFFSET), versions)
        self._add_learned(taken.learned)
        return taken.events

    def _add_learned(self, rows: int) -> None:
        if rows:
            self._counts.learned = self._rows + rows
            self._publish_drift()

    def _pass_old_version(self, count: int) -> None:
        """Earlier releases counted each arrival and expiry, and the aggregator may have such a snapshot."""
        self._counts.learned = self._rows + count

    def _open_room(self) -> "WaitingRoom":
        from sketchwood.workers.agents.join.waiting import WaitingRoom  # it loads Numba

        old = sorted(self.store.labelled(WAITING), key=lambda page: page.label)
        if old:
            self._pass_old_version(self._counts.waiting_rows + self._counts.waiting_labels)
            self._counts.waiting_rows = self._counts.waiting_labels = 0
        room = WaitingRoom(self._definition, self.store, self._state.waiting, self._counts)
        for start in range(0, len(old), _OLD_PAGES_AT_ONCE):
            pages = map(self.store.read, old[start : start + _OLD_PAGES_AT_ONCE])
            rows, predictions, labels = waiting_in(pages, self._definition.sides)
            room.seat(rows, cast("LateLearner", self.learner).notes_of(predictions), labels)
            self._has_worked = True
        return room
