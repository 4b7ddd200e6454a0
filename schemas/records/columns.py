"""Applies a field's rule to raw values of any mix of kinds, as parsers give them."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from datetime import date, datetime, time
from decimal import Decimal
from itertools import compress
from types import NoneType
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
_NO_ROWS: Rows = np.empty(0, np.intp)


class Column(NamedTuple):
    values: pa.Array
    unfit: Rows  # where a value is null because it does not fit, and not because it is missing


def read_column(raw: Raw, rule: Rule, missing: tuple[str, ...] = ()) -> Column:
    if not isinstance(raw, list):
        plain = _plain_array(raw, rule)
        if plain is not None:
            return _read_plain(plain, rule, missing)
        raw = python_values(raw)
    with suppress(msgspec.ValidationError, OverflowError):
        usual = msgspec.convert(raw, _LISTS_OF[rule.usual])  # Arrow alone would take True for a number
        return _read_plain(pa.array(usual, _ARROW_TYPES[rule.usual]), rule, missing)
    return _read_mixed(raw, rule, missing)


def python_values(raw: Raw) -> list[Any]:
    if isinstance(raw, list):
        return raw
    # Python's own times stop at microseconds and at year 9999.
    values: list[Any] = (raw.cast(pa.string()) if pa.types.is_temporal(raw.type) else raw).to_pylist()
    return values


def _read_plain(plain: pa.Array, rule: Rule, missing: tuple[str, ...]) -> Column:
    if missing and plain.type == pa.string():
        plain = only(plain, pc.invert(pc.is_in(plain, pa.array(missing))))
    values = rule.convert(plain)
    if missing:  # by value too: "-999" stands for -999.0
        kept = pc.invert(pc.is_in(values, rule.convert(pa.array(missing)), skip_nulls=True))
        plain, values = only(plain, kept), only(values, kept)
    if values.null_count == plain.null_count:
        return Column(values, _NO_ROWS)
    empty = np.flatnonzero(values.is_null().to_numpy(zero_copy_only=False))
    return Column(values, empty[~means_missing(plain.take(empty)).to_numpy(zero_copy_only=False)])


def _read_mixed(raw: list[Any], rule: Rule, missing: tuple[str, ...]) -> Column:
    kinds = set(map(type, raw)) - {NoneType}
    if len(kinds) == 1 and (kind := kinds.pop()) in _ARROW_TYPES:
        with suppress(OverflowError):
            return _read_plain(pa.array(raw, _ARROW_TYPES[kind]), rule, missing)
    parts, unfit = [], []
    places = np.full(len(raw), -1)
    filled = 0
    for rows, plain in _split_by_kind(raw):
        if plain is None:
            unfit.append(rows)
            continue
        column = _read_plain(plain, rule, missing)
        parts.append(column.values)
        unfit.append(rows[column.unfit])
        places[rows] = np.arange(filled, filled + len(rows))
        filled += len(rows)
    values = pa.concat_arrays(parts or [rule.convert(pa.array([], pa.string()))])
    return Column(values.take(pa.array(places, mask=places < 0)), np.concatenate(unfit))


def _split_by_kind(raw: list[Any]) -> Iterator[tuple[Rows, pa.Array | None]]:
    """The rows of each Python type with their values, or with None for lists and the like."""
    types = list(map(type, raw))
    codes = {kind: code for code, kind in enumerate(set(types))}
    coded = np.frombuffer(bytes(map(codes.__getitem__, types)), np.uint8)
    for kind in codes.keys() - {NoneType}:
        chosen = coded == codes[kind]
        rows, values = np.flatnonzero(chosen), list(compress(raw, chosen.tobytes()))
        with suppress(KeyError, OverflowError):
            yield rows, pa.array(values, _ARROW_TYPES[kind])
            continue
        # Rarer kinds of value are read as their text, which loses nothing.
        spell = _SPELLINGS.get(kind, lambda _: None)
        texts = pa.array(map_all(spell, values, lambda *_: None), pa.string())
        spelled = texts.is_valid().to_numpy(zero_copy_only=False)
        yield rows[spelled], texts.drop_null()
        yield rows[~spelled], None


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
