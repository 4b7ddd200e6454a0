"""The `Journal` of `sketchwood run`: one RocksDB and direct calls, in the place of Kafka's topics."""

from collections.abc import Callable, Collection, Iterable
from pathlib import Path

from sketchwood.workers.agents.aggregate.task import AggregateTask
from sketchwood.workers.agents.ingest import JoinTask
from sketchwood.workers.state import keys
from sketchwood.workers.state.disk import Change, Disk, RocksDisk
from sketchwood.workers.state.journal import BYTES_A_RECORD, UNFLUSHED_LIMIT, Output
from sketchwood.workers.state.manifest import change_of

_STEPS_A_RECORD = 2


class LocalJournal:
    """Pages are written as they come. Manifests and deletions wait for `commit`, so only that counts."""

    def __init__(
        self, disk: RocksDisk, folder: Path, unwritten_topics: Collection[str], clock: Callable[[], int]
    ) -> None:
        self.aggregates: dict[bytes, AggregateTask] = {}  # by definition id
        self.joins: dict[tuple[str, int], JoinTask] = {}  # by topic and partition
        self._disk = disk
        self._folder = folder
        self._unwritten_topics = unwritten_topics
        self._clock = clock
        self._pages: list[Change] = []
        self._page_bytes = 0
        self._uncommitted: list[Change] = []

    def commit(self, together_with: Iterable[Change]) -> None:
        self._disk.apply([*self._uncommitted, *together_with])
        self._uncommitted = []

    def disk(self, slot: int) -> Disk:
        return self._disk

    def position(self, slot: int) -> int:
        return 0

    def is_sole_writer(self, slot: int) -> bool:
        return True  # RocksDB locks the folder

    def put(self, slot: int, key: bytes, value: bytes | None) -> None:
        if value is None or keys.is_manifest(key):
            self._uncommitted.append(change_of(key, value, 0))
        else:
            self._pages.append((key, value))
            self._page_bytes += len(value) + BYTES_A_RECORD

    def send_to_aggregator(self, definition_id: bytes, shard: int, record: bytes) -> None:
        aggregate = self.aggregates[definition_id]
        aggregate.receive(aggregate.offset, record)

    def forward(self, join_topic: str, partition: int, record: bytes) -> None:
        """A long release goes on with the next records, so that there are saves on the way."""
        join = self.joins[join_topic, partition]
        join.take_forwarded(join.offset, self._clock(), record)
        for _ in range(_STEPS_A_RECORD):
            if join.is_busy:
                join.work()

    def publish(self, topic: str, outputs: Iterable[Output]) -> None:
        if topic in self._unwritten_topics:
            return
        with (self._folder / f"{topic}.jsonl").open("ab") as file:
            file.writelines(output.value + b"\n" for output in outputs if output.value)

    async def make_room(self) -> None:
        if self._page_bytes >= UNFLUSHED_LIMIT:
            await self.flush()

    async def flush(self) -> None:
        if self._pages:
            self._disk.apply(self._pages)
            self._pages, self._page_bytes = [], 0
