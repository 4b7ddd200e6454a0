"""What ingest and the aggregator kept in their markers, without the fields that no longer matter."""

import msgspec

from sketchwood.schemas.snapshots import Covered, JoinTally, Progress, Tally
from sketchwood.schemas.stored import StoredFormat
from sketchwood.workers.agents.format_1.history import history_of
from sketchwood.workers.agents.ingest.misses import Span


class OldIngestState(msgspec.Struct):
    topic_id: str
    tally: Tally
    recent_times: list[int] = []
    rejections: list[Span] = []


class OldProgress(msgspec.Struct):
    partition: int
    topic_id: str
    offset: int
    horizon: int | None
    partitions: int
    tally: Tally
    sent_at: int
    end: int = 0

    def as_report(self, number: int = 0) -> Progress:
        sides = [join.rows.offsets, join.labels.offsets] if (join := self.tally.join) else []
        covered = Covered(self.offset, self.sent_at, sides)
        return Progress(history=history_of(0), number=number, covered=covered, **msgspec.structs.asdict(self))

    def as_awaited(self) -> Progress:
        """Says that none of what the partition had reported has been counted yet."""
        tally = Tally(first_offset=self.tally.first_offset, join=self.tally.join and JoinTally())
        return msgspec.structs.replace(
            self.as_report(), offset=0, end=self.offset, backfilling=True, tally=tally
        )


class OldHeard(msgspec.Struct):
    since: int  # above 0 if the aggregator had missed something
    latest: OldProgress


class OldAggregateState(msgspec.Struct):
    mixed_topics: bool = False
    mixed_histories: bool = False
    heard: dict[int, OldHeard] = {}
    newest: int | None = None  # the start of the latest bucket


OLD_INGEST_FORMAT = StoredFormat[OldIngestState]("ingest state", 1, OldIngestState)
OLD_AGGREGATE_FORMAT = StoredFormat[OldAggregateState]("aggregator state", 1, OldAggregateState)
