"""One rollup's ingest and aggregator with no faults, on a clock that the test sets."""

import asyncio
import os
from collections import defaultdict

import numpy as np
import pyarrow as pa

from sketchwood.schemas.batch import Batch
from sketchwood.schemas.pipeline import parse_pipeline
from sketchwood.workers.agents.aggregate.restore import restore_aggregate
from sketchwood.workers.agents.global_view import GlobalView
from sketchwood.workers.agents.ingest import Arrival, Source, restore_task
from sketchwood.workers.state.checkpoint import checkpoint
from sketchwood.workers.state.manifest import change_of
from tests.support.memory_disk import MemoryDisk

STREAM = """
name = "shop"
[streams.visits]
fields = { user = "integer", site = "integer" }
[[streams.visits.rollups]]
distinct = ["user"]
"""


class Notebook:
    """A journal that loses nothing."""

    def __init__(self):
        self.memory, self.sent, self.bytes_written, self._records = MemoryDisk(), defaultdict(list), 0, 0

    def disk(self, slot):
        return self.memory

    def position(self, slot):
        return self._records

    def is_sole_writer(self, slot):
        return True

    def put(self, slot, key, value):
        self.memory.apply([change_of(key, value, self._records)])
        self._records += 1
        self.bytes_written += len(key) + len(value or b"")

    def send_to_aggregator(self, definition_id, shard, record):
        self.sent[shard].append(record)

    async def flush(self):
        pass

    make_room = flush

    def deliver(self, aggregators):
        for shard, aggregator in enumerate(aggregators):
            for offset in range(aggregator.offset, len(self.sent[shard])):
                aggregator.receive(offset, self.sent[shard][offset])


class CalmRun:
    """`settings` are more lines of the rollup. Every row is of a new user, and of one of `sites` in turn."""

    def __init__(self, settings, now, partitions=1, sites=1):
        self.now, self.partitions, self.sites, self.rows = now, partitions, sites, 0
        self.ingest, self.merge = Notebook(), Notebook()
        self.restart(settings)

    def restart(self, settings):
        (self.definition,) = parse_pipeline(STREAM + settings).definitions
        writer = os.urandom(8)
        sources = (Source(partition, self.partitions) for partition in range(self.partitions))
        self.tasks = [restore_task(self.definition, source, self.ingest, 0, writer) for source in sources]
        shards = range(self.definition.shards)
        self.aggregators = [restore_aggregate(self.definition, n, self.merge, 0, writer) for n in shards]

    def send(self, *times_by_partition):
        """One checkpoint of each role."""
        self.count(*times_by_partition)
        asyncio.run(checkpoint(self.aggregators, self.merge, self.now))

    def count(self, *times_by_partition):
        """One checkpoint of ingest, which the aggregator reads."""
        for task, times in zip(self.tasks, times_by_partition, strict=False):
            numbers = np.arange(len(times))
            users = pa.record_batch({"user": self.rows + numbers, "site": (self.rows + numbers) % self.sites})
            batch = Batch(users, np.array(times, np.int64), task.offset + numbers)
            task.receive(Arrival(batch, task.offset + len(times)), self.now)
            self.rows += len(times)
        asyncio.run(checkpoint(self.tasks, self.ingest, self.now))
        self.ingest.deliver(self.aggregators)

    @property
    def view(self):
        return GlobalView({self.definition.id: [shard.store for shard in self.aggregators]}, self.now)

    @property
    def coverage(self):
        return self.view.coverage(self.definition)

    def cell_sizes(self):
        """The rows in each cell that a query of all time reads."""
        return [
            rows for page in self.view.pages(self.definition, positions=()) for rows in page.rows.tolist()
        ]
