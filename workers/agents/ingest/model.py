"""One partition's learner."""

import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

import msgspec
import numpy as np
import pyarrow as pa

from sketchwood.algorithms.core.columns import Ints
from sketchwood.schemas.batch import ELEMENT, Batch
from sketchwood.schemas.definitions import ModelDefinition
from sketchwood.schemas.snapshots import Snapshot
from sketchwood.workers.agents.ingest.task import Arrival, IngestTask, Source
from sketchwood.workers.agents.model_pace import SnapshotPace, StorePace
from sketchwood.workers.models import kind_of
from sketchwood.workers.state.journal import Journal, Output

LEARNER = 0  # the label of its page


class ModelTask(IngestTask):
    """Reports at every checkpoint. It sends snapshots less often, and stores its learner less often still."""

    def __init__(
        self, definition: ModelDefinition, source: Source, journal: Journal, slot: int, writer: bytes
    ) -> None:
        super().__init__(definition, source, journal, slot, writer)
        self._model = definition.model
        self._drift_topic = definition.drift_topic
        kind, stored = kind_of(definition), self.store.labelled(LEARNER)
        self.learner = kind.restore(self.store.read(stored[0])) if stored else kind.start()
        self.state.number = self._rows_at_checkpoint = self._rows
        self._stores, self._snapshots = StorePace(self.state.tally.accepted), SnapshotPace()
        self._replay_s = 0.0
        self._lost_when_stored = self.state.tally.lost
        self._has_unstored_copies = self._has_drifted = False
        self._is_storing = self._is_sending = self._is_final = False

    def receive(self, arrival: Arrival, now: int) -> None:
        copies = (copy for offset, copy in arrival.copies.items() if offset >= self.offset)
        self._has_unstored_copies |= any(map(self.missed, copies))
        super().receive(arrival, now)

    async def write_pages(self, now: int, final: bool) -> None:
        rows, is_paused = self._rows, self._rows == self._rows_at_checkpoint
        has_unstored, is_past_stored = self._has_unstored, rows > self.state.number
        self._is_storing = final or not has_unstored or self._is_store_due(now)
        if self._is_storing:
            self._replay_s, self._has_unstored_copies = 0, False
            self.state.number, self._lost_when_stored = rows, self.state.tally.lost
            if has_unstored:
                self._stores.note(self.state.tally.accepted, await self._store(), now)
        # `resend` has only the stored learner, so a snapshot of a later one is repeated, in case it was lost.
        self._is_sending = (is_past_stored and (self._is_storing or self._snapshots.is_overdue(now))) or (
            self._snapshots.claim(rows, now, has_drifted=self._has_drifted, is_paused=is_paused)
        )
        self._rows_at_checkpoint, self._is_final = rows, final

    def write_manifest(self) -> None:
        if self._is_storing:
            super().write_manifest()

    async def send(self, now: int) -> None:
        if self._is_sending:
            data, is_urgent = self.learner.snapshot(), self._has_drifted or self._is_final
            self._send(0, Snapshot(self.source.partition, self.state.topic_id, self._rows, data, is_urgent))
            self._snapshots.note(self._rows, len(data), now)
            self._has_drifted = False
        await super().send(now)

    @property
    def _rows(self) -> int:
        return self.state.tally.learner_rows

    @property
    def _has_unstored(self) -> bool:
        return self.state.tally.accepted > self._stores.rows

    def _is_store_due(self, now: int) -> bool:
        """At once after what a replay would not repeat: a resent dead letter, or skipping lost input."""
        return (
            self._has_unstored_copies
            or self.state.tally.lost > self._lost_when_stored
            or self._stores.is_due(
                self.state.tally.accepted,
                now,
                replay_s=self._replay_s,
                is_input_fleeting=self.source.is_fleeting,
            )
        )

    async def _store(self) -> int:
        """Returns the learner's size."""
        for page in self.store.labelled(LEARNER):
            self.store.remove(page)
        return self.store.write((LEARNER, self._rows), self.learner.to_bytes()).size

    @contextmanager
    def _timed(self) -> Iterator[None]:
        """Around work that a restart would do again."""
        started = time.thread_time()
        yield
        self._replay_s += time.thread_time() - started

    def _add(self, batch: Batch, now: int) -> None:
        with self._timed():
            if (decisions := self.learner.learn(batch)) is not None:
                partitions = np.full(len(batch), self.source.partition)
                versions = np.arange(self._rows - len(batch), self._rows)
                self._publish(decisions, batch.columns, partitions, batch.offsets, versions)
        self._publish_drift()

    def _publish(
        self, decisions: pa.RecordBatch, rows: pa.RecordBatch, partitions: Ints, offsets: Ints, versions: Ints
    ) -> None:
        """`versions` are how many rows the learner had been given to learn before each."""
        if self._model.output is None:
            return
        columns = dict(zip(decisions.column_names, decisions.columns, strict=True)) | {
            "id": pa.nulls(len(rows)) if self._model.id is None else rows[self._model.id],
            "partition": partitions,
            "offset": offsets,
            "model_version": versions,
        }
        if self.definition.stream.explode:  # the rows of a record share its offset
            columns["element"] = rows[ELEMENT]
        records = pa.record_batch(columns).to_pylist()
        self.journal.publish(self._model.output, (_output(record["id"], record) for record in records))

    def _publish_drift(self) -> None:
        if events := self.learner.drift_events:
            self._has_drifted = True
            where = {"model": self._model.name, "partition": self.source.partition}
            self.journal.publish(self._drift_topic, [_output(self._model.name, where | e) for e in events])


def _output(key: object, value: Mapping[str, object]) -> Output:
    return Output(None if key is None else str(key).encode(), msgspec.json.encode(value))
