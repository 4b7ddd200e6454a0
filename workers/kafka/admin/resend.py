"""Sends the aggregator all the state in the ingest changelog again. It writes nothing but the merge topic."""

import asyncio
import os
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from sketchwood.schemas.definitions import Definition, ModelDefinition
from sketchwood.schemas.duration import SECOND
from sketchwood.schemas.errors import LostDataError, SketchwoodError
from sketchwood.schemas.pipeline import Pipeline
from sketchwood.workers.agents.ingest.model import LEARNER
from sketchwood.workers.agents.resend import ShardRecords, announce, whole_state
from sketchwood.workers.kafka.admin.watermarks import watermarks
from sketchwood.workers.kafka.changelog import changes_in, read_changelog
from sketchwood.workers.kafka.connection import Connection
from sketchwood.workers.kafka.format_1 import refuse_until_upgraded
from sketchwood.workers.kafka.layout import Layout, merge_partition
from sketchwood.workers.kafka.reader import OutOfRangeError, PartitionReader, TopicPartition
from sketchwood.workers.kafka.recovery import recount_input
from sketchwood.workers.kafka.sender import Sender
from sketchwood.workers.kafka.topics import Topic, Topics
from sketchwood.workers.state import keys
from sketchwood.workers.state.disk import RocksDisk, open_database
from sketchwood.workers.state.store import BrokenCheckpointError, StateStore

_Owner = tuple[Definition, int]  # with the input partition


class Resend:
    def __init__(self, pipeline: Pipeline, connection: Connection) -> None:
        self._pipeline = pipeline
        self._connection = connection
        self._layout = Layout(pipeline.name)
        self._topics = Topics(connection)
        changelog, merge = self._layout.changelog("ingest"), self._layout.merge
        self.changelog = self._needed(
            changelog, lambda: recount_input(pipeline, self._topics, is_deleted=True)
        )
        self._merge = self._needed(merge, lambda: "Start the workers, which create it, and run this again.")
        self._sender = Sender(connection)
        self._attempt = os.urandom(8)
        self.sent: Counter[str] = Counter()  # pages or learners so far, by rollup or model

    def run(self) -> Iterator[int]:
        """Yields each slot when it is done. What is whole is sent even if something else is not."""
        refuse_until_upgraded(self._pipeline, self._connection, "ingest")
        merge_before = watermarks(self._topics, self._merge)
        for definition in self._pipeline.definitions:
            self._send(definition, announce(definition, self._attempt, "begin"))
        asyncio.run(self._sender.flush())
        broken: list[_Owner] = []
        group = self._layout.offsets_group("ingest")
        with closing(PartitionReader(self._connection, group, "pages")) as reader:
            for slot in range(self.changelog.partitions):
                broken += self._resend(slot, reader)
                yield slot
        # What workers have sent since the "begin" is not in our copy, so the topic must still have it.
        merge_now = watermarks(self._topics, self._merge)
        if any(first > end for (_, end), (first, _) in zip(merge_before, merge_now, strict=True)):
            raise LostDataError(f'topic "{self._merge.name}" is still dropping new records. Try again.')
        for definition in self._pipeline.definitions:
            if all(damaged != definition for damaged, _ in broken):
                self._send(definition, announce(definition, self._attempt, "end"))
        asyncio.run(self._sender.flush())
        if names := "; ".join(f"{definition}, partition {partition}" for definition, partition in broken):
            raise LostDataError(
                f'{names}: stored pages are missing from topic "{self.changelog.name}". '
                + recount_input(self._pipeline, self._topics, is_deleted=False)
            )

    def _resend(self, slot: int, reader: PartitionReader) -> list[_Owner]:
        """Returns those whose stores do not match their manifests."""
        with (
            TemporaryDirectory(prefix="sketchwood-") as folder,
            closing(RocksDisk(open_database(Path(folder), has_changelog=True))) as disk,
        ):
            copy = _SlotCopy(self._pipeline, TopicPartition(self.changelog.name, slot), disk)
            copy.read(reader)
            stores = dict(copy.whole_stores())
            for (definition, partition), store in stores.items():
                stored_at = copy.stored_at[definition, partition]
                records = whole_state(definition, partition, store, self._attempt, stored_at)
                self._send(definition, records)
                is_model = isinstance(definition, ModelDefinition)
                self.sent[str(definition)] += len(store.labelled(LEARNER) if is_model else store.pages)
        asyncio.run(self._sender.flush())
        return [owner for owner in copy.stored_at if owner not in stores]

    def _send(self, definition: Definition, records: ShardRecords) -> None:
        for shard, record in records:
            partition = merge_partition(definition.id, shard)
            self._sender.send(self._merge.name, definition.id, record, partition=partition)
            self._sender.poll()

    def _needed(self, name: str, remedy: Callable[[], str]) -> Topic:
        if topic := self._topics.find(name):
            return topic
        raise SketchwoodError(f'there is no topic "{name}" at {self._connection.broker}. {remedy()}')


class _SlotCopy:
    """One partition of the ingest changelog, on a disk of our own."""

    def __init__(self, pipeline: Pipeline, tp: TopicPartition, disk: RocksDisk) -> None:
        self.stored_at: dict[_Owner, int] = {}  # the time of each one's last manifest
        self._disk = disk
        self._definitions = {definition.id: definition for definition in pipeline.definitions}
        self._tp = tp

    def whole_stores(self) -> Iterator[tuple[_Owner, StateStore]]:
        for definition, partition in self.stored_at:
            with suppress(BrokenCheckpointError):
                store = StateStore(self._disk, keys.partition_store(definition.id, partition))
                store.check_pages(None)
                if store.manifest:
                    yield (definition, partition), store

    def read(self, reader: PartitionReader) -> None:
        try:
            for fetched in read_changelog(reader, self._tp, 0):
                self._disk.apply(changes_in(fetched))
                for record in fetched.records:
                    self._note_manifest(record.key() or b"", record.value(), record.timestamp()[1])
        except OutOfRangeError as error:
            raise LostDataError(f"{error}. Try again.") from None
        reader.assign({})

    def _note_manifest(self, key: bytes, value: bytes | None, timestamp_ms: int) -> None:
        owner, partition = keys.owner_of(key)
        if value and keys.is_manifest(key) and (known := self._definitions.get(owner)):
            self.stored_at[known, partition] = timestamp_ms * SECOND // 1000
