"""Reads join records and waiting rows of version 1, which had a msgpack array for each row."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import msgspec
import numpy as np
import pyarrow as pa

from sketchwood.schemas.definitions import JoinSide
from sketchwood.schemas.joins import Forwarded, Value
from sketchwood.schemas.stored import StoredFormat
from sketchwood.workers.agents.join.columns import OFFSET, TIME
from sketchwood.workers.input.records.values import ARROW_TYPES

WAITING = 1  # the label of a page of waiting rows, which its number follows


class _OldWaiter(NamedTuple):
    number: int  # in order of arrival
    is_label: bool
    id: Value
    arrived: int
    values: bytes
    prediction: Value = None


_PAGE_FORMAT = StoredFormat[list[_OldWaiter]]("page of waiting rows", 1, list[_OldWaiter])
_decode = msgspec.msgpack.Decoder(list[Value]).decode


def rows_in_record(record: Forwarded, side: JoinSide) -> pa.RecordBatch | None:
    return _rows(side, record.ids, record.values, record.times, record.offsets)


def waiting_in(
    pages: Iterable[bytes], sides: Sequence[JoinSide]
) -> tuple[pa.RecordBatch | None, pa.Array, pa.RecordBatch | None]:
    """The rows, their predictions and the labels. When each arrived stands for its time."""
    waiters, found = [waiter for page in pages for waiter in _PAGE_FORMAT.decode(page)], []
    for side in sides:
        own = [waiter for waiter in waiters if waiter.is_label == side.is_labels]
        ids, values, times = [w.id for w in own], [w.values for w in own], [w.arrived for w in own]
        found.append(_rows(side, ids, values, times, [-1] * len(own)))
    label_type = ARROW_TYPES[sides[1].stream.fields[sides[1].fields[0]]]
    return found[0], pa.array([w.prediction for w in waiters if not w.is_label], label_type), found[1]


def _rows(
    side: JoinSide,
    ids: Sequence[Value],
    values: Sequence[bytes | msgspec.Raw],
    times: Sequence[int],
    offsets: Sequence[int],
) -> pa.RecordBatch | None:
    if not ids:
        return None
    names = side.fields if side.is_labels else side.of.model.features
    named = {str(side.id_field): ids} | dict(zip(names, zip(*map(_decode, values), strict=True), strict=True))
    columns = {
        name: pa.array(column, ARROW_TYPES[side.stream.fields[name]]) for name, column in named.items()
    }
    return pa.record_batch(columns | {TIME: np.array(times, np.int64), OFFSET: np.array(offsets, np.int64)})
