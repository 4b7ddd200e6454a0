"""Sends the aggregator every cell in the ingest changelog again. It writes nothing but the merge topic."""

import asyncio
import os
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

from sketchwood.schemas.definitions import Definition, ModelDefinition
from sketchwood.schemas.duration import SECOND
from sketchwood.schemas.errors import LostDataError, SketchwoodError
from sketchwood.schemas.pipeline import Pipeline
from sketchwood.schemas.snapshots import Snapshot, encode_snapshots
from sketchwood.workers.agents.ingest.task import STATE_FORMAT, Source
from sketchwood.workers.kafka.admin.watermarks import watermarks
from sketchwood.workers.kafka.changelog import changes_in, read_changelog
from sketchwood.workers.kafka.connection import Connection
from sketchwood.workers.kafka.layout import Layout, merge_partition
from sketchwood.workers.kafka.reader import OutOfRangeError, Place, Reader
from sketchwood.workers.kafka.recovery import recount_input
from sketchwood.workers.kafka.sender import Sender
from sketchwood.workers.kafka.topics import Topic, Topics
from sketchwood.workers.models import kind_of
from sketchwood.workers.state import keys
from sketchwood.workers.state.disk import RocksDisk, open_database
from sketchwood.workers.state.store import StateStore

# A running worker's progress record makes the aggregator drop the chunks of lower offsets that still wait
# for their fellows. Ours are older and may be interleaved with it, so they claim the highest.
_CHUNK_OFFSET = keys.LATEST
_PASSES = 3  # compaction may remove a version before we reach it, and then its successor is further on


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
        self.cells: Counter[str] = Counter()  # sent so far, by rollup or model

    def run(self) -> Iterator[int]:
        """Yields each slot when it is done. What is whole is sent even if something else is not."""
        broken = []
        with closing(Reader(self._connection, self._layout.offsets_group("ingest"))) as reader:
            for slot in range(self.changelog.partitions):
                with (
                    TemporaryDirectory(prefix="sketchwood-") as folder,
                    closing(RocksDisk(open_database(Path(folder), has_changelog=True))) as disk,
                ):
                    copy = _SlotCopy(self._pipeline, Place(self.changelog.name, slot), disk)
                    broken += self._resend(copy, reader)
                yield slot
        if broken:
            raise LostDataError(
                f'{"; ".join(broken)}: stored cells are missing from topic "{self.changelog.name}". '
                + recount_input(self._pipeline, self._topics, is_deleted=False)
            )

    def _resend(self, copy: "_SlotCopy", reader: Reader) -> list[str]:
        """Returns the names of the stores that do not match their manifests."""
        merge_before = watermarks(self._topics, self._merge)
        for _ in range(_PASSES):
            copy.catch_up(reader)
            stores = {(d, p): StateStore(copy.disk, keys.store_key(d.id, p)) for d, p in copy.marked_at}
            if not (broken := [owner for owner, store in stores.items() if not store.is_whole()]):
                break
        reports = [
            (owner[0], self._send_cells(*owner, store, copy.marked_at[owner]))
            for owner, store in stores.items()
            if store.manifest and owner not in broken
        ]
        asyncio.run(self._sender.flush())
        # What workers have sent since we looked is not in our copy, so the topic must still have it.
        merge_now = watermarks(self._topics, self._merge)
        if any(first > end for (_, end), (first, _) in zip(merge_before, merge_now, strict=True)):
            raise LostDataError(f'topic "{self._merge.name}" is still dropping new records. Try again.')
        for definition, progress in reports:
            self._send(definition, progress)
        asyncio.run(self._sender.flush())
        return [f"{definition}, partition {partition}" for definition, partition in broken]

    def _send_cells(self, definition: Definition, partition: int, store: StateStore, marked_at: int) -> bytes:
        """Returns the report that may follow once Kafka has them."""
        assert store.manifest is not None
        state = STATE_FORMAT.decode(store.manifest.state)
        for record in encode_snapshots(
            self._snapshots(definition, store),
            partition=partition,
            topic_id=state.topic_id,
            offset=store.manifest.offset,
            chunk_offset=_CHUNK_OFFSET,
            writer=os.urandom(8),
            opening=True,
        ):
            self._send(definition, record)
        return state.progress(
            Source(partition, partitions=partition + 1),  # at least: the aggregator keeps the highest
            since=0,
            offset=store.manifest.offset,
            horizon=None if isinstance(definition, ModelDefinition) else store.manifest.horizon,
            sent_at=marked_at,  # not now: answers are as old as the checkpoint
        )

    def _snapshots(self, definition: Definition, store: StateStore) -> Iterator[Snapshot]:
        space = keys.MODEL if isinstance(definition, ModelDefinition) else keys.CELLS
        for cell, version in store.live_between(space):
            data = store.data(cell, version)
            if isinstance(definition, ModelDefinition):
                data = kind_of(definition).restore(data).snapshot()
            self.cells[str(definition)] += 1
            yield Snapshot(cell, version.rows, data)

    def _send(self, definition: Definition, record: bytes) -> None:
        self._sender.send(self._merge.name, definition.id, record, partition=merge_partition(definition.id))
        self._sender.poll()

    def _needed(self, name: str, remedy: Callable[[], str]) -> Topic:
        if topic := self._topics.find(name):
            return topic
        raise SketchwoodError(f'there is no topic "{name}" at {self._connection.broker}. {remedy()}')


class _SlotCopy:
    """One partition of the ingest changelog, on a disk of our own."""

    def __init__(self, pipeline: Pipeline, place: Place, disk: RocksDisk) -> None:
        self.disk = disk
        self.marked_at: dict[tuple[Definition, int], int] = {}  # by definition and input partition
        self._definitions = {definition.id: definition for definition in pipeline.definitions}
        self._place = place
        self._offset = 0

    def catch_up(self, reader: Reader) -> None:
        first, end = reader.bounds(self._place)
        try:
            for fetched in read_changelog(reader, self._place, max(self._offset, first), end):
                self.disk.apply(changes_in(fetched))
                for record in fetched.records:
                    self._note_manifest(record.key() or b"", record.value(), record.timestamp()[1])
                self._offset = fetched.end
        except OutOfRangeError:
            raise LostDataError(
                f'topic "{self._place.topic}" changed while it was read. Try again.'
            ) from None
        reader.assign({})

    def _note_manifest(self, key: bytes, value: bytes | None, timestamp_ms: int) -> None:
        owner, partition = keys.owner_of(key)
        if value and keys.cell_of(key) == keys.MANIFEST_CELL and (known := self._definitions.get(owner)):
            self.marked_at[known, partition] = timestamp_ms * SECOND // 1000
