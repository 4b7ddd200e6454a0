"""GROUP BY a field that is not in `by`, from the sketches of its frequent values."""

from collections.abc import Collection, Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from sqlglot import exp

from sketchwood.algorithms.sketches.estimate import UNKNOWN, Estimate
from sketchwood.workers.rollups.groups import ARROW_TYPES
from sketchwood.workers.sql import limits
from sketchwood.workers.sql.calls import AggregateCall
from sketchwood.workers.sql.reading import StreamReading
from sketchwood.workers.sql.relations import LIKELY, UNLIKELY, OrNull, Relation, arrays_of
from sketchwood.workers.sql.restrictions import UNLISTED, ItemWeights, Restriction
from sketchwood.workers.sql.sketches import GroupCells, Reader, groups_in, reader_of, settled
from sketchwood.workers.sql.syntax import Node, column, function_name, is_null, names_in, text_of
from sketchwood.workers.sql.tree import BoundSelect


def top_of(select: BoundSelect, keys: Collection[str]) -> tuple[str, int] | None:
    """A column and a count, if only so many of its greatest can be shown for each value of the keys."""
    windows = {window for node in select.after_grouping for window in node.find_all(exp.Window)}
    match select.having, select.qualify:
        case [], [] if select.limit is not None and not windows:
            order, most = select.order, select.offset + select.limit
        case [], [exp.LTE(this=window) | exp.LT(this=window) | exp.EQ(this=window) as test] if (
            windows == {window}
            and test.expression.is_int
            and function_name(window.this) in ("row_number", "rank")
            and set(names_in(*window.args.get("partition_by") or ())) <= set(keys)
        ):
            order, most = (
                (window.args.get("order") or exp.Order()).expressions,
                max(0, int(test.expression.to_py())),
            )
        case _:
            return None
    first = order[0] if order else None
    is_falling = first and first.args.get("desc") and not first.args.get("nulls_first")
    return (first.this.name, most) if first and is_falling and type(first.this) is exp.Column else None


class ItemGroups:
    """Splits each group into its frequent items, and one more row that stands for the others."""

    def __init__(self, reading: StreamReading, key: str, subject: Node) -> None:
        self._reading, self.key, self.subject = reading, key, subject
        self.size = reading.context.database.name()  # the name of a call that counts each item's rows
        self.top: tuple[str, int] | None = None  # the call, if only so many of its greatest can be shown
        self._weights: dict[str, ItemWeights] = {}

    def reader(self, name: str, whole: AggregateCall, conditions: Sequence[Node]) -> Reader:
        if whole.function == "count" and whole.arguments == (self.subject,):
            whole, conditions = AggregateCall("count", ()), [*conditions, exp.Not(this=is_null(self.subject))]
        self._weights[name] = ItemWeights(
            self._reading, whole, Restriction(self._reading, self.subject, conditions)
        )
        return reader_of(self._reading, pa.int64(), lambda _: None, False)

    def split(self, groups: Relation) -> Relation:
        reading, test = self._reading, self._weights[self.size].test
        inputs = {name: groups.pending.pop(name).inputs for name in self._weights}
        table = groups.table()
        rows: list[tuple[int, Any, float]] = []
        values: dict[str, list[Any]] = {name: [] for name in inputs}
        for at, each in enumerate(
            zip(*(groups_in(reading, table, lists) for lists in inputs.values()), strict=True)
        ):
            cells = dict(zip(inputs, each, strict=True))
            found = dict(self._items(cells)) if reading.page is not None else {}
            rows += ((at, item, chance) for item, chance in found.items())
            limits.check_rows(len(rows))
            for name, weights in self._weights.items():
                chosen = iter(weights.test.chosen([item for item in found if item is not UNLISTED]))
                nothing = None if weights.is_sum else 0
                values[name] += (
                    weights.of_item(cells[name], i) if i is UNLISTED or next(chosen) else nothing
                    for i in found
                )
        positions, items, chances = map(list, zip(*rows, strict=True)) if rows else ([], [], [])
        table = table.drop_columns(list({name for each in inputs.values() for name in each}))
        table = table.take(pa.array(positions, pa.int64()))
        columns, stored = (
            dict(zip(table.column_names, table.columns, strict=True)),
            reading.context.database.name(),
        )
        lost = OrNull(None, "", "") if test.kind == "text" else UNKNOWN
        empty = lost if reading.terms.is_ambiguous(self.subject, test.term) else None
        columns |= arrays_of(
            stored,
            [UNKNOWN if i is UNLISTED else empty if i is None else i for i in items],
            ARROW_TYPES[test.kind],
        )
        for name, weights in self._weights.items():
            whole = [settled(v, weights.kind) if isinstance(v, Estimate) else v for v in values[name]]
            columns |= arrays_of(name, whole, ARROW_TYPES[weights.kind])
        chance, many = (columns[name].to_numpy() if name in columns else 1.0 for name in ("_chance", "_many"))
        columns["_chance"] = np.minimum(chance, chances)
        columns["_many"] = np.where([item is UNLISTED for item in items], np.inf, many)
        result = Relation.of(reading.context, pa.table(columns))
        result.trusting, result.may_doubt = groups.trusting, True
        value = text_of(reading.terms.value(self.subject, test.term, column(stored)))
        x = result.term(stored)
        result.put(x._replace(value=value), self.key, settles=False)
        return result

    def _items(self, cells: dict[str, GroupCells]) -> Iterator[tuple[Any, float]]:
        """Each with its chance of having a row."""
        sizes, own = self._weights[self.size], cells[self.size]
        counters = [each for name, weights in self._weights.items() for each in weights.counters(cells[name])]
        counts, (named, takes_others) = counters[1], sizes.test.named or ([], True)
        if takes_others:
            size = sizes.summaries[0].size
            named = self._shortlist(cells) or [
                i for c in set(counters[1::2]) for i in c.heaviest(size if c.floor else None)
            ]
        for each in set(counters):
            each.look_up(named)
        for item, is_chosen in zip(named, sizes.test.chosen(named), strict=True):
            if is_chosen and any(each.lists(item) for each in counters[::2]):
                yield item, 1
            elif is_chosen and (counts.floor or counts.lists(item) or own.unseen):
                yield item, float(LIKELY if counts.floor or counts.lists(item) else UNLIKELY)
        if takes_others and (counts.others().high or own.unseen):
            yield UNLISTED, float(LIKELY if counts.others().high else UNLIKELY)

    def _shortlist(self, cells: dict[str, GroupCells]) -> list[Any]:
        if (
            not self.top
            or self.top[0] not in self._weights
            or any(self._weights[n].test.is_set for n in (self.size, self.top[0]))
        ):
            return []
        gains, *losses = self._weights[self.top[0]].counters(cells[self.top[0]])[1::2]
        names = [] if any(each.total for each in losses) else gains.heaviest(self.top[1] + 1)
        return names if len(names) > self.top[1] else []
