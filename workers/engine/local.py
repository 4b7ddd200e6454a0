"""The whole engine in one process, on files, with one RocksDB in the place of Kafka."""

import asyncio
import os
from collections.abc import Callable, Iterable
from functools import cache
from pathlib import Path
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from sketchwood.schemas.batch import Batch
from sketchwood.schemas.definitions import ModelDefinition, StreamUser
from sketchwood.schemas.duration import SECOND
from sketchwood.schemas.pipeline import Pipeline
from sketchwood.workers.engine.aggregate.restore import restore_aggregate
from sketchwood.workers.engine.ingest import Arrival, IngestTask, JoinTask, Source, restore_task
from sketchwood.workers.engine.local_state import (
    MANIFEST_FORMAT,
    MANIFEST_KEY,
    SAVING_KEY,
    FileRead,
    database_in,
    drop_unsaved_cells,
    read_manifest,
)
from sketchwood.workers.engine.store import keys
from sketchwood.workers.engine.store.checkpoint import checkpoint
from sketchwood.workers.engine.store.disk import Change, Disk, RocksDisk, open_database
from sketchwood.workers.engine.store.journal import BYTES_A_RECORD, UNFLUSHED_LIMIT, Output
from sketchwood.workers.engine.store.pacer import UNSAVED_LIMIT, Pacer

_CHECKPOINT_EVERY_S = 10


class Fingerprinted(Protocol):
    name: str

    @property
    def size(self) -> int | None: ...

    def fingerprint(self, first_bytes: int | None) -> bytes: ...


class LocalRun:
    """The markers of ingest and the aggregator, and the list of files read, are saved in one write."""

    def __init__(self, pipeline: Pipeline, state: Path, partitions: int, clock: Callable[[], int]) -> None:
        self._pipeline = pipeline
        self._state = state
        self._clock = clock
        self._disk = RocksDisk(open_database(database_in(state)))
        drop_unsaved_cells(self._disk)
        self._cells: list[Change] = []
        self._cell_bytes = 0
        self._unsaved: list[Change] = []  # markers and deletions
        self._manifest = read_manifest(self._disk)
        self._manifest.partitions = partitions = max(partitions, self._manifest.partitions)
        writer = os.urandom(8)
        self._aggregates = {d.id: restore_aggregate(d, self, 0, writer) for d in pipeline.definitions}
        self._tasks: dict[StreamUser, list[IngestTask]] = {
            d: [restore_task(d, Source(p, partitions), self, 0, writer) for p in range(partitions)]
            for stream in pipeline.streams
            for d in pipeline.users_of(stream)
        }
        models = [d for d in pipeline.definitions if isinstance(d, ModelDefinition)]
        self._joins = {d.join_topic: JoinTask(d, Source(0, 1), self, 0, writer) for d in models if d.sides}
        self._unwritten_topics = {definition.updates_topic for definition in models}
        self._pacer = Pacer(_CHECKPOINT_EVERY_S, clock() / SECOND)

    def begin(self, stream: str, file: Fingerprinted) -> bytes:
        """The file's fingerprint. A file that has only grown since it was read goes on from there."""
        fingerprint_of = cache(file.fingerprint)
        fingerprint, size = fingerprint_of(None), file.size or 0
        for files in self._files_of(stream):
            if fingerprint in files:
                continue
            shorter = [
                (old, read) for old, read in files.items() if read.name == file.name and read.size < size
            ]
            grown = [old for old, read in shorter if fingerprint_of(read.size) == old]
            files[fingerprint] = FileRead(file.name, size, files.pop(grown[0]).rows if grown else 0)
        return fingerprint

    def rows_counted(self, stream: str, fingerprint: bytes) -> int | None:
        """How many of a file's first rows every rollup and model has. None if they have all."""
        reads = [files[fingerprint] for files in self._files_of(stream)]
        return min((read.rows for read in reads if not read.finished), default=None)

    def feed(
        self,
        stream: str,
        fingerprint: bytes,
        batch: Batch,
        partition_of_row: NDArray[np.int64],
        rows_read: int,
    ) -> None:
        """Count a file's rows below `rows_read`, but for those counted before. `batch` has their numbers."""
        now = self._clock()
        for definition in self._pipeline.users_of(stream):
            file = self._manifest.files[definition.id][fingerprint]
            if rows_read <= file.rows:
                continue
            new = batch.since(file.rows)
            partitions = partition_of_row[len(batch) - len(new) :]
            for task in self._tasks[definition]:
                rows = np.flatnonzero(partitions == task.source.partition)
                share = new if len(rows) == len(new) else new.take(rows)
                rejected = rows_read - file.rows - len(new) if task.source.partition == 0 else 0
                end = task.offset + len(share)
                numbered = Batch(share.columns, share.times, np.arange(task.offset, end))
                task.receive(Arrival(numbered, end + rejected, range(end, end + rejected)), now)
            file.rows = rows_read
        if self._pacer.is_due(self._ingest_tasks(), now / SECOND, behind=True):
            self.save()

    def finish(self, stream: str, fingerprint: bytes) -> None:
        for files in self._files_of(stream):
            files[fingerprint].finished = True

    def save(self) -> None:
        now = self._clock()
        for tasks in (self._ingest_tasks(), list(self._joins.values()), list(self._aggregates.values())):
            asyncio.run(checkpoint(tasks, self, now, final=True))
        manifest = MANIFEST_FORMAT.encode(self._manifest)
        self._disk.apply([*self._unsaved, (MANIFEST_KEY, manifest), (SAVING_KEY, None)])
        self._unsaved = []
        self._pacer.record(now / SECOND, self._clock() / SECOND)

    def close(self) -> None:
        self._disk.close()

    def _files_of(self, stream: str) -> list[dict[bytes, FileRead]]:
        return [self._manifest.files.setdefault(d.id, {}) for d in self._pipeline.users_of(stream)]

    def _ingest_tasks(self) -> list[IngestTask]:
        return [task for tasks in self._tasks.values() for task in tasks]

    # The rest is the `Journal` that the tasks write to.

    def disk(self, slot: int) -> Disk:
        return self._disk

    def put(self, slot: int, key: bytes, value: bytes | None) -> None:
        if value is None or keys.cell_of(key) == keys.MARKER_CELL:
            self._unsaved.append((key, value))
        else:
            self._cells.append((key, value))
            self._cell_bytes += len(value) + BYTES_A_RECORD

    def send_to_aggregator(self, definition_id: bytes, record: bytes) -> None:
        aggregate = self._aggregates[definition_id]
        aggregate.receive(aggregate.offset, record)

    def forward(self, join_topic: str, partition: int, record: bytes) -> None:
        join = self._joins[join_topic]
        join.receive_forwarded(join.offset, self._clock(), record)

    def publish(self, topic: str, outputs: Iterable[Output]) -> None:
        if topic in self._unwritten_topics:
            return
        with (self._state / f"{topic}.jsonl").open("ab") as file:
            file.writelines(output.value + b"\n" for output in outputs if output.value)

    async def make_room(self) -> None:
        if self._cell_bytes >= UNFLUSHED_LIMIT:
            await self.flush()
            if full := [task for task in self._aggregates.values() if task.unsaved_bytes >= UNSAVED_LIMIT]:
                await checkpoint(full, self, self._clock())

    async def flush(self) -> None:
        if self._cells:
            self._disk.apply([(SAVING_KEY, b""), *self._cells])
            self._cells, self._cell_bytes = [], 0
