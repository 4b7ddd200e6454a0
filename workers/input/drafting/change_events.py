"""Finds a table's rows in Debezium's change events, and the values in Kafka Connect's envelope."""

from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sketchwood.workers.input.drafting.sample import InputSample
from sketchwood.workers.input.records.columns import read_column
from sketchwood.workers.input.records.disguised import DECIMAL_ADVICE, may_be_base64
from sketchwood.workers.input.records.formats.connect import PAYLOAD
from sketchwood.workers.input.records.raw import Mixed, Raw
from sketchwood.workers.input.records.values import RULES

_NEW_ROWS = ("c", "r")  # created, or read in a snapshot
_OPERATIONS = pa.array([*_NEW_ROWS, "u", "d", "t", "m"])
_LONGEST_DECIMAL = 24  # characters of base64, for 38 digits


def without_envelopes(sample: InputSample) -> InputSample:
    prefix = PAYLOAD if "schema.type" in sample.columns or f"{PAYLOAD}source.ts_ms" in sample.columns else ""
    inside = {path.removeprefix(prefix): path for path in sample.columns if path.startswith(prefix)}
    if not inside:
        return sample
    row = {name.removeprefix("after."): path for name, path in inside.items() if name.startswith("after.")}
    operation = "op" if row else "__op"  # the latter once ExtractNewRecordState has taken the envelope off
    operations = _texts(sample.columns.get(inside.get(operation, ""), []))
    if not 0 < pc.is_in(operations, _OPERATIONS).true_count == operations.is_valid().true_count:
        return _with_columns(sample, inside) if prefix else sample
    if row:
        stamps = [name for name in ("source.ts_ms", "ts_ms") if name in inside and name not in row][:1]
        own = {f"row.{name}" if name == "op" else name: path for name, path in row.items()}
        inside = {"op": inside["op"], **own, **{name: inside[name] for name in stamps}}
    is_new = pc.is_in(operations, pa.array(_NEW_ROWS))
    rows = np.flatnonzero(is_new if is_new.true_count else pc.is_in(operations, pa.array(["u"])))
    sample = _with_columns(sample, inside)
    columns = {path: Mixed([raw], rows) for path, raw in sample.columns.items()}
    encoded = [path for path, raw in columns.items() if _are_encoded_decimals(raw)]
    return replace(
        sample,
        columns={path: raw for path, raw in columns.items() if path not in encoded},
        rows=len(rows),
        operation=inside[operation],
        notes=(*sample.notes, *(f"{path} is base64, and is left out. {DECIMAL_ADVICE}." for path in encoded)),
    )


def new_rows_only(operation: str) -> str:
    return f"{operation} IN {_NEW_ROWS}"


def _with_columns(sample: InputSample, paths: dict[str, str]) -> InputSample:
    """`paths` go by the name that each should get."""
    return replace(
        sample,
        columns={path: sample.columns[path] for path in paths.values()},
        names={path: sample.names.get(name, name) for name, path in paths.items()},
    )


def _texts(raw: Raw) -> pa.Array:
    return read_column(raw, RULES["text"]).values


def _are_encoded_decimals(raw: Raw) -> bool:
    texts = pc.unique(_texts(raw).drop_null()).to_pylist()
    is_padded = any(text.endswith("=") for text in texts)
    fitting = sum(len(text) <= _LONGEST_DECIMAL and may_be_base64(text) for text in texts)
    return is_padded and 2 * fitting > len(texts)
