"""The whole engine in one process, on files, with one RocksDB in the place of Kafka."""

import asyncio
import os
from collections.abc import Callable, Sequence
from contextlib import closing
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from sketchwood.schemas.batch import Batch
from sketchwood.schemas.definitions import ModelDefinition, StreamUser
from sketchwood.schemas.duration import SECOND
from sketchwood.schemas.pipeline import Pipeline
from sketchwood.workers.agents.aggregate.restore import restore_aggregate
from sketchwood.workers.agents.format_1.folder import old_keys, upgrade_in_folder
from sketchwood.workers.agents.ingest import Arrival, ForwardTask, IngestTask, JoinTask, Source, restore_task
from sketchwood.workers.agents.local.file_list import FileList
from sketchwood.workers.agents.local.file_rows import FileRows, merged
from sketchwood.workers.agents.local.folder import database_in
from sketchwood.workers.agents.local.journal import LocalJournal
from sketchwood.workers.agents.local.tidying import compact_if_wasteful, delete, uncommitted_pages
from sketchwood.workers.state.checkpoint import checkpoint
from sketchwood.workers.state.disk import RocksDisk, open_database
from sketchwood.workers.state.pacer import Pacer

_CHECKPOINT_EVERY_S = 10


class LocalRun:
    """The manifests of ingest and the aggregator, and the list of files read, are saved in one write."""

    def __init__(self, pipeline: Pipeline, state: Path, partitions: int, clock: Callable[[], int]) -> None:
        self.pipeline = pipeline
        self._clock = clock
        self._is_saved = True  # otherwise it has failed or been interrupted, and ends at once
        self._database = open_database(database_in(state))
        self._disk = RocksDisk(self._database)
        try:
            self._restore(state, partitions)
        except BaseException:
            self._disk.close()
            raise
        self._pacer = Pacer(_CHECKPOINT_EVERY_S, clock() / SECOND)

    def feed(
        self, stream: str, file_id: bytes, batch: Batch, partition_of_row: NDArray[np.int64], rows_read: int
    ) -> None:
        self.feed_together(stream, [FileRows(file_id, batch, partition_of_row, rows_read)])

    def feed_together(self, stream: str, pieces: Sequence[FileRows]) -> None:
        """Count these rows of different files, but for those counted before."""
        now, self._is_saved = self._clock(), False
        for definition in self.pipeline.users_of(stream):
            files = [(self.file_list.read_by(definition.id, piece.file_id), piece) for piece in pieces]
            if not (new := [piece.between(file.rows) for file, piece in files if piece.end > file.rows]):
                continue
            batch, partitions = merged(new)
            left_out = sum(len(piece.rejected) for piece in new), sum(len(piece.filtered) for piece in new)
            for task in self._tasks[definition]:
                share = batch.only(partitions == task.source.partition)
                task.receive(_arrival(task.offset, share, *(() if task.source.partition else left_out)), now)
            for file, piece in files:
                file.rows = max(file.rows, piece.end)

    def save_if_due(self) -> None:
        if self._pacer.is_due(
            [*self._ingest_tasks(), *self._journal.joins.values()], self._clock() / SECOND, behind=True
        ):
            self.save()

    def save(self) -> None:
        now, journal = self._clock(), self._journal
        for tasks in (self._ingest_tasks(), list(journal.joins.values()), list(journal.aggregates.values())):
            asyncio.run(checkpoint(tasks, journal, now, final=True))
        journal.commit(self.file_list.take_changes())
        self._is_saved = True
        self._pacer.record(now / SECOND, self._clock() / SECOND)

    def finish(self) -> None:
        """There are no more files, so the rows that were held for other inputs go to their learners."""
        if not self._journal.joins:
            return
        self._is_saved = False
        for task in self._ingest_tasks():
            if isinstance(task, ForwardTask):
                task.is_idle = True
                task.send_heartbeats()
        for join in self._journal.joins.values():
            while join.is_busy:
                join.work()
                self.save_if_due()
        self.save()

    def close(self) -> None:
        with closing(self._disk):
            if self._is_saved:
                compact_if_wasteful(self._database)

    def _restore(self, state: Path, partitions: int) -> None:
        pipeline, clock = self.pipeline, self._clock
        delete(self._disk, uncommitted_pages(self._disk))
        models = [d for d in pipeline.definitions if isinstance(d, ModelDefinition)]
        self._journal = journal = LocalJournal(self._disk, state, {d.updates_topic for d in models}, clock)
        self.file_list = FileList(self._disk, pipeline)
        self._upgrade()
        partitions = self.file_list.use_partitions(partitions)
        writer = os.urandom(8)
        journal.aggregates = {d.id: restore_aggregate(d, 0, journal, 0, writer) for d in pipeline.definitions}
        for aggregate in journal.aggregates.values():
            aggregate.is_only_shard = True
        journal.joins = {
            (d.join_topic, n): JoinTask(d, Source(n, count, is_beside_aggregator=True), journal, 0, writer)
            for d in models
            if d.sides
            for count in [d.model.learners or 1]
            for n in range(count)
        }
        sources = [Source(p, partitions, is_beside_aggregator=True) for p in range(partitions)]
        self._tasks: dict[StreamUser, list[IngestTask]] = {
            d: [restore_task(d, source, journal, 0, writer) for source in sources]
            for stream in pipeline.streams
            for d in pipeline.users_of(stream)
        }

    def _upgrade(self) -> None:
        journal, partitions = self._journal, self.file_list.use_partitions(1)
        for definition in self.pipeline.definitions:
            if asyncio.run(upgrade_in_folder(definition, partitions, journal, self._clock())):
                journal.commit(self.file_list.take_changes())
            delete(self._disk, old_keys(definition, partitions, journal))

    def _ingest_tasks(self) -> list[IngestTask]:
        return [task for tasks in self._tasks.values() for task in tasks]


def _arrival(offset: int, rows: Batch, rejected: int = 0, filtered: int = 0) -> Arrival:
    """Each row takes an offset, whatever became of it."""
    accepted_end = offset + len(rows)
    rejected_end, end = accepted_end + rejected, accepted_end + rejected + filtered
    numbered = Batch(rows.columns, rows.times, np.arange(offset, accepted_end))
    return Arrival(numbered, end, range(accepted_end, rejected_end), filtered=range(rejected_end, end))
