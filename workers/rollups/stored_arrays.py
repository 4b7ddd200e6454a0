"""Stores arrays in as few bytes as hold them exactly, so that any stretch can be read by itself.

    format (1) | length of the directory (4) | directory (msgpack) | the arrays' bytes

The directory lists sections, each a list of arrays. A short array of numbers is in the directory itself.
"""

import struct
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from sketchwood.algorithms.core.columns import Ints
from sketchwood.algorithms.core.errors import FormatError, check_format
from sketchwood.algorithms.sketches.packed import Packed, edges_of

Read = Callable[[int, int], Any]  # the bytes from one position up to another

_FORMAT = 2
_PREFIX = struct.Struct("<BI")
_SHORT = 24  # numbers that msgpack stores sooner than NumPy finds their range
_SCALES = 10.0 ** np.arange(7)
_PROBES = 16
_THREE_BYTES = np.dtype([("low", "<u2"), ("high", "u1")])
_UNSIGNED = {1: np.uint8, 2: np.uint16, 3: np.uint32, 4: np.uint32, 8: np.uint64}


class _Extent(
    msgspec.Struct, omit_defaults=True, rename={"at": "a", "width": "w", "base": "b", "scale": "s"}
):
    """An array outside the directory. A value is (`base` + the unsigned integer stored) / `scale`."""

    at: int
    width: int  # in bytes; 0 if all values are equal
    base: int = 0
    scale: int = 0  # 0 if the integer is the value's own bits


_Entry = list[int | float] | _Extent
_encode = msgspec.msgpack.Encoder().encode
_decode = msgspec.msgpack.Decoder(list[list[_Entry]]).decode


def write_sections(sections: Iterable[Sequence[NDArray[Any]]]) -> bytes:
    """Arrays of int64 and float64 are narrowed. Bytes and hashes (uint8 and uint64) stay as they are."""
    directory: list[list[_Entry]] = []
    bodies: list[Any] = []
    at = 0
    for arrays in sections:
        directory.append(entries := [])
        for array in arrays:
            if array.dtype.kind == "u":
                body, extent = np.ascontiguousarray(array), _Extent(at, array.itemsize)
            elif len(array) <= _SHORT:
                entries.append(array.tolist())
                continue
            else:
                body, extent = _narrow(array, at)
            entries.append(extent)
            bodies.append(body)
            at += body.nbytes
    head = _encode(directory)
    return b"".join([_PREFIX.pack(_FORMAT, len(head)), head, *bodies])


def _narrow(array: NDArray[Any], at: int) -> tuple[NDArray[Any], _Extent]:
    scale = 0
    if array.dtype.kind == "f":
        array, scale = _as_decimals(array)
    least = int(array.min())
    span = int(array.max()) - least
    if span >> 32:
        return np.ascontiguousarray(array), _Extent(at, 8, 0, scale)
    if not span:
        return array[:0], _Extent(at, 0, least, scale)
    width = (span.bit_length() + 7) // 8
    narrow = np.subtract(array, least, out=np.empty(len(array), _UNSIGNED[width]), casting="unsafe")
    if width == 3:
        words, narrow = narrow, np.empty(len(array), _THREE_BYTES)
        narrow["low"], narrow["high"] = words, words >> 16
    return narrow, _Extent(at, width, least, scale)


def _as_decimals(numbers: NDArray[np.float64]) -> tuple[Ints, int]:
    """Integers and a power of ten whose quotients are these numbers bit for bit; or else the bits, and 0."""
    bits, probes = numbers.view(np.int64), numbers[:: len(numbers) // _PROBES, None]
    with np.errstate(all="ignore"):
        for scale in _SCALES[(np.rint(probes * _SCALES) / _SCALES == probes).all(axis=0)][:3]:
            scaled = numbers * scale
            integers = np.rint(scaled, out=scaled).astype(np.int64)
            if np.array_equal(np.divide(integers, scale, out=scaled).view(np.int64), bits):
                return integers, int(scale)
    return bits, 0


def read_sections(read: Read) -> list["Section"]:
    try:
        version, length = _PREFIX.unpack(read(0, _PREFIX.size))
        check_format("page", _FORMAT, "page", version)
        directory = _decode(read(_PREFIX.size, _PREFIX.size + length))
    except (struct.error, msgspec.DecodeError) as error:
        raise FormatError(f"a stored page is damaged: {error}") from error
    return [Section(read, _PREFIX.size + length, entries) for entries in directory]


class Section:
    """Each call reads a stretch of the next array, in the order in which they were written."""

    def __init__(self, read: Read, origin: int, entries: list[_Entry]) -> None:
        self._read, self._origin, self._entries = read, origin, iter(entries)

    def array(self, dtype: Any, start: int, end: int) -> NDArray[Any]:
        entry = next(self._entries)
        if isinstance(entry, list):
            return np.array(entry[start:end], dtype)
        values: NDArray[Any]
        if entry.width and end > start:
            at = self._origin + entry.at
            data = self._read(at + entry.width * start, at + entry.width * end)
            if len(data) != entry.width * (end - start):
                raise FormatError("a stored page is damaged: it ends too soon")
            if entry.width == 3:
                values = np.ndarray(end - start, np.uint32, b"".join([data, b"\0"]), strides=3) & 0xFFFFFF
            else:
                values = np.frombuffer(data, _UNSIGNED[entry.width])
        else:
            values = np.zeros(end - start, np.uint8)
        if dtype is np.uint8:
            return values
        # Always a copy, which is aligned and writable like any array that kernels are compiled for.
        integers = np.add(values, entry.base, dtype=np.int64, casting="unsafe")
        return np.asarray(integers / entry.scale if entry.scale else integers.view(dtype))

    def lists(self, dtype: Any, start: int, end: int) -> tuple[NDArray[Any], Ints]:
        """From an array of lengths and one of values: the values of some lists, and their edges."""
        edges = edges_of(self.array(np.int64, 0, end))[start:]
        first = int(edges[0])
        return self.array(dtype, first, int(edges[-1])), edges - first if first else edges

    def packed(self, start: int, end: int) -> Packed:
        return Packed(*self.lists(np.uint8, start, end))
