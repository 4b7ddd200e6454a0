"""Turns Python values into Arrow columns by way of msgpack.

msgspec writes a value in a few nanoseconds and says what kind it is, and a kernel reads that back. Arrow's
own conversion takes several times as long, and would take True for a number.
"""

from contextlib import suppress
from typing import Any, NamedTuple

import msgspec
import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from sketchwood.algorithms.core.columns import Ints, bytes_of
from sketchwood.workers.input.records.map_all import map_all
from sketchwood.workers.input.records.packed_kinds import BOOLEAN, BYTES, FLOAT32, MISSING, OTHER, TEXT
from sketchwood.workers.input.records.raw import Mixed, Rare, Raw, python_values

_TYPES = (pa.null(), pa.float64(), pa.float32(), pa.int64(), pa.bool_(), pa.large_string(), pa.large_binary())
_UNPACKABLE = (OverflowError, RecursionError, TypeError, ValueError)
_UNSHOWN = ["..."]  # a list fits no field


class Step(NamedTuple):
    """One value of a packed row."""

    skip: int  # bytes before it
    column: int  # if several steps fill one column, the first value wins
    members: int = 0  # if it is a nested struct or null: how many of the next steps are inside it


def _plain(unknown: object) -> object:
    return unknown.item() if isinstance(unknown, np.number | np.bool_ | np.str_) else [str(unknown)]


encode = msgspec.msgpack.Encoder(enc_hook=_plain).encode


def header_size(members: int) -> int:
    """Of a msgpack array or map."""
    return 1 if members < 16 else 3 if members < 2**16 else 5


def pack(rows: list[Any]) -> memoryview:
    """The rows end to end."""
    try:
        return memoryview(encode(rows))[header_size(len(rows)) :]
    except _UNPACKABLE:
        return memoryview(b"".join(map_all(encode, rows, lambda row, _: encode(_packable(rows[row])))))


def column_of(values: list[Any]) -> Raw:
    return columns_of(pack(values), len(values), np.array([Step(0, 0)]))[0]


def columns_of(packed: bytes | memoryview, rows: int, steps: Ints) -> list[Raw]:
    """Each is one array, unless it has values of several kinds."""
    # Numba takes a while to import, and CSV and Parquet files need none of it.
    from sketchwood.workers.input.records.packed_kernels import scan

    data, shape = bytes_of(packed), (steps[:, 1].max(initial=-1) + 1, rows)
    kinds, numbers, begins = np.zeros(shape, np.uint8), np.zeros(shape, np.int64), np.empty(shape, np.int64)
    scan(data, steps, kinds, numbers, begins)
    found = np.bitwise_or.reduce(1 << kinds, axis=1).tolist()
    return [_column(data, *each) for each in zip(found, kinds, numbers, begins, strict=True)]


def _column(data: Any, found: int, kinds: NDArray[np.uint8], numbers: Ints, begins: Ints) -> Raw:
    present = [kind for kind in range(MISSING + 1, OTHER + 1) if found >> kind & 1]
    if not present:
        return pa.nulls(len(kinds))
    if len(present) == 1 and present != [OTHER]:
        valid = pa.py_buffer(np.packbits(kinds, bitorder="little")) if found >> MISSING & 1 else None
        return _part(data, present[0], numbers.copy(), begins, valid)  # a view would keep every column alive
    rows = [np.flatnonzero(kinds == kind) for kind in present]
    parts = [_part(data, kind, numbers[at], begins[at]) for kind, at in zip(present, rows, strict=True)]
    return Mixed.of(parts, rows, len(kinds))


def _part(data: Any, kind: int, numbers: Ints, begins: Ints, valid: pa.Buffer | None = None) -> Raw:
    if kind == OTHER:
        pieces = python_values(_part(data, BYTES, numbers, begins))
        return Rare(map_all(msgspec.msgpack.decode, pieces, lambda *_: _UNSHOWN))
    buffers: list[Any] = [np.packbits(numbers, bitorder="little") if kind == BOOLEAN else numbers]
    if kind == FLOAT32:
        buffers = [numbers.astype(np.uint32)]
    elif kind in (TEXT, BYTES):
        from sketchwood.workers.input.records.packed_kernels import gather

        buffers = [np.empty(len(numbers) + 1, np.int64), np.empty(numbers.sum(), np.uint8)]
        gather(data, begins, numbers, *buffers)
    return pa.Array.from_buffers(_TYPES[kind], len(numbers), [valid, *map(pa.py_buffer, buffers)])


def _packable(value: Any) -> Any:
    """With what msgpack cannot hold replaced by something that every field reads alike."""
    if isinstance(value, msgspec.Struct):
        return type(value)(*map(_packable, msgspec.structs.astuple(value)))
    if isinstance(value, tuple):
        return tuple(map(_packable, value))
    if isinstance(value, list | dict):  # it may be nested too deeply
        return _UNSHOWN
    with suppress(*_UNPACKABLE):
        encode(value)
        return value
    with suppress(ValueError):  # Python will not spell thousands of digits
        return value.encode(errors="surrogatepass") if isinstance(value, str) else str(value)
    return _UNSHOWN
