"""What the aggregator has heard from each partition. It is stored in the aggregator's manifests."""

import msgspec

from sketchwood.schemas.snapshots import Chunk, Progress
from sketchwood.schemas.stored import StoredFormat
from sketchwood.workers.agents.aggregate.lateness import Lateness
from sketchwood.workers.state.keys import EARLIEST


class Heard(msgspec.Struct):
    """Reports join up into one run of offsets. Unless it starts at 0, snapshots were lost."""

    since: int
    latest: Progress


class AggregateState(msgspec.Struct):
    merge_topic_id: str = ""
    topic_id: str | None = None
    mixed_topics: bool = False
    mixed_histories: bool = False  # ingest lost its state, and began again at another offset
    partitions: int = 0
    heard: dict[int, Heard] = {}
    opened: list[int] = []  # partitions whose first snapshots of all have been read
    waiting: list[Chunk] = []
    newest: int | None = None  # the start of the latest bucket
    ahead: dict[int, int] = {}  # by partition: the highest offset that a snapshot has come from
    clock: int | None = None  # the latest at which a partition has reported
    reached: int | None = None  # the start of the latest bucket that `clock` has reached. Not in format 1
    lateness: dict[int, Lateness] = {}  # by partition

    @property
    def closed_until(self) -> int:
        """Spans that end by this time have coarse cells."""
        return next(time for time in (self.reached, self.newest, EARLIEST) if time is not None)

    def too_late(self, partition: int) -> int:
        """A partition's rows that came after their bucket had expired, there or at the aggregator."""
        own = self.heard[partition].latest.tally.too_late
        return max(own, self.lateness.get(partition, Lateness()).left_out)

    def is_from_the_same_topic(self, topic_id: str) -> bool:
        if self.topic_id is None:
            self.topic_id = topic_id
        self.mixed_topics |= topic_id != self.topic_id
        return topic_id == self.topic_id

    def hear(self, progress: Progress) -> None:
        self.partitions = max(self.partitions, progress.partitions)
        self.clock = max(self.clock or 0, progress.sent_at)
        since = progress.since if progress.partition in self.opened else max(progress.since, 1)
        heard = self.heard.get(progress.partition)
        if heard and heard.latest.tally.first_offset != progress.tally.first_offset:
            self.mixed_histories = True
        if heard is None or since > heard.latest.offset:
            self.heard[progress.partition] = Heard(since, progress)
        elif progress.offset >= min(heard.since, heard.latest.offset):
            latest = max(heard.latest, progress, key=lambda report: (report.offset, report.sent_at))
            self.heard[progress.partition] = Heard(min(since, heard.since), latest)
        # Chunks that a crashed writer left incomplete: their cells have come again by now.
        self.waiting = [
            chunk
            for chunk in self.waiting
            if chunk.partition != progress.partition or chunk.offset >= progress.offset
        ]

    def assemble(self, chunk: Chunk) -> bytes | None:
        """The whole record, if this chunk was the last one missing."""
        parcel = chunk.partition, chunk.offset, chunk.parcel
        others, fellows = [], {chunk.index: chunk}
        for other in self.waiting:
            if (other.partition, other.offset, other.parcel) == parcel:
                fellows[other.index] = other
            else:
                others.append(other)
        if len(fellows) < chunk.count:
            self.waiting = [*others, *fellows.values()]
            return None
        self.waiting = others
        return b"".join(fellows[index].data for index in range(chunk.count))

    def forget_continuity(self) -> None:
        """Records were lost, and any partition's may have been among them."""
        self.opened, self.waiting = [], []
        for heard in self.heard.values():
            heard.since = max(heard.latest.offset, 1)


class _StateFormat(StoredFormat[AggregateState]):
    """Format 1 lacks only fields that have defaults. Its readers would expect other coarse cells."""

    def decode(self, data: bytes) -> AggregateState:
        return _FORMAT_1.decode(data) if data.startswith(_FORMAT_1_START) else super().decode(data)


_KIND = "aggregator state"
_FORMAT_1 = StoredFormat[AggregateState](_KIND, 1, AggregateState)
_FORMAT_1_START = msgspec.msgpack.encode((_KIND, 1, None))[:-1]
STATE_FORMAT = _StateFormat(_KIND, 2, AggregateState)
