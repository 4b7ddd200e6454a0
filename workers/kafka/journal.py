"""The engine's writes, on Kafka."""

from collections import defaultdict
from collections.abc import Iterable

from confluent_kafka import Message

from sketchwood.workers.kafka.connection import Connection
from sketchwood.workers.kafka.faust.table import SlotStore
from sketchwood.workers.kafka.layout import merge_partition
from sketchwood.workers.kafka.sender import Sender
from sketchwood.workers.state.disk import Change, Disk
from sketchwood.workers.state.journal import BYTES_A_RECORD, UNFLUSHED_LIMIT, Output


class KafkaJournal:
    """Writes the changelog itself: Faust's writes are slow, and reach the disk before Kafka has them."""

    def __init__(self, connection: Connection, store: SlotStore, changelog: str, merge_topic: str) -> None:
        self._sender = Sender(connection, self._advance)
        self._store = store
        self._changelog = changelog
        self._merge_topic = merge_topic
        self._unflushed: defaultdict[int, list[Change]] = defaultdict(list)
        self._positions: dict[int, int] = {}
        self._unflushed_bytes = self.bytes_written = 0

    def disk(self, slot: int) -> Disk:
        return self._store.disk(slot)

    def put(self, slot: int, key: bytes, value: bytes | None) -> None:
        if slot not in self._positions:
            self._positions[slot] = self._store.position(slot)
        self._unflushed[slot].append((key, value))
        size = len(key) + len(value or b"")
        self.bytes_written += size
        self._unflushed_bytes += size + BYTES_A_RECORD
        self._sender.send(self._changelog, key, value, partition=slot)

    def send_to_aggregator(self, definition_id: bytes, record: bytes) -> None:
        self.bytes_written += len(record)
        self._sender.send(self._merge_topic, definition_id, record, partition=merge_partition(definition_id))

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
        for slot, changes in self._unflushed.items():
            self._store.apply(slot, changes, self._positions.pop(slot))
        self._unflushed.clear()
        self._unflushed_bytes = 0

    def _advance(self, stored: Message) -> None:
        """Only to the very next record: past one that another writer put between, the disk would miss it."""
        slot = stored.partition() or 0
        if stored.topic() == self._changelog and stored.offset() == self._positions[slot]:
            self._positions[slot] += 1
