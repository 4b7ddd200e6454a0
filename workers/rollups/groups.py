"""The columns that name the cells' groups: their hashes, and how they are stored."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from sketchwood.algorithms.core.columns import Hashes, Ints, Kind, integers_of, present_in, spans_of
from sketchwood.algorithms.core.splitmix import mix
from sketchwood.workers.rollups.stored_arrays import Section

SHARED = 0  # the hash of the cell that the groups past `max_groups` share
ARROW_TYPES = {"text": pa.string(), "number": pa.float64(), "integer": pa.int64(), "boolean": pa.bool_()}
_SEED = np.uint64(0x9E3779B97F4A7C15)


def hash_groups(fields: Sequence[Hashes], count: int) -> Hashes:
    """From the hashes of each `by` field's values. Stored pages depend on the result."""
    hashes = np.full(count, _SEED)
    for field in fields:
        hashes = mix(hashes + field)
    return np.maximum(hashes, np.uint64(SHARED + 1), out=hashes)


def group_sizes(group: pa.Array) -> Ints:
    _, begins, ends = spans_of(group)
    return ends - begins + 1


def group_to_arrays(group: pa.Array, kind: Kind) -> list[NDArray[Any]]:
    if kind == "text":  # which is never empty, so that a length of 0 can stand for a missing value
        data, begins, ends = spans_of(group.fill_null("") if group.null_count else group)
        return [ends - begins, data[begins[0] : ends[-1]] if len(group) else data[:0]]
    values = group.fill_null(0).to_numpy() if kind == "number" else integers_of(group)
    return [present_in(group).astype(np.int64), values]


def group_from_arrays(section: Section, kind: Kind, start: int, end: int) -> pa.Array:
    if kind == "text":
        data, edges = section.lists(np.uint8, start, end)
        present, buffers = edges[1:] > edges[:-1], [edges.astype(np.int32), data]
    else:
        present = section.array(np.int64, start, end) > 0
        values = section.array(np.float64 if kind == "number" else np.int64, start, end)
        buffers = [np.packbits(values, bitorder="little") if kind == "boolean" else values]
    buffers.insert(0, np.packbits(present, bitorder="little"))
    return pa.Array.from_buffers(ARROW_TYPES[kind], end - start, list(map(pa.py_buffer, buffers)))
