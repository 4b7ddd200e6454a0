"""What rollups and models share at ingest: their position, their tally and their reports."""

from abc import abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from hashlib import blake2b

import msgspec
import numpy as np

from sketchwood.schemas.batch import Batch, Copy
from sketchwood.schemas.definitions import StreamUser
from sketchwood.schemas.errors import LostDataError
from sketchwood.schemas.snapshots import MERGE_FORMAT, Progress, Snapshot, Tally, encode_snapshots
from sketchwood.schemas.stored import StoredFormat
from sketchwood.workers.agents.coverage import topic_replaced
from sketchwood.workers.agents.ingest.misses import Misses, Span
from sketchwood.workers.state import keys
from sketchwood.workers.state.checkpoint import Task
from sketchwood.workers.state.journal import Journal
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


@dataclass(frozen=True)
class Arrival:
    """All that a partition holds up to `end`, from where the last arrival ended."""

    batch: Batch
    end: int
    rejected: Iterable[int] = ()  # offsets
    tombstones: Iterable[int] = ()
    copies: Mapping[int, Copy] = field(default_factory=dict)
    compacted: Sequence[range] = ()  # offsets that compaction has removed


class IngestState(msgspec.Struct):
    topic_id: str
    tally: Tally
    recent_times: list[int] = []  # those not yet used to move the horizon
    rejections: list[Span] = []

    def progress(
        self,
        source: Source,
        *,
        since: int,
        offset: int,
        horizon: int | None,
        sent_at: int,
        end: int = 0,
        backlog_end: int = 0,
    ) -> bytes:
        """The merge record that vouches for the snapshots of the offsets from `since` up to `offset`."""
        return MERGE_FORMAT.encode(
            Progress(
                partition=source.partition,
                topic_id=self.topic_id,
                since=since,
                offset=offset,
                horizon=horizon,
                partitions=source.partitions,
                tally=self.tally,
                sent_at=sent_at,
                end=max(offset, end, source.end_offset),
                backfilling=offset < max(source.end_offset, backlog_end),
                interval_s=source.interval_s,
                takeover_s=source.takeover_s,
            )
        )


STATE_FORMAT = StoredFormat[IngestState]("ingest state", 1, IngestState)


class IngestTask(Task):
    def __init__(
        self, definition: StreamUser, source: Source, journal: Journal, slot: int, writer: bytes
    ) -> None:
        self.definition = definition
        self.source = source
        self.journal = journal
        self.label = f"{definition}, partition {source.partition}"
        key = keys.store_key(definition.id, source.partition)
        self.store = StoreWriter(journal, slot, key, writer, self.label)
        if manifest := self.store.manifest:
            self.offset, self.horizon = manifest.offset, manifest.horizon
            self.state = STATE_FORMAT.decode(manifest.state)
        else:
            self.offset, self.horizon = source.first_offset, None
            tally = Tally(first_offset=source.first_offset, first_end=source.end_offset)
            self.state = IngestState(source.topic_id, tally)
        lineage = blake2b(definition.id + source.changelog_id.encode(), digest_size=8).digest()
        self._misses_name = lineage, writer
        self._unreported_since = self.offset if manifest else 0
        self._has_opened = False
        self._last_report = self.offset, 0  # its offset, and the partition's end
        self._backlog_end = 0
        self.check_topic(source.topic_id)

    @property
    def misses(self) -> Misses:
        """Always of the current state, which a subclass may have replaced with its own kind."""
        return Misses(*self._misses_name, self.state.rejections)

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
        batch = arrival.batch.since(self.offset)
        if counted := [offset for offset, copy in arrival.copies.items() if not self.missed(copy)]:
            batch = batch.take(np.flatnonzero(~np.isin(batch.offsets, counted)))
        tally = self.state.tally
        tally.accepted += len(batch)
        if rejected := [offset for offset in arrival.rejected if offset >= self.offset]:
            tally.rejected += len(rejected)
            self.misses.note(rejected)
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

    def report(self, now: int) -> None:
        self._note_backlog()
        progress = self.state.progress(
            self.source,
            since=self._unreported_since,
            offset=self.offset,
            horizon=self.horizon,
            sent_at=now,
            end=self.input_end,
            backlog_end=min(self._backlog_end, self.input_end),
        )
        self.journal.send_to_aggregator(self.definition.id, progress)
        self._unreported_since, self._has_opened = self.offset, False

    def mark(self) -> None:
        if not self._is_marked:
            self.store.mark(self.offset, self._oldest_kept, STATE_FORMAT.encode(self.state))

    @abstractmethod
    def _add(self, batch: Batch, now: int) -> None: ...

    @property
    def _is_marked(self) -> bool:
        return self.store.manifest is not None and self.store.manifest.offset == self.offset

    @property
    def _oldest_kept(self) -> int | None:
        return self.horizon

    def _note_backlog(self) -> None:
        """More is unread than came during this checkpoint, or than two like it would get through."""
        offset, end = self._last_report
        burst = max(_SMALLEST_BURST, 2 * (self.offset - offset))
        if self.offset < end or self.input_end - self.offset > burst:
            self._backlog_end = self.input_end
        self._last_report = self.offset, self.input_end

    def _send(self, snapshots: Iterable[Snapshot], *, everything: bool = False) -> None:
        if everything:
            self._unreported_since = 0
        opening, self._has_opened = self._unreported_since == 0 and not self._has_opened, True
        for record in encode_snapshots(
            snapshots,
            partition=self.source.partition,
            topic_id=self.state.topic_id,
            offset=self.offset,
            writer=self.store.writer,
            opening=opening,
        ):
            self.journal.send_to_aggregator(self.definition.id, record)


def _from(offset: int, spans: Sequence[range]) -> list[range]:
    return [range(max(offset, span.start), span.stop) for span in spans if span.stop > offset]
