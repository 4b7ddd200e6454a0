"""One partition's cells of a rollup."""

from collections.abc import Iterator

import numpy as np

from sketchwood.schemas.batch import Batch
from sketchwood.schemas.definitions import RollupDefinition, fields_of
from sketchwood.schemas.snapshots import Snapshot
from sketchwood.workers.engine.cells import Cell, CellType
from sketchwood.workers.engine.ingest.grouping import GroupLimit, cells_of_rows
from sketchwood.workers.engine.ingest.horizon import horizons
from sketchwood.workers.engine.ingest.task import IngestTask, Source
from sketchwood.workers.engine.store import keys
from sketchwood.workers.engine.store.journal import Journal
from sketchwood.workers.engine.view import OTHER_GROUPS

_ROWS_TO_GATHER = 100_000  # an update costs time for each cell it touches, so fewer, larger ones are faster
_BYTES_A_CELL = 2048  # of Python objects and empty sketches
_BYTES_A_VALUE = 16


class RollupTask(IngestTask):
    """Only the cells that changed since the last checkpoint are in memory."""

    def __init__(
        self, definition: RollupDefinition, source: Source, journal: Journal, slot: int, writer: bytes
    ) -> None:
        super().__init__(definition, source, journal, slot, writer)
        self._rollup = definition.rollup
        self._fields = fields_of(definition.rollup)
        self._type = CellType(definition)
        self._gathered: list[Batch] = []
        self._changed: dict[bytes, Cell] = {}
        self._groups = GroupLimit(self.ledger, definition.rollup.max_groups)
        self._changed_bytes = 0

    @property
    def unsaved_bytes(self) -> int:
        return self._changed_bytes + sum(map(len, self._gathered)) * _BYTES_A_VALUE * (len(self._fields) + 1)

    def write_changes(self, now: int, final: bool) -> None:
        self._update_cells(now)
        self._send(self._store_changed())
        self._changed, self._changed_bytes = {}, 0
        self._groups.checkpointed()

    def _add(self, batch: Batch, now: int) -> None:
        self._gathered.append(Batch(batch.columns.select(self._fields), batch.times, batch.offsets))
        if sum(map(len, self._gathered)) >= _ROWS_TO_GATHER:
            self._update_cells(now)

    def _update_cells(self, now: int) -> None:
        if not self._gathered:
            return
        batch = self._without_late_rows(Batch.join(self._gathered), now)
        self._gathered = []
        if not len(batch):
            return
        every = self._rollup.every
        starts = batch.times // every * every if every else np.zeros_like(batch.times)
        cells, cell_of_row = cells_of_rows(starts, [batch.columns[field] for field in self._rollup.by])
        opened: dict[Cell, int] = {}  # groups past the limit share one
        places = np.array([opened.setdefault(self._open(cell), len(opened)) for cell in cells])
        self._type.update(
            list(opened), batch, cell_of_row if len(opened) == len(cells) else places[cell_of_row]
        )

    def _without_late_rows(self, batch: Batch, now: int) -> Batch:
        every, keep = self._rollup.every, self._rollup.keep
        if every and keep:
            met, self.state.recent_times, self.horizon = horizons(
                batch.times, self.state.recent_times, self.horizon, every=every, keep=keep, now=now
            )
            in_time = np.flatnonzero(batch.times >= met)
        elif self.horizon is not None:  # left by a `keep` that has since been removed
            in_time = np.flatnonzero(batch.times >= self.horizon)
        else:
            return batch
        self.state.tally.too_late += len(batch) - len(in_time)
        return batch if len(in_time) == len(batch) else batch.take(in_time)

    def _open(self, key: bytes) -> Cell:
        if (cell := self._changed.get(key)) is not None:
            return cell
        if (data := self.ledger.read(key)) is None and not self._groups.admit(key):
            return self._open(keys.cell_key(keys.CELLS, keys.start_of(key), OTHER_GROUPS))
        self._changed[key] = cell = self._type.empty() if data is None else self._type.load(data)
        self._changed_bytes += len(data or b"") + _BYTES_A_CELL
        return cell

    def _store_changed(self) -> Iterator[Snapshot]:
        for key, cell in self._changed.items():
            if self.horizon is None or keys.start_of(key) >= self.horizon:
                data = cell.to_bytes()
                self.ledger.write(key, self.offset, cell.rows, data)
                yield Snapshot(key, cell.rows, data)
