"""What ingest sends to the aggregator on the merge topic. A record's key is its definition's id."""

import os
from collections.abc import Iterator
from typing import Literal

import msgspec
from msgspec.structs import replace

from sketchwood.schemas.stored import StoredFormat

RECORD_SIZE = 512 * 1024  # well under Kafka's default limit of 1 MB a record


class Tally(msgspec.Struct, omit_defaults=True):
    """What became of one partition's records, for one rollup or model."""

    accepted: int = 0
    rejected: int = 0
    tombstones: int = 0
    too_late: int = 0
    lost: int = 0  # offsets that the topic dropped before they were read, skipped with the user's consent
    first_offset: int = 0
    first_time: int | None = None
    join: "JoinTally | None" = None
    first_end: int = 0  # where the partition ended when counting began
    compacted: int = 0  # offsets below that which compaction had removed
    expired: int = 0  # rows that were in time, and whose bucket expired before they had been sent
    filtered: int = 0  # rows that the stream's `where` left out
    repeated: int = 0  # rows that `unique` left out
    forgotten: int = 0  # ids that `unique` let go early, for lack of room
    excluded: int = 0  # rows that the rollup's or model's own `where` left out

    @property
    def learner_rows(self) -> int:
        """The rows that a learner has been given to learn, which number its snapshots."""
        if (join := self.join) is None:
            return self.accepted
        if join.learned is None:  # as earlier releases counted. A learner goes on from there
            return self.accepted + join.expired_rows + join.unmatched_labels
        return join.learned


class SideSeen(msgspec.Struct):
    """How far one join partition has taken the rows, or the labels. By input partition."""

    partitions: int = 0
    offsets: dict[int, int] = {}
    tallies: dict[int, Tally] = {}  # each input partition's is kept by one join partition


class JoinTally(msgspec.Struct):
    """What became of the rows and late labels of one join partition."""

    rows: SideSeen = msgspec.field(default_factory=SideSeen)
    labels: SideSeen = msgspec.field(default_factory=SideSeen)
    learned: int | None = None
    waiting_rows: int = 0
    held_rows: int = 0  # of those: they have their label, and wait for an older row
    waiting_labels: int = 0
    expired_rows: int = 0
    unmatched_labels: int = 0
    rows_without_id: int = 0


class Covered(msgspec.Struct, array_like=True):
    """How much of a partition the global model has. Between snapshots its learner has more."""

    offset: int
    sent_at: int
    sides: list[dict[int, int]] = []  # with late labels: the rows' offsets, and the labels'


class Progress(msgspec.Struct, tag=2, array_like=True):
    """A partition's checkpoint has reached `offset`, and has been sent."""

    partition: int
    topic_id: str
    history: bytes  # differs once the partition has lost its state, and has begun again
    number: int  # of a rollup's last delta. For a model, the rows behind its stored learner
    offset: int
    horizon: int | None
    partitions: int
    tally: Tally
    sent_at: int
    end: int = 0  # of the partition, so that `end - offset` is the lag
    backfilling: bool = False  # it has a backlog, from before the worker took it up or from a burst
    interval_s: float = 2.0  # until the next report is due
    takeover_s: float = 14.0  # how much longer it may take if another worker has to send it
    covered: Covered | None = None  # of a model. The aggregator fills it in


class Delta(msgspec.Struct, tag=4, array_like=True):
    """One shard's share of a page of new rows. A partition's deltas are numbered from 1, with no gaps."""

    partition: int
    history: bytes
    number: int
    data: bytes  # empty if the shard has none of the cells


class Snapshot(msgspec.Struct, tag=5, array_like=True):
    """What one partition's learner knows. Of two snapshots, the one with more rows is the newer."""

    partition: int
    topic_id: str
    rows: int
    data: bytes
    is_urgent: bool = False  # it follows a drift event, or is the last before a stop


class Rebuild(msgspec.Struct, tag=6, array_like=True):
    """A step of `sketchwood resend`. A partition's pages are followed by the report that they reach."""

    attempt: bytes
    step: Literal["begin", "page", "report", "end"]
    data: bytes = b""
    report: Progress | None = None


Parcel = Delta | Snapshot | Rebuild


class Chunk(msgspec.Struct, tag=3, array_like=True):
    """A record that is too large for Kafka, with only a piece of its `data`."""

    parcel: bytes  # the same for all its fellows
    index: int
    count: int
    record: Parcel


MergeRecord = Progress | Parcel | Chunk
MERGE_FORMAT = StoredFormat[MergeRecord]("merge record", 2, MergeRecord)


def chunks_of(data: bytes, size: int = RECORD_SIZE) -> list[bytes]:
    return [data] if len(data) <= size else [data[at : at + size] for at in range(0, len(data), size)]


def encode_parcel(record: Parcel) -> Iterator[bytes]:
    """Merge records, each under the size limit."""
    if len(pieces := chunks_of(record.data)) == 1:
        yield MERGE_FORMAT.encode(record)
        return
    parcel = os.urandom(8)
    for index, piece in enumerate(pieces):
        yield MERGE_FORMAT.encode(Chunk(parcel, index, len(pieces), replace(record, data=piece)))
