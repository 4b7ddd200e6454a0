"""A SELECT that aggregates a stream, by fields of `by`, by time, and by at most one frequent item."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from sqlglot import exp

from sketchwood.schemas.errors import SketchwoodError
from sketchwood.schemas.stream import Stream
from sketchwood.workers.rollups.summaries.frequent import Frequent
from sketchwood.workers.rollups.summaries.per_key import PerKey
from sketchwood.workers.sql import items
from sketchwood.workers.sql.binding import Select
from sketchwood.workers.sql.bounded import Value, bounds_of
from sketchwood.workers.sql.calls import Call, call_of, is_aggregate
from sketchwood.workers.sql.choice import choose
from sketchwood.workers.sql.conditions import Restriction
from sketchwood.workers.sql.contenders import contenders
from sketchwood.workers.sql.context import Context
from sketchwood.workers.sql.exact import count_of_key
from sketchwood.workers.sql.expressions import Expression
from sketchwood.workers.sql.gathered import GroupRow
from sketchwood.workers.sql.gatherer import MAY_LACK_GROUPS
from sketchwood.workers.sql.group_results import GroupResults
from sketchwood.workers.sql.measures import allowing_for_doubt, check_type, measure
from sketchwood.workers.sql.results import ResultTable
from sketchwood.workers.sql.scan import scan
from sketchwood.workers.sql.source import RollupSource
from sketchwood.workers.sql.syntax import Node, bare

_MAY_NOT_EXIST = "It is not certain that every group shown has a row that matches."


def select_groups(context: Context, stream: Stream, select: Select) -> ResultTable:
    def plan(source: RollupSource) -> _GroupPlan:
        item = _item_of(source, select)
        return _ItemPlan(source, select, item) if item else _GroupPlan(source, select)

    return choose(context, stream, plan)[1].run()


def _item_of(source: RollupSource, select: Select) -> str | None:
    """The key that is read from a frequent-items sketch, or that a top-k query would want one for."""
    names = [key.name for key in map(bare, select.keys) if isinstance(key, exp.Column)]
    inside = [name for name in names if name not in (*source.rollup.by, source.time_column)]
    kept = [name for name in inside if source.keeps(Frequent, name)]
    return kept[-1] if kept else inside[-1] if inside and select.order and select.limit else None


class _GroupPlan:
    def __init__(self, source: RollupSource, select: Select) -> None:
        self.source, self.select = source, select
        self.selection, self.restriction = source.select(select.where)
        self.keys: list[Expression] = []
        self._known: dict[Node, Expression] = {}
        for node in map(bare, select.keys):
            self._known[node] = self.key(node)
        self.results = GroupResults(source.context, select, self._resolve)
        self.size = self.plan_size()

    def key(self, node: Node) -> Expression:
        self.keys.append(key := self.source.key(node))
        index = len(self.keys) - 1
        return Expression(key.type, lambda row: row.key[index], lambda groups: groups.key(index))

    def aggregate(self, node: Node, call: Call) -> Expression:
        selection, restriction = self.source.select([*self.select.where, *call.conditions])
        measured = measure(self.source, call, selection, restriction)
        key = self._known.get(exp.column(call.field)) if call.function == "count" and call.field else None
        if key and restriction is None:
            return measured._replace(on_columns=partial(count_of_key, key, selection))
        return measured

    def plan_size(self) -> Expression | None:
        """A count of each group's matching rows. It is needed where WHERE tests rows inside cells."""
        restriction = self.restriction
        if restriction is None or not self.keys:
            return None
        by_keys = restriction.joins and not self.source.keeps(PerKey, restriction.field)
        call = Call("distinct", restriction.field) if by_keys else Call("count")
        return measure(self.source, call, self.selection, restriction)

    def run(self) -> ResultTable:
        groups = scan(self.source, self.keys)
        if self.size:
            sizes = self.results.values_of_groups([self.size], groups, keep=True)
            groups = groups.take(np.array([self.may_exist(size) for (size,) in sizes], np.bool_))
        elif self.keys and not groups.rows(0).all():
            self.source.context.warn(_MAY_NOT_EXIST)
        if self.select.order:
            groups = contenders(self.source, self.select, self.results.order[0], groups)
        return self.results.table_of_groups(groups)

    def may_exist(self, size: Value) -> bool:
        _, low, high = bounds_of(size)
        if low <= 0 < high:
            self.source.context.warn(_MAY_NOT_EXIST)
        return bool(high)

    def _resolve(self, node: Node) -> Expression | None:
        if node not in self._known and is_aggregate(node):
            self._known[node] = self.aggregate(node, call_of(node))
        return self._known.get(node)


class _ItemPlan(_GroupPlan):
    """One more row in each group stands for the items that the sketches do not name.

    It goes through HAVING, ORDER BY and LIMIT like any other. If it might be shown, the answer warns; if it
    would be, there is no honest answer.
    """

    def __init__(self, source: RollupSource, select: Select, item: str) -> None:
        self._item = item
        self._weights: dict[Node, items.ItemWeights] = {}
        super().__init__(source, select)
        self._counts = items.ItemWeights(source, self.selection, item, None)
        self._chooses = items.chooser(Call("count"), item, self._on_item(self.restriction))

    def key(self, node: Node) -> Expression:
        if isinstance(node, exp.Column) and node.name == self._item:
            return Expression(self.source.types[self._item], lambda row: row.item)
        return super().key(node)

    def aggregate(self, node: Node, call: Call) -> Expression:
        check_type(call, self.source.types)
        selection, restriction = self.source.select([*self.select.where, *call.conditions])
        if (weights := items.weights_for(self.source, call, selection, self._item)) is None:
            self.source.by(self._item)
            return measure(self.source, call, selection, None)
        self._weights[node] = weights
        chooses = items.chooser(call, self._item, self._on_item(restriction))

        def run(row: GroupRow) -> Value:
            if row.item is items.UNLISTED or chooses(row.item):
                return weights.of_item(row, row.item)
            return weights.of_items(row, [])

        return allowing_for_doubt(self.source, call, selection, None, Expression(weights.type, run))

    def plan_size(self) -> None:
        return None

    def run(self) -> ResultTable:
        rows: list[GroupRow] = []
        for group in scan(self.source, self.keys).first():
            rows += (group._replace(item=item) for item in self._candidates(group))
            self.source.context.check_rows(len(rows))
        rows.sort(key=lambda row: row.item is items.UNLISTED)
        shown = self.results.choose(rows)
        unlisted = [row for row in rows if row.item is items.UNLISTED]
        if any(row.item is items.UNLISTED for row in shown) or any(map(self.results.ranks_unknown, unlisted)):
            raise SketchwoodError(
                f"the rollup keeps only the most frequent values of {self._item}, and this would show "
                "others. Write ORDER BY count(*) DESC with a small LIMIT, lower frequent_error, "
                "or put it in `by`."
            )
        return self.results.table(shown)

    def _on_item(self, restriction: Restriction | None) -> Restriction | None:
        if restriction and (restriction.field != self._item or restriction.joins):
            self.source.cannot_apply(restriction)
            return None
        return restriction

    def _candidates(self, group: GroupRow) -> Iterator[Any]:
        restriction, widest = self.restriction, group.widest()
        feeds = [feed for weights in (self._counts, *self._weights.values()) for feed in weights.feeds]
        sure, sketches = (list(dict.fromkeys(feed(row) for feed in feeds)) for row in (group, widest))
        counts = sketches[0]
        closed = bool(restriction and restriction.by_equality and not self._chooses(items.ANY_OTHER))
        if restriction and closed:
            names = items.named_items(restriction)
        elif shortlist := self._shortlist(widest):
            names = shortlist
        else:
            size = self.source.page_type.find(Frequent, self._item).size  # type: ignore[union-attr]
            names = list(
                dict.fromkeys(i for each in sketches for i in each.heaviest(size if each.floor else None))
            )
        for sketch in {*sure, *sketches}:
            sketch.look_up(names)
        # An item that any of the sketches lists has a row, even if the count has dropped it.
        for name in filter(self._chooses, names):
            if any(sketch.lists(name) for sketch in sure):
                yield name
            elif any(sketch.lists(name) for sketch in sketches) or counts.floor:
                self.source.context.warn(_MAY_NOT_EXIST)
                yield name
        if group.gathered[0].unseen:
            self.source.context.warn(MAY_LACK_GROUPS)
        if not closed and counts.others().high:
            yield items.UNLISTED

    def _shortlist(self, group: GroupRow) -> list[Any] | None:
        """In a plain top-k query, only each group's own top k can be shown."""
        select = self.select
        first = select.order[0] if select.order else None
        weights = self._weights.get(bare(first.node)) if first else None
        if not (first and first.descending and weights and select.limit) or first.nulls_first:
            return None
        if select.having or self.restriction or call_of(bare(first.node)).conditions:
            return None
        gains, *losses = (feed(group) for feed in weights.feeds)
        wanted = select.offset + select.limit + 1  # one more, since count(item) skips NULL
        names: list[Any] = [] if any(each.total for each in losses) else gains.heaviest(wanted)
        return names if len(names) >= wanted else None
