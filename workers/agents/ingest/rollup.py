"""One partition's pages of a rollup."""

import os

import numpy as np

from sketchwood.schemas.batch import Batch
from sketchwood.schemas.definitions import RollupDefinition
from sketchwood.schemas.snapshots import Delta
from sketchwood.schemas.state_ids import fields_of
from sketchwood.workers.agents.ingest.horizon import advance
from sketchwood.workers.agents.ingest.task import IngestTask, Source
from sketchwood.workers.rollups.folding import BYTES_AT_ONCE, DELTAS, RollupPages, in_batches, split
from sketchwood.workers.rollups.page import Page
from sketchwood.workers.state.journal import Journal

_WORKING_BYTES_A_ROW = 64  # to sort it into its cell
_DELTAS_TO_FOLD = 32


def shares_of(page: Page, shards: int) -> list[Page]:
    shard_of_cell = page.hashes % np.uint64(shards)
    return [page] if shards == 1 else [page.take(np.flatnonzero(shard_of_cell == n)) for n in range(shards)]


class RollupTask(IngestTask):
    """Keeps rows until a checkpoint, which stores and sends them as a delta."""

    def __init__(
        self, definition: RollupDefinition, source: Source, journal: Journal, slot: int, writer: bytes
    ) -> None:
        super().__init__(definition, source, journal, slot, writer)
        self.shards = 1 if source.is_beside_aggregator else definition.shards
        self.state.history = self.state.history or os.urandom(8)
        self._rollup = definition.rollup
        self._fields = fields_of(definition.rollup)
        self._pages = RollupPages(self.store, definition)
        self._gathered: list[Batch] = []
        self._built: dict[int, Page] = {}  # this checkpoint's deltas, by their numbers

    async def write_pages(self, now: int, final: bool) -> None:
        state, horizon = self.state, self.state.expiry.horizon
        batch = self._live_rows(now)
        self.store.is_changed |= state.expiry.horizon != horizon
        unsent = [self.store.pages[page] for _, page in state.unsent]
        self._pages.expire(state.expiry.horizon, spared=unsent)
        sent = [page for page in self.store.labelled(DELTAS) if page not in unsent]
        if len(sent) >= _DELTAS_TO_FOLD or sum(page.size for page in sent) >= BYTES_AT_ONCE // 2:
            for deltas in in_batches(sent):
                await self._fold(await self._pages.read(deltas), now)
                for page in deltas:
                    self.store.remove(page)
        for delta in split(self._pages.type.build(batch)) if batch else ():
            state.number += 1
            self._built[state.number] = delta
            if not self.source.is_beside_aggregator:
                state.unsent.append((state.number, self._pages.add_delta(delta).id))
                await self.journal.make_room()

    async def send(self, now: int) -> None:
        state, built, page_type = self.state, self._built, self._pages.type
        stored = dict(state.unsent)
        for number in sorted({*stored, *built}):
            if (delta := built.pop(number, None)) is None:
                delta = page_type.from_bytes(self.store.read(self.store.pages[stored[number]]))
            for shard, share in enumerate(shares_of(delta, self.shards)):
                data = page_type.encode(share) if len(share) else b""
                self._send(shard, Delta(self.source.partition, state.history, number, data))
            await self.journal.make_room()
        state.unsent = []  # the checkpoint goes on only once Kafka has them
        await super().send(now)

    async def _fold(self, cells: Page, now: int) -> None:
        """Each shard has a level to itself, since a cell of groups past the limit does not tell its shard."""
        for shard, share in enumerate(shares_of(cells, self.shards)):
            await self._pages.insert(shard, self._pages.merge(share), now)

    def _add(self, batch: Batch, now: int) -> None:
        columns = batch.columns.select(self._fields)
        self._gathered.append(Batch(columns, batch.times, batch.offsets))
        self.unsaved_bytes += columns.nbytes + len(batch) * _WORKING_BYTES_A_ROW

    def _live_rows(self, now: int) -> Batch | None:
        """Those gathered, but for the ones whose buckets have expired."""
        batch = Batch.join(self._gathered) if self._gathered else None
        self._gathered, self.unsaved_bytes = [], 0
        expiry, tally, grid, keep = self.state.expiry, self.state.tally, self._rollup.grid, self._rollup.keep
        times = batch.times if batch else np.empty(0, np.int64)  # the clock may have reached earlier rows
        # The horizon stays when `keep` is removed.
        met = advance(expiry, times, grid=grid, keep=keep, now=now) if grid and keep else expiry.horizon
        if batch is None or met is None or expiry.horizon is None:
            return batch
        live, too_late = np.flatnonzero(times >= expiry.horizon), int(np.count_nonzero(times < met))
        tally.too_late += too_late
        tally.expired += len(batch) - len(live) - too_late
        return batch if len(live) == len(batch) else batch.take(live)
