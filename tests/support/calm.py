"""One rollup's ingest and aggregator with no faults, on a clock that the test sets."""

import asyncio

import numpy as np
import pyarrow as pa

from sketchwood.schemas.batch import Batch
from sketchwood.schemas.pipeline import parse_pipeline
from sketchwood.workers.agents.aggregate.restore import restore_aggregate
from sketchwood.workers.agents.global_view import GlobalView
from sketchwood.workers.agents.ingest import Arrival, Source, restore_task
from sketchwood.workers.rollups import CellType
from sketchwood.workers.state.checkpoint import checkpoint
from tests.support.simulation import MemoryDisk

STREAM = """
name = "shop"
[streams.visits]
fields = { user = "integer" }
[[streams.visits.rollups]]
distinct = ["user"]
"""


class Notebook:
    """A journal that loses nothing."""

    def __init__(self):
        self.memory, self.sent, self.bytes_written = MemoryDisk(), [], 0

    def disk(self, slot):
        return self.memory

    def put(self, slot, key, value):
        self.memory.apply([(key, value)])
        self.bytes_written += len(key) + len(value or b"")

    def send_to_aggregator(self, definition_id, record):
        self.sent.append(record)

    async def flush(self):
        pass

    make_room = flush


class CalmRun:
    """`settings` are more lines of the rollup. Every row is of a new user."""

    def __init__(self, settings, now, partitions=1):
        self.now, self.partitions, self.rows = now, partitions, 0
        self.ingest, self.merge = Notebook(), Notebook()
        self.restart(settings)

    def restart(self, settings):
        (self.definition,) = parse_pipeline(STREAM + settings).definitions
        writer = np.random.default_rng(self.merge.bytes_written).bytes(8)
        sources = (Source(partition, self.partitions) for partition in range(self.partitions))
        self.tasks = [restore_task(self.definition, source, self.ingest, 0, writer) for source in sources]
        self.aggregator = restore_aggregate(self.definition, self.merge, 0, writer)

    def send(self, *times_by_partition):
        """One checkpoint of each role."""
        self.count(*times_by_partition)
        asyncio.run(checkpoint([self.aggregator], self.merge, self.now))

    def count(self, *times_by_partition):
        """One checkpoint of ingest, which the aggregator reads."""
        for task, times in zip(self.tasks, times_by_partition, strict=False):
            numbers = np.arange(len(times))
            users = pa.record_batch({"user": self.rows + numbers})
            batch = Batch(users, np.array(times, np.int64), task.offset + numbers)
            task.receive(Arrival(batch, task.offset + len(times)), self.now)
            self.rows += len(times)
        asyncio.run(checkpoint(self.tasks, self.ingest, self.now))
        for offset in range(self.aggregator.offset, len(self.ingest.sent)):
            self.aggregator.receive(offset, self.ingest.sent[offset])

    @property
    def view(self):
        return GlobalView({self.definition.id: self.aggregator.store}, self.now)

    @property
    def coverage(self):
        return self.view.coverage(self.definition)

    def cell_sizes(self):
        """The rows in each cell that a query of all time reads."""
        return [CellType(self.definition).load(cell.data).rows for cell in self.view.cells(self.definition)]
