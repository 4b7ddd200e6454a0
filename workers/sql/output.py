"""Turns a relation into an answer, which has its values and their bounds apart."""

import base64
import math
from datetime import date
from decimal import Decimal
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from sketchwood.schemas.answers import Answer
from sketchwood.schemas.errors import SketchwoodError
from sketchwood.workers.sql import limits
from sketchwood.workers.sql.database import HUGE_INTEGER
from sketchwood.workers.sql.relations import UNLIKELY, Relation
from sketchwood.workers.sql.times import format_time
from sketchwood.workers.sql.tree import BoundSelect

_VALUE_BYTES = 16  # what a value counts for in an answer, beside its text
_KINDS = {
    "integer": lambda kind: pa.types.is_integer(kind) or kind == HUGE_INTEGER,
    "number": lambda kind: pa.types.is_floating(kind) or pa.types.is_decimal(kind),
    "boolean": pa.types.is_boolean,
    "time": pa.types.is_timestamp,
    "date": pa.types.is_date,
    "map": lambda kind: pa.types.is_map(kind) or pa.types.is_struct(kind),
    "list": pa.types.is_nested,
    "sketch": pa.types.is_binary,
    "null": pa.types.is_null,
}


def answer_of(rows: Relation, select: BoundSelect) -> Answer:
    context, columns = rows.context, select.columns
    rows.end_sampling()
    table = _shown(rows, rows.table())
    limits.check_rows(len(table))
    if _VALUE_BYTES * len(table) * len(columns) + table.select(columns).nbytes > limits.MAX_ANSWER_BYTES:
        raise SketchwoodError(
            f"the answer is over the limit of {limits.MAX_ANSWER_BYTES >> 20} MB. Add a LIMIT."
        )
    values, bounds = [], []
    for term in map(rows.term, columns):
        context.database.check_time()
        values.append(own := _plain(rows, table[term.value]))
        if term.is_exact:
            bounds.append([None] * len(own))
        else:
            ends = _plain(rows, table[term.low]), _plain(rows, table[term.high])
            bounds.append(
                [
                    _bounds(*each[:3]) if each[3] else None
                    for each in zip(own, *ends, table[term.doubt].to_pylist(), strict=True)
                ]
            )
    return Answer(
        columns=select.names,
        aggregated=select.aggregated(),
        types=[_kind_of(table[name].type) for name in columns],
        rows=list(map(list, zip(*values, strict=True))),
        bounds=list(map(list, zip(*bounds, strict=True))),
        estimated=[name in context.estimated for name in columns],
        covers=context.covers(),
        warnings=list(context.warnings),
    )


def _shown(rows: Relation, table: pa.Table) -> pa.Table:
    if not rows.in_doubt:
        return table
    shown, context = table.filter(pc.greater(table["_chance"], float(UNLIKELY))), rows.context
    if (pc.max(shown["_many"]).as_py() or 1) > 1:
        raise SketchwoodError(
            "the rollup keeps only the most frequent values of a field, and this would show others. "
            "Write ORDER BY count(*) DESC with a small LIMIT, lower frequent_error, or put the field in `by`."
        )
    if not len(shown) and context.hidden_groups and pc.max(table["_many"]).as_py() > 1:
        raise SketchwoodError(f"no group can be shown. {context.hidden_groups}")
    if len(shown) and pc.min(shown["_chance"]).as_py() < 1:
        context.warn("It is not certain that every row shown belongs in the answer.")
    if len(shown) < len(table):
        context.warn("It is not certain that every group is shown.")
    return shown


def _kind_of(kind: pa.DataType) -> str:
    return next((name for name, is_it in _KINDS.items() if is_it(kind)), "text")


def _plain(rows: Relation, values: Any) -> list[Any]:
    """As JSON has them. Infinity and NaN become NULL."""
    kind = _kind_of(values.type)
    if kind == "time":
        return [
            time if time is None else format_time(time)
            for time in values.cast(pa.timestamp("us", values.type.tz), safe=False)
            .cast(pa.int64())
            .to_pylist()
        ]
    if kind == "text" and not pa.types.is_string(values.type):
        database = rows.context.database
        values = database.run(f"SELECT value::VARCHAR FROM {database.lend(pa.table({'value': values}))}")[0]
    if pa.types.is_floating(values.type):
        return list(pc.if_else(pc.is_finite(values), values, None).to_pylist())
    is_plain = kind in ("text", "boolean") or pa.types.is_integer(values.type)
    return list(values.to_pylist() if is_plain else map(_as_json, values.to_pylist(maps_as_pydicts="lossy")))


def _as_json(value: Any) -> Any:
    match value:
        case list():
            return list(map(_as_json, value))
        case dict():
            return {str(key): _as_json(each) for key, each in value.items()}
        case Decimal():
            return int(value) if value.as_tuple().exponent == 0 else float(value)
        case float():
            return value if math.isfinite(value) else None
        case bytes():
            return base64.b64encode(value).decode()
        case date():
            return value.isoformat().replace("+00:00", "Z")
    return value if isinstance(value, int | str | None) else str(value)


def _bounds(value: Any, low: Any, high: Any) -> Any:
    """A list or map has a list or map of bounds."""
    if not isinstance(value, list | dict):
        return [None if isinstance(end, list | dict) else end for end in (low, high)]
    places = list(value if isinstance(value, dict) else range(len(value)))
    low, high = (
        end if type(end) is type(value) and len(end) == len(value) else dict.fromkeys(places)
        for end in (low, high)
    )
    parts = [_bounds(value[at], low[at], high[at]) for at in places]
    return dict(zip(places, parts, strict=True)) if isinstance(value, dict) else parts or [None, None]
