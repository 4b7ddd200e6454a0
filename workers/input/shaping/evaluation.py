"""Runs a stream's expressions on columns. A row that makes one fail does not disturb the others."""

import threading
from collections.abc import Iterable, Mapping
from functools import cache
from itertools import zip_longest
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sketchwood.algorithms.core.columns import Ints, Mask
from sketchwood.schemas.duck import locked_connection
from sketchwood.schemas.expressions import RowExpression, first_sentence, quoted
from sketchwood.workers.input.records.shown import show
from sketchwood.workers.input.records.values import ARROW_TYPES, RULES

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

# An unknown time zone is an error that TRY lets through. This turns it into one that TRY catches.
_CATCHABLE_ZONES = """
    CREATE MACRO timezone(moment) AS system.main.timezone(moment), (zone, moment) AS system.main.timezone(
        CASE WHEN zone::VARCHAR IS NULL OR TRY_CAST('2000-01-01 00:00:00 ' || zone AS TIMESTAMPTZ) IS NOT NULL
        THEN zone ELSE ('unknown time zone ' || zone)::BOOLEAN::VARCHAR END, moment)
"""
_EXPLAINED = 2
_local = threading.local()


Stage = Mapping[str, RowExpression]  # by the names of their columns


class ShapedRows(NamedTuple):
    columns: dict[str, pa.Array]
    times: pa.Array
    positions: Ints  # among the rows that were read together

    def only(self, is_kept: Mask) -> "ShapedRows":
        if is_kept.all():
            return self
        rows = np.flatnonzero(is_kept)
        arrays = [self.times, *self.columns.values()]
        times, *columns = pa.record_batch(arrays, ["", *self.columns]).take(rows).columns
        return ShapedRows(dict(zip(self.columns, columns, strict=True)), times, self.positions[rows])

    def derive(self, stages: Iterable[Stage]) -> dict[int, str]:
        """Adds their columns. Returns a reason for each position at which one failed."""
        failures: dict[int, str] = {}
        for stage in stages:
            inputs = self._inputs(stage.values())
            results = _attempt(list(stage.values()), inputs)
            for (name, expression), result in zip(stage.items(), results, strict=True):
                self.columns[name], failed = _as_field(result, expression)
                if len(failed):
                    reasons = _reasons(name, expression, inputs.take(failed))
                    failures = dict(zip(self.positions[failed].tolist(), reasons, strict=True)) | failures
        return failures

    def _inputs(self, expressions: Iterable[RowExpression]) -> pa.Table:
        times = self.times.view(pa.timestamp("us", "UTC"))
        reads = (read for expression in expressions for read in expression.inputs.items())
        columns = {name: times if kind == "time" else self.columns[name] for name, kind in reads}
        return pa.table(columns or {"nothing": times})


def in_stages(expressions: Mapping[str, RowExpression]) -> list[Stage]:
    """Each stage reads only earlier ones. A query costs as much as some thousand rows, so they are few."""
    depths: dict[str, int] = {}
    for name, expression in expressions.items():
        depths[name] = 1 + max((depths.get(read, 0) for read in expression.inputs), default=0)
    return [
        {name: expressions[name] for name in depths if depths[name] == depth}
        for depth in sorted(set(depths.values()))
    ]


def _reasons(name: str, expression: RowExpression, rows: pa.Table) -> list[str]:
    """DuckDB's own message takes a query, so only the first few have it."""
    what = f'where "{expression.text}"' if name.startswith("$where") else f'derived field "{name}"'
    columns = (
        rows[read].cast(pa.string()) if kind == "time" else rows[read]
        for read, kind in expression.inputs.items()
    )
    shown = [
        [f"{read} = {show(value)}" for value in column.to_pylist()]
        for read, column in zip(expression.inputs, columns, strict=True)
    ]
    values = map(", ".join, zip(*shown, strict=True)) if shown else ["every row"] * len(rows)
    errors = [f": {_error_on(expression, rows[row : row + 1])}" for row in range(min(len(rows), _EXPLAINED))]
    return [f"{what} fails on {each}{error}" for each, error in zip_longest(values, errors, fillvalue="")]


def _error_on(expression: RowExpression, row: pa.Table) -> str:
    import duckdb

    try:
        _cursor().from_arrow(row).project(expression.sql).to_arrow_table()
    except duckdb.Error as error:
        return first_sentence(error)
    return "the result is text of more than 64 KiB"


def _attempt(expressions: list[RowExpression], table: pa.Table) -> list[pa.Array]:
    """A struct for each value, which is null where the expression failed."""
    import duckdb

    attempts = (f"TRY({{v: {each.sql}}}) AS {quoted(f'${at}')}" for at, each in enumerate(expressions))
    try:
        results = _cursor().from_arrow(table).project(", ".join(attempts)).to_arrow_table()
        return [column.combine_chunks() for column in results.columns]
    except (duckdb.NotImplementedException, duckdb.ProgrammingError, duckdb.DataError):  # past TRY
        if len(expressions) > 1:
            return [_attempt([each], table)[0] for each in expressions]
    if len(table) == 1:
        return [pa.nulls(1, pa.struct({"v": ARROW_TYPES[expressions[0].type]}))]
    halves = table[: len(table) // 2], table[len(table) // 2 :]
    return [pa.concat_arrays([_attempt(expressions, half)[0] for half in halves])]


def _as_field(result: pa.Array, expression: RowExpression) -> tuple[pa.Array, Ints]:
    """Also gives the rows that failed. As in a declared field, empty text and NaN are missing."""
    (given,) = result.flatten()
    values = RULES[expression.type].convert(given)
    failed = result.is_null()
    if expression.type == "text" and values.null_count > given.null_count:
        too_long = pc.and_kleene(values.is_null(), pc.not_equal(given, ""))
        failed = pc.or_kleene(result.is_null(), too_long).fill_null(False)
    return values, np.flatnonzero(failed.to_numpy(zero_copy_only=False))


def _cursor() -> "DuckDBPyConnection":
    if not hasattr(_local, "cursor"):
        _local.cursor = _database().cursor()
    cursor: DuckDBPyConnection = _local.cursor
    return cursor


@cache
def _database() -> "DuckDBPyConnection":
    # These two could move a part of an expression out of its TRY, or ahead of the part that guards it.
    connection = locked_connection(disabled_optimizers="common_subexpressions,reorder_filter")
    connection.execute(_CATCHABLE_ZONES).fetchall()
    return connection
