"""Numbers that wait with a row for its label, as a binary value for each row."""

from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import DTypeLike, NDArray


def as_notes(values: NDArray[np.floating[Any]]) -> pa.Array:
    """A note for each row of the matrix."""
    offsets = np.arange(len(values) + 1, dtype=np.int64) * values.shape[1] * values.itemsize
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(values.tobytes())]
    return pa.Array.from_buffers(pa.large_binary(), len(values), buffers).cast(pa.binary())


def from_notes(notes: pa.Array, dtype: DTypeLike, least_width: int = 0) -> NDArray[Any]:
    """The matrix again, with NaN where a note is null or shorter than the longest."""
    notes = notes.cast(pa.large_binary()).fill_null(b"")
    _, offsets, data = notes.buffers()
    ends = np.frombuffer(offsets, np.int64)[notes.offset :][: len(notes) + 1]
    flat = np.frombuffer(data[ends[0] : ends[-1]], dtype)
    widths = np.diff(ends) // flat.itemsize
    values = np.full((len(notes), widths.max(initial=least_width)), np.nan, dtype)
    values[np.arange(values.shape[1]) < widths[:, None]] = flat
    return values
