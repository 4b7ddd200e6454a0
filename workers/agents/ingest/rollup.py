"""One partition's cells of a rollup."""

from collections.abc import Iterator

import numpy as np

from sketchwood.schemas.batch import Batch
from sketchwood.schemas.definitions import RollupDefinition, fields_of
from sketchwood.schemas.snapshots import Snapshot
from sketchwood.schemas.stored import StoredFormat
from sketchwood.workers.agents.ingest.group_limit import GroupLimit
from sketchwood.workers.agents.ingest.horizon import RollupState, Times, advance
from sketchwood.workers.agents.ingest.task import STATE_FORMAT, IngestTask, Source
from sketchwood.workers.rollups import Cell, CellType
from sketchwood.workers.rollups.grouping import cells_of_rows
from sketchwood.workers.state.checkpoint import BYTES_A_CELL
from sketchwood.workers.state.journal import Journal
from sketchwood.workers.state.store import Stored

_OPEN_BYTES = 16 * 2**20  # of cells at once
_WORKING_BYTES_A_ROW = 64  # to sort it into its cell
_STATE_FORMAT = StoredFormat[RollupState]("ingest state", 1, RollupState)


class RollupTask(IngestTask):
    """Keeps rows until a checkpoint, which then opens each of their cells once, a lot at a time."""

    state: RollupState

    def __init__(
        self, definition: RollupDefinition, source: Source, journal: Journal, slot: int, writer: bytes
    ) -> None:
        super().__init__(definition, source, journal, slot, writer)
        stored = self.store.manifest.state if self.store.manifest else STATE_FORMAT.encode(self.state)
        self.state = _STATE_FORMAT.decode(stored)
        self._rollup = definition.rollup
        self._fields = fields_of(definition.rollup)
        self._type = CellType(definition)
        self._groups = GroupLimit(self.store, definition.rollup.max_groups)
        self._gathered: list[Batch] = []

    async def write_changes(self, now: int, final: bool) -> None:
        self._send([])
        if not self._gathered:
            self._advance_horizon(np.empty(0, np.int64), now)  # the clock may have reached earlier rows
            return
        batch = self._without_expired_rows(Batch.join(self._gathered), now)
        self._gathered, self.unsaved_bytes = [], 0
        if not len(batch):
            return
        wanted, wanted_by_row = cells_of_rows(self._rollup, batch)
        granted = self._groups.cells_for(wanted)
        places = {cell: place for place, cell in enumerate(sorted(set(granted)))}
        place_of_row = np.array([places[cell] for cell in granted])[wanted_by_row]
        for olds, cells in self._lots(list(places)):
            first = places[olds[0].cell]
            if len(cells) == len(places):
                self._type.update(cells, batch, place_of_row)
            else:
                rows = np.flatnonzero((first <= place_of_row) & (place_of_row < first + len(cells)))
                self._type.update(cells, batch.take(rows), place_of_row[rows] - first)
            self._send(map(self._store, olds, cells))
            await self.journal.make_room()

    def _add(self, batch: Batch, now: int) -> None:
        columns = batch.columns.select(self._fields)
        self._gathered.append(Batch(columns, batch.times, batch.offsets))
        self.unsaved_bytes += columns.nbytes + len(batch) * _WORKING_BYTES_A_ROW

    def _advance_horizon(self, times: Times, now: int) -> Times | int:
        """Returns the horizon that each row meets."""
        every, keep = self._rollup.every, self._rollup.keep
        if not (every and keep):
            return self.horizon or 0  # it stays when `keep` is removed
        met, self.horizon = advance(self.state, times, self.horizon, every=every, keep=keep, now=now)
        return met

    def _without_expired_rows(self, batch: Batch, now: int) -> Batch:
        met = self._advance_horizon(batch.times, now)
        if self.horizon is None:
            return batch
        self.state.tally.too_late += int(np.count_nonzero(batch.times < met))
        live = np.flatnonzero(batch.times >= self.horizon)
        return batch if len(live) == len(batch) else batch.take(live)

    def _lots(self, wanted: list[bytes]) -> Iterator[tuple[list[Stored], list[Cell]]]:
        """As many cells at a time as fit in memory."""
        olds, cells, size = [], [], 0
        for old in self.store.find_all(wanted):
            data = self.store.data(old.cell, old.live) if old.live else b""
            olds.append(old)
            cells.append(self._type.load(data) if data else self._type.empty())
            size += len(data) + BYTES_A_CELL
            if size >= _OPEN_BYTES:
                yield olds, cells
                olds, cells, size = [], [], 0
        if cells:
            yield olds, cells

    def _store(self, old: Stored, cell: Cell) -> Snapshot:
        data = cell.to_bytes()
        self.store.write(old, self.offset, cell.rows, data)
        return Snapshot(old.cell, cell.rows, data)
