"""A SELECT of raw rows, from the cells' uniform samples."""

from collections.abc import Callable
from typing import Any

from sqlglot import exp

from sketchwood.schemas.errors import SketchwoodError
from sketchwood.schemas.stream import Stream
from sketchwood.workers.rollups.summaries.sample import RowSample
from sketchwood.workers.sql.binding import Select, bind, types_of
from sketchwood.workers.sql.choice import choose
from sketchwood.workers.sql.context import Context
from sketchwood.workers.sql.expressions import Compiler, Expression
from sketchwood.workers.sql.gathered import GroupRow
from sketchwood.workers.sql.results import Results, ResultTable
from sketchwood.workers.sql.scan import scan
from sketchwood.workers.sql.source import RollupSource
from sketchwood.workers.sql.syntax import Node, columns_in, only, unsupported, whole_number


def rewrite_sample_clause(node: Node) -> None:
    """USING SAMPLE n is ORDER BY random() LIMIT n, as long as nothing else acts on the sample."""
    sample = node.args.get("sample")
    plain = all(isinstance(column, exp.Column | exp.Star) for column in node.expressions)
    if (
        sample
        and plain
        and {name for name, part in node.args.items() if part} == {"expressions", "from_", "sample"}
    ):
        if sample.text("method").lower() not in ("", "reservoir"):
            raise unsupported(sample)
        size = whole_number(only(sample, "method", "size").args.get("size") or sample, "a sample's size")
        node.set("sample", None)
        node.set("limit", exp.Limit(expression=exp.Literal.number(size)))


def select_rows(context: Context, stream: Stream, node: Node) -> ResultTable:
    source, (select, results, feed, passes) = choose(context, stream, lambda source: _plan(source, node))
    (row,) = scan(source)
    widest = row.widest()
    sampled, total = feed(widest).rows(), widest.cells[0].rows
    rows = [values for values in sampled if passes(values) is True]
    if row.gathered[0].unseen and (select.order or select.limit is None):
        raise SketchwoodError(
            "some of these rows have expired, or have not been read yet. Ask for a few with LIMIT, and no "
            "ORDER BY."
        )
    if len(sampled) < total:
        if select.order or select.limit is None or select.offset + select.limit > len(rows):
            raise SketchwoodError(
                f"the rollup keeps a random {len(sampled):,} of these {total:,} rows, and {len(rows):,} "
                "of them match. Ask for no more with LIMIT, and no ORDER BY, or raise sample_size."
            )
        context.warn(f"These rows are from a uniform sample of {total:,}.")
    return results.table(results.choose(rows))


def _plan(
    source: RollupSource, node: Node
) -> tuple[Select, Results, Callable[[GroupRow], Any], Callable[[Any], Any]]:
    summary = source.page_type.find(RowSample)
    kept = [source.time_column, *(summary.fields if summary else ())]
    starred = [name for name in source.types if name in kept or not summary]
    node = node.copy()
    expand = (
        map(exp.column, starred) if isinstance(e, exp.Star) and only(e) else [e] for e in node.expressions
    )
    node.set("expressions", [column for columns in expand for column in columns])
    select = bind(node, types_of(source.definition.stream))
    if len(select.order) == 1 and isinstance(select.order[0].node, exp.Rand):
        only(select.order[0].node)
        select.order = []

    def resolve(found: Node) -> Expression | None:
        if not isinstance(found, exp.Column):
            return None
        if found.name != source.time_column:
            source.need(RowSample, found.name, met=found.name in kept)
        index = kept.index(found.name) if found.name in kept else 0
        return Expression(source.types[found.name], lambda values: values[index])

    of_cells = {source.time_column, *source.rollup.by}
    on_rows = [c for c in select.where if not {column.name for column in columns_in(c)} <= of_cells]
    selection, restriction = source.select([c for c in select.where if c not in on_rows])
    if restriction:
        source.cannot_apply(restriction)
    # Every condition is tested on the rows, since a cell may be cut by a time range or shared by groups.
    passes = Compiler(source.context.now, resolve).all_of(select.where if summary else on_rows).run
    if not summary:
        source.need(RowSample, next(iter(source.definition.stream.fields)), met=False)
    return select, Results(source.context, select, resolve), source.feed(selection, RowSample), passes
