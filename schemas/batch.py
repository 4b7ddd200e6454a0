"""Records decoded into columns."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray


class Record(Protocol):
    """A raw record, as confluent-kafka's `Message` presents it. Each call costs time: make few."""

    def value(self) -> bytes | None: ...
    def key(self) -> bytes | None: ...
    def headers(self) -> list[tuple[str, bytes | None]] | None: ...
    def timestamp(self) -> tuple[int, int]: ...
    def offset(self) -> int: ...


ELEMENT = "$element"  # with `explode`: the column of each row's place in its record's list
SIBLING = "$sibling"  # the same where `unique`'s id is the record's, which all its rows have. Otherwise 0


@dataclass(frozen=True)
class Batch:
    """Accepted rows of one partition, in offset order. With `explode`, a record's rows share its offset.

    `columns` has a column for each of the stream's fields: string, float64, int64 or bool. A missing value
    is always null, never "" or NaN. `times` are event times in microseconds since the epoch, UTC.
    Columns whose names start with "$" are not fields, such as those of rollups' and models' conditions.
    """

    columns: pa.RecordBatch
    times: NDArray[np.int64]
    offsets: NDArray[np.int64]

    def __len__(self) -> int:
        return len(self.offsets)

    def since(self, offset: int) -> "Batch":
        skipped = int(np.searchsorted(self.offsets, offset))
        return Batch(self.columns.slice(skipped), self.times[skipped:], self.offsets[skipped:])

    def take(self, rows: NDArray[np.int64]) -> "Batch":
        return Batch(self.columns.take(rows), self.times[rows], self.offsets[rows])

    def only(self, is_kept: NDArray[np.bool_]) -> "Batch":
        return self if is_kept.all() else self.take(np.flatnonzero(is_kept))

    @staticmethod
    def join(batches: Sequence["Batch"]) -> "Batch":
        return Batch(
            pa.concat_batches([batch.columns for batch in batches]),
            np.concatenate([batch.times for batch in batches]),
            np.concatenate([batch.offsets for batch in batches]),
        )


class Rejected(NamedTuple):
    position: int  # in the records that were decoded together
    reason: str


class Copy(NamedTuple):
    """Marks a record as a dead letter that was sent again."""

    original: int  # its offset
    missed_by: frozenset[bytes]


@dataclass(frozen=True)
class Decoded:
    """What became of some consecutive records. Those with a null value are skipped, and only counted."""

    batch: Batch
    rejected: Sequence[Rejected] = ()  # one for a record, however many of its rows
    tombstones: Sequence[int] = ()  # their offsets
    copies: Mapping[int, Copy] = field(default_factory=dict)  # by offset
    filtered: Sequence[int] = ()  # an offset for each row that `where` left out, and for each empty list
    rejected_elements: Mapping[int, list[int]] = field(default_factory=dict)  # by offset, unless it is all
