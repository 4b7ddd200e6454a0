"""The real engine's state with rows in every layer: deltas, folded pages and coarse levels."""

import asyncio
from unittest import mock

import numpy as np

from sketchwood.schemas.batch import Batch
from sketchwood.schemas.duration import SECOND
from sketchwood.workers.agents.aggregate.restore import restore_aggregate
from sketchwood.workers.agents.global_view import GlobalView
from sketchwood.workers.agents.ingest import Arrival, Source, restore_task
from sketchwood.workers.rollups import levels
from sketchwood.workers.rollups.folding import DELTAS, label_of
from sketchwood.workers.state.checkpoint import checkpoint
from tests.support.backfill import NOW
from tests.support.calm import Notebook

PAUSES = (0, *[70 * SECOND] * 5, 0, 0)  # before each checkpoint. The last deltas are too young to fold


@mock.patch.multiple(levels, _WORTH_COPYING=0, _SMALL_ENOUGH=2)
def layered_view(pipeline, batches, partitions):
    """Every span that has closed is copied, however few rows it has. Several shards have every layer."""
    stores = {}
    for definition in pipeline.definitions:
        journal, batch, now = Notebook(), batches[definition.stream.name], NOW
        tasks = [
            restore_task(definition, Source(partition, partitions), journal, 0, bytes(8))
            for partition in range(partitions)
        ]
        shards = [restore_aggregate(definition, n, journal, 0, bytes(8)) for n in range(definition.shards)]
        for pause, rows in zip(PAUSES, np.array_split(np.arange(len(batch)), len(PAUSES)), strict=True):
            now += pause
            for partition, task in enumerate(tasks):
                dealt = batch.take(rows[partition::partitions])
                offsets = task.offset + np.arange(len(dealt))
                task.receive(Arrival(Batch(dealt.columns, dealt.times, offsets), int(offsets[-1]) + 1), now)
            asyncio.run(checkpoint(tasks, journal, now))
            journal.deliver(shards)
            asyncio.run(checkpoint(shards, journal, now))
        stores[definition.id] = [shard.store for shard in shards]
        depths = [{label_of(page).level for page in store.pages.values()} for store in stores[definition.id]]
        assert sum(each >= {DELTAS, 0, 1, 2} for each in depths) > 1, depths
    return GlobalView(stores, now)
