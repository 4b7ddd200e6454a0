"""Applies a field's rule to raw values of any mix of kinds."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import date, datetime, time
from decimal import Decimal
from typing import Any, NamedTuple
from uuid import UUID

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sketchwood.workers.input.records.map_all import map_all
from sketchwood.workers.input.records.packed import column_of
from sketchwood.workers.input.records.raw import Mixed, Rare, Raw, TimeCounts, python_values, widened
from sketchwood.workers.input.records.values import ARROW_TYPES, RULES, Rule, means_missing, only

_SPELLINGS: dict[type, Callable[[Any], str]] = {
    bytes: bytes.decode,
    datetime: datetime.isoformat,
    date: date.isoformat,
    time: time.isoformat,
    **dict.fromkeys((Decimal, UUID, int, str), str),
}


class TypedColumn(NamedTuple):
    values: pa.Array
    unfit: dict[int, object]  # the rows that are null because their value does not fit, with that value


def read_column(raw: Raw, rule: Rule, missing: tuple[str, ...] = ()) -> TypedColumn:
    """`missing` lists the user's own spellings of no value."""
    if isinstance(raw, Mixed):
        return _read_mixed([raw], rule, missing)[0]
    if isinstance(raw, TimeCounts):
        return read_column(raw.times() if rule.takes_timestamps else raw.integers, rule, missing)
    if isinstance(raw, Rare):
        return _read_as_text(raw, rule, missing)
    if isinstance(raw, list):
        return read_column(column_of(raw), rule, missing)
    if (plain := _plain_array(raw, rule)) is None:
        return _read_as_text(python_values(raw), rule, missing)
    return _read_plain(plain, rule, missing)


def read_columns(raws: Sequence[Raw], rule: Rule, missing: tuple[str, ...]) -> list[TypedColumn]:
    mixed = [raw for raw in raws if isinstance(raw, Mixed)]
    together = iter(_read_mixed(mixed, rule, missing) if mixed else ())
    return [next(together) if isinstance(raw, Mixed) else read_column(raw, rule, missing) for raw in raws]


def _read_mixed(raws: Sequence[Mixed], rule: Rule, missing: tuple[str, ...]) -> list[TypedColumn]:
    """Several columns at once, because a few stray values cost as much to read as thousands."""
    alike: defaultdict[object, list[Any]] = defaultdict(list)
    for raw in raws:
        for part in raw.parts:
            alike[part.type if isinstance(part, pa.Array) else object()].append(part)
    read: list[pa.Array] = []
    unfit: dict[int, object] = {}  # by place in all that is read
    spans, end = {}, 0
    for parts in alike.values():
        whole = pa.concat_arrays(parts) if len(parts) > 1 else parts[0]
        column, start = read_column(whole, rule, missing), end
        unfit |= {start + index: value for index, value in column.unfit.items()}
        read.append(column.values)
        end += len(whole)
        for part in parts:
            spans[id(part)] = np.arange(start, start + len(part))
            start += len(part)
    values, is_unfit, columns = pa.concat_arrays(read), np.zeros(end, np.bool_), []
    is_unfit[list(unfit)] = True
    for raw in raws:
        places = np.concatenate([spans[id(part)] for part in raw.parts])[raw.places]
        rows = np.flatnonzero(is_unfit[places]).tolist() if unfit else []
        columns.append(TypedColumn(values.take(places), {row: unfit[places[row]] for row in rows}))
    return columns


def _read_as_text(rare: list[Any], rule: Rule, missing: tuple[str, ...]) -> TypedColumn:
    """Convert through text, which is lossless. Lists and maps have no text form, and fit no field."""
    texts = map_all(lambda value: _SPELLINGS[type(value)](value), rare, lambda *_: None)
    values, unfit = _read_plain(pa.array(texts, pa.string()), rule, missing)
    unspelled = (row for row, text in enumerate(texts) if text is None and rare[row] is not None)
    return TypedColumn(values, {row: rare[row] for row in (*unfit, *unspelled)})


def _read_plain(plain: pa.Array, rule: Rule, missing: tuple[str, ...]) -> TypedColumn:
    if missing and plain.type == pa.string():
        plain = only(plain, pc.invert(pc.is_in(plain, pa.array(missing))))
    values = rule.convert(plain)
    if missing:  # by value too: "-999" stands for -999.0
        kept = pc.invert(pc.is_in(values, rule.convert(pa.array(missing)), skip_nulls=True))
        plain, values = only(plain, kept), only(values, kept)
    if values.null_count == plain.null_count:
        return TypedColumn(values, {})
    empty = np.flatnonzero(values.is_null().to_numpy(zero_copy_only=False))
    unfit = empty[~means_missing(plain.take(empty)).to_numpy(zero_copy_only=False)]
    return TypedColumn(values, dict(zip(unfit.tolist(), python_values(plain.take(unfit)), strict=True)))


def _plain_array(array: pa.Array, rule: Rule) -> pa.Array | None:
    """The array in a type that rules take, if Arrow can get it there."""
    kind = array.type
    is_time = pa.types.is_timestamp(kind) or kind == pa.date32()
    if kind in ARROW_TYPES.values() or (is_time and rule.takes_timestamps):
        return array
    if pa.types.is_dictionary(kind):
        return _plain_array(array.dictionary_decode(), rule)
    if pa.types.is_floating(kind):
        return array.cast(pa.float64()) if rule is RULES["integer"] else widened(array)
    if pa.types.is_integer(kind) and kind != pa.uint64():
        return array.cast(pa.int64())
    if kind in (pa.binary(), pa.large_binary()):
        with suppress(pa.ArrowInvalid):  # some are not UTF-8
            return array.cast(pa.string())
    if kind in (pa.null(), pa.uint64(), pa.large_string(), pa.string_view(), pa.date32()):
        return array.cast(pa.string())
    return None
