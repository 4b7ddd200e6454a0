"""The real engine's state while each rollup is somewhere in the middle of its topic."""

import asyncio

import numpy as np

from sketchwood.schemas.batch import Batch
from sketchwood.schemas.snapshots import MERGE_FORMAT, Progress
from sketchwood.workers.agents.aggregate.restore import restore_aggregate
from sketchwood.workers.agents.global_view import GlobalView
from sketchwood.workers.agents.ingest import Arrival, Source, restore_task
from sketchwood.workers.state.checkpoint import checkpoint
from tests.support.simulation import NOW, MemoryDisk


class _Journal:
    def __init__(self):
        self._disk, self._changes, self.sent = MemoryDisk(), [], []

    def disk(self, slot):
        return self._disk

    def put(self, slot, key, value):
        self._changes.append((key, value))

    def send_to_aggregator(self, definition_id, record):
        self.sent.append(record)

    async def make_room(self):
        pass

    async def flush(self):
        self._disk.apply(self._changes)
        self._changes = []


def backfilling_view(pipeline, batches, partitions, share_read, drop_last_report=False):
    """`share_read(definition)` is how much of a partition it has read, in two checkpoints."""
    stores = {}
    for definition in pipeline.definitions:
        journal, batch = _Journal(), batches[definition.stream.name]
        for partition in range(partitions):
            dealt = batch.take(np.arange(partition, len(batch), partitions))
            rows = Batch(dealt.columns, dealt.times, np.arange(len(dealt)))
            source = Source(partition, partitions, end_offset=len(rows))
            task = restore_task(definition, source, journal, 0, bytes(8))
            read = int(len(rows) * share_read(definition))
            for end in (read // 2, read):
                task.receive(Arrival(rows.take(np.arange(end)), end), NOW)
                asyncio.run(checkpoint([task], journal, NOW))
        if drop_last_report:
            assert isinstance(MERGE_FORMAT.decode(journal.sent.pop()), Progress)
        aggregator = restore_aggregate(definition, journal, 0, bytes(8))
        for offset, record in enumerate(journal.sent):
            aggregator.receive(offset, record)
        asyncio.run(checkpoint([aggregator], journal, NOW))
        stores[definition.id] = aggregator.store
    return GlobalView(stores, NOW)
