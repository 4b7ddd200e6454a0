"""The `Journal` of `sketchwood run`: one RocksDB and direct calls, in the place of Kafka's topics."""

from collections.abc import Callable, Collection, Iterable
from itertools import groupby
from pathlib import Path

from sketchwood.workers.agents.aggregate.task import AggregateTask
from sketchwood.workers.agents.ingest import JoinTask
from sketchwood.workers.state import keys
from sketchwood.workers.state.checkpoint import checkpoint
from sketchwood.workers.state.disk import Change, Disk, RocksDisk
from sketchwood.workers.state.journal import BYTES_A_RECORD, UNFLUSHED_LIMIT, Output
from sketchwood.workers.state.pacer import UNSAVED_LIMIT
from sketchwood.workers.state.store import StateStore

_SAVING_KEY = b"\0saving"  # there while cells have been written and their manifests have not


class LocalJournal:
    """Cells are written as they come. Manifests and deletions wait for `commit`."""

    def __init__(
        self, disk: RocksDisk, folder: Path, unwritten_topics: Collection[str], clock: Callable[[], int]
    ) -> None:
        self.aggregates: dict[bytes, AggregateTask] = {}  # by definition id
        self.joins: dict[str, JoinTask] = {}  # by topic
        self._disk = disk
        self._folder = folder
        self._unwritten_topics = unwritten_topics
        self._clock = clock
        self._cells: list[Change] = []
        self._cell_bytes = 0
        self._uncommitted: list[Change] = []
        self._drop_uncommitted_cells()

    def commit(self, together_with: Iterable[Change]) -> None:
        self._disk.apply([*self._uncommitted, *together_with, (_SAVING_KEY, None)])
        self._uncommitted = []

    def disk(self, slot: int) -> Disk:
        return self._disk

    def put(self, slot: int, key: bytes, value: bytes | None) -> None:
        if value is None or keys.cell_of(key) == keys.MANIFEST_CELL:
            self._uncommitted.append((key, value))
        else:
            self._cells.append((key, value))
            self._cell_bytes += len(value) + BYTES_A_RECORD

    def send_to_aggregator(self, definition_id: bytes, record: bytes) -> None:
        aggregate = self.aggregates[definition_id]
        aggregate.receive(aggregate.offset, record)

    def forward(self, join_topic: str, partition: int, record: bytes) -> None:
        join = self.joins[join_topic]
        join.receive_forwarded(join.offset, self._clock(), record)

    def publish(self, topic: str, outputs: Iterable[Output]) -> None:
        if topic in self._unwritten_topics:
            return
        with (self._folder / f"{topic}.jsonl").open("ab") as file:
            file.writelines(output.value + b"\n" for output in outputs if output.value)

    async def make_room(self) -> None:
        if self._cell_bytes >= UNFLUSHED_LIMIT:
            await self.flush()
            if full := [task for task in self.aggregates.values() if task.unsaved_bytes >= UNSAVED_LIMIT]:
                await checkpoint(full, self, self._clock())

    async def flush(self) -> None:
        if self._cells:
            self._disk.apply([(_SAVING_KEY, b""), *self._cells])
            self._cells, self._cell_bytes = [], 0

    def _drop_uncommitted_cells(self) -> None:
        """After a crash. Unlike a topic, the next run may have other rows at the same offsets."""
        disk = self._disk
        if not any(disk.keys(_SAVING_KEY, keys.FORMAT)):
            return
        everything = disk.keys(keys.FORMAT, keys.PAST_THE_END)
        for store, stored in groupby(everything, lambda key: key[: keys.STORE_SIZE]):
            manifest = StateStore(disk, store).manifest
            disk.apply(
                (k, None) for k in stored if not manifest or keys.version_of(k).offset > manifest.offset
            )
        disk.apply([(_SAVING_KEY, None)])
