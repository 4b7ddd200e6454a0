"""One partition's cells of a rollup."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from sketchwood.schemas.batch import Batch
from sketchwood.schemas.definitions import RollupDefinition, fields_of
from sketchwood.schemas.snapshots import Snapshot
from sketchwood.workers.engine.cells import Cell, CellType
from sketchwood.workers.engine.ingest.grouping import GroupLimit, cells_of_rows
from sketchwood.workers.engine.ingest.horizon import horizons
from sketchwood.workers.engine.ingest.task import IngestTask, Source
from sketchwood.workers.engine.store import keys
from sketchwood.workers.engine.store.checkpoint import BYTES_A_CELL
from sketchwood.workers.engine.store.journal import Journal
from sketchwood.workers.engine.view import OTHER_GROUPS

_OPEN_BYTES = 16 * 2**20  # of cells at once
_WORKING_BYTES_A_ROW = 64  # to sort it into its cell


class RollupTask(IngestTask):
    """Keeps rows until a checkpoint, which then opens each of their cells once, a lot at a time."""

    def __init__(
        self, definition: RollupDefinition, source: Source, journal: Journal, slot: int, writer: bytes
    ) -> None:
        super().__init__(definition, source, journal, slot, writer)
        self._rollup = definition.rollup
        self._fields = fields_of(definition.rollup)
        self._type = CellType(definition)
        self._groups = GroupLimit(self.ledger, definition.rollup.max_groups)
        self._gathered: list[Batch] = []

    async def write_changes(self, now: int, final: bool) -> None:
        self._send([])
        if not self._gathered:
            return
        batch = self._without_expired_rows(Batch.join(self._gathered), now)
        self._gathered, self.unsaved_bytes = [], 0
        if not len(batch):
            return
        keys_of_cells, cell_of_row = cells_of_rows(self._rollup, batch)
        for cells, place_of_cell in self._lots(keys_of_cells):
            place_of_row = place_of_cell[cell_of_row]
            rows = np.flatnonzero(place_of_row >= 0)
            share = batch if len(rows) == len(batch) else batch.take(rows)
            self._type.update(list(cells.values()), share, place_of_row[rows])
            self._send(self._store(key, cell) for key, cell in cells.items())
            await self.journal.make_room()
        self._groups.checkpointed()

    def _add(self, batch: Batch, now: int) -> None:
        columns = batch.columns.select(self._fields)
        self._gathered.append(Batch(columns, batch.times, batch.offsets))
        self.unsaved_bytes += columns.nbytes + len(batch) * _WORKING_BYTES_A_ROW

    def _without_expired_rows(self, batch: Batch, now: int) -> Batch:
        every, keep = self._rollup.every, self._rollup.keep
        met: NDArray[np.int64] | int = self.horizon or 0  # it stays when `keep` is removed
        if every and keep:
            met, self.state.recent_times, self.horizon = horizons(
                batch.times, self.state.recent_times, self.horizon, every=every, keep=keep, now=now
            )
        if self.horizon is None:
            return batch
        self.state.tally.too_late += int(np.count_nonzero(batch.times < met))
        live = np.flatnonzero(batch.times >= self.horizon)
        return batch if len(live) == len(batch) else batch.take(live)

    def _lots(self, wanted: list[bytes]) -> Iterator[tuple[dict[bytes, Cell], NDArray[np.int64]]]:
        """Cells that fit in memory together, and where among them each wanted one is, or -1."""
        cells: dict[bytes, Cell] = {}
        places, size = np.full(len(wanted), -1), 0
        for key, indexes, data in self._stored(wanted):
            places[indexes] = len(cells)
            cells[key] = self._type.empty() if data is None else self._type.load(data)
            size += len(data or b"") + BYTES_A_CELL
            if size >= _OPEN_BYTES:
                yield cells, places
                cells, places, size = {}, np.full(len(wanted), -1), 0
        if cells:
            yield cells, places

    def _stored(self, wanted: list[bytes]) -> Iterator[tuple[bytes, int | list[int], bytes | None]]:
        """Each cell to write, with the wanted ones that it stands for: many, past the limit on groups."""
        shared: dict[bytes, list[int]] = {}
        for index, key in enumerate(wanted):
            if (data := self.ledger.read(key)) is not None or self._groups.admit(key):
                yield key, index, data
            else:
                shared.setdefault(keys.cell_key(keys.CELLS, keys.start_of(key), OTHER_GROUPS), []).append(
                    index
                )
        for key, indexes in shared.items():
            yield key, indexes, self.ledger.read(key)

    def _store(self, key: bytes, cell: Cell) -> Snapshot:
        data = cell.to_bytes()
        self.ledger.write(key, self.offset, cell.rows, data)
        return Snapshot(key, cell.rows, data)
