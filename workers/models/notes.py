"""Numbers that wait with a row for its label, as a binary value for each row."""

from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import DTypeLike, NDArray


class Late(NamedTuple):
    """The arguments of `LateLearner.run_late`, with its notes as a matrix."""

    origins: NDArray[np.int64]
    earlier: NDArray[Any]


def recall(earlier: NDArray[Any], current: NDArray[Any], origins: NDArray[np.int64]) -> NDArray[Any]:
    """For each step, what was noted when its row first came, or NaN. `current` is this batch's notes.

    They are rounded as `earlier` was, so it makes no difference where a batch is cut.
    """
    known = np.full((len(earlier) + len(current) + 1, current.shape[1]), np.nan, earlier.dtype)
    known[: len(earlier), : earlier.shape[1]] = earlier[:, : current.shape[1]]
    known[len(earlier) : -1] = current
    return known.take(origins, axis=0).astype(np.float64)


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
