"""Runs a statement, by handing it to the code for its form."""

import time

from sqlglot import exp

from sketchwood.schemas.answers import Answer
from sketchwood.schemas.errors import SketchwoodError
from sketchwood.schemas.pipeline import Pipeline
from sketchwood.workers.agents.view import View
from sketchwood.workers.sql import limits
from sketchwood.workers.sql.binding import bind, source_of, stream_of, types_of
from sketchwood.workers.sql.catalog import describe_stream, show_tables
from sketchwood.workers.sql.context import Context
from sketchwood.workers.sql.expressions import Expression, constant
from sketchwood.workers.sql.extent import QueryExtent
from sketchwood.workers.sql.grouped import select_groups
from sketchwood.workers.sql.key_sets import KeySet
from sketchwood.workers.sql.output import answer_of
from sketchwood.workers.sql.over_keys import select_over_keys
from sketchwood.workers.sql.results import Results, ResultTable
from sketchwood.workers.sql.samples import rewrite_sample_clause, select_rows
from sketchwood.workers.sql.subqueries import keys_of
from sketchwood.workers.sql.syntax import Node, bare, only, parse, too_deep, unsupported


def answer(pipeline: Pipeline, view: View, sql: str) -> Answer:
    """Raises `SketchwoodError` for SQL that cannot be answered rightly."""
    extent, deadline = QueryExtent(), time.monotonic() + limits.MAX_SECONDS
    try:
        statement = parse(sql)
        while True:
            query = _Execution(pipeline, view, extent, deadline)
            table = query.run(statement)
            if extent.has_settled():
                break
    except RecursionError:
        raise too_deep() from None
    except OverflowError:
        raise SketchwoodError("a number in the query is too large to work with.") from None
    return answer_of(table, query.covers(), list(query.warnings))


class _Execution(Context):
    def __init__(self, pipeline: Pipeline, view: View, extent: QueryExtent, deadline: float) -> None:
        super().__init__(pipeline, view, extent, deadline)
        self._sets: dict[Node, KeySet] = {}
        self._scalars: dict[Node, Expression] = {}

    def run(self, node: Node) -> ResultTable:
        if isinstance(node, exp.Show) and node.name.upper() in ("TABLES", "ALL TABLES"):
            only(node, "this")
            return show_tables(self)
        if isinstance(node, exp.Describe):
            return describe_stream(stream_of(self, only(node, "this").this))
        return self._select(node)

    def key_set(self, query: Node) -> KeySet:
        if query not in self._sets:
            self._sets[query] = keys_of(self, query).members
        return self._sets[query]

    def scalar_subquery(self, query: Node) -> Expression:
        if query not in self._scalars:
            _, types, rows = self._select(query)
            if len(types) != 1 or len(rows) > 1:
                raise unsupported(query, "Here, a subquery gives one value.")
            self._scalars[query] = constant(types[0], rows[0][0] if rows else None)
        return self._scalars[query]

    def _select(self, node: Node) -> ResultTable:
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
