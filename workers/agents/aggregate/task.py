"""Reads one shard of a rollup, or a model, from the merge topic."""

from abc import abstractmethod
from collections.abc import Callable

from msgspec.structs import replace

from sketchwood.schemas.definitions import Definition
from sketchwood.schemas.snapshots import MERGE_FORMAT, Chunk, Delta, Parcel, Progress
from sketchwood.workers.agents.aggregate.state import STATE_FORMAT, AggregateState
from sketchwood.workers.state import keys
from sketchwood.workers.state.checkpoint import Task
from sketchwood.workers.state.journal import Journal
from sketchwood.workers.state.writer import StoreWriter


class AggregateTask(Task):
    def __init__(
        self, definition: Definition, shard: int, journal: Journal, slot: int, writer: bytes
    ) -> None:
        self.definition = definition
        self.journal = journal
        key = keys.shard_store(definition.id, shard)
        self.store = StoreWriter(journal, slot, key, writer, f"{definition}, at the aggregator")
        manifest = self.store.manifest
        self.offset = manifest.offset if manifest else 0
        self.state = STATE_FORMAT.decode(manifest.state) if manifest else AggregateState()
        self._chunks: dict[bytes, tuple[int, dict[int, Chunk]]] = {}  # by parcel, with the first one's offset
        self._has_news = False
        self.is_only_shard = False  # then no reader needs to tell deltas apart

    def receive(self, offset: int, data: bytes) -> None:
        if offset < self.offset:
            return
        record = MERGE_FORMAT.decode(data)
        whole = self._assemble(offset, record) if isinstance(record, Chunk) else record
        if isinstance(record, Progress):
            self._keep_chunks(lambda waiting: not _is_of_another_history(waiting, record))
        if whole is not None and offset >= self.state.read_to:
            self._has_news = True
            if not isinstance(whole, Progress):
                self._take(whole)
            elif self.state.is_from_the_same_topic(whole.topic_id):
                self._hear(whole)
        self.offset = offset + 1

    def skip_lost(self, first_offset: int) -> None:
        """Go on from where the merge topic now starts. The next delta or report shows what was missed."""
        self.offset = self.state.read_to = first_offset
        self.state.has_skipped = self._has_news = True
        self.state.abandon_rebuild()
        self._chunks.clear()

    def write_manifest(self) -> None:
        if not (self._has_news or self.store.is_changed):
            return
        self._keep_chunks(self._wants)
        self.state.read_to, self._has_news = max(self.state.read_to, self.offset), False
        offset = min((first for first, _ in self._chunks.values()), default=self.offset)
        self.store.write_manifest(offset, STATE_FORMAT.encode(self.state))

    @abstractmethod
    def _take(self, record: Parcel) -> None: ...

    @abstractmethod
    def _hear(self, report: Progress) -> None: ...

    @abstractmethod
    def _wants(self, record: Parcel) -> bool:
        """False once its sender's successor has sent it again, so that its last chunks will never come."""

    def _keep_chunks(self, is_wanted: Callable[[Parcel], bool]) -> None:
        self._chunks = {
            parcel: (first, fellows)
            for parcel, (first, fellows) in self._chunks.items()
            if is_wanted(next(iter(fellows.values())).record)
        }

    def _assemble(self, offset: int, chunk: Chunk) -> Parcel | None:
        _, fellows = self._chunks.setdefault(chunk.parcel, (offset, {}))
        fellows[chunk.index] = chunk
        if len(fellows) < chunk.count:
            return None
        del self._chunks[chunk.parcel]
        return replace(chunk.record, data=b"".join(fellows[n].record.data for n in range(chunk.count)))


def _is_of_another_history(record: Parcel, report: Progress) -> bool:
    """Then ingest has lost its state, and nobody will send this delta again."""
    return (
        isinstance(record, Delta)
        and record.partition == report.partition
        and record.history != report.history
    )
