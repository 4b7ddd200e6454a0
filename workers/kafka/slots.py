"""The tasks of the slots that one role of this worker owns."""

import logging
import os
from collections.abc import Collection
from contextlib import closing
from typing import Generic

from sketchwood.schemas.errors import LostDataError
from sketchwood.workers.kafka.changelog import changes_in, read_changelog
from sketchwood.workers.kafka.job import Job, T
from sketchwood.workers.kafka.journal import KafkaJournal
from sketchwood.workers.kafka.ownership import SlotTables
from sketchwood.workers.kafka.reader import PartitionReader, TopicPartition
from sketchwood.workers.kafka.topics import Topic
from sketchwood.workers.state.store import BrokenCheckpointError

log = logging.getLogger(__name__)


class Slots(Generic[T]):
    def __init__(self, job: Job[T], changelog: Topic, tables: SlotTables, journal: KafkaJournal) -> None:
        self._job = job
        self._changelog = changelog
        self._tables = tables
        self._journal = journal
        self._by_slot: dict[int, dict[TopicPartition, list[T]]] = {}
        self.by_partition: dict[TopicPartition, list[T]] = {}

    @property
    def tasks(self) -> list[T]:
        return [task for tasks in self.by_partition.values() for task in tasks]

    @property
    def offsets(self) -> dict[TopicPartition, int]:
        """Where to read from. A task that is further on skips what it has."""
        return {tp: min(task.offset for task in tasks) for tp, tasks in self.by_partition.items()}

    def adopt(self, owned: Collection[int]) -> None:
        """Have a task for everything in these slots, at an offset that its partition holds. Blocks."""
        job = self._job
        job.look_at_topics([])
        with closing(
            PartitionReader(job.settings.connection, job.layout.offsets_group(job.role), "pages")
        ) as reader:
            self._by_slot = {slot: self._by_slot[slot] for slot in self._tables.held & self._by_slot.keys()}
            for slot in owned:
                self._adopt(slot, reader)
            self.by_partition = {
                p: tasks for slot in sorted(owned) for p, tasks in self._by_slot[slot].items()
            }
            job.look_at_topics(self.tasks)
            for tp, tasks in self.by_partition.items():
                self._check_reach(tp, tasks, *reader.bounds(tp))

    def _adopt(self, slot: int, reader: PartitionReader) -> None:
        self._tables.held.add(slot)
        _, end = reader.bounds(TopicPartition(self._changelog.name, slot))
        is_current = self._journal.position(slot) == self._tables.position(slot) == end
        if not (is_current and self._journal.is_sole_writer(slot)):
            self._by_slot.pop(slot, None)  # someone else has written, so what is in memory is out of date
            self._catch_up(slot, reader)
        try:
            self._restore(slot, reader)
        except BrokenCheckpointError as error:
            log.warning("%s. Rebuilding the disk from the changelog.", error)
            self._wipe(slot)
            self._catch_up(slot, reader)
            try:
                self._restore(slot, reader)
            except BrokenCheckpointError as lasting:
                raise LostDataError(f"{lasting}. {self._job.remedy(is_deleted=False)}") from lasting

    def _restore(self, slot: int, reader: PartitionReader) -> None:
        restored = self._by_slot.get(slot, {})
        writer = os.urandom(8)
        self._journal.begin(slot)
        self._by_slot[slot] = {
            tp: restored.get(tp) or self._job.restore(tp, reader.bounds(tp), self._journal, slot, writer)
            for tp in self._job.partitions_of(slot, self._changelog.partitions)
        }

    def _catch_up(self, slot: int, reader: PartitionReader) -> None:
        """Read what Faust's recovery has not, as when a rebalance cut it short."""
        tp = TopicPartition(self._changelog.name, slot)
        if self._tables.position(slot) > reader.bounds(tp)[1]:
            log.warning("The disk of slot %d is ahead of its changelog. Rebuilding it.", slot)
            self._wipe(slot)
        for fetched in read_changelog(reader, tp, self._tables.position(slot)):
            self._tables.apply(slot, changes_in(fetched), fetched.end)
            self._tables.records_restored += len(fetched.records)

    def _wipe(self, slot: int) -> None:
        self._by_slot.pop(slot, None)
        self._tables.wipe(slot)

    def _check_reach(self, tp: TopicPartition, tasks: list[T], first: int, end: int) -> None:
        for task in tasks:
            if task.offset < first:
                self._job.skip_lost(task, tp, first)
            elif task.offset > end:
                self._job.rewind(task, tp, (first, end))
