"""What ingest sends to the aggregator on the merge topic. A record's key is its definition's id."""

from collections.abc import Iterable, Iterator

import msgspec

from sketchwood.schemas.stored import StoredFormat

CHUNK_SIZE = 512 * 1024  # well under Kafka's default limit of 1 MB a record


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


class SideSeen(msgspec.Struct):
    """How far one join partition has been sent the rows, or the labels. By input partition."""

    partitions: int = 0
    offsets: dict[int, int] = {}
    tallies: dict[int, Tally] = {}  # each input partition's is kept by one join partition


class JoinTally(msgspec.Struct):
    """What became of the rows and late labels of one join partition."""

    rows: SideSeen = msgspec.field(default_factory=SideSeen)
    labels: SideSeen = msgspec.field(default_factory=SideSeen)
    clock: int = 0
    arrivals: int = 0
    waiting_rows: int = 0
    waiting_labels: int = 0
    expired_rows: int = 0
    unmatched_labels: int = 0
    rows_without_id: int = 0
    crowded_out: int = 0  # of the expired and unmatched: those that left early, because too many waited


class Snapshot(msgspec.Struct, array_like=True):
    """One partition's whole state of a cell. Of two snapshots, the one with more rows is the newer."""

    cell: bytes
    rows: int
    data: bytes


class Snapshots(msgspec.Struct, tag=1):
    partition: int
    topic_id: str
    cells: list[Snapshot]
    opening: bool  # the first record of a checkpoint that sends every cell there is
    offset: int = 0  # that their checkpoint reaches


class Progress(msgspec.Struct, tag=2):
    """Every cell that the records from `since` up to `offset` changed has been sent."""

    partition: int
    topic_id: str
    since: int
    offset: int
    horizon: int | None
    partitions: int
    tally: Tally
    sent_at: int
    end: int = 0  # of the partition, so that `end - offset` is the lag
    backfilling: bool = False  # it has a backlog, from before the worker took it up or from a burst
    interval_s: float = 2.0  # until the next report is due
    takeover_s: float = 14.0  # how much longer it may take if another worker has to send it


class Chunk(msgspec.Struct, tag=3):
    """A piece of an encoded `Snapshots` that is too large for one record."""

    partition: int
    offset: int
    parcel: bytes  # the same for all its fellows
    index: int
    count: int
    data: bytes


MergeRecord = Snapshots | Progress | Chunk
MERGE_FORMAT = StoredFormat[MergeRecord]("merge record", 1, MergeRecord)


def chunks_of(data: bytes) -> list[bytes]:
    if len(data) <= CHUNK_SIZE:
        return [data]
    return [data[start : start + CHUNK_SIZE] for start in range(0, len(data), CHUNK_SIZE)]


def encode_snapshots(
    snapshots: Iterable[Snapshot],
    *,
    partition: int,
    topic_id: str,
    offset: int,
    writer: bytes,
    opening: bool,
    chunk_offset: int | None = None,
) -> Iterator[bytes]:
    """Merge records, each under the size limit. Small cells share a record, because records cost time."""
    for number, cells in enumerate(_bundles(snapshots, even_if_empty=opening)):
        record = MERGE_FORMAT.encode(Snapshots(partition, topic_id, cells, opening and number == 0, offset))
        pieces = chunks_of(record)
        if len(pieces) == 1:
            yield record
            continue
        parcel = writer + number.to_bytes(4)
        for index, piece in enumerate(pieces):
            yield MERGE_FORMAT.encode(
                Chunk(partition, chunk_offset or offset, parcel, index, len(pieces), piece)
            )


def _bundles(snapshots: Iterable[Snapshot], even_if_empty: bool) -> Iterator[list[Snapshot]]:
    bundle: list[Snapshot] = []
    filled = 0
    for snapshot in snapshots:
        size = len(snapshot.cell) + len(snapshot.data) + 32
        if bundle and filled + size > CHUNK_SIZE - 1024:
            yield bundle
            bundle, filled = [], 0
        bundle.append(snapshot)
        filled += size
    if bundle or even_if_empty:
        yield bundle
