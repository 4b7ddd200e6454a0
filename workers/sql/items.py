"""Counts and weights of single items, from frequent-items sketches."""

from collections.abc import Callable
from functools import reduce
from typing import Any

from sketchwood.algorithms.sketches.estimate import UNKNOWN, Estimate
from sketchwood.algorithms.sketches.frequent import Counters
from sketchwood.schemas.errors import SketchwoodError
from sketchwood.workers.rollups.summaries.frequent import Frequent
from sketchwood.workers.rollups.summaries.net import Net
from sketchwood.workers.rollups.summaries.weighted import Gains, Losses
from sketchwood.workers.sql.bounded import Value, add, best_guess, bounds_of, settled, subtract, whole
from sketchwood.workers.sql.calls import Call
from sketchwood.workers.sql.conditions import Restriction
from sketchwood.workers.sql.expressions import Expression
from sketchwood.workers.sql.gathered import GroupRow
from sketchwood.workers.sql.source import RollupSource, Selection
from sketchwood.workers.sql.syntax import bare, whole_number

ANY_OTHER = object()  # a value that is not NULL, and equals none that the query names
UNLISTED = UNKNOWN  # the item of the row that stands for all those that are not named


class ItemWeights:
    """The count of each item in a selection, or the sum of a field for each."""

    def __init__(self, source: RollupSource, selection: Selection, item: str, weight: str | None) -> None:
        self.type = source.types[weight] if weight else "integer"
        self._summed = weight is not None
        self._net = None
        if weight is None:
            self.feeds = [source.feed(selection, Frequent, item)]
            return
        self.feeds = [source.feed(selection, kind, item, weight) for kind in (Gains, Losses)]
        if source.keeps(Net, item, weight):
            self._net = source.feed(selection, Net, item, weight)

    def of_item(self, row: GroupRow, item: Any) -> Value:
        counters = [feed(row) for feed in self.feeds]
        if item is UNLISTED:
            return bounds_of(self._combined([each.others() for each in counters]))
        if self._summed and not any(each.floor or each.lists(item) for each in counters):
            return None
        weight = self._combined([each.estimate(item) for each in counters])
        if self._net and type(weight) is Estimate:
            net = self._net(row).estimate(item)
            if (low := max(weight.low, net.low)) <= (high := min(weight.high, net.high)):
                return self._combined([Estimate.within(net.value, low, high)])
        return weight

    def of_items(self, row: GroupRow, items: list[Any]) -> Value:
        for feed in self.feeds:
            feed(row).look_up(items)
        weights = [weight for item in items if (weight := self.of_item(row, item)) is not None]
        return reduce(add, weights) if weights else None if self._summed else 0

    def of_chosen(self, row: GroupRow, chooses: Callable[[Any], bool], named: list[Any] | None) -> Value:
        """The weight of an open set of items. Those not in `named`, if it is given, are all chosen."""
        counters = [feed(row) for feed in self.feeds]
        if not any(each.floor for each in counters):
            listed = dict.fromkeys(item for each in counters for item in each.heaviest())
            return self.of_items(row, list(filter(chooses, listed)))
        return self._combined([_share(each, chooses, named) for each in counters])

    def _combined(self, estimates: list[Estimate]) -> Value:
        weight = estimates[0] if len(estimates) == 1 else subtract(*estimates)
        return whole(weight) if self.type == "integer" else settled(weight)


def weights_for(source: RollupSource, call: Call, selection: Selection, item: str) -> ItemWeights | None:
    if call.function == "count" and call.field in (None, item):
        return ItemWeights(source, selection, item, None)
    return ItemWeights(source, selection, item, call.field) if call.function == "sum" else None


def chooser(call: Call, item: str, restriction: Restriction | None) -> Callable[[Any], bool]:
    """Whether an item's rows count towards the call."""
    test = restriction.compile().run if restriction else lambda _: True
    skips_null = call.function == "count" and call.field == item
    return lambda value: test(value) is True and not (value is None and skips_null)


def named_items(restriction: Restriction) -> list[Any]:
    """The items that a condition on equality can treat differently from all others."""
    constants = restriction.constants()
    if restriction.kind == "integer":
        constants = [int(value) for value in constants if value == int(value)]
    return [None, *(value for value in constants if value != "")]


def measure(
    source: RollupSource, call: Call, selection: Selection, restriction: Restriction
) -> Expression | None:
    """An aggregate over the items that a condition chooses."""
    if (weights := weights_for(source, call, selection, restriction.field)) is None:
        return None
    chooses = chooser(call, restriction.field, restriction)
    named = named_items(restriction) if restriction.by_equality else None
    if named is not None and not chooses(ANY_OTHER):
        return Expression(weights.type, lambda row: weights.of_items(row, list(filter(chooses, named))))
    return Expression(weights.type, lambda row: weights.of_chosen(row, chooses, named))


def top(source: RollupSource, call: Call, selection: Selection) -> Expression:
    count = whole_number(bare(call.argument), "the number of items")
    if not count:
        raise SketchwoodError("approx_top_k lists at least 1 item.")
    feed = source.feed(selection, Frequent, str(call.field))

    def run(row: GroupRow) -> Value:
        ranked, certain = feed(row.widest()).ranking(count)
        if certain and row.gathered[selection.index].is_whole:
            return ranked or None
        source.context.warn(f"The order is not certain: counts in approx_top_k({call.field}) overlap.")
        return [UNKNOWN._replace(value=item) for item in ranked] or UNKNOWN

    return Expression("list", run)


def _share(counters: Counters, chooses: Callable[[Any], bool], named: list[Any] | None) -> Estimate:
    items = counters.heaviest() if named is None else named
    counters.look_up(items)
    rejected = [counters.estimate(item) for item in items if not chooses(item)]
    most = counters.total - sum(estimate.low for estimate in rejected)
    if named is not None:
        return Estimate(most, max(0, counters.total - sum(estimate.high for estimate in rejected)), most)
    least = sum(best_guess(counters.estimate(item)) for item in items if chooses(item))
    return Estimate(least, least, max(least, most))
