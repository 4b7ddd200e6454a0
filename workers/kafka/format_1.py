"""Carries over the changelogs of format 1, a store at a time, before the store's task is restored.

1. The ledger becomes the first checkpoint of the store. Until its manifest has won, nothing has changed.
2. A fence goes into the ledger, which stops any worker of the first release that restores it.
3. The ledger's other keys are deleted. Whoever finds some left takes the last two steps again.
"""

import asyncio
import logging
import os
from collections.abc import Iterable, Iterator
from contextlib import closing

from sketchwood.schemas.batch import Record
from sketchwood.schemas.definitions import StreamUser
from sketchwood.schemas.errors import LostDataError
from sketchwood.schemas.pipeline import Pipeline
from sketchwood.workers.agents.aggregate.restore import restore_aggregate
from sketchwood.workers.agents.clock import wall_clock
from sketchwood.workers.agents.format_1.aggregate import carry_over_reports
from sketchwood.workers.agents.format_1.ingest import IngestUpgrade
from sketchwood.workers.agents.format_1.ledger import FENCE, FORMAT, GLOBAL, Ledger
from sketchwood.workers.agents.ingest import Source
from sketchwood.workers.kafka.changelog import read_changelog
from sketchwood.workers.kafka.connection import Connection
from sketchwood.workers.kafka.layout import Layout, merge_partition
from sketchwood.workers.kafka.reader import Fetched, PartitionReader, TopicPartition
from sketchwood.workers.kafka.topics import BrokerError, Topic, Topics
from sketchwood.workers.state import keys
from sketchwood.workers.state.checkpoint import Task, checkpoint
from sketchwood.workers.state.disk import Disk
from sketchwood.workers.state.journal import Journal
from sketchwood.workers.state.store import MISSING, BrokenCheckpointError
from sketchwood.workers.state.writer import StoreWriter

log = logging.getLogger(__name__)

_BARE_MANIFEST = b"\x93\xaacheckpoint"  # msgpack: [kind, ...]


def upgrade_partition(users: Iterable[StreamUser], source: Source, journal: Journal, slot: int) -> None:
    """Blocks."""
    for user in users:
        owner, key = f"{user}, partition {source.partition}", keys.partition_store(user.id, source.partition)
        _refuse_old_disk(journal.disk(slot), key, owner)
        ledger = Ledger(journal.disk(slot), user.id, source.partition)
        if ledger.is_fenced or any(ledger.stored_keys()):
            store = StoreWriter(journal, slot, key, os.urandom(8), owner)
            upgrade = None
            if _is_due(ledger, store, owner):
                ledger.check(owner)
                upgrade = IngestUpgrade(user, ledger, store, with_cells=True)
            asyncio.run(_replace(ledger, store, upgrade, owner))


class AggregatorUpgrade:
    def __init__(self, pipeline: Pipeline, merge: Topic) -> None:
        self._pipeline, self._merge = pipeline, merge
        self._ends: dict[int, int] = {}  # by slot, until an old worker is seen to write past it

    def take_up(self, bounds: tuple[int, int], journal: Journal, slot: int) -> None:
        """Blocks. A ledger is in the slot of its first shard."""
        self._ends[slot], disk = bounds[1], journal.disk(slot)
        for definition in self._pipeline.definitions:
            owner = f"{definition}, at the aggregator"
            for shard in range(definition.shards):
                _refuse_old_disk(disk, keys.shard_store(definition.id, shard), owner)
            ledger = Ledger(disk, definition.id, GLOBAL)
            if merge_partition(definition.id, 0) == slot and (ledger.is_fenced or any(ledger.stored_keys())):
                task = restore_aggregate(definition, 0, journal, slot, os.urandom(8))
                if is_due := _is_due(ledger, task.store, owner):
                    task.offset, task.state.merge_topic_id = bounds[0], self._merge.id
                    carry_over_reports(task, ledger)
                asyncio.run(_replace(ledger, task.store, task if is_due else None, owner))

    def new_records(self, fetched: Fetched) -> Iterator[Record]:
        """What the old ones held is in the ingest changelog, or is read from the input again."""
        slot = fetched.tp.partition
        for record in fetched.records:
            if not is_old_merge_record(record.value() or b""):
                yield record
            elif record.offset() >= self._ends.get(slot, fetched.end):
                del self._ends[slot]
                log.error(
                    'A worker of an earlier release is still writing to topic "%s". Stop it: its partitions '
                    "are not counted until a worker of this release has them. Nothing is lost.",
                    self._merge.name,
                )


def is_old_merge_record(data: bytes) -> bool:
    return data.startswith(b"\x93\xacmerge record\x01")


def refuse_until_upgraded(pipeline: Pipeline, connection: Connection, role: str) -> None:
    """Raises if only workers of the first release have written to this role's changelog."""
    layout = Layout(pipeline.name)
    topic, formats = Topics(connection).find(layout.changelog(role)), set()
    with closing(PartitionReader(connection, layout.offsets_group(role), "pages")) as reader:
        for tp in (TopicPartition(topic.name, slot) for slot in range(topic.partitions)) if topic else ():
            for fetched in read_changelog(reader, tp, reader.bounds(tp)[1] - 1):
                formats |= {(record.key() or b"")[:1] for record in fetched.records}
    if formats == {FORMAT}:
        raise LostDataError(
            f'the state of pipeline "{pipeline.name}" is in the format of an earlier release. Stop that '
            "release's workers and start this one's, which carry it over whole, with no `resend`."
        )


def _refuse_old_disk(disk: Disk, store: bytes, owner: str) -> None:
    """A standby of the first release copies manifests to its disk without their positions."""
    start = store + keys.MANIFEST
    if any(disk.get(key).startswith(_BARE_MANIFEST) for key in disk.keys(start, start + keys.PAST_THE_END)):
        raise BrokenCheckpointError(f"{owner}: a worker of an earlier release has written to this disk")


def _is_due(ledger: Ledger, store: StoreWriter, owner: str) -> bool:
    if ledger.is_fenced and not store.manifest:
        raise BrokenCheckpointError(f"{owner}: {MISSING}")
    return ledger.marker is not None and not store.manifest


async def _replace(ledger: Ledger, store: StoreWriter, upgrade: Task | None, owner: str) -> None:
    journal, slot = store.journal, store.slot
    if upgrade:
        log.info("%s: carrying over its state from an earlier release.", owner)
        await checkpoint([upgrade], journal, wall_clock(), final=True)
        _go_on_if_alone(store)
    if not store.manifest or not any(ledger.stored_keys()):
        return
    journal.put(slot, ledger.fence_key, FENCE)
    await journal.flush()
    _go_on_if_alone(store)
    for key in ledger.stored_keys():
        journal.put(slot, key, None)
        await journal.make_room()
    await journal.flush()


def _go_on_if_alone(store: StoreWriter) -> None:
    if not store.journal.is_sole_writer(store.slot):
        raise BrokerError(
            f"another worker has written to slot {store.slot} while it was being upgraded. If that one is of "
            "an earlier release, stop it"
        )
