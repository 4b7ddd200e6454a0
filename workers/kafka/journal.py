"""The engine's writes, on Kafka."""

from collections import defaultdict
from collections.abc import Iterable

from confluent_kafka import Message

from sketchwood.workers.kafka.connection import Connection
from sketchwood.workers.kafka.faust.table import SlotStore
from sketchwood.workers.kafka.layout import merge_partition
from sketchwood.workers.kafka.sender import Sender
from sketchwood.workers.state.disk import Disk
from sketchwood.workers.state.journal import BYTES_A_RECORD, UNFLUSHED_LIMIT, Output
from sketchwood.workers.state.manifest import change_of


class KafkaJournal:
    """Writes the changelog itself: Faust's writes are slow, and reach the disk before Kafka has them."""

    def __init__(self, connection: Connection, store: SlotStore, changelog: str, merge_topic: str) -> None:
        self._sender = Sender(connection, self._note_offset)
        self._store = store
        self._changelog = changelog
        self._merge_topic = merge_topic
        self._unflushed: defaultdict[int, list[tuple[bytes, bytes | None]]] = defaultdict(list)
        self._landed: defaultdict[int, list[int]] = defaultdict(list)  # those records' offsets
        self._outrun: set[int] = set()  # slots in which another writer's records came before one of ours
        self._unflushed_bytes = self.bytes_written = 0

    def begin(self, slot: int) -> None:
        """The slot is being restored from all that its changelog holds."""
        self._outrun.discard(slot)

    def disk(self, slot: int) -> Disk:
        return self._store.disk(slot)

    def position(self, slot: int) -> int:
        return self._store.position(slot) + len(self._unflushed.get(slot, ()))

    def is_sole_writer(self, slot: int) -> bool:
        return slot not in self._outrun

    def put(self, slot: int, key: bytes, value: bytes | None) -> None:
        self._unflushed[slot].append((key, value))
        size = len(key) + len(value or b"")
        self.bytes_written += size
        self._unflushed_bytes += size + BYTES_A_RECORD
        self._sender.send(self._changelog, key, value, partition=slot)

    def send_to_aggregator(self, definition_id: bytes, shard: int, record: bytes) -> None:
        self.bytes_written += len(record)
        self._unflushed_bytes += len(record)
        self._sender.send(
            self._merge_topic, definition_id, record, partition=merge_partition(definition_id, shard)
        )

    def forward(self, join_topic: str, partition: int, record: bytes) -> None:
        self._sender.send(join_topic, None, record, partition=partition)

    def publish(self, topic: str, outputs: Iterable[Output]) -> None:
        for key, value, headers in outputs:
            self._sender.send(topic, key, value, headers=list(headers))

    async def make_room(self) -> None:
        if self._unflushed_bytes >= UNFLUSHED_LIMIT:
            await self.flush()

    async def flush(self) -> None:
        await self._sender.flush()
        for slot, records in self._unflushed.items():
            start, offsets = self._store.position(slot), self._landed.pop(slot)
            # The disk's position stops before another writer's record, which it would otherwise miss.
            unbroken = sum(offset == expected for expected, offset in enumerate(offsets, start))
            if unbroken < len(offsets):
                self._outrun.add(slot)
            changes = (change_of(*record, offset) for record, offset in zip(records, offsets, strict=True))
            self._store.apply(slot, changes, start + unbroken)
        self._unflushed.clear()
        self._unflushed_bytes = 0

    def _note_offset(self, stored: Message) -> None:
        if stored.topic() == self._changelog:
            self._landed[stored.partition() or 0].append(max(0, stored.offset() or 0))
