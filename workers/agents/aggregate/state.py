"""What one shard of the aggregator has heard from each partition. Its manifests store it."""

import msgspec

from sketchwood.schemas.snapshots import Progress
from sketchwood.schemas.stored import StoredFormat
from sketchwood.workers.rollups.levels import Level


class Heard(msgspec.Struct, array_like=True):
    """One partition's deltas, or its learner's snapshots, by their numbers."""

    history: bytes
    applied: int = 0  # the latest
    since: int = 0  # those up to here were missed, if it is not whole
    is_whole: bool = True
    latest: Progress | None = None
    resent: int = 0  # deltas up to here came in `resend`'s pages, and count only there
    folded: int = 0  # deltas up to here can no longer be told from the others
    late: int = 0  # rows that the partition kept, and that another's horizon had passed
    expired: int = 0  # the partition's own count, when `late` was last brought up to date


class AggregateState(msgspec.Struct, omit_defaults=True):
    merge_topic_id: str = ""
    read_to: int = 0  # of the merge topic. A manifest's offset is lower while a record lacks chunks
    has_skipped: bool = False  # records that the merge topic had dropped
    topic_id: str | None = None
    mixed_topics: bool = False
    mixed_histories: bool = False  # ingest lost its state, and began again on other records
    partitions: int = 0
    heard: dict[int, Heard] = {}
    rebuild: bytes | None = None  # the attempt of `resend` that is under way
    horizon: int | None = None
    reached: int | None = None  # the start of the latest bucket that the clock has reached
    levels: list[Level] = []

    @property
    def is_short(self) -> bool:
        return not all(heard.is_whole for heard in self.heard.values())

    def abandon_rebuild(self) -> None:
        """No further step of the attempt is taken, and queries are refused until another has ended."""
        if self.rebuild is not None:
            self.rebuild = b""

    def is_from_the_same_topic(self, topic_id: str) -> bool:
        if self.topic_id is None:
            self.topic_id = topic_id
        self.mixed_topics |= topic_id != self.topic_id
        return topic_id == self.topic_id

    def note_report(self, heard: Heard, report: Progress) -> None:
        self.partitions = max(self.partitions, report.partitions)
        if report.horizon is not None and (self.horizon is None or report.horizon > self.horizon):
            self.horizon = report.horizon
        old = heard.latest or report
        self.mixed_histories |= _counts_other_records(report, old)
        if old.history != report.history or _order(report) >= _order(old):
            heard.latest = report


def _order(report: Progress) -> tuple[int, int, int]:
    return report.number, report.offset, report.sent_at


def _counts_other_records(new: Progress, old: Progress) -> bool:
    """Whether ingest has begun again, on a topic that has expired or been compacted since it first began."""
    is_compacted = old.offset >= old.tally.first_end and new.tally.compacted > old.tally.compacted
    return is_compacted or new.tally.first_offset != old.tally.first_offset


STATE_FORMAT = StoredFormat[AggregateState]("aggregator state", 2, AggregateState)
