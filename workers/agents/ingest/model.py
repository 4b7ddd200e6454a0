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
from sketchwood.workers.state import keys
from sketchwood.workers.state.journal import Journal, Output

# A learner with its window is megabytes however few rows came, so it is stored less often than it is
# sent. After a crash it learns the rows since then again, and comes to the same state.
_STORE_AFTER = 30 * SECOND
_STORE_AFTER_ROWS = 1_000_000


class ModelTask(IngestTask):
    def __init__(
        self, definition: ModelDefinition, source: Source, journal: Journal, slot: int, writer: bytes
    ) -> None:
        super().__init__(definition, source, journal, slot, writer)
        self._model = definition.model
        self._drift_topic = definition.drift_topic
        self.horizon = None  # a model never expires, whatever its store drops
        kind = kind_of(definition)
        stored = self.store.read(keys.MODEL_CELL)
        self.learner = kind.start() if stored is None else kind.restore(stored)
        self._rows_stored = self._rows
        self._rows_sent = 0
        self._stored_at: int | None = None
        self._storing = False

    async def write_changes(self, now: int, final: bool) -> None:
        if self._rows > self._rows_sent:
            self._send([Snapshot(keys.MODEL_CELL, self._rows, self.learner.snapshot())], everything=True)
            self._rows_sent = self._rows
        else:
            self._send([], everything=self._rows == 0)
        unstored = self._rows - self._rows_stored
        overdue = self._stored_at is None or now - self._stored_at >= _STORE_AFTER
        self._storing = not self._is_marked and (final or overdue or not 0 < unstored < _STORE_AFTER_ROWS)
        if self._storing and unstored:
            self._store()
            self._rows_stored, self._stored_at = self._rows, now

    def mark(self) -> None:
        if self._storing:
            super().mark()

    @property
    def _rows(self) -> int:
        return self.state.tally.accepted

    def _store(self) -> None:
        self.store.write(self.store.find(keys.MODEL_CELL), self.offset, self._rows, self.learner.to_bytes())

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
