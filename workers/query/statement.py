"""Runs a statement, and puts its table into the form of an answer."""

import math
from typing import Any

from sqlglot import exp

from sketchwood.algorithms.sketches.estimate import Estimate
from sketchwood.algorithms.sketches.theta import ThetaSketch
from sketchwood.schemas.answers import Answer
from sketchwood.schemas.errors import SketchwoodError
from sketchwood.schemas.pipeline import Pipeline
from sketchwood.workers.engine.view import View
from sketchwood.workers.query import context as limits
from sketchwood.workers.query.binding import bind, source_of, stream_of, types_of
from sketchwood.workers.query.bounded import Value
from sketchwood.workers.query.catalog import describe_stream, show_tables
from sketchwood.workers.query.context import Context
from sketchwood.workers.query.expressions import Expression, constant
from sketchwood.workers.query.grouped import select_groups
from sketchwood.workers.query.over_keys import select_over_keys
from sketchwood.workers.query.results import Results, Table
from sketchwood.workers.query.samples import rewrite_sample_clause, select_rows
from sketchwood.workers.query.subqueries import keys_of
from sketchwood.workers.query.syntax import MAX_DEPTH, Node, bare, only, parse, unsupported
from sketchwood.workers.query.times import format_time


def answer(pipeline: Pipeline, view: View, sql: str) -> Answer:
    """Raises `SketchwoodError` for SQL that cannot be answered rightly."""
    query = _Query(pipeline, view)
    try:
        table = query.run(parse(sql))
    except RecursionError:
        raise SketchwoodError(f"the query is nested too deeply. The limit is {MAX_DEPTH} levels.") from None
    except OverflowError:
        raise SketchwoodError("a number in the query is too large to work with.") from None
    writer = _Writer()
    pairs = [[writer.split(v, kind) for v, kind in zip(row, table.types, strict=True)] for row in table.rows]
    return Answer(
        columns=table.names,
        types=table.types,
        rows=[[value for value, _ in row] for row in pairs],
        bounds=[[bounds for _, bounds in row] for row in pairs],
        covers=query.covers(),
        warnings=list(query.warnings),
    )


class _Query(Context):
    def __init__(self, pipeline: Pipeline, view: View) -> None:
        super().__init__(pipeline, view)
        self._sets: dict[Node, ThetaSketch] = {}
        self._scalars: dict[Node, Expression] = {}

    def run(self, node: Node) -> Table:
        if isinstance(node, exp.Show) and node.name.upper() in ("TABLES", "ALL TABLES"):
            only(node, "this")
            return show_tables(self)
        if isinstance(node, exp.Describe):
            return describe_stream(stream_of(self, only(node, "this").this))
        return self._select(node)

    def key_set(self, query: Node) -> ThetaSketch:
        if query not in self._sets:
            self._sets[query] = keys_of(self, query).sketch
        return self._sets[query]

    def scalar_subquery(self, query: Node) -> Expression:
        if query not in self._scalars:
            _, types, rows = self._select(query)
            if len(types) != 1 or len(rows) > 1:
                raise unsupported(query, "Here, a subquery gives one value.")
            self._scalars[query] = constant(types[0], rows[0][0] if rows else None)
        return self._scalars[query]

    def _select(self, node: Node) -> Table:
        if isinstance(node := bare(node), exp.SetOperation):
            raise unsupported(node, "Keys are kept as hashes. Count them: SELECT count(*) FROM (...).")
        rewrite_sample_clause(node)
        if (source := source_of(node)) is None:
            results = Results(self, bind(only(node, "expressions"), ()), lambda _: None)
            return results.table([None])
        if isinstance(source, exp.Subquery):
            return select_over_keys(self, node, source)
        stream = stream_of(self, source)
        select = bind(node, types_of(stream))
        if select.distinct:
            if select.aggregates:
                raise SketchwoodError("SELECT DISTINCT is not supported together with aggregates.")
            select.keys = select.outputs
        return select_groups(self, stream, select) if select.aggregates else select_rows(self, stream, node)


class _Writer:
    """Separates values from their bounds, and keeps the answer within its size."""

    def __init__(self) -> None:
        self._size = 0

    def split(self, value: Value, kind: str) -> tuple[Any, Any]:
        self._size += 16 + (len(value) if type(value) is str else 0)
        if self._size > limits.MAX_ANSWER_BYTES:
            raise SketchwoodError(
                f"the answer is over the limit of {limits.MAX_ANSWER_BYTES >> 20} MB. Add a LIMIT."
            )
        if type(value) is Estimate:
            return _finite(value.value), [_finite(value.low), _finite(value.high)]
        if value is not None and kind in ("list", "map"):
            pairs = [self.split(part, "") for part in (value if kind == "list" else value.values())]
            values, bounds = [part for part, _ in pairs], [part for _, part in pairs]
            if kind == "list":
                return values, bounds if any(bounds) else None
            return dict(zip(value, values, strict=True)), dict(zip(value, bounds, strict=True)) if any(
                bounds
            ) else None
        if value is not None and kind in ("time", "date"):
            return format_time(value)[: 10 if kind == "date" else None], None
        if isinstance(value, float) and not math.isfinite(value):
            raise SketchwoodError("a result is too large for a double.")
        return value, None


def _finite(number: Any) -> Any:
    return None if isinstance(number, float) and not math.isfinite(number) else number
