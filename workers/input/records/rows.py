"""Builds a batch from raw columns, whether Kafka records or a file gave them."""

import json
import re
from collections.abc import Mapping

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from sketchwood.schemas.batch import Batch
from sketchwood.schemas.stream import Stream
from sketchwood.schemas.text import printable
from sketchwood.workers.input.records.columns import TypedColumn, read_column, read_columns
from sketchwood.workers.input.records.epochs import likely_format
from sketchwood.workers.input.records.raw import Raw
from sketchwood.workers.input.records.times import OPEN_ORDER, time_rule
from sketchwood.workers.input.records.values import RULES, Rule

Problems = dict[int, str]  # the reason for each position that is rejected

_as_json = json.JSONEncoder(default=str, ensure_ascii=False).encode
_SHOWN = 60  # characters of a value in a reason


class RowReader:
    def __init__(self, stream: Stream) -> None:
        self._stream = stream
        self._time_rule = time_rule(stream)
        self._fields_by_rule: dict[Rule, list[str]] = {}
        for field, kind in stream.fields.items():
            self._fields_by_rule.setdefault(RULES[kind], []).append(field)
        self.never_seen = set(stream.inputs)  # fields with no value in any row so far

    def read(
        self,
        raw: Mapping[str, Raw],
        offsets: NDArray[np.int64],
        problems: Problems,
        times: NDArray[np.int64] | None = None,
    ) -> Batch:
        """The rows that have no problem, adding to `problems`. `times` stands in for a time field."""
        fields, missing = self._stream.fields, self._stream.missing
        read: dict[str, TypedColumn] = {}
        for rule, alike in self._fields_by_rule.items():
            read.update(zip(alike, read_columns([raw[field] for field in alike], rule, missing), strict=True))
        columns = [self._values(field, RULES[kind], read[field], problems) for field, kind in fields.items()]
        if times is None:
            times = self._times(raw[self._stream.time_column], problems)
        table = pa.record_batch(columns, list(fields)) if columns else _no_columns(len(offsets))
        if not problems:
            return Batch(table, times, offsets)
        accepted = np.ones(len(offsets), np.bool_)
        accepted[list(problems)] = False
        rows = np.flatnonzero(accepted)
        return Batch(table.take(rows) if columns else table[: len(rows)], times[rows], offsets[rows])

    def _values(self, field: str, rule: Rule, column: TypedColumn, problems: Problems) -> pa.Array:
        if column.unfit or column.values.null_count < len(column.values):
            self.never_seen.discard(field)
        for row, value in column.unfit.items():
            if row not in problems:
                problems[row] = f'field "{field}": {show(value)} is not {rule.expected}{_advice(value, rule)}'
        return column.values

    def _times(self, raw: Raw, problems: Problems) -> NDArray[np.int64]:
        column = read_column(raw, self._time_rule, self._stream.missing)
        times = self._values(self._stream.time_column, self._time_rule, column, problems)
        if times.null_count:
            for row in np.flatnonzero(times.is_null().to_numpy(zero_copy_only=False)).tolist():
                problems.setdefault(row, f'field "{self._stream.time}": the time is missing')
            times = times.fill_null(0)
        micros: NDArray[np.int64] = times.to_numpy()
        return micros


def show(value: object) -> str:
    """A value as a message quotes it: short, and with no control characters."""
    try:
        text = _as_json(value)
    except (TypeError, ValueError, RecursionError):
        text = f"a {type(value).__name__}"
    return printable(text if len(text) <= _SHOWN else f"{text[:_SHOWN]}...")


def cause_of(reason: str) -> str:
    """A reason without its particulars, under which like ones are counted together."""
    reason = re.sub(r'^(field ".*?": ).* (is not )', r"\1the value \2", reason)
    return re.sub(r" \(byte \d+\)", "", reason)


def _advice(value: object, rule: Rule) -> str:
    if isinstance(value, bytes) and rule is RULES["text"]:
        return ". Text must be valid Unicode, in UTF-8"
    if not isinstance(value, str | int | float) or rule is RULES["number"]:
        return ""
    text = show(value).strip('"')
    if rule is RULES["integer"] and re.fullmatch(r"-?\d{19,}(\.\.\.)?|-?[\d.]+e\+\d+|-?\d{16}\.0", text):
        return " that 64 bits hold exactly. Declare long ids as text"
    if rule.expected == "a time" and re.match(OPEN_ORDER, text):
        return ' in a known order. Set time_format to "day-first" or "month-first"'
    if rule.expected == "a time" and re.fullmatch(r"-?\d+(\.\d+)?", text):
        if time_format := likely_format(text):
            return f' beyond doubt. Set time_format, perhaps to "{time_format}", or time_unit for an epoch'
        return ' beyond doubt. Set time_unit: "d" for days since 1970, or "s", "ms", "us" or "ns"'
    return ""


def _no_columns(rows: int) -> pa.RecordBatch:
    return pa.record_batch({"": pa.nulls(rows)}).select([])
