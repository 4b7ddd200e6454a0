"""Applies a field's rule to raw values of any mix of kinds, as parsers give them."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from datetime import date, datetime, time
from decimal import Decimal
from itertools import compress, count, repeat
from operator import is_not
from typing import Any, NamedTuple, TypeAlias
from uuid import UUID

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from sketchwood.schemas.records.map_all import map_all
from sketchwood.schemas.records.values import Rule, means_missing, only

Raw: TypeAlias = list[Any] | pa.Array
Rows = NDArray[np.intp]

_ARROW_TYPES = {str: pa.string(), float: pa.float64(), int: pa.int64(), bool: pa.bool_()}
_LISTS_OF = {str: list[str | None], float: list[float | None], int: list[int | None], bool: list[bool | None]}
_SPELLINGS: dict[type, Callable[[Any], str | None]] = {
    bytes: bytes.decode,
    datetime: datetime.isoformat,
    date: date.isoformat,
    time: time.isoformat,
    Decimal: str,
    UUID: str,
    int: str,
}
_as_msgpack = msgspec.msgpack.Encoder().encode
_TAGGED_FLOAT = np.dtype([("tag", "u1"), ("value", ">f8")])
_STRETCH = 256  # values that are checked at once, in a column that has strays


class Column(NamedTuple):
    values: pa.Array
    unfit: dict[int, object]  # the rows that are null because their value does not fit, with that value


def read_column(raw: Raw, rule: Rule) -> Column:
    reader = ColumnReader(rule)
    reader.add(raw)
    return reader.finish()


def python_values(raw: Raw) -> list[Any]:
    if isinstance(raw, list):
        return raw
    # Python's own times stop at microseconds and at year 9999.
    values: list[Any] = (raw.cast(pa.string()) if pa.types.is_temporal(raw.type) else raw).to_pylist()
    return values


class ColumnReader:
    """Takes a column a part at a time, so that parsed values leave Python while in the CPU's cache."""

    def __init__(self, rule: Rule, missing: tuple[str, ...] = ()) -> None:
        self._rule = rule
        self._missing = missing
        self._size = 0
        self._parts: dict[pa.DataType, list[tuple[int, pa.Array]]] = {}  # each with its first row
        self._strays: dict[int, object] = {}  # values of another kind than their part, which has null there

    def add(self, raw: Raw) -> None:
        plain = None if isinstance(raw, list) else _plain_array(raw, self._rule)
        if plain is None:
            plain = self._pack(python_values(raw))
        self._parts.setdefault(plain.type, []).append((self._size, plain))
        self._size += len(raw)

    def finish(self) -> Column:
        if len(self._parts) == 1 and not self._strays:
            return self._read(_joined(*self._parts.values()))
        columns = []
        unfit: dict[int, object] = {}
        places = np.full(self._size, -1)
        filled = 0
        for rows, plain in self._by_kind():
            if plain is None:
                unfit |= {row: self._strays[row] for row in rows.tolist()}
                continue
            column = self._read(plain)
            columns.append(column.values)
            for index, value in column.unfit.items():
                row = int(rows[index])
                unfit[row] = self._strays.get(row, value)
            places[rows] = np.arange(filled, filled + len(rows))
            filled += len(rows)
        return Column(pa.concat_arrays(columns).take(places), unfit)

    def _pack(self, raw: list[Any]) -> pa.Array:
        """The values of the commonest kind. Others are set aside, as Arrow would take True for a number."""
        glance = [kind for kind in map(type, raw[:: len(raw) // 8 + 1]) if kind in _ARROW_TYPES]
        kind = max(set(glance), key=glance.count, default=self._rule.usual)
        if kind is int and self._rule.usual is float:
            kind = float
        if kind is float and (floats := _only_floats(raw)) is not None:
            return floats
        common: list[Any] = []
        step = _STRETCH if self._strays else len(raw) + 1
        for start in range(0, len(raw), step):
            common += self._without_strays(raw[start : start + step], kind, self._size + start)
        try:
            return pa.array(common, _ARROW_TYPES[kind])
        except OverflowError:
            self._strays.update(
                (row, value) for row, value in enumerate(raw, self._size) if value is not None
            )
            return pa.nulls(len(raw), pa.string())

    def _without_strays(self, stretch: list[Any], kind: type, first_row: int) -> list[Any]:
        if kind is not float or self._rule.usual is float:  # or else a long integer would lose digits
            try:
                checked: list[Any] = msgspec.convert(stretch, _LISTS_OF[kind])
                return checked
            except (msgspec.ValidationError, OverflowError):
                pass
        for index in compress(count(), map(is_not, map(type, stretch), repeat(kind))):
            if stretch[index] is not None:
                self._strays[first_row + index], stretch[index] = stretch[index], None
        return stretch

    def _by_kind(self) -> Iterator[tuple[Rows, pa.Array | None]]:
        """Rows with their values, or with None for lists and the like."""
        for parts in self._parts.values():
            yield (
                np.concatenate([np.arange(first, first + len(part)) for first, part in parts]),
                _joined(parts),
            )
        rows_of: dict[type, list[int]] = {}
        for row, value in self._strays.items():
            rows_of.setdefault(type(value), []).append(row)
        for kind, listed in rows_of.items():
            rows, values = np.array(listed), list(map(self._strays.__getitem__, listed))
            with suppress(KeyError, OverflowError):
                yield rows, pa.array(values, _ARROW_TYPES[kind])
                continue
            # Rarer kinds of value are read as their text, which loses nothing.
            texts = pa.array(
                map_all(_SPELLINGS.get(kind, lambda _: None), values, lambda *_: None), pa.string()
            )
            spelled = texts.is_valid().to_numpy(zero_copy_only=False)
            yield rows[spelled], texts.drop_null()
            yield rows[~spelled], None

    def _read(self, plain: pa.Array) -> Column:
        if self._missing and plain.type == pa.string():
            plain = only(plain, pc.invert(pc.is_in(plain, pa.array(self._missing))))
        values = self._rule.convert(plain)
        if self._missing:  # by value too: "-999" stands for -999.0
            kept = pc.invert(pc.is_in(values, self._rule.convert(pa.array(self._missing)), skip_nulls=True))
            plain, values = only(plain, kept), only(values, kept)
        if values.null_count == plain.null_count:
            return Column(values, {})
        empty = np.flatnonzero(values.is_null().to_numpy(zero_copy_only=False))
        unfit = empty[~means_missing(plain.take(empty)).to_numpy(zero_copy_only=False)]
        return Column(values, dict(zip(unfit.tolist(), python_values(plain.take(unfit)), strict=True)))


def _only_floats(raw: list[Any]) -> pa.Array | None:
    """msgpack writes a float as a tag and 8 bytes: a type check and a copy, in a third of Arrow's time."""
    try:
        packed = _as_msgpack(raw)
    except (TypeError, OverflowError, UnicodeError, RecursionError):
        return None
    header = 1 if len(raw) < 16 else 3 if len(raw) < 2**16 else 5
    if packed[header::9] != b"\xcb" * len(raw):
        return None
    floats = np.frombuffer(packed, _TAGGED_FLOAT, offset=header)["value"].astype(np.float64)
    return pa.Array.from_buffers(pa.float64(), len(raw), [None, pa.py_buffer(floats)])


def _joined(parts: list[tuple[int, pa.Array]]) -> pa.Array:
    return parts[0][1] if len(parts) == 1 else pa.concat_arrays([part for _, part in parts])


def _plain_array(array: pa.Array, rule: Rule) -> pa.Array | None:
    """The array in a type that rules take, if Arrow can get it there."""
    kind = array.type
    if kind in _ARROW_TYPES.values() or (pa.types.is_timestamp(kind) and rule.takes_timestamps):
        return array
    if pa.types.is_dictionary(kind):
        return _plain_array(array.dictionary_decode(), rule)
    if pa.types.is_floating(kind):
        return array.cast(pa.float64())
    if pa.types.is_integer(kind) and kind != pa.uint64():
        return array.cast(pa.int64())
    if kind in (pa.null(), pa.uint64(), pa.large_string(), pa.string_view(), pa.date32()):
        return array.cast(pa.string())
    return None
