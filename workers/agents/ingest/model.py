"""One partition's learner."""

from collections.abc import Mapping

import msgspec
import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from sketchwood.schemas.batch import Batch
from sketchwood.schemas.definitions import ModelDefinition
from sketchwood.schemas.duration import SECOND
from sketchwood.schemas.snapshots import Snapshot
from sketchwood.workers.agents.ingest.task import IngestTask, Source
from sketchwood.workers.models import kind_of
from sketchwood.workers.state.journal import Journal, Output

# A learner with its window is megabytes however few rows came, so it is stored less often than it is
# sent. After a crash it learns the rows since then again, and comes to the same state.
_STORE_AFTER = 30 * SECOND
_STORE_AFTER_ROWS = 1_000_000

LEARNER = 0  # the label of its page


class ModelTask(IngestTask):
    def __init__(
        self, definition: ModelDefinition, source: Source, journal: Journal, slot: int, writer: bytes
    ) -> None:
        super().__init__(definition, source, journal, slot, writer)
        self._model = definition.model
        self._drift_topic = definition.drift_topic
        kind, stored = kind_of(definition), self.store.labelled(LEARNER)
        self.learner = kind.restore(self.store.read(stored[0])) if stored else kind.start()
        self._rows_stored = self._rows
        self._rows_sent = 0
        self._stored_at: int | None = None
        self._storing = False

    async def write_pages(self, now: int, final: bool) -> None:
        unstored = self._rows - self._rows_stored
        overdue = self._stored_at is None or now - self._stored_at >= _STORE_AFTER
        self._storing = final or overdue or not 0 < unstored < _STORE_AFTER_ROWS
        if self._storing and unstored:
            self._store()
            self._rows_stored, self._stored_at = self._rows, now

    def write_manifest(self) -> None:
        if self._storing:
            super().write_manifest()

    async def send(self, now: int) -> None:
        if self._rows > self._rows_sent:
            self._send(
                0, Snapshot(self.source.partition, self.state.topic_id, self._rows, self.learner.snapshot())
            )
            self._rows_sent = self.state.number = self._rows
        await super().send(now)

    @property
    def _rows(self) -> int:
        return self.state.tally.accepted

    def _store(self) -> None:
        for page in self.store.labelled(LEARNER):
            self.store.remove(page)
        self.store.write((LEARNER, self._rows), self.learner.to_bytes())

    def _add(self, batch: Batch, now: int) -> None:
        if (decisions := self.learner.learn(batch)) is not None:
            ids = None if self._model.id is None else batch.columns[self._model.id]
            self._publish(decisions, self.source.partition, batch.offsets, ids)
        self._publish_drift()

    def _publish(
        self, decisions: pa.RecordBatch, partition: int, offsets: NDArray[np.int64], ids: pa.Array | None
    ) -> None:
        if self._model.output is None:
            return
        count = len(offsets)
        columns = dict(zip(decisions.column_names, decisions.columns, strict=True)) | {
            "id": pa.nulls(count) if ids is None else ids,
            "partition": pa.repeat(partition, count),
            "offset": pa.array(offsets),
            # The rows that this partition's model had been given before each.
            "model_version": pa.array(np.arange(self._rows - count, self._rows)),
        }
        rows = pa.record_batch(columns).to_pylist()
        self.journal.publish(self._model.output, (_output(row["id"], row) for row in rows))

    def _publish_drift(self) -> None:
        if events := self.learner.drift_events:
            where = {"model": self._model.name, "partition": self.source.partition}
            self.journal.publish(self._drift_topic, [_output(self._model.name, where | e) for e in events])


def _output(key: object, value: Mapping[str, object]) -> Output:
    return Output(None if key is None else str(key).encode(), msgspec.json.encode(value))
