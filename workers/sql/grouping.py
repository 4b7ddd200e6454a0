"""The GROUP BY of a SELECT, from rollups or from other results."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

from sqlglot import exp

from sketchwood.schemas.errors import SketchwoodError
from sketchwood.schemas.stream import Stream
from sketchwood.workers.sql.aggregates import aggregated, spread_over_groups
from sketchwood.workers.sql.calls import AggregateCall, broken_up, call_of, is_aggregate
from sketchwood.workers.sql.choice import RollupPlan, choose
from sketchwood.workers.sql.context import Context
from sketchwood.workers.sql.intervals import term_of
from sketchwood.workers.sql.items import top_of
from sketchwood.workers.sql.joins import keep
from sketchwood.workers.sql.key_samples import keys_in
from sketchwood.workers.sql.relations import Relation, Sampling, Term
from sketchwood.workers.sql.scaling import scaled
from sketchwood.workers.sql.scan import scan
from sketchwood.workers.sql.syntax import Node, column, function_name, mapped, names_in, readable
from sketchwood.workers.sql.terms import StreamTerms
from sketchwood.workers.sql.tree import (
    Aggregation,
    BoundSelect,
)


class Grouper:
    def __init__(
        self,
        context: Context,
        join: Callable[[Aggregation, dict[int, Relation], Iterable[Node]], Relation],
        plain: Callable[[Relation, Sequence[Node]], list[Node]],
    ) -> None:
        """`join` gives the rows of FROM and WHERE, and `plain` turns subqueries into columns."""
        self._context, self._name, self._join, self._plain = context, context.database.name, join, plain

    def run(self, select: BoundSelect, whole: Aggregation) -> tuple[Relation, BoundSelect, list[str]]:
        """The groups, the SELECT in terms of their columns, and their keys."""
        context, keys = self._context, {key: self._name() for key in select.keys}
        calls, ratios = dict[AggregateCall, str](), dict[str, tuple[str, str]]()
        terms = [
            StreamTerms(context.database, item, item.table)
            for item in select.items
            if isinstance(item.table, Stream)
        ]

        def name(each: AggregateCall) -> str:
            return calls.setdefault(each, self._name())

        def over_groups(node: Node, is_windows: bool = False) -> Node:
            if node in keys and not is_windows:
                return column(keys[node])
            if is_aggregate(node) and not is_windows:
                each = call_of(node)
                found = (
                    broken_up(each, lambda n: any(t.stored_as(n) for t in terms), name)
                    if terms and each.function != "grouping"
                    else column(name(each))
                )
                if (
                    context.hashed
                    and each.function == "avg"
                    and type(found) is exp.Div
                    and type(found.this) is type(found.expression) is exp.Column
                ):
                    ratios[ratio := self._name()] = found.this.name, found.expression.name
                    return column(ratio)
                return found
            if isinstance(node, exp.Column):
                raise SketchwoodError(f"{readable(node.name)} must be in GROUP BY or inside an aggregate.")
            has_function = isinstance(node, exp.Window) or (
                is_windows and isinstance(node, exp.Filter | exp.IgnoreNulls)
            )
            return mapped(node, lambda child: over_groups(child, has_function and child is node.this))

        after = replace(select, outputs={name: over_groups(node) for name, node in select.outputs.items()})
        after.having, after.qualify, after.order = (
            list(map(over_groups, n)) for n in (select.having, select.qualify, select.order)
        )
        marks = {name: each for each, name in calls.items() if each.function == "grouping"}
        whole.calls, parts = {name: each for each, name in calls.items() if name not in marks}, []
        for grouping in select.groupings:
            own = [select.keys[at] for at in grouping]
            parts.append(
                groups := self._aggregated(
                    replace(whole, keys={keys[key]: key for key in own}), after, ratios
                )
            )
            for mark, each in marks.items():
                if not all(argument in keys for argument in each.arguments):
                    raise SketchwoodError("grouping() takes expressions of GROUP BY.")
                bits = "".join(str(int(argument not in own)) for argument in each.arguments)
                groups.put(Term.exact(f"{int(bits or '0', 2)}::BIGINT"), mark)
            if len(select.groupings) > 1:
                groups.end_sampling()
                groups.resolve(list(groups.pending))
                groups.reshape([*(keys[key] for key in own), *calls.values(), *ratios])
        parts[0].append(parts[1:]) if parts[1:] else None
        return parts[0], after, list(keys.values())

    def _aggregated(
        self, whole: Aggregation, after: BoundSelect, ratios: dict[str, tuple[str, str]]
    ) -> Relation:
        is_ranked = any(node.find(exp.Window) for node in after.after_grouping) or bool(
            after.having or (after.limit is not None and after.order)
        )
        plans: list[RollupPlan] = []
        for at, item in enumerate(whole.items):
            if isinstance(item.table, Stream):
                chosen = choose(
                    self._context, plans[-1].aggregation if plans else whole, at, item.table, is_ranked
                )
                if len(chosen) > 1:
                    return _side_by_side(
                        [self._of_plans([plan], plan.aggregation, after, {}) for plan in chosen],
                        whole,
                        ratios,
                    )
                plans += chosen
        return self._of_plans(plans, plans[-1].aggregation if plans else whole, after, ratios)

    def _of_plans(
        self,
        plans: list[RollupPlan],
        whole: Aggregation,
        after: BoundSelect,
        ratios: dict[str, tuple[str, str]],
    ) -> Relation:
        context, scanned = self._context, {}
        positions = [at for at, item in enumerate(whole.items) if isinstance(item.table, Stream)]
        for at, (reading, *_) in zip(positions, plans, strict=True):
            scanned[at] = keys_in(reading, scan(reading)) if reading.key else scan(reading)
        rows, weights = (
            self._join(
                whole,
                scanned,
                [
                    *whole.keys.values(),
                    *(n for c in whole.calls.values() for n in (*c.arguments, *c.conditions)),
                ],
            ),
            [
                plan.reading.weight
                for at, plan in zip(positions, plans, strict=True)
                if whole.items[at].side not in ("semi", "anti")
            ],
        )
        calls = {
            name: each.changed(lambda node: self._plain(rows, [node])[0])
            for name, each in whole.calls.items()
        }
        keys = dict(zip(whole.keys, self._plain(rows, list(whole.keys.values())), strict=True))
        for name, key in keys.items():
            rows.put(term_of(rows, key), name, settles=False)
        for name, each in calls.items():
            if each.reader and each.function != "distinct" and len(weights) > 1:
                raise SketchwoodError(f"{each.function} is not supported over a join of two streams.")
            if (
                rows.may_doubt
                or each.reader
                or not context.estimated.isdisjoint(
                    names_in(*each.arguments, *each.conditions, *keys.values())
                )
            ):
                context.estimated.add(name)
        context.estimated.update(
            name for name, pair in ratios.items() if context.estimated.intersection(pair)
        )
        sampling = rows.sampling
        by_key = [name for name, key in keys.items() if sampling and _is_key(key, sampling)]
        rows.sampling = None
        rows.reshape(
            [
                *keys,
                *weights,
                *filter(
                    rows.columns.__contains__,
                    [
                        *(
                            n
                            for c in calls.values()
                            for n in (*names_in(*c.arguments, *c.conditions), *(c.summed or ()))
                        ),
                        sampling.key if sampling else "",
                    ],
                ),
            ]
        )
        spread_over_groups(rows, list(keys))
        rows.sampling = sampling
        exports = any(each.function == "theta_sketch" and not each.reader for each in calls.values())
        if sampling and not by_key and (rows.is_sampled or exports):
            return scaled(rows, list(keys), calls, weights, ratios)
        rows.sampling = None
        is_grouped = sampling and sampling.is_unique and by_key and not (calls or rows.in_doubt)
        groups = rows if is_grouped else aggregated(rows, list(keys), calls, weights)
        if sampling and by_key:
            sources = {
                name: each.arguments[0].name if each.arguments else "".join(weights[:1])
                for name, each in calls.items()
                if each.function in ("sum", "count")
            }
            totals = {
                name: sampling.totals[source] for name, source in sources.items() if source in sampling.totals
            }
            x = groups.term(by_key[0])
            hidden = groups.put(
                x if x.is_exact else Term.exact(f"CASE WHEN {x.doubt} = 0 THEN {x.value} END")
            ).value
            groups.sampling = sampling._replace(
                key=hidden,
                copies=frozenset({hidden, *by_key}),
                totals=totals,
                key_or_null=frozenset(n for n, key in keys.items() if sampling.is_key(key)),
                is_unique=len(keys) == 1,
            )
        if plans and (items := plans[0].items):
            items.top = top_of(after, {name for name in keys if name != items.key})
            groups = items.split(groups)
        elif plans and plans[0].size:
            keep(groups, [exp.GT(this=column(plans[0].size), expression=exp.Literal.number(0))])
        return _with_ratios(groups, ratios)


def _is_key(node: Node, sampling: Sampling) -> bool:
    """In every row. A full join's USING gives a coalesce of both sides' keys."""
    is_merged = function_name(node) == "coalesce" and sampling.is_key(node)
    return is_merged or (type(node) is exp.Column and node.name in sampling.copies)


def _with_ratios(groups: Relation, ratios: dict[str, tuple[str, str]]) -> Relation:
    for name, (above, below) in ratios.items():
        groups.put(
            term_of(groups, exp.Div(this=column(above), expression=column(below))), name, settles=False
        )
    return groups


def _side_by_side(parts: list[Relation], whole: Aggregation, ratios: dict[str, tuple[str, str]]) -> Relation:
    """The groups of the first, with the aggregates of all. Each part is from another rollup."""
    rows, *others = parts
    for other in others:
        other.resolve(list(other.pending))
        other.table()
        names, known = (
            [name for name in other.columns if name in whole.calls],
            " AND ".join([f"{other.many} = 1"]),
        )
        same = " AND ".join(
            [
                *(f"l.{key} IS NOT DISTINCT FROM r.{key}" for key in whole.keys),
                f"{'l._many' if rows.reshape().in_doubt else 1} = 1",
            ]
        )
        theirs = other.parts(names)
        rows.base = (
            f"(SELECT l.*, {', '.join(f'r.{p} AS _{p}' for p in theirs)}, _found FROM {rows.sql} l "
            f"LEFT JOIN (SELECT *, true AS _found FROM {other.sql} WHERE {known}) r ON {same})"
        )
        for name in names:
            value, low, high, doubt = (f"_{part}" if part != "0" else part for part in other.term(name))
            value, low, high = (
                f"coalesce({part}, CASE WHEN _found IS NULL AND NOT {other.in_doubt} THEN 0 END)"
                if whole.calls[name].function in ("count", "distinct")
                else part
                for part in (value, low, high)
            )
            is_exact = doubt == "0" and not other.in_doubt and not rows.in_doubt
            rows.put(
                Term.exact(value)
                if is_exact
                else Term(value, low, high, f"coalesce({doubt}, {2 * (other.in_doubt or rows.in_doubt)})"),
                name,
                settles=False,
            )
    return _with_ratios(rows.reshape(), ratios)
