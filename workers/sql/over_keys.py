"""A SELECT from a subquery: aggregates over keys rather than rows."""

import math
from functools import cache
from operator import itemgetter

import numpy as np
from sqlglot import exp

from sketchwood.algorithms.core.columns import Mask
from sketchwood.algorithms.sketches.estimate import UNKNOWN, Estimate
from sketchwood.algorithms.sketches.key_sample import KeyColumn, KeySample
from sketchwood.workers.sql import joins
from sketchwood.workers.sql.binding import Select, bind
from sketchwood.workers.sql.bounded import Value, best_guess, settled
from sketchwood.workers.sql.calls import Call, call_of, is_aggregate
from sketchwood.workers.sql.context import Context
from sketchwood.workers.sql.distributions import Distribution, InDoubt, describe
from sketchwood.workers.sql.expressions import Compiler, Expression, constant
from sketchwood.workers.sql.measures import check_type
from sketchwood.workers.sql.results import Results, ResultTable
from sketchwood.workers.sql.subqueries import (
    KeyTable,
    SubqueryKeys,
    has_columns,
    keys_of,
    table_of,
    values_of,
)
from sketchwood.workers.sql.syntax import Node, only, unsupported


def select_over_keys(context: Context, node: Node, subquery: Node) -> ResultTable:
    inner = only(subquery, "this", "alias").this
    keys = table_of(context, inner) if has_columns(inner) else keys_of(context, inner)
    select = bind(node, [keys.name] if isinstance(keys, SubqueryKeys) else keys.types)
    if select.keys or not select.aggregates:
        raise unsupported(node, "Keys are kept as hashes: count or aggregate them, with no GROUP BY.")

    def resolve(found: Node) -> Expression | None:
        if not is_aggregate(found):
            return None
        if isinstance(keys, SubqueryKeys):
            return _of_set(context, select, found, keys)
        return _of_table(context, select, found, keys)

    results = Results(context, select, resolve)
    return results.table(results.choose([None]))


def _of_set(context: Context, select: Select, node: Node, keys: SubqueryKeys) -> Expression:
    call = call_of(node)
    if conditions := [*select.where, *call.conditions]:
        raise unsupported(conditions[0], "Put conditions inside the subquery.")
    if call.function == "theta_sketch":
        if not keys.members.is_certain:
            raise joins.cannot_bound(call.function)
        return joins.exported(lambda _: keys.members.sure)
    if call.function == "distinct" or (call.function == "count" and keys.unique):
        return constant("integer", joins.count_members(context, keys.members, keys.within))
    raise unsupported(node, f"Of this subquery, only count(DISTINCT {keys.name}) is known.")


def _of_table(context: Context, select: Select, node: Node, table: KeyTable) -> Expression:
    call, sample = call_of(node), table.sample
    check_type(call, table.types)
    chosen = table.chosen & _passing(context, table, [*select.where, *call.conditions])
    if call.field is not None:
        column = table.columns.get(call.field)
        chosen &= ~np.isnan(column.values) if column else sample.hashes != 0
    joins.warn_if_few(context, sample.theta, int(chosen.sum()))
    if call.function == "count" or (call.function == "distinct" and call.field == table.name):
        return constant("integer", _count(table, chosen))
    if call.field not in table.columns:
        raise unsupported(node, "Keys are kept as hashes, so they can only be counted.")
    column, kind = table.columns[call.field], table.types[call.field]
    match call.function:
        case "sum":
            return constant(kind, _unbounded(table, joins.total(sample, column, chosen, kind)))
        case "avg":
            return constant("number", _unbounded(table, settled(sample.mean(column, chosen))))
        case "min" | "max":
            call = Call("quantile", call.field, exp.Literal.number(int(call.function == "max")))
    if call.function not in ("quantile", "histogram"):
        raise unsupported(node, "Over keys, ask for count, sum, avg, min, max, a quantile or a histogram.")
    return describe(call, kind, cache(lambda _: _distribution(table, column, chosen)))


def _count(table: KeyTable, chosen: Mask) -> Value:
    count = table.sample.count
    if table.is_certain:
        return settled(count(chosen))
    low = max(0, count(chosen & ~table.doubtful).low - table.unseen)
    return settled(
        Estimate.within(count(chosen).value, low, count(chosen | table.doubtful).high + table.unseen)
    )


def _unbounded(table: KeyTable, value: Value) -> Value:
    """A value has no bounds if any key's totals are in doubt."""
    return value if table.is_certain else UNKNOWN._replace(value=best_guess(value))


def _distribution(table: KeyTable, column: KeyColumn, chosen: Mask) -> Distribution:
    likely = _KeyDistribution(table.sample, column, chosen)
    if table.is_certain:
        return likely
    sure = _KeyDistribution(table.sample, column, chosen & ~table.doubtful & (not table.unseen))
    others = table.doubtful | chosen if table.unseen else table.doubtful
    return InDoubt(likely, sure, sure, table.sample.count(others).high + table.unseen)


def _passing(context: Context, table: KeyTable, conditions: list[Node]) -> Mask:
    if not conditions:
        return table.chosen
    names = list(table.columns)

    def resolve(node: Node) -> Expression | None:
        if not isinstance(node, exp.Column):
            return None
        if node.name not in names:
            raise unsupported(node.parent or node, "Put conditions on the key inside the subquery.")
        return Expression(table.types[node.name], itemgetter(1 + names.index(node.name)))

    passes = Compiler(context.now, resolve).all_of(conditions).run
    rows = zip(
        table.chosen, *(values_of(table.columns[name], table.types[name]) for name in names), strict=True
    )
    return np.array([row[0] and passes(row) is True for row in rows], np.bool_)


class _KeyDistribution:
    def __init__(self, sample: KeySample, column: KeyColumn, chosen: Mask) -> None:
        self._sample, self._column, self._chosen = sample, column, chosen
        self.least = float(column.values[chosen].min(initial=math.inf))
        self.most = float(column.values[chosen].max(initial=-math.inf))

    def quantile(self, fraction: float) -> Estimate:
        return self._sample.quantile(self._column, self._chosen, fraction)

    def is_certain(self, fraction: float) -> bool:
        return self._sample.exact

    def count_between(self, low: float, high: float) -> Estimate:
        return self._sample.count(self._chosen & (self._column.values >= low) & (self._column.values <= high))
