"""Answers as MySQL's result sets. Times are UTC."""

from collections.abc import Callable
from datetime import date, datetime
from typing import Any

import msgspec
import pyarrow as pa
from mysql_mimic import ColumnType, ResultColumn, ResultSet

from sketchwood.schemas.answers import Answer

_TYPES = {
    "number": ColumnType.DOUBLE,
    "integer": ColumnType.LONGLONG,
    "boolean": ColumnType.TINY,
    "time": ColumnType.DATETIME,
    "date": ColumnType.DATE,
}
_READERS: dict[str, Callable[[Any], Any]] = {
    "time": lambda text: datetime.fromisoformat(text).replace(tzinfo=None),
    "date": date.fromisoformat,
    "list": lambda value: msgspec.json.encode(value).decode(),
    "map": lambda value: msgspec.json.encode(value).decode(),
}


def result_of(answer: Answer) -> ResultSet:
    columns, values = [], []
    for index, (name, kind) in enumerate(zip(answer.columns, answer.types, strict=True)):
        own = [row[index] for row in answer.rows]
        if read := _READERS.get(kind):
            own = [None if value is None else read(value) for value in own]
        is_huge = kind == "integer" and max(map(abs, filter(None, own)), default=0) >= 2**63
        columns.append(
            ResultColumn(name, ColumnType.NEWDECIMAL if is_huge else _TYPES.get(kind, ColumnType.VAR_STRING))
        )
        values.append(own)
    return ResultSet(list(zip(*values, strict=True)), columns)


def result_of_table(table: pa.Table) -> ResultSet:
    kinds = (
        ColumnType.LONGLONG if pa.types.is_integer(t) else ColumnType.VAR_STRING for t in table.schema.types
    )
    columns = list(map(ResultColumn, table.column_names, kinds))
    return ResultSet(list(zip(*(column.to_pylist() for column in table.columns), strict=True)), columns)


def warnings_of(answer: Answer) -> list[str]:
    """The protocol has no place for bounds, so a warning says where they are."""
    in_doubt = [name for n, name in enumerate(answer.columns) if any(row[n] for row in answer.bounds)]
    note = f"Not exact: {', '.join(in_doubt)}. lower_bound(x) and upper_bound(x) give the bounds."
    return [note] * bool(in_doubt) + answer.warnings
