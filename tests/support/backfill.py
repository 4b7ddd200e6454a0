"""The real engine's state while each rollup is somewhere in the middle of its topic."""

import asyncio

import numpy as np

from sketchwood.schemas.batch import Batch
from sketchwood.schemas.snapshots import MERGE_FORMAT, Progress
from sketchwood.workers.agents.aggregate.restore import restore_aggregate
from sketchwood.workers.agents.global_view import GlobalView
from sketchwood.workers.agents.ingest import Arrival, Source, restore_task
from sketchwood.workers.state.checkpoint import checkpoint
from tests.support.calm import Notebook

NOW = 1_800_000_000 * 10**6


def backfilling_view(pipeline, batches, partitions, share_read, drop_last_report=False):
    """`share_read(definition)` is how much of a partition it has read, in two checkpoints."""
    stores = {}
    for definition in pipeline.definitions:
        journal, batch = Notebook(), batches[definition.stream.name]
        for partition in range(partitions):
            dealt = batch.take(np.arange(partition, len(batch), partitions))
            rows = Batch(dealt.columns, dealt.times, np.arange(len(dealt)))
            source = Source(partition, partitions, end_offset=len(rows))
            task = restore_task(definition, source, journal, 0, bytes(8))
            read = int(len(rows) * share_read(definition))
            for end in (read // 2, read):
                task.receive(Arrival(rows.take(np.arange(end)), end), NOW)
                asyncio.run(checkpoint([task], journal, NOW))
        if drop_last_report:  # of one shard alone
            assert isinstance(MERGE_FORMAT.decode(journal.sent[0].pop()), Progress)
        shards = [restore_aggregate(definition, n, journal, 0, bytes(8)) for n in range(definition.shards)]
        journal.deliver(shards)
        asyncio.run(checkpoint(shards, journal, NOW))
        stores[definition.id] = [shard.store for shard in shards]
    return GlobalView(stores, NOW)
