"""Runs a bound SELECT, clause by clause."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

from sqlglot import exp

from sketchwood.schemas.errors import SketchwoodError
from sketchwood.schemas.stream import Stream
from sketchwood.workers.sql import samples
from sketchwood.workers.sql.calls import is_aggregate
from sketchwood.workers.sql.context import Context
from sketchwood.workers.sql.grouping import Grouper
from sketchwood.workers.sql.joins import is_among, join, keep, only_value, union
from sketchwood.workers.sql.ordering import limit, named, order_by, sort_keys
from sketchwood.workers.sql.relations import Relation, Term
from sketchwood.workers.sql.syntax import Node, column, function_name, names_in, substituted
from sketchwood.workers.sql.tree import (
    EXISTS,
    IN,
    SCALAR,
    Aggregation,
    BoundSelect,
    FromItem,
    UnionAll,
    has_subquery,
)
from sketchwood.workers.sql.windows import with_windows


class SelectRunner:
    def __init__(self, context: Context, subqueries: Sequence[BoundSelect]) -> None:
        self._context, self._subqueries, self._name = context, subqueries, context.database.name
        self._results: dict[BoundSelect, Relation] = {}

    def result(self, select: BoundSelect) -> Relation:
        if select not in self._results:
            self._results[select] = rows = self.run(select)
            rows.table()
        return self._results[select].copy()

    def run(self, select: BoundSelect, is_shown: bool = False) -> Relation:
        whole = self._pushed_down(select)
        if select.groupings:
            rows, select, keys = Grouper(self._context, self._joined, self._plain).run(select, whole)
        else:
            rows, keys = self._ungrouped(select, whole), []
        keep(rows, self._plain(rows, select.having))
        windows: dict[Node, Node] = {}
        outputs, qualify, order = (
            [
                with_windows(rows, self._plain(rows, [node])[0] if node.find(exp.Window) else node, windows)
                for node in nodes
            ]
            for nodes in (select.outputs.values(), select.qualify, select.order)
        )
        keep(rows, self._plain(rows, qualify))
        order = sort_keys(
            rows,
            self._plain(
                rows, [key for key in order if not (isinstance(key.this, exp.Rand) and select.streams)]
            ),
        )
        is_cut = select.limit is not None or select.offset > 0
        warns = is_shown and not rows.estimates.isdisjoint(names_in(*order))
        # Groups come in the order of their keys, unless another is asked for.
        order += [exp.Ordered(this=column(key), nulls_first=False) for key in keys if is_shown or is_cut]
        if is_cut or warns:
            rows.end_sampling()
            rows.reshape(
                names_in(*order) + [n for n in names_in(*outputs) if n in rows.columns or n in rows.pending]
            )
            limit(rows, order, select.limit, select.offset, warns)
            order *= rows.at_hand is None or any(map(has_subquery, outputs))  # or they stay in order
        rows.resolve(names_in(*outputs))
        names = [named(rows, node) for node in self._plain(rows, outputs)]
        return rows.reshape(names, order_by(order)).renamed(dict(zip(select.outputs, names, strict=True)))

    def _pushed_down(self, select: BoundSelect) -> Aggregation:
        """Each condition goes to the first item that has its columns, if no outer join comes between."""

        def constant(node: Node) -> Node | None:
            if function_name(node) == SCALAR and len(node.expressions) == 1:
                result = self.result(inner := self._subqueries[int(node.expressions[0].name)])
                if not (result.estimates or result.in_doubt or result.trusting or result.sampling):
                    return exp.Var(this=f"(SELECT {inner.columns[0]} FROM {result.sql})")
            return None

        whole, known = Aggregation([], [], {}, {}), set[str]()
        whole.items = [
            replace(item, on=[], filters=[substituted(n, constant) for n in item.filters])
            for item in select.items
        ]
        waiting = [substituted(node, constant) for node in select.where]
        for written, item in zip(select.items, whole.items, strict=True):
            own, is_nullable = {*item.columns, item.marker}, whole.is_nullable(item)
            known |= own
            conditions = [substituted(node, constant) for node in written.on]
            if item.side == "inner" and not is_nullable:
                ready = [node for node in waiting if set(names_in(node)) <= known]
                conditions, waiting = conditions + ready, [node for node in waiting if node not in ready]
            for node in conditions:
                if set(names_in(node)) <= own and item.side not in ("right", "full"):
                    item.filters.append(node)
                elif not has_subquery(node):
                    item.on.append(node)
                elif item.side == "inner" and not is_nullable:
                    whole.where.append(node)
                else:
                    raise SketchwoodError(
                        "a subquery is not supported in the ON of an outer join. Join it as a table."
                    )
        whole.where += waiting
        return whole

    def _table(self, item: FromItem) -> Relation:
        table: Any = item.table
        if isinstance(table, UnionAll):
            parts = [
                self.result(p).renamed(dict(zip(item.columns, p.columns, strict=True))) for p in table.parts
            ]
            return union(parts, table.holders)
        rows = self.result(table) if isinstance(table, BoundSelect) else table
        return rows.renamed(dict(zip(item.columns, table.columns, strict=False)))

    def _joined(
        self, whole: Aggregation, scanned: dict[int, Relation], nodes: Iterable[Node], is_shown: bool = False
    ) -> Relation:
        """`nodes` are the expressions that will be worked out on the rows."""
        used = names_in(*nodes, *whole.where, *(n for item in whole.items for n in (*item.on, *item.filters)))
        rows = Relation(self._context, "(SELECT 1)", [])
        for at, item in enumerate(whole.items):
            own = scanned[at] if at in scanned else self._table(item)
            if item.marker in used:
                own.put(Term.exact("true"), item.marker)
            keep(own, self._plain(own, item.filters))
            rows = join(rows, own, item.side, item.on, is_shown) if at else own
        keep(rows, self._plain(rows, whole.where))
        return rows

    def _ungrouped(self, select: BoundSelect, whole: Aggregation) -> Relation:
        scanned, drawn, total = {}, 0, 0
        for at, item in enumerate(whole.items):
            if isinstance(item.table, Stream):
                scanned[at], item.filters, among = samples.sampled_rows(
                    self._context, select, item, item.table
                )
                drawn, total = (len(scanned[at].table()), among) if among else (drawn, total)
        rows = self._joined(whole, scanned, select.nodes, is_shown=True)
        if total:
            samples.check_enough(select, rows, drawn, total)
        return rows

    def _plain(self, rows: Relation, nodes: Sequence[Node]) -> list[Node]:
        """With each subquery replaced by a column that is added to the rows."""

        def find(node: Node) -> Node | None:
            if (kind := function_name(node)) not in (IN, EXISTS, SCALAR):
                return None
            number, *arguments = node.expressions
            select, arguments = self._subqueries[int(number.name)], self._plain(rows, arguments)
            if select.parameters:
                return column(self._correlated(rows, select, arguments, kind))
            result, name = self.result(select), select.columns[0]
            if kind == SCALAR:
                result.end_sampling()
                found = only_value(rows, result, name)
                self._context.estimated.update([found] * (name in self._context.estimated))
                return column(found)
            if kind == EXISTS:
                arguments, name = [exp.true()], result.put(Term.exact("true")).value
            return column(is_among(rows, arguments[0], result, name))

        return [substituted(node, find) if has_subquery(node) else node for node in nodes]

    def _correlated(self, rows: Relation, select: BoundSelect, arguments: list[Node], kind: str) -> str:
        """Joins the subquery to the different values that it takes, and groups it by those."""
        taken = [named(rows, each) for each in arguments]
        number = rows.put(Term.exact(f"dense_rank() OVER (ORDER BY {', '.join(rows.parts(taken))})")).value
        rows.reshape().table()
        own = self._name()
        values = replace(rows, in_doubt=False, pending={}).renamed(
            {own: number, **dict(zip(select.parameters, taken, strict=True))}
        )
        if not (rows.sampling and rows.sampling.copies.intersection(taken)):
            values.sampling = None
        values.reshape([own, *select.parameters]).base = f"(SELECT DISTINCT * FROM {values.sql})"
        inner = replace(
            select,
            items=[FromItem(values, [own, *select.parameters], self._name()), *select.items],
            parameters={},
        )
        if kind == SCALAR:
            inner.items[1], inner.where = replace(select.items[0], side="left", on=select.where), []
            marker = column(select.items[0].marker)

            def counted(node: Node) -> Node | None:
                """The row that an outer join adds must not count."""
                if not is_aggregate(node):
                    return None
                whole, conditions = (
                    (node.this, [node.expression.this]) if isinstance(node, exp.Filter) else (node, [])
                )
                return exp.Filter(
                    this=whole, expression=exp.Where(this=exp.and_(marker, *conditions, copy=False))
                )

            inner.outputs = {name: substituted(node, counted) for name, node in select.outputs.items()}
        keys = {self._name(): column(name) for name in (own, *select.parameters)}
        self._context.hashed.update(name for name, key in keys.items() if key.name in self._context.hashed)
        inner.outputs, inner.order = {**inner.outputs, **keys}, []
        inner.group_by(
            [
                key
                for key in keys.values()
                if key.name == own
                or key.name in self._context.hashed
                or (kind == SCALAR and key.name in names_in(*select.outputs.values()))
            ]
        )
        inner.outputs = {
            name: node for name, node in inner.outputs.items() if name not in keys or node in inner.keys
        }
        result, theirs = self.result(inner), next(iter(keys))
        if rows.sampling and result.sampling and values.sampling:
            rows.narrow(result.sampling.theta)
            result.sampling = None
        result.end_sampling()
        if kind == EXISTS:
            return is_among(rows, column(number), result, theirs)
        x = result.term(select.columns[0])
        parts = (f"(SELECT {part} FROM {result.sql} WHERE {theirs} = {number})" for part in x)
        self._context.estimated.update([name := self._name()] * (x.value in self._context.estimated))
        return rows.put(Term.exact(next(parts)) if x.is_exact else Term(*parts), name, settles=False).value
