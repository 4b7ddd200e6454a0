"""Walks rows of well-formed msgpack, and lays their values out by column."""

import numpy as np
from numpy.typing import NDArray

from sketchwood.algorithms.core.columns import Ints
from sketchwood.algorithms.core.hashing import Bytes
from sketchwood.algorithms.core.kernels import kernel
from sketchwood.workers.input.records.packed_kinds import (
    BOOLEAN,
    BYTES,
    FLOAT,
    FLOAT32,
    INTEGER,
    MISSING,
    OTHER,
    TEXT,
)

_SIGNED, _EXTENSION, _ARRAY, _MAP = range(OTHER + 1, OTHER + 5)
_FLOAT_TAG = 0xCB

# By a value's first byte: its kind, the size of the number that follows, and the number if none does.
# The number is the value itself, its length, or its count of members.
_TAGS = np.array(
    [
        *((INTEGER, 0, value) for value in range(128)),
        *((_MAP, 0, count) for count in range(16)),
        *((_ARRAY, 0, count) for count in range(16)),
        *((TEXT, 0, length) for length in range(32)),
        *((MISSING, 0, 0), (MISSING, 0, 0), (BOOLEAN, 0, 0), (BOOLEAN, 0, 1)),
        *((kind, size, 0) for kind in (BYTES, _EXTENSION) for size in (1, 2, 4)),
        *((FLOAT32, 4, 0), (FLOAT, 8, 0)),
        *((kind, size, 0) for kind in (INTEGER, _SIGNED) for size in (1, 2, 4, 8)),
        *((_EXTENSION, 0, length) for length in (1, 2, 4, 8, 16)),
        *((TEXT, size, 0) for size in (1, 2, 4)),
        *((kind, size, 0) for kind in (_ARRAY, _MAP) for size in (2, 4)),
        *((INTEGER, 0, value) for value in range(-32, 0)),
    ],
    np.int8,
)


@kernel
def _big_endian(data: Bytes, at: int, size: int) -> int:
    number = 0
    for byte in range(size):
        number = number << 8 | data[np.uint64(at + byte)]
    return number


@kernel
def _head(data: Bytes, at: int) -> tuple[int, int, int]:
    """A value's kind, its number, and the position after those."""
    tag = data[np.uint64(at)]
    kind, size = int(np.int64(_TAGS[tag, 0])), int(np.int64(_TAGS[tag, 1]))
    number = _TAGS[tag, 2] + _big_endian(data, at + 1, size)
    if kind == _SIGNED:
        kind, number = INTEGER, number << 64 - 8 * size >> 64 - 8 * size
    elif kind == INTEGER and size == 8 and number < 0:  # past 63 bits
        kind = OTHER
    return kind, number, at + 1 + size


@kernel
def _end_of(data: Bytes, at: int) -> int:
    unread = 1
    while unread:
        kind, number, at = _head(data, at)
        unread += number * ((kind == _ARRAY) + 2 * (kind == _MAP)) - 1
        at += number + 1 if kind == _EXTENSION else number if TEXT <= kind <= BYTES else 0
    return at


@kernel
def scan(data: Bytes, steps: Ints, kinds: NDArray[np.uint8], numbers: Ints, begins: Ints) -> None:
    """Fill three arrays that are by column and row. A number is a value's bits, or its length in `data`."""
    at = 0
    for row in range(kinds.shape[1]):
        step = 0
        while step < len(steps):
            begin, column, members = at + steps[step, 0], steps[step, 1], steps[step, 2]
            step += 1
            if data[np.uint64(begin)] == _FLOAT_TAG:  # the commonest tag, so it skips the table lookup
                kind, number, at = FLOAT, _big_endian(data, begin + 1, 8), begin + 9
            else:
                kind, number, at = _head(data, begin)
            if members:
                step += members if kind != _MAP else 0  # null, or an empty list
                continue
            if kind >= OTHER:
                kind, number = OTHER, _end_of(data, begin) - begin
                at = begin
            if kind != MISSING and kinds[column, row] == MISSING:
                kinds[column, row], numbers[column, row] = kind, number
                if kind >= TEXT:
                    begins[column, row] = at
            at += number if kind >= TEXT else 0


@kernel
def gather(data: Bytes, begins: Ints, lengths: Ints, offsets: Ints, out: Bytes) -> None:
    """Copy stretches of `data` end to end, as Arrow holds text."""
    at = offsets[0] = 0
    for row in range(len(lengths)):
        for byte in range(lengths[row]):
            out[np.uint64(at + byte)] = data[np.uint64(begins[row] + byte)]
        at = offsets[row + 1] = at + lengths[row]
