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
from sketchwood.schemas.expressions import RowExpression, first_sentence
from sketchwood.workers.input.records.shown import show
from sketchwood.workers.input.records.values import RULES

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

    def derive(self, stages: Iterable[Stage], where: str | None = None) -> dict[int, str]:
        """Adds their columns. Returns a reason for each position at which one failed.

        If a stage starts with the column `where`, the rest of it is only for the rows that meet that.
        """
        failures: dict[int, str] = {}
        for stage in stages:
            inputs, is_guarded = self._inputs(stage.values()), next(iter(stage)) == where
            results = _attempt(tuple(each.sql for each in stage.values()), inputs, is_guarded)
            for (name, expression), result in zip(stage.items(), results, strict=True):
                self.columns[name], is_failed = _as_field(result, expression)
                if is_guarded and name != where:
                    is_failed = pc.and_(is_failed, self.columns[str(where)])
                if is_failed.true_count:
                    failed = pc.indices_nonzero(is_failed).to_numpy()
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


def _attempt(expressions: tuple[str, ...], table: pa.Table, is_guarded: bool = False) -> list[pa.Array]:
    """A struct for each value, which is null where the expression failed."""
    import duckdb

    queries: dict[object, _Query] = vars(_local).setdefault("queries", {})
    if (key := (expressions, table.schema, is_guarded)) not in queries:
        queries[key] = _Query(expressions, table, is_guarded)
    try:
        return [column.combine_chunks() for column in queries[key].run(table).columns]
    except (duckdb.NotImplementedException, duckdb.ProgrammingError, duckdb.DataError):  # past TRY
        if len(expressions) > 1:
            return [_attempt((each,), table)[0] for each in expressions]
    if len(table) == 1:
        return [pa.nulls(1, queries[key].run(table[:0]).schema.types[0])]
    halves = table[: len(table) // 2], table[len(table) // 2 :]
    return [pa.concat_arrays([_attempt(expressions, half)[0] for half in halves])]


class _Query:
    """It is its own table, so that it is parsed once, and run on any rows."""

    def __init__(self, expressions: tuple[str, ...], table: pa.Table, is_guarded: bool) -> None:
        self._rows = self._no_rows = table.schema.empty_table()
        relation, attempts = _cursor().from_arrow(self), [f"TRY({{v: {sql}}})" for sql in expressions]
        if is_guarded and len(attempts) > 1:
            relation = relation.project(f'*, {attempts[0]} AS "$ met"')
            attempts = ['"$ met"', *(f'CASE WHEN "$ met".v THEN {each} END' for each in attempts[1:])]
        self._relation = relation.project(", ".join(f'{each} AS "$ {n}"' for n, each in enumerate(attempts)))

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return self._rows.__arrow_c_stream__(requested_schema)

    def run(self, rows: pa.Table) -> pa.Table:
        self._rows = rows
        try:
            return self._relation.to_arrow_table()
        finally:
            self._rows = self._no_rows


def _as_field(result: pa.Array, expression: RowExpression) -> tuple[pa.Array, pa.Array]:
    """Also gives whether each row failed. As in a declared field, empty text and NaN are missing."""
    (given,) = result.flatten()
    values, is_failed = RULES[expression.type].convert(given), result.is_null()
    if expression.type == "text" and values.null_count > given.null_count:
        too_long = pc.and_kleene(values.is_null(), pc.not_equal(given, ""))
        is_failed = pc.or_kleene(is_failed, too_long).fill_null(False)
    return values, is_failed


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
