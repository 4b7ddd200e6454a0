"""Turns what callers pass into the flat arrays that sketches are built from."""

from collections.abc import Iterator
from functools import cached_property
from itertools import pairwise
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

Kind = Literal["text", "number", "integer", "boolean"]
Ints = NDArray[np.int64]
Floats = NDArray[np.float64]
Hashes = NDArray[np.uint64]
Mask = NDArray[np.bool_]


class Spans(NamedTuple):
    """Items as stretches of one buffer: UTF-8, or a number's eight bytes. An empty one is missing."""

    data: NDArray[np.uint8]
    begins: Ints
    ends: Ints

    def take(self, rows: Any) -> "Spans":
        return Spans(self.data, self.begins[rows], self.ends[rows])

    def hashes(self) -> Hashes:
        """The hashes that a Theta sketch of the library would keep, and 0 for a missing item."""
        from sketchwood.algorithms.core.hashing import hash_spans  # here, because Numba is slow to import

        hashes = np.empty(len(self.begins), np.uint64)
        hash_spans(*self, hashes)
        return hashes


class Runs:
    """Splits rows into consecutive runs, of which each is to become one sketch. A run may be empty."""

    def __init__(self, edges: Ints) -> None:
        self.edges = edges

    @classmethod
    def single(cls, rows: int) -> "Runs":
        return cls(np.array([0, rows], np.int64))

    def __len__(self) -> int:
        return len(self.edges) - 1

    def __iter__(self) -> Iterator[tuple[int, int]]:
        return pairwise(self.edges.tolist())

    @cached_property
    def lengths(self) -> Ints:
        return np.diff(self.edges)

    def of_rows(self) -> Ints:
        return np.repeat(np.arange(len(self)), self.lengths)

    def where(self, kept: Mask) -> "Runs":
        """The same runs once only the `kept` rows are left."""
        return self if kept.all() else Runs(np.searchsorted(np.flatnonzero(kept), self.edges))

    def firsts(self, values: NDArray[Any]) -> Mask:
        """Marks each value that differs from the one before it in its run."""
        first = np.ones(len(values) + 1, np.bool_)
        np.not_equal(values[1:], values[:-1], out=first[1:-1])
        first[self.edges] = True
        return first[:-1]


def bytes_of(buffer: Any) -> NDArray[np.uint8]:
    """Always read-only, since Numba would compile every kernel again for a writable buffer."""
    data = np.frombuffer(buffer, np.uint8)
    data.flags.writeable = False
    return data


def arrow_of(values: Any) -> Any:
    """One Arrow array from a list, or a NumPy, pandas, polars or Arrow column."""
    import pyarrow as pa

    if isinstance(values, str | bytes):
        raise TypeError("expected a column of values, not one value. Put it in a list.")
    if hasattr(values, "__arrow_c_stream__") and not hasattr(values, "iloc"):
        values = pa.chunked_array(values)
    elif not isinstance(values, pa.Array):
        values = values if hasattr(values, "__len__") else list(values)
        try:
            values = pa.array(values, from_pandas=True)
        except OverflowError as error:
            raise ValueError("an integer does not fit in 64 bits. Pass such values as text.") from error
    if isinstance(values, pa.ChunkedArray):
        values = values.chunk(0) if values.num_chunks == 1 else values.combine_chunks()
    return values.dictionary_decode() if pa.types.is_dictionary(values.type) else values


def kind_of(array: Any) -> Kind | None:
    """None for a column of nothing but nulls."""
    name = str(array.type)
    if "string" in name or "binary" in name:
        return "text"
    if name.startswith(("int", "uint")):
        return "integer"
    if name in ("double", "float", "halffloat"):
        return "number"
    if name == "bool":
        return "boolean"
    if name != "null":
        raise TypeError(f"cannot sketch values of type {name}. Pass text, numbers or booleans.")
    return None


def spans_of(array: Any) -> Spans:
    kind = kind_of(array)
    if kind == "text":
        return _text_spans(array)
    if kind == "number":
        numbers = numbers_of(array) + 0.0  # -0.0 becomes 0.0, as in the library
        return _fixed_spans(numbers, ~np.isnan(numbers))
    return _fixed_spans(integers_of(array), present_in(array))


def present_in(array: Any) -> Mask:
    if not array.null_count:
        return np.ones(len(array), np.bool_)
    present: Mask = array.is_valid().to_numpy(zero_copy_only=False)
    return present


def numbers_of(array: Any) -> Floats:
    """NaN stands for a missing value."""
    if kind_of(array) == "text":
        raise TypeError("expected numbers, not text")
    numbers: Floats = array.cast("float64", safe=False).to_numpy(zero_copy_only=False)
    return numbers


def integers_of(array: Any) -> Ints:
    """0 stands for a missing value. Unsigned values from 2**63 keep their bits."""
    integers = array.cast("int64", safe=False)
    filled: Ints = (integers.fill_null(0) if array.null_count else integers).to_numpy()
    return filled


def item_of(name: bytes, kind: Kind | None) -> Any:
    """The value that a span holds. Bytes that are not UTF-8 survive as surrogates."""
    if not name:
        return None
    if kind == "text":
        return name.decode(errors="surrogateescape")
    if kind == "number":
        return float(np.frombuffer(name, np.float64)[0])
    integer = int.from_bytes(name, "little", signed=True)
    return bool(integer) if kind == "boolean" else integer


def name_of(item: Any, kind: Kind | None) -> bytes:
    """The span that holds a value."""
    if item is None:
        return b""
    if kind in ("text", None):
        return item if isinstance(item, bytes) else str(item).encode(errors="surrogateescape")
    if kind == "number":
        return np.float64(item + 0.0).tobytes()
    if item != int(item) or not -(2**63) <= item < 2**63:
        return repr(item).encode().ljust(9)  # which no integer has, being longer
    return int(item).to_bytes(8, "little", signed=True)


def spans_of_names(names: list[bytes]) -> Spans:
    edges = np.cumsum([0, *map(len, names)], dtype=np.int64)
    return Spans(bytes_of(b"".join(names)), edges[:-1], edges[1:])


def _text_spans(array: Any) -> Spans:
    if str(array.type) not in ("string", "binary", "large_string", "large_binary"):
        array = array.cast("large_binary")
    _, offsets, data = array.buffers()
    width = np.int64 if str(array.type).startswith("large") else np.int32
    edges = np.frombuffer(offsets, width)[array.offset : array.offset + len(array) + 1].astype(np.int64)
    ends = np.where(present_in(array), edges[1:], edges[:-1]) if array.null_count else edges[1:]
    return Spans(bytes_of(data or b""), edges[:-1], ends)


def _fixed_spans(values: NDArray[Any], present: Mask) -> Spans:
    begins = np.arange(0, 8 * len(values), 8)
    return Spans(bytes_of(values), begins, begins + 8 * present)
