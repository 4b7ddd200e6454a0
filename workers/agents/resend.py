"""The merge records that give the aggregator an ingest store's whole state again.

A resend sends every definition's "begin", and once Kafka has those reads the changelog to its end. So each
delta is either in the stores that it reads, or behind the "begin" in the merge topic.
"""

from collections.abc import Iterator
from typing import Literal

from sketchwood.schemas.definitions import Definition, ModelDefinition, RollupDefinition
from sketchwood.schemas.snapshots import MERGE_FORMAT, Progress, Rebuild, Snapshot, encode_parcel
from sketchwood.workers.agents.ingest.model import LEARNER
from sketchwood.workers.agents.ingest.repeats import SEEN_IDS
from sketchwood.workers.agents.ingest.rollup import shares_of
from sketchwood.workers.agents.ingest.task import STATE_FORMAT, Source
from sketchwood.workers.models import kind_of
from sketchwood.workers.rollups.folding import DELTAS, label_of
from sketchwood.workers.rollups.page import PageType
from sketchwood.workers.state.store import StateStore

ShardRecords = Iterator[tuple[int, bytes]]


def announce(definition: Definition, attempt: bytes, step: Literal["begin", "end"]) -> ShardRecords:
    if isinstance(definition, RollupDefinition):
        yield from (
            (shard, MERGE_FORMAT.encode(Rebuild(attempt, step))) for shard in range(definition.shards)
        )


def whole_state(
    definition: Definition, partition: int, store: StateStore, attempt: bytes, stored_at: int
) -> ShardRecords:
    assert store.manifest is not None
    source = Source(partition, partitions=partition + 1)  # at least: the aggregator keeps the highest
    # Not sent now: answers are as old as the checkpoint.
    report = STATE_FORMAT.decode(store.manifest.state).progress(source, store.manifest.offset, stored_at)
    if isinstance(definition, ModelDefinition):
        return _learner(definition, store, report)
    return _pages(definition, store, attempt, report)


def _learner(definition: ModelDefinition, store: StateStore, report: Progress) -> ShardRecords:
    for page in store.labelled(LEARNER):
        report.number, snapshot = page.label[1], kind_of(definition).restore(store.read(page)).snapshot()
        record = Snapshot(report.partition, report.topic_id, report.number, snapshot)
        yield from ((0, data) for data in encode_parcel(record))
    yield 0, MERGE_FORMAT.encode(report)


def _pages(definition: RollupDefinition, store: StateStore, attempt: bytes, report: Progress) -> ShardRecords:
    page_type = PageType(definition)
    for page in sorted({*store.pages.values()}.difference(store.labelled(SEEN_IDS))):
        data, level = store.read(page), label_of(page).level
        if level == DELTAS:
            shares = enumerate(shares_of(page_type.from_bytes(data), definition.shards))
            by_shard = {shard: page_type.encode(share) for shard, share in shares if len(share)}
        else:
            by_shard = {level: data}
        for shard, data in by_shard.items():
            yield from ((shard, record) for record in encode_parcel(Rebuild(attempt, "page", data)))
    for shard in range(definition.shards):
        yield shard, MERGE_FORMAT.encode(Rebuild(attempt, "report", report=report))
