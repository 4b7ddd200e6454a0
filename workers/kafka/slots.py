"""The tasks of the slots that one role of this worker owns."""

import logging
import os
from collections.abc import Collection
from contextlib import closing
from typing import Generic

from sketchwood.schemas.errors import LostDataError
from sketchwood.workers.kafka.changelog import changes_in, read_changelog
from sketchwood.workers.kafka.faust.table import SlotStore
from sketchwood.workers.kafka.job import Job, T
from sketchwood.workers.kafka.journal import KafkaJournal
from sketchwood.workers.kafka.reader import Place, Reader
from sketchwood.workers.kafka.topics import Topic
from sketchwood.workers.state.store import BrokenCheckpointError

log = logging.getLogger(__name__)


class Slots(Generic[T]):
    def __init__(self, job: Job[T], changelog: Topic, store: SlotStore, journal: KafkaJournal) -> None:
        self._job = job
        self._changelog = changelog
        self._store = store
        self._journal = journal
        self._by_slot: dict[int, dict[Place, list[T]]] = {}
        self.by_place: dict[Place, list[T]] = {}

    @property
    def tasks(self) -> list[T]:
        return [task for tasks in self.by_place.values() for task in tasks]

    @property
    def offsets(self) -> dict[Place, int]:
        """Where to read from. A task that is further on skips what it has."""
        return {place: min(task.offset for task in tasks) for place, tasks in self.by_place.items()}

    def adopt(self, owned: Collection[int]) -> None:
        """Have a task for everything in these slots, at an offset that its partition holds. Blocks."""
        job = self._job
        job.look_at_topics([])
        with closing(Reader(job.settings.connection, job.layout.offsets_group(job.role))) as reader:
            self._by_slot = {slot: self._by_slot[slot] for slot in self._store.held & self._by_slot.keys()}
            for slot in owned:
                self._adopt(slot, reader)
            self.by_place = {p: tasks for slot in sorted(owned) for p, tasks in self._by_slot[slot].items()}
            job.look_at_topics(self.tasks)
            for place, tasks in self.by_place.items():
                self._check_reach(place, tasks, *reader.bounds(place))

    def _adopt(self, slot: int, reader: Reader) -> None:
        self._store.held.add(slot)
        if self._catch_up(slot, reader) or not self._journal.is_sole_writer(slot):
            self._by_slot.pop(slot, None)  # someone else has written, so what is in memory is out of date
        self._journal.begin(slot)
        try:
            self._restore(slot, reader)
        except BrokenCheckpointError as error:
            log.warning("%s. Rebuilding the disk from the changelog.", error)
            self._wipe(slot)
            # A second pass, because compaction may remove a version that we have not reached yet.
            self._catch_up(slot, reader)
            self._catch_up(slot, reader)
            try:
                self._restore(slot, reader)
            except BrokenCheckpointError as lasting:
                raise LostDataError(f"{lasting}. {self._job.remedy(is_deleted=False)}") from lasting

    def _restore(self, slot: int, reader: Reader) -> None:
        restored = self._by_slot.get(slot, {})
        writer = os.urandom(8)
        self._by_slot[slot] = {
            place: restored.get(place)
            or self._job.restore(place, reader.bounds(place), self._journal, slot, writer)
            for place in self._job.places(slot, self._changelog.partitions)
        }

    def _catch_up(self, slot: int, reader: Reader) -> bool:
        """Read what Faust's recovery has not, as when a rebalance cut it short. Whether there was any."""
        place = Place(self._changelog.name, slot)
        first, end = reader.bounds(place)
        if (position := self._store.position(slot)) == end:
            return False
        if position > end:
            log.warning("The disk of slot %d is ahead of its changelog. Rebuilding it.", slot)
            self._wipe(slot)
            position = 0
        for fetched in read_changelog(reader, place, max(position, first), end):
            self._store.apply(slot, changes_in(fetched), fetched.end)
            self._store.records_restored += len(fetched.records)
        return True

    def _wipe(self, slot: int) -> None:
        self._by_slot.pop(slot, None)
        self._store.wipe(slot)

    def _check_reach(self, place: Place, tasks: list[T], first: int, end: int) -> None:
        for task in tasks:
            if task.offset < first:
                self._job.skip_lost(task, place, first)
            elif task.offset > end:
                self._job.rewind(task, place, (first, end))
