"""A whole pipeline in memory, on a clock that the test moves, with a count of the bytes that it writes."""

import asyncio
import os
from collections import Counter, defaultdict

import pyarrow as pa

from sketchwood.schemas.duration import SECOND
from sketchwood.schemas.pipeline import parse_pipeline
from sketchwood.workers.agents.aggregate.restore import restore_aggregate
from sketchwood.workers.agents.global_view import GlobalView
from sketchwood.workers.agents.ingest import Arrival, Source, restore_task
from sketchwood.workers.agents.model_report import describe_model
from sketchwood.workers.kafka.layout import merge_partition
from sketchwood.workers.state.checkpoint import checkpoint
from tests.support.calm import Notebook

INTERVAL_S = 2
_BATCH_HEADER, _RECORD_HEADER = 61, bytes(8)  # about what Kafka's format adds
_ZSTD = pa.Codec("zstd", 1)


class MeteredJournal(Notebook):
    """Counts by topic. `appended` takes each flush of a partition as one compressed batch."""

    def __init__(self, changelog, appended, uncompressed):
        super().__init__()
        self.published = defaultdict(list)
        self._changelog, self._appended, self._uncompressed = changelog, appended, uncompressed
        self._unflushed = defaultdict(list)

    def put(self, slot, key, value):
        super().put(slot, key, value)
        self._count(self._changelog, slot, key, value)

    def send_to_aggregator(self, definition_id, shard, record):
        self.sent[definition_id, shard].append(record)
        self._count("merge", merge_partition(definition_id, shard), definition_id, record)

    def publish(self, topic, outputs):
        for output in outputs:
            self.published[topic].append(output.value)
            self._count(topic.rpartition(".")[2], 0, output.key, output.value)

    async def flush(self):
        for (topic, _), records in self._unflushed.items():
            self._appended[topic] += _BATCH_HEADER + len(_ZSTD.compress(_RECORD_HEADER.join(records)))
        self._unflushed.clear()

    async def make_room(self):
        pass

    def _count(self, topic, partition, key, value):
        self._unflushed[topic, partition].append(record := (key or b"") + (value or b""))
        self._uncompressed[topic] += len(record)


class MeteredRun:
    """Of a pipeline with one stream."""

    def __init__(self, text, partitions=1, now=1_800_000_000 * SECOND):
        self.pipeline, self.now = parse_pipeline(text), now
        self.appended, self.uncompressed = Counter(), Counter()
        self.ingest = MeteredJournal("ingest-changelog", self.appended, self.uncompressed)
        self.aggregate = MeteredJournal("aggregate-changelog", self.appended, self.uncompressed)
        self.sources = [Source(partition, partitions) for partition in range(partitions)]
        self.restart_ingest()
        self.aggregators = {
            (d.id, n): restore_aggregate(d, n, self.aggregate, merge_partition(d.id, n), os.urandom(8))
            for d in self.pipeline.definitions
            for n in range(d.shards)
        }

    def restart_ingest(self):
        writer, definitions = os.urandom(8), self.pipeline.definitions
        self.tasks = [
            [restore_task(d, source, self.ingest, source.partition, writer) for d in definitions]
            for source in self.sources
        ]

    def step(self, *batches, final=False, is_lost=False):
        """One interval: a batch for each partition, or none, and a checkpoint of each role."""
        self.now += INTERVAL_S * SECOND
        for tasks, batch in zip(self.tasks, batches, strict=False):
            for task in tasks:
                task.receive(Arrival(batch, int(batch.offsets[-1]) + 1), self.now)
        everyone = [task for tasks in self.tasks for task in tasks]
        asyncio.run(checkpoint(everyone, self.ingest, self.now, final=final))
        if is_lost:
            self.ingest.sent.clear()
        self.deliver()

    def deliver(self):
        for shard, aggregator in self.aggregators.items():
            for record in self.ingest.sent.pop(shard, ()):
                aggregator.receive(aggregator.offset, record)
        asyncio.run(checkpoint(list(self.aggregators.values()), self.aggregate, self.now))

    @property
    def view(self):
        stores = defaultdict(list)
        for (definition_id, _), aggregator in self.aggregators.items():
            stores[definition_id].append(aggregator.store)
        return GlobalView(stores, self.now)

    def describe(self, model):
        return describe_model(self.view, self.pipeline.model(model))
