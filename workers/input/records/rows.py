"""Builds a batch from raw columns, whether Kafka records or a file gave them."""

import re
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from sketchwood.algorithms.core.columns import Mask
from sketchwood.schemas.batch import ELEMENT, SIBLING, Batch
from sketchwood.schemas.expressions import SQL_TYPES, quoted
from sketchwood.schemas.stream import Stream, condition_column
from sketchwood.schemas.text import as_toml, as_toml_key
from sketchwood.workers.input.records.columns import TypedColumn, read_column, read_columns
from sketchwood.workers.input.records.disguised import number_advice
from sketchwood.workers.input.records.epochs import likely_format
from sketchwood.workers.input.records.raw import Raw
from sketchwood.workers.input.records.shown import show as show
from sketchwood.workers.input.records.times import OPEN_ORDER, time_rule
from sketchwood.workers.input.records.values import RULES, Rule
from sketchwood.workers.input.shaping.evaluation import ShapedRows, in_stages

Problems = dict[int, str]  # the reason for each position that is rejected

_CASTS = {RULES[kind]: SQL_TYPES[kind] for kind in RULES if kind != "text"}


class Unreadable(NamedTuple):
    """A raw value that fits no field, and that knows why."""

    reason: str


class Incidental(str):
    """A problem with a part of a record that `where` does not read. It matters only if the row is wanted."""


class RowReader:
    """With `is_sending`, every row that can be read is kept: expressions are left to those who count it."""

    def __init__(self, stream: Stream, *, is_sending: bool = False) -> None:
        self._stream, self._is_sending = stream, is_sending
        self._rules = {field: RULES[kind] for field, kind in stream.declared.items()}
        self._time_rule = time_rule(stream)
        self._fields_by_rule: dict[Rule, list[str]] = {}
        for field, rule in self._rules.items():
            self._fields_by_rule.setdefault(rule, []).append(field)
        self._condition = stream.where and condition_column(stream.where)
        self._deciding = stream.deciding
        expressions = stream.expressions.items()
        self._first = in_stages({name: each for name, each in expressions if name in self._deciding})
        self._later = in_stages({name: each for name, each in expressions if name not in self._deciding})
        self._time_decides = any("time" in e.inputs.values() for s in self._first for e in s.values())
        if self._first and self._later and not is_sending:  # one query less
            self._first[-1] = {**self._first[-1], **self._later.pop(0)}
        self.never_seen = set(stream.inputs)  # fields with no value in any row so far

    def read(
        self,
        raw: Mapping[str, Raw],
        offsets: NDArray[np.int64],
        problems: Problems,
        times: NDArray[np.int64] | None = None,
        *,
        filtered: list[int] | None = None,
        places: Mapping[str, NDArray[np.int64]] | None = None,
    ) -> Batch:
        """The rows that have no problem and meet `where`, adding to `problems` and to `filtered` offsets.

        `times` stands in for a time field. `places` has the columns that `explode` adds.
        """
        typed = self._typed(raw)
        time = self._time(raw, times)
        columns = {field: column.values for field, column in typed.items()}
        columns |= {declared_column(field): columns[field] for field in self._stream.derive if field in typed}
        for name in (ELEMENT, SIBLING) if self._stream.explode else ():
            columns[name] = pa.array(places[name] if places else np.zeros(len(offsets), np.int64))
        rows = ShapedRows(columns, time.values, np.arange(len(offsets)))
        is_wanted = np.ones(len(offsets), np.bool_)
        incidental: Problems = {}
        if self._condition:
            incidental = {row: why for row, why in problems.items() if isinstance(why, Incidental)}
            for row in incidental:
                del problems[row]
            deciding = {field: column for field, column in typed.items() if field in self._deciding}
            self._reject(deciding, time if self._time_decides else None, is_wanted, problems)
            failures = rows.derive(self._first, self._condition)
            is_wanted = rows.columns[self._condition].fill_null(True).to_numpy(zero_copy_only=False).copy()
            is_wanted[[*problems, *failures]] = True
            problems |= {} if self._is_sending else failures | problems
            problems |= {row: why for row, why in incidental.items() if is_wanted[row]}
        self._reject(typed, time, is_wanted, problems)
        if self._is_sending:
            is_unfit = time.values.is_null().to_numpy(zero_copy_only=False).copy()
            is_unfit[[*incidental, *(row for column in typed.values() for row in column.unfit)]] = True
            is_wanted |= ~is_unfit
        if filtered is not None:
            filtered += offsets[~is_wanted].tolist()
        is_wanted[list(problems)] = False
        rows = rows.only(is_wanted)
        if (failures := rows.derive(self._later)) and not self._is_sending:
            problems |= failures
            rows = rows.only(~np.isin(rows.positions, list(failures)))
        ordered = {field: rows.columns[field] for field in self._stream.fields} | rows.columns
        table = pa.record_batch(ordered) if ordered else _no_columns(len(rows.positions))
        return Batch(table, rows.times.to_numpy(), offsets[rows.positions])

    def _typed(self, raw: Mapping[str, Raw]) -> dict[str, TypedColumn]:
        read: dict[str, TypedColumn] = {}
        for rule, alike in self._fields_by_rule.items():
            columns = read_columns([raw[field] for field in alike], rule, self._stream.missing)
            read.update(zip(alike, columns, strict=True))
        self.never_seen -= {field for field, column in read.items() if _has_values(column)}
        return {field: read[field] for field in self._rules}

    def _time(self, raw: Mapping[str, Raw], times: NDArray[np.int64] | None) -> TypedColumn:
        if times is not None:
            return TypedColumn(pa.array(times, pa.int64()), {})
        column = read_column(raw[self._stream.time_column], self._time_rule, self._stream.missing)
        self.never_seen -= {self._stream.time_column} if _has_values(column) else set()
        return column

    def _reject(
        self, typed: Mapping[str, TypedColumn], time: TypedColumn | None, among: Mask, problems: Problems
    ) -> None:
        checked = [(field, self._rules[field], column) for field, column in typed.items()]
        checked += [(self._stream.time_column, self._time_rule, time)] if time else []
        for field, rule, column in checked:
            for row, value in column.unfit.items():
                if among[row] and row not in problems:
                    problems[row] = f'field "{field}": {_misfit(field, value, rule)}'
        if time and time.values.null_count:
            for row in np.flatnonzero(time.values.is_null().to_numpy(zero_copy_only=False) & among).tolist():
                problems.setdefault(row, f'field "{self._stream.time}": the time is missing')


def declared_column(field: str) -> str:
    """The column that keeps a field as it was read, where a derived field has taken its name."""
    return f"$declared {field}"


def cause_of(reason: str) -> str:
    """A reason without its particulars, under which like ones are counted together."""
    reason = re.sub(r"^(\S*)\[\d+\]: ", "", reason)
    reason = re.sub(r"^(.*? fails) on .*", r"\1", reason)
    reason = re.sub(r'^(field ".*?": ).* (is not )', r"\1the value \2", reason)
    reason = re.sub(r"^(field .*? is not [^.]*)\..*", r"\1", reason)
    return re.sub(r" \(byte \d+\)", "", reason)


def _has_values(column: TypedColumn) -> bool:
    return bool(column.unfit) or column.values.null_count < len(column.values)


def _misfit(field: str, value: object, rule: Rule) -> str:
    if isinstance(value, Unreadable):
        return value.reason
    advice = number_advice(value) if rule in (RULES["number"], RULES["integer"]) else ""
    advice = advice or _advice(value, rule)
    if not advice and rule in _CASTS and isinstance(value, str | int | float):
        name = field if re.fullmatch(r"[A-Za-z_][\w.]*", field) else quoted(field)
        derived = f"{as_toml_key(field)} = {as_toml(f'TRY_CAST({name} AS {_CASTS[rule]})')}"
        advice = f'. To keep such rows, declare it as "text", and add derive = {{ {derived} }}'
    return f"{show(value)} is not {rule.expected}{advice}"


def _advice(value: object, rule: Rule) -> str:
    if isinstance(value, bytes) and rule is RULES["text"]:
        return ". Text must be valid Unicode, in UTF-8"
    if not isinstance(value, str | int | float) or rule is RULES["number"]:
        return ""
    text = show(value).strip('"')
    if rule is RULES["integer"] and re.fullmatch(r"-?\d{19,}(\.\.\.)?|-?[\d.]+e\+\d+|-?\d{16}\.0", text):
        return " that 64 bits hold exactly. Declare long ids as text"
    if rule is RULES["integer"] and re.fullmatch(r"-?\d*\.\d+", text):
        return '. For fractions, declare it as "number"'
    if rule.expected == "a time" and re.match(OPEN_ORDER, text):
        return ' in a known order. Set time_format to "day-first" or "month-first"'
    if rule.expected == "a time" and re.fullmatch(r"-?\d+(\.\d+)?", text):
        if time_format := likely_format(text):
            return f' beyond doubt. Set time_format, perhaps to "{time_format}", or time_unit for an epoch'
        return ' beyond doubt. Set time_unit: "d" for days since 1970, or "s", "ms", "us" or "ns"'
    return ""


def _no_columns(rows: int) -> pa.RecordBatch:
    return pa.record_batch({"": pa.nulls(rows)}).select([])
