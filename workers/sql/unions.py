"""Rewrites a query of raw rows so that each stream is aggregated before it meets another."""

from collections.abc import Callable
from dataclasses import replace

from sqlglot import exp

from sketchwood.workers.sql.calls import aggregates_in, call_of
from sketchwood.workers.sql.syntax import Node, call, column, joined, substituted
from sketchwood.workers.sql.tree import BoundSelect, FromItem, UnionAll

_MERGED_BY = {"count": "sum", "sum": "sum", "min": "min", "max": "max"}


def branches(select: BoundSelect) -> list[BoundSelect]:
    """SELECTs that together give its rows, through any UNION ALL, with each one's conditions and outputs."""
    if not select.is_plain or len(select.items) != 1 or select.streams:
        return [select]
    item, found = select.items[0], []
    for part in item.table.parts if isinstance(item.table, UnionAll) else [item.table]:
        inner = branches(part) if isinstance(part, BoundSelect) else []
        if not inner or not all(each.is_plain for each in inner):
            return [select]
        for each in inner:
            meaning = dict(zip(map(column, item.columns), each.outputs.values(), strict=True)).get
            where = [*each.where, *(substituted(node, meaning) for node in select.where)]
            outputs = {name: substituted(node, meaning) for name, node in select.outputs.items()}
            found.append(replace(each, where=where, outputs=outputs, order=[]))
    return found


def is_raw(select: BoundSelect) -> bool:
    return any(each.streams and each.is_plain for each in branches(select))


def as_set(select: BoundSelect, name: Callable[[], str]) -> BoundSelect:
    """Where it does not matter how often a row comes, raw rows can be grouped."""
    if is_raw(select):
        select.group_by(list(select.outputs.values()))
        group_each_branch(select, name)
    return select


def group_each_branch(select: BoundSelect, name: Callable[[], str]) -> None:
    """Where a GROUP BY reads a UNION ALL of raw rows, it comes to merge the groups of each branch."""
    if select.streams or select.parameters or len(select.items) != 1:
        return
    keys, partials, merged = list(select.keys), list[Node](), dict[Node, Node]()
    results = {each: column(name()) for each in keys}

    def kept(node: Node, among: list[Node]) -> Node:
        among += [node] * (node not in among)
        return results.setdefault(node, column(name()))

    for node in (each for output in select.after_grouping for each in aggregates_in(output)):
        function, arguments, conditions, *_ = whole = call_of(node)
        where = exp.Where(this=joined(exp.And, conditions or [exp.true()]))

        def merge(function: str, arguments: tuple[Node, ...] = arguments, where: Node = where) -> Node:
            partial = exp.Filter(this=call(function, *arguments), expression=where)
            return call(_MERGED_BY[function], kept(partial, partials))

        if function == "distinct":
            values = call("count", exp.Distinct(expressions=[kept(arguments[0], keys)]))
            merged[node] = exp.Filter(this=values, expression=exp.Where(this=kept(where.this, keys)))
        elif function == "avg" and not whole.is_idempotent:
            merged[node] = exp.Div(this=merge("sum"), expression=merge("count"))
        elif function in _MERGED_BY and whole.is_idempotent == (function in ("min", "max")):
            total = merge(function)
            merged[node] = call("coalesce", total, exp.Literal.number(0)) if function == "count" else total
        elif function != "grouping":
            return
    parts = branches(BoundSelect(select.items, select.where, {name(): each for each in (*keys, *partials)}))
    if not any(part.streams for part in parts) or not (keys or partials):
        return
    for part in parts:
        part.outputs = {name(): node for node in part.outputs.values()}
        part.group_by(list(part.outputs.values())[: len(keys)])
    columns = [results[each].name for each in (*keys, *partials)]
    select.items, select.where = (
        [FromItem(UnionAll(parts, [name() for _ in columns], []), columns, name())],
        [],
    )
    find = ({key: results[key] for key in select.keys} | merged).get
    select.outputs = {output: substituted(node, find) for output, node in select.outputs.items()}
    for clause in (select.keys, select.having, select.qualify, select.order):
        clause[:] = [substituted(node, find) for node in clause]
