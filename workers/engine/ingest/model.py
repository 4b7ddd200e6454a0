"""One partition's learner."""

from collections.abc import Iterator

import msgspec
import pyarrow as pa

from sketchwood.schemas.batch import Batch
from sketchwood.schemas.definitions import ModelDefinition
from sketchwood.schemas.duration import SECOND
from sketchwood.schemas.snapshots import Snapshot
from sketchwood.workers.engine.ingest.task import IngestTask, Source
from sketchwood.workers.engine.models import kind_of
from sketchwood.workers.engine.store import keys
from sketchwood.workers.engine.store.journal import Journal, Output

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
        kind = kind_of(definition)
        stored = self.ledger.read(keys.MODEL_CELL)
        self.learner = kind.start() if stored is None else kind.restore(stored)
        self._rows_stored = self._rows
        self._rows_sent = 0
        self._stored_at: int | None = None
        self._storing = False

    @property
    def unsaved_bytes(self) -> int:
        return 0

    def write_changes(self, now: int, final: bool) -> None:
        if self._rows > self._rows_sent:
            self._send([Snapshot(keys.MODEL_CELL, self._rows, self.learner.snapshot())], everything=True)
            self._rows_sent = self._rows
        else:
            self._send([], everything=self._rows == 0)
        unstored = self._rows - self._rows_stored
        overdue = self._stored_at is None or now - self._stored_at >= _STORE_AFTER
        self._storing = not self._is_marked and (final or overdue or not 0 < unstored < _STORE_AFTER_ROWS)
        if self._storing and unstored:
            self.ledger.write(keys.MODEL_CELL, self.offset, self._rows, self.learner.to_bytes())
            self._rows_stored, self._stored_at = self._rows, now

    def mark(self) -> None:
        if self._storing:
            self._write_marker()

    @property
    def _rows(self) -> int:
        return self.state.tally.accepted

    def _add(self, batch: Batch, now: int) -> None:
        decisions = self.learner.learn(batch)
        if self._model.output is not None and decisions is not None:
            self.journal.publish(self._model.output, self._outputs(decisions, batch))

    def _outputs(self, decisions: pa.RecordBatch, batch: Batch) -> Iterator[Output]:
        decisions = decisions.append_column("partition", pa.repeat(self.source.partition, len(batch)))
        decisions = decisions.append_column("offset", pa.array(batch.offsets))
        if self._model.id is not None:
            decisions = decisions.append_column("id", batch.columns[self._model.id])
        for row in decisions.to_pylist():
            key = None if row.get("id") is None else str(row["id"]).encode()
            yield Output(key, msgspec.json.encode(row))
