"""The engine's writes, on Kafka."""

from collections import defaultdict
from collections.abc import Iterable, Mapping

from confluent_kafka import Message

from sketchwood.schemas.dead_letters import Outgoing
from sketchwood.workers.kafka.connection import Connection
from sketchwood.workers.kafka.layout import merge_partition
from sketchwood.workers.kafka.ownership import SlotTables
from sketchwood.workers.kafka.pieces import in_pieces
from sketchwood.workers.kafka.sender import Sender
from sketchwood.workers.state import keys
from sketchwood.workers.state.disk import Disk
from sketchwood.workers.state.journal import BYTES_A_RECORD, UNFLUSHED_LIMIT, Output
from sketchwood.workers.state.manifest import change_of

_BATCH_BYTES = 256 * 1024  # a broker sends whole batches, so a reader of one chunk fetches this much


class KafkaJournal:
    """Writes the changelog itself: Faust's writes are slow, and reach the disk before Kafka has them."""

    def __init__(
        self,
        connection: Connection,
        tables: SlotTables,
        changelog: str,
        merge_topic: str,
        largest_records: Mapping[str, int],
    ) -> None:
        """`largest_records` has the topics on which a larger record goes in pieces."""
        self._largest_records = largest_records
        self._sender = Sender(connection, self._note_offset, batch_bytes=_BATCH_BYTES)
        self._connection = connection
        self._join_sender: Sender | None = None
        self._tables = tables
        self._changelog = changelog
        self._merge_topic = merge_topic
        self._unflushed: defaultdict[int, list[tuple[bytes, bytes | None]]] = defaultdict(list)
        self._landed: defaultdict[int, set[int | None]] = defaultdict(set)  # those records' offsets
        # By slot, the offset after the last record read or written, until another writer comes between.
        self._ends: dict[int, int] = {}
        self._unflushed_bytes = self.bytes_written = 0

    def begin(self, slot: int) -> None:
        """The slot is being restored from all that its changelog holds."""
        self._ends[slot] = self._tables.position(slot)

    def disk(self, slot: int) -> Disk:
        return self._tables.disk(slot)

    def position(self, slot: int) -> int:
        end = self._ends[slot] if slot in self._ends else self._tables.position(slot)
        return end + len(self._unflushed.get(slot, ()))

    def is_sole_writer(self, slot: int) -> bool:
        return slot in self._ends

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
        # Every row passes here, and zstd would cost a third as much as learning it.
        self._join_sender = self._join_sender or Sender(self._connection, compression="lz4")
        self._join_sender.send(join_topic, None, record, partition=partition)

    def publish(self, topic: str, outputs: Iterable[Output]) -> None:
        if limit := self._largest_records.get(topic):
            for key, value, headers in outputs:
                for piece in in_pieces(Outgoing(key, value, list(headers)), limit):
                    self._sender.send(topic, piece.key, piece.value, headers=piece.headers)
            return
        for key, value, headers in outputs:
            self._sender.send(topic, key, value, headers=list(headers))

    async def make_room(self) -> None:
        if self._unflushed_bytes >= UNFLUSHED_LIMIT:
            await self.flush()

    async def flush(self) -> None:
        if self._join_sender:
            await self._join_sender.flush()
        await self._sender.flush()
        for slot, records in self._unflushed.items():
            start, landed = self._ends.pop(slot, None), self._landed.pop(slot, None)
            # A partition's records land in order. A retried one may come back with no offset.
            if start is not None and landed == set(offsets := range(start, start + len(records))):
                changes = (
                    change_of(*record, offset) for record, offset in zip(records, offsets, strict=True)
                )
                self._tables.apply(slot, changes, offsets.stop)
                self._ends[slot] = offsets.stop
            else:  # the checkpoint may still read its pages. The next restore reads the rest from Kafka
                pages = [
                    (key, value) for key, value in records if value is not None and not keys.is_manifest(key)
                ]
                self._tables.apply(slot, pages, self._tables.position(slot))
        self._unflushed.clear()
        self._unflushed_bytes = 0

    def close(self) -> None:
        for sender in filter(None, [self._sender, self._join_sender]):
            sender.close()

    def _note_offset(self, stored: Message) -> None:
        if stored.topic() == self._changelog:
            self._landed[stored.partition() or 0].add(stored.offset())
