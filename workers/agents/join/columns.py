"""Rows as they travel and wait: their fields and the join's own columns, in one Arrow batch."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from sketchwood.algorithms.core.columns import Ints
from sketchwood.schemas.batch import Batch

# No field has such a name.
TIME, OFFSET, ORDER, NOTE = "\0time", "\0offset", "\0order", "\0note"


def with_places(batch: Batch, fields: Sequence[str]) -> pa.RecordBatch:
    columns = {name: batch.columns[name] for name in fields}
    return pa.record_batch(columns | {TIME: batch.times, OFFSET: batch.offsets})


def as_batch(rows: pa.RecordBatch) -> Batch:
    fields = [name for name in rows.column_names if name not in (TIME, OFFSET, ORDER, NOTE)]
    return Batch(rows.select(fields), ints_in(rows, TIME), ints_in(rows, OFFSET))


def ints_in(rows: pa.RecordBatch | pa.Table, name: str) -> Ints:
    """A copy, because Numba would compile a kernel again for a read-only array."""
    return np.array(rows[name].to_numpy())


def encode_rows(rows: pa.RecordBatch) -> bytes:
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, rows.schema) as writer:
        writer.write_batch(rows)
    data: bytes = sink.getvalue().to_pybytes()
    return data


def decode_rows(data: bytes) -> pa.RecordBatch:
    return pa.ipc.open_stream(data).read_next_batch()


def in_pieces(rows: pa.RecordBatch, size: int, together: Ints | None = None) -> list[pa.RecordBatch]:
    """Of at most `size` bytes, unless one row is larger. Rows with one value of `together` stay together."""
    if rows.nbytes <= size:
        return [rows]
    middle = len(rows) // 2
    if together is not None:
        value = together[middle]
        middle = int(np.searchsorted(together, value) or np.searchsorted(together, value, "right"))
    if not 0 < middle < len(rows):
        return [rows]
    halves = (None, None) if together is None else (together[:middle], together[middle:])
    return in_pieces(rows[:middle], size, halves[0]) + in_pieces(rows[middle:], size, halves[1])
