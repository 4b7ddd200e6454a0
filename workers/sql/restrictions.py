"""Conditions on a field that is not in `by`, applied by that field's own sketches."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from itertools import groupby
from typing import Any

import pyarrow as pa
from sqlglot import exp

from sketchwood.algorithms.sketches.estimate import Estimate
from sketchwood.algorithms.sketches.frequent import Counters
from sketchwood.schemas.errors import SketchwoodError
from sketchwood.schemas.settings import NUMERIC
from sketchwood.workers.rollups.groups import ARROW_TYPES
from sketchwood.workers.rollups.summaries.frequent import Frequent
from sketchwood.workers.rollups.summaries.net import Net
from sketchwood.workers.rollups.summaries.present import Present
from sketchwood.workers.rollups.summaries.quantiles import Quantiles
from sketchwood.workers.rollups.summaries.weighted import Gains, Losses
from sketchwood.workers.sql.calls import AggregateCall
from sketchwood.workers.sql.reading import StreamReading
from sketchwood.workers.sql.relations import OrNull
from sketchwood.workers.sql.sketches import GroupCells, Reader, count_in_range, reader_of, settled
from sketchwood.workers.sql.syntax import (
    COMPARISONS,
    Node,
    column,
    is_null,
    joined,
    names_in,
    substituted,
    text_of,
)
from sketchwood.workers.sql.terms import SQL_TYPES

UNLISTED = object()  # stands for all the items that are not named


class NotInSketchError(SketchwoodError):
    """The field's own sketch cannot answer, so the field must be in `by`."""


class Restriction:
    """Conditions on the rows inside cells, all of which test one expression: the subject."""

    def __init__(self, reading: StreamReading, subject: Node, conditions: Sequence[Node]) -> None:
        self.reading, self.term = reading, reading.term(subject, Frequent, Quantiles, Present)
        self.kind, self._name = reading.terms.types[self.term], reading.context.database.name("item")
        value = reading.terms.value(subject, self.term, column(self._name))
        self._test = substituted(joined(exp.And, conditions or [exp.true()]), {subject: value}.get)
        if set(names_in(self._test)) - {self._name} or not all(map(reading.is_own, conditions)):
            raise NotInSketchError
        self._uses = list(_uses(self._test))
        self.tests_null = all(isinstance(use, exp.Is) for use in self._uses)
        self.by_order = None not in self._uses
        self.by_equality = self.kind != "boolean" and all(
            isinstance(u, exp.EQ | exp.NEQ | exp.In | exp.Is) for u in self._uses
        )
        self.is_set = bool(conditions)
        self._chosen: dict[Any, bool] = {}
        lost = [None, ""] if self.kind == "text" else [None, math.inf, -math.inf, math.nan]
        if reading.terms.is_ambiguous(subject, self.term) and len(set(self.chosen(lost))) > 1:
            raise NotInSketchError

    def chosen(self, values: Sequence[Any], kind: str | None = None) -> list[bool]:
        if not self._uses:
            return [True] * len(values)
        if new := [value for value in dict.fromkeys(values) if value not in self._chosen]:
            with (database := self.reading.context.database).scratch():
                table = database.lend(pa.table({self._name: pa.array(new, ARROW_TYPES[kind or self.kind])}))
                truths = database.run(f"SELECT ({text_of(self._test)})::BOOLEAN IS TRUE FROM {table}")
            self._chosen.update(zip(new, truths[0].to_pylist(), strict=True))
        return [self._chosen[value] for value in values]

    def constants(self, kind: str) -> list[Any]:
        operands = (
            each for use in self._uses if use for each in use.iter_expressions() if not names_in(each)
        )
        listed = ", ".join(f"TRY_CAST({text_of(each)} AS {SQL_TYPES[kind]})" for each in operands)
        return sorted(set(self.reading.context.database.value(f"[{listed}]")) - {None, ""})

    @cached_property
    def named(self) -> tuple[list[Any], bool] | None:
        """If it only tests for equality: the items that it names, and whether it chooses all others."""
        if not self.by_equality:
            return None
        named = self.constants(self.kind) if self._uses else []
        others = ("~" * size for size in range(1, 99_999)) if self.kind == "text" else iter(range(2**62))
        return [None, *named], self.chosen([next(other for other in others if other not in named)])[0]


def _uses(node: Node) -> Iterator[Node | None]:
    """For each mention of the column, the comparison that sets it against constants, if one does."""
    children = list(node.iter_expressions())
    if type(node) is exp.Column:
        yield None
    elif (
        (isinstance(node, (*COMPARISONS, exp.Between, exp.In)) or node == is_null(node.args.get("this")))
        and [type(c) for c in children if names_in(c)] == [exp.Column]
        and not node.args.get("field")
    ):
        yield node
    else:
        yield from (use for child in children for use in _uses(child))


def subject_of(reading: StreamReading, conditions: Sequence[Node]) -> Node:
    """A derived field's expression if they have one, and otherwise a column."""
    parts = [part for each in conditions for part in each.dfs() if reading.is_of_row(part)]
    kept = (part for part in parts if any(reading.keeps(Present, f) for f in reading.terms.stored_as(part)))
    if not (subject := next(kept, None) or next((part for part in parts if type(part) is exp.Column), None)):
        raise NotInSketchError
    return subject


def restricted_reader(reading: StreamReading, whole: AggregateCall, conditions: Sequence[Node]) -> Reader:
    subject = subject_of(reading, conditions)
    if whole.function == "count" and whole.arguments == (subject,):
        whole, conditions = AggregateCall("count", ()), [*conditions, exp.Not(this=is_null(subject))]
    test, is_count = Restriction(reading, subject, conditions), whole[:2] == ("count", ())
    term, has_items = test.term, reading.keeps(Frequent, test.term)
    by_rank = (
        test.kind in NUMERIC
        and test.by_order
        and not (has_items and (test.by_equality or not reading.keeps(Quantiles, term)))
    )
    if not (is_count and (test.tests_null or by_rank)):
        weights = ItemWeights(reading, whole, test)
        return reader_of(reading, ARROW_TYPES[weights.kind], weights.of_chosen, False)
    present, quantiles = (
        reading.summary(Present, term),
        None if test.tests_null else reading.summary(Quantiles, term),
    )
    pieces, low = [], -math.inf
    for point in () if test.tests_null else test.constants("number"):
        pieces += [(low, math.nextafter(point, -math.inf)), (point, point)]
        low = math.nextafter(point, math.inf)
    pieces = [piece for piece in (*pieces, (low, math.inf)) if piece[0] <= piece[1]]
    examples = (
        [{"text": "~", "boolean": True}.get(test.kind, 0)] if test.tests_null else [low for low, _ in pieces]
    )
    takes_null, *chosen = test.chosen([None, *examples], None if test.tests_null else "number")
    runs = [
        [piece for piece, _ in run]
        for is_in, run in groupby(zip(pieces, chosen, strict=True), lambda pair: pair[1])
        if is_in
    ]

    def count(cells: GroupCells) -> Any:
        ranges = [
            count_in_range(cells, quantiles, test.kind, run[0][0], run[-1][1]) for run in runs if quantiles
        ]
        sides = []
        for at, (indices, values) in enumerate(
            zip((cells.sure, cells.widest), cells.read(present), strict=True)
        ):
            known = takes_null * (int(reading.page.rows[indices].sum()) - values) + values * (
                not quantiles and chosen[0]
            )
            sides.append(
                Estimate(*(known + min(values, sum(each[at][side] for each in ranges)) for side in range(3)))
            )
        return settled(cells.count(sides[0], sides[1]))

    return reader_of(reading, pa.int64(), count, True)


class ItemWeights:
    """The count of each item that a restriction chooses, or the sum of a field for each."""

    def __init__(self, reading: StreamReading, whole: AggregateCall, test: Restriction) -> None:
        self.test, self.is_sum, self.kind, self._net = test, whole.function == "sum", "integer", None
        self._present = None
        if whole[:2] == ("count", ()):
            self.summaries = [reading.summary(Frequent, test.term)]
            return
        if not (self.is_sum and len(whole.arguments) == 1 and reading.is_of_row(whole.arguments[0])):
            raise NotInSketchError
        weight = reading.term(whole.arguments[0], Gains)
        self.kind, self.summaries = (
            reading.terms.types[weight],
            [reading.summary(kind, test.term, weight) for kind in (Gains, Losses)],
        )
        self._net = reading.summary(Net, test.term, weight) if reading.keeps(Net, test.term, weight) else None
        if reading.terms.is_ambiguous(whole.arguments[0], weight):
            self._present = reading.summary(Present, weight)

    def counters(self, cells: GroupCells) -> list[Counters]:
        cells.with_nulls(self._present)
        return [each for summary in self.summaries for each in cells.read(summary)]

    def of_item(self, cells: GroupCells, item: Any) -> Any:
        if item is UNLISTED:
            return OrNull(*self._weight(cells, Counters.others))
        if cells.is_whole and not self.is_sum:  # the usual case, which a query may meet a million times
            return settled(cells.read(self.summaries[0])[0].estimate(item))
        return self._of_items(cells, [item])

    def of_chosen(self, cells: GroupCells) -> Any:
        named, takes_others = self.test.named or (None, True)
        counters = self.counters(cells)
        items = (
            named
            if named and (not takes_others or any(c.floor for c in counters))
            else list(dict.fromkeys(i for c in counters for i in c.heaviest()))
        )
        for each in counters:
            each.look_up(items)
        chosen = dict(zip(items, self.test.chosen(items), strict=True))
        if not (takes_others and any(each.floor for each in counters)):
            return self._of_items(cells, [item for item in items if chosen[item]])

        def share(each: Counters) -> Estimate:
            inside, outside = (
                [each.estimate(i) for i in items if chosen[i] == side] for side in (True, False)
            )
            most = max(0.0, each.total - sum(estimate.low for estimate in outside))
            least = each.total - sum(e.high for e in outside) if named else sum(e.low for e in inside)
            return Estimate.within(most if named else least, min(max(least, 0), most), most)

        weight = self._weight(cells, share)
        return settled(OrNull(*weight) if self.is_sum else weight, self.kind)

    def _of_items(self, cells: GroupCells, items: list[Any]) -> Any:
        counters = self.counters(cells)
        if self.is_sum and not (
            cells.unseen or any(c.floor or any(map(c.lists, items)) for c in counters[1::2] if items)
        ):
            return None
        weight = self._weight(cells, lambda each: _total(list(map(each.estimate, items))))
        if self._net and cells.is_whole and not weight.exact:
            net = _total(list(map(cells.read(self._net)[0].estimate, items)))
            if (low := max(weight.low, net.low)) <= (high := min(weight.high, net.high)):
                weight = OrNull.within(net.value, low, high)  # those bounds hold only by chance
        may_be_null = self.is_sum and not any(any(map(each.lists, items)) for each in counters[::2])
        return settled(OrNull(*weight) if may_be_null else weight, self.kind)

    def _weight(self, cells: GroupCells, read: Callable[[Counters], Estimate]) -> Estimate:
        most_a_row = math.inf if self.is_sum else 1
        pairs = map(cells.read, self.summaries)
        gains, *losses = (cells.count(read(sure), read(wide), most_a_row) for sure, wide in pairs)
        return _total([gains, *(Estimate(-value, -high, -low) for value, low, high in losses)])


def _total(estimates: list[Estimate]) -> Estimate:
    return (
        estimates[0]
        if len(estimates) == 1
        else Estimate(*map(sum, zip(Estimate(0, 0, 0), *estimates, strict=True)))
    )
