"""Columns that are written in a file's folders, such as shop=north/, as Hive, Spark and Kafka Connect do."""

from collections.abc import Mapping, Sequence
from urllib.parse import unquote

import pyarrow as pa

from sketchwood.workers.input.files.raw_rows import RawRows, matching_columns
from sketchwood.workers.input.records.raw import Raw, python_values

_NO_VALUE = ("__HIVE_DEFAULT_PARTITION__", "NULL")


def folder_values(
    folders: Sequence[str], inputs: Mapping[str, str] | None, absent: Sequence[str]
) -> dict[str, str | None]:
    """By field. With no `inputs`, all that there are. Of two folders with one name, the inner one holds."""
    pairs = (folder.partition("=") for folder in folders)
    values = {
        unquote(name): None if v in _NO_VALUE else unquote(v) for name, is_set, v in pairs if name and is_set
    }
    if inputs is None:
        return values
    names = list(values)
    found = {field: matching_columns(names, field, path) for field, path in inputs.items()}
    return {field: values[names[at[-1]]] for field, at in found.items() if at and field not in absent}


def add_folder_columns(rows: RawRows, values: Mapping[str, str | None], *, is_json: bool) -> None:
    """The file's own column comes first. JSON has none, so there it is each record's own value."""
    for field, value in values.items():
        own = rows.columns.get(field)
        if own is None or (is_json and isinstance(own, pa.Array) and own.type == pa.null()):
            rows.columns[field] = pa.repeat(pa.scalar(value, pa.string()), rows.size)
        elif is_json:
            rows.columns[field] = _or_else(own, value)


def _or_else(own: Raw, value: str | None) -> Raw:
    if isinstance(own, pa.Array) and not own.null_count:
        return own
    return [value if each is None else each for each in python_values(own)]
