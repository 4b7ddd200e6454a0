"""Turns one partition's ledger into the first checkpoint of its store."""

from sketchwood.schemas.definitions import RollupDefinition, StreamUser
from sketchwood.workers.agents.format_1.history import history_of
from sketchwood.workers.agents.format_1.ledger import CELLS, MODEL, Ledger
from sketchwood.workers.agents.format_1.states import OLD_INGEST_FORMAT
from sketchwood.workers.agents.ingest.horizon import Expiry
from sketchwood.workers.agents.ingest.model import LEARNER
from sketchwood.workers.agents.ingest.task import STATE_FORMAT, IngestState
from sketchwood.workers.agents.join.version_1 import WAITING
from sketchwood.workers.rollups.folding import RollupPages
from sketchwood.workers.state.checkpoint import Task
from sketchwood.workers.state.writer import StoreWriter


class IngestUpgrade(Task):
    """Sends nothing. The task that is restored from its manifest finds the deltas unsent."""

    def __init__(self, user: StreamUser, ledger: Ledger, store: StoreWriter, *, with_cells: bool) -> None:
        assert ledger.marker is not None
        self.store, self.offset = store, ledger.marker.offset
        self._user, self._ledger, self._with_cells = user, ledger, with_cells
        old = OLD_INGEST_FORMAT.decode(ledger.marker.state)
        self._state = IngestState(old.topic_id, old.tally, old.rejections, history_of(0))
        if isinstance(user, RollupDefinition):
            self._state.expiry = Expiry(ledger.marker.horizon, old.recent_times)

    async def write_pages(self, now: int, final: bool) -> None:
        if not isinstance(self._user, RollupDefinition):
            await self._write_learner()
        elif self._with_cells:
            await self._write_deltas(self._user)

    def write_manifest(self) -> None:
        self.store.write_manifest(self.offset, STATE_FORMAT.encode(self._state))

    async def _write_deltas(self, definition: RollupDefinition) -> None:
        state, pages = self._state, RollupPages(self.store, definition)
        for delta in filter(None, self._ledger.pages(pages.type)):
            state.number += 1
            state.unsent.append((state.number, pages.add_delta(delta).id))
            await self.store.journal.make_room()
        state.history = history_of(state.number)

    async def _write_learner(self) -> None:
        """With the rows and labels that wait. What forwards them has neither."""
        ledger = self._ledger
        for cell in ledger.cells(MODEL):
            self.store.write((LEARNER, cell.rows), ledger.read(cell))
        for cell in ledger.cells(CELLS):
            self.store.write((WAITING, cell.start), ledger.read(cell))
            await self.store.journal.make_room()
