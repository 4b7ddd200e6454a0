"""What rollups and models share at ingest: their position, their tally and their reports."""

from abc import abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from hashlib import blake2b
from weakref import WeakSet

import msgspec
import numpy as np

from sketchwood.schemas.batch import ELEMENT, Batch, Copy
from sketchwood.schemas.definitions import JoinSide, RollupDefinition, StreamUser
from sketchwood.schemas.errors import LostDataError
from sketchwood.schemas.snapshots import MERGE_FORMAT, Parcel, Progress, Tally, encode_parcel
from sketchwood.schemas.stored import StoredFormat
from sketchwood.schemas.stream import condition_column
from sketchwood.workers.agents.coverage import topic_replaced
from sketchwood.workers.agents.ingest.horizon import Expiry
from sketchwood.workers.agents.ingest.misses import Misses, Span
from sketchwood.workers.agents.ingest.repeats import Remembered, Repeats, SharedIds
from sketchwood.workers.state import keys
from sketchwood.workers.state.checkpoint import Task
from sketchwood.workers.state.journal import Journal
from sketchwood.workers.state.keys import PageId
from sketchwood.workers.state.writer import StoreWriter

_SMALLEST_BURST = 10_000  # records


@dataclass
class Source:
    """An input partition, as its topic describes it."""

    partition: int
    partitions: int
    topic_id: str = ""
    first_offset: int = 0  # the oldest that the topic still has
    join_partitions: int = 1
    changelog_id: str = ""
    end_offset: int = 0  # when the worker took it up
    interval_s: float = 2.0  # these two are passed on in each `Progress`
    takeover_s: float = 14.0
    is_beside_aggregator: bool = False  # then one write saves both, so there is one shard and no own pages
    is_fleeting: bool = False  # the topic is compacted or briefly kept, so a restart may not find its rows
    seen_ids: WeakSet[SharedIds] = field(default_factory=WeakSet, compare=False)  # of its tasks


@dataclass(frozen=True)
class Arrival:
    """All that a partition holds up to `end`, from where the last arrival ended."""

    batch: Batch
    end: int
    rejected: Iterable[int] = ()  # offsets
    tombstones: Iterable[int] = ()
    copies: Mapping[int, Copy] = field(default_factory=dict)
    compacted: Sequence[range] = ()  # offsets that compaction has removed
    filtered: Sequence[int] = ()  # these two are as in `Decoded`
    rejected_elements: Mapping[int, list[int]] = field(default_factory=dict)


class IngestState(msgspec.Struct, omit_defaults=True):
    topic_id: str
    tally: Tally
    rejections: list[Span] = []
    # The rest is of rollups.
    history: bytes = b""
    number: int = 0  # of the last delta
    unsent: list[tuple[int, PageId]] = []  # deltas not known to be in the merge topic, by their numbers
    expiry: Expiry = msgspec.field(default_factory=Expiry)
    remembered: Remembered | None = None  # of any task, with `unique`

    def progress(
        self, source: Source, offset: int, sent_at: int, end: int = 0, backlog_end: int = 0
    ) -> Progress:
        return Progress(
            partition=source.partition,
            topic_id=self.topic_id,
            history=self.history,
            number=self.number,
            offset=offset,
            horizon=self.expiry.horizon,
            partitions=source.partitions,
            tally=self.tally,
            sent_at=sent_at,
            end=max(offset, end, source.end_offset),
            backfilling=offset < max(source.end_offset, backlog_end),
            interval_s=source.interval_s,
            takeover_s=source.takeover_s,
        )


STATE_FORMAT = StoredFormat[IngestState]("ingest state", 2, IngestState)


class IngestTask(Task):
    def __init__(
        self, definition: StreamUser, source: Source, journal: Journal, slot: int, writer: bytes
    ) -> None:
        self.definition = definition
        self.source = source
        self.journal = journal
        self.label = f"{definition}, partition {source.partition}"
        key = keys.partition_store(definition.id, source.partition)
        self.store = StoreWriter(journal, slot, key, writer, self.label)
        if manifest := self.store.manifest:
            self.offset = manifest.offset
            self.state = STATE_FORMAT.decode(manifest.state)
        else:
            self.offset = source.first_offset
            tally = Tally(first_offset=source.first_offset, first_end=source.end_offset)
            self.state = IngestState(source.topic_id, tally)
        epoch = blake2b(definition.id + source.changelog_id.encode(), digest_size=8).digest()
        self.misses = Misses(epoch, writer, self.state.rejections)
        unique, remembered = definition.stream.unique, self.state.remembered or Remembered()
        self._repeats = unique and Repeats(unique, remembered, self.store, source.seen_ids)
        self._condition = condition_of(definition)
        self.shards = 1
        self._last_report = self.offset, 0  # its offset, and the partition's end
        self._backlog_end = 0
        self.check_topic(source.topic_id)

    @property
    def topic(self) -> str:
        return self.definition.stream.topic

    def check_topic(self, topic_id: str) -> None:
        if topic_id != self.state.topic_id:
            raise LostDataError(f"{self.label}: {topic_replaced(self.definition)}")

    def receive(self, arrival: Arrival, now: int) -> None:
        """Take the records from this task's offset on. Another task may have needed earlier ones."""
        if arrival.end <= self.offset:
            return
        batch = self._wanted(self._uncounted(arrival))
        tally = self.state.tally
        tally.accepted += len(batch)
        if rejected := [offset for offset in arrival.rejected if offset >= self.offset]:
            tally.rejected += sum(len(arrival.rejected_elements.get(offset, [0])) for offset in rejected)
            self.misses.note(rejected)
        if arrival.filtered:
            filtered = np.array(arrival.filtered)
            counted = [offset for offset, copy in arrival.copies.items() if not self._missed_all(copy)]
            tally.filtered += int(np.count_nonzero((filtered >= self.offset) & ~np.isin(filtered, counted)))
        tally.tombstones += sum(offset >= self.offset for offset in arrival.tombstones)
        if arrival.compacted:
            lost = sum(map(len, self.lost_among(arrival.compacted)))
            tally.lost += lost
            tally.compacted += sum(map(len, _from(self.offset, arrival.compacted))) - lost
        if len(batch):
            if tally.first_time is None:
                tally.first_time = int(batch.times[0])
            self._add(batch, now)
        self.offset = arrival.end

    def lost_among(self, compacted: Sequence[range]) -> list[range]:
        """Those that came after counting began, and so should have been read."""
        return _from(max(self.offset, self.state.tally.first_end), compacted)

    def missed(self, copy: Copy) -> bool:
        return self.misses.include(copy)

    def skip_lost(self, first_offset: int) -> None:
        """Go on from where the topic now starts. Every answer will say what is missing."""
        if first_offset > self.offset:
            self.state.tally.lost += first_offset - self.offset
            self.offset = first_offset

    def write_seen_ids(self) -> None:
        if self._repeats:
            self._repeats.write_pages()

    def write_manifest(self) -> None:
        if self.store.is_changed or not self._is_stored:
            self.store.write_manifest(self.offset, STATE_FORMAT.encode(self.state))

    async def send(self, now: int) -> None:
        self._note_backlog()
        backlog_end = min(self._backlog_end, self.input_end)
        report = MERGE_FORMAT.encode(
            self.state.progress(self.source, self.offset, now, self.input_end, backlog_end)
        )
        for shard in range(self.shards):
            self.journal.send_to_aggregator(self.definition.id, shard, report)

    @abstractmethod
    def _add(self, batch: Batch, now: int) -> None: ...

    def _missed_all(self, copy: Copy) -> bool:
        return self.missed(copy) and self.misses.elements_in(copy) is None

    def _uncounted(self, arrival: Arrival) -> Batch:
        batch = arrival.batch.since(self.offset)
        is_new = np.ones(len(batch), np.bool_)
        for offset, copy in arrival.copies.items():
            start, stop = np.searchsorted(batch.offsets, [offset, offset + 1])
            if not self.missed(copy):
                is_new[start:stop] = False
            elif (lacked := self.misses.elements_in(copy)) is not None and self.definition.stream.explode:
                is_new[start:stop] = np.isin(batch.columns[ELEMENT][start:stop], list(lacked))
        return batch.only(is_new)

    def _wanted(self, batch: Batch) -> Batch:
        """Without repeats, which are the stream's, and then by this task's own `where`."""
        is_wanted, tally = np.ones(len(batch), np.bool_), self.state.tally
        if self._repeats and len(batch):
            is_wanted, _, forgotten = self._repeats.sift(batch)
            self.state.remembered = self._repeats.remembered
            tally.repeated += int(np.count_nonzero(~is_wanted))
            tally.forgotten += forgotten
        if self._condition:
            meets = batch.columns[self._condition].to_numpy(zero_copy_only=False)
            tally.excluded += int(np.count_nonzero(is_wanted & ~meets))
            is_wanted = is_wanted & meets
        return batch.only(is_wanted)

    @property
    def _is_stored(self) -> bool:
        manifest = self.store.manifest
        return self.store.has_won and manifest is not None and manifest.offset == self.offset

    def _note_backlog(self) -> None:
        """More is unread than came during this checkpoint, or than two like it would get through."""
        offset, end = self._last_report
        burst = max(_SMALLEST_BURST, 2 * (self.offset - offset))
        if self.offset < end or self.input_end - self.offset > burst:
            self._backlog_end = self.input_end
        self._last_report = self.offset, self.input_end

    def _send(self, shard: int, record: Parcel) -> None:
        for data in encode_parcel(record):
            self.journal.send_to_aggregator(self.definition.id, shard, data)


def condition_of(user: StreamUser) -> str | None:
    """The column of its own `where`. A model's is for its rows, and not for its late labels."""
    if isinstance(user, JoinSide):
        where = None if user.is_labels else user.of.model.where
    else:
        where = user.rollup.where if isinstance(user, RollupDefinition) else user.model.where
    return where and condition_column(where)


def _from(offset: int, spans: Sequence[range]) -> list[range]:
    return [range(max(offset, span.start), span.stop) for span in spans if span.stop > offset]
