"""Works out each aggregate of a stream from the summary that can answer it."""

import math
from collections.abc import Callable, Mapping
from itertools import groupby, islice
from operator import itemgetter
from typing import Any

from sketchwood.algorithms.sketches.estimate import Estimate
from sketchwood.schemas.errors import SketchwoodError
from sketchwood.workers.engine.cells.distinct import Hll, PerKey, Theta
from sketchwood.workers.engine.cells.exact import Present, Times, Totals
from sketchwood.workers.engine.cells.items import Frequent
from sketchwood.workers.engine.cells.quantiles import Quantiles
from sketchwood.workers.engine.cells.sequence import Numbering
from sketchwood.workers.engine.cells.summary import Summary
from sketchwood.workers.query import items, joins
from sketchwood.workers.query.bounded import Value, divide, settled
from sketchwood.workers.query.calls import EXPORTS, Call
from sketchwood.workers.query.conditions import Restriction
from sketchwood.workers.query.distributions import check_precision, describe
from sketchwood.workers.query.expressions import NUMBERS, Expression
from sketchwood.workers.query.source import Row, Selection, Source

_EXPORTED: dict[str, Any] = dict(zip(EXPORTS, (Theta, Hll, Quantiles, Frequent, PerKey), strict=True))
_NEEDS = {
    **dict.fromkeys(("sum", "avg", "quantile", "histogram", "kll_sketch"), NUMBERS),
    **dict.fromkeys(("missing", "doubled"), ("integer",)),
}


def measure(source: Source, call: Call, selection: Selection, restriction: Restriction | None) -> Expression:
    check_type(call, source.types)
    if restriction is None or _only_drops_nulls(call, restriction):
        return _of_cells(source, call, selection)
    if compiled := _restricted(source, call, selection, restriction):
        return compiled
    source.cannot_apply(restriction)
    return _of_cells(source, call, selection)


def check_type(call: Call, types: Mapping[str, str]) -> None:
    kind = types[call.field] if call.field else None
    if kind not in _NEEDS.get(call.function, (kind,)):
        raise SketchwoodError(
            f"{call.function} needs {_NEEDS[call.function][-1]}, and {call.field} is {kind}."
        )
    if kind == "time" and call.function not in ("count", "min", "max"):
        raise SketchwoodError(f"of {call.field}, only count, min and max are known.")


def _only_drops_nulls(call: Call, restriction: Restriction) -> bool:
    if call.field != restriction.field or restriction.joins or not restriction.by_identity:
        return False
    return restriction.compile().run(items.ANY_OTHER) is True


def _restricted(
    source: Source, call: Call, selection: Selection, restriction: Restriction
) -> Expression | None:
    field = restriction.field
    counts_rows = call.function == "count" and call.field in (None, field)
    if restriction.by_identity and not restriction.joins and counts_rows:
        chooses = restriction.compile().run
        present = source.feed(selection, Present, field)
        values, nulls = chooses(items.ANY_OTHER) is True, chooses(None) is True and call.field is None
        rows = _rows(selection)
        return Expression("integer", lambda row: values * present(row) + nulls * (rows(row) - present(row)))
    if restriction.joins or (restriction.by_identity and source.keeps(PerKey, field)):
        return joins.measure(source, call, selection, restriction)
    by_rank = counts_rows and restriction.kind in NUMBERS and restriction.by_order
    if source.keeps(Quantiles, field) != source.keeps(Frequent, field):
        by_rank &= source.keeps(Quantiles, field)
    else:
        by_rank &= not restriction.by_equality
    if by_rank:
        return _count_by_rank(source, call, selection, restriction)
    return items.measure(source, call, selection, restriction)


def _of_cells(source: Source, call: Call, selection: Selection) -> Expression:
    function, field = call.function, call.field
    if field is None or (field == source.time_column and function == "count"):
        return Expression("integer", _rows(selection))
    kind = source.types[field]
    if field == source.time_column:
        times = source.feed(selection, Times)
        return Expression("time", lambda row: times(row)[function == "max"])
    if field in source.rollup.by and function in ("count", "distinct", "min", "max", "sum", "avg"):
        return _of_groups(function, kind, source.by(field), selection)
    match function:
        case "count":
            return Expression("integer", source.feed(selection, Present, field))
        case "min" | "max" if kind not in NUMBERS:
            return _of_groups(function, kind, source.by(field), selection)
        case "sum" | "min" | "max":
            totals, part = source.feed(selection, Totals, field), ("sum", "min", "max").index(function)
            return Expression(kind, lambda row: totals(row)[part])
        case "avg":
            totals, count = source.feed(selection, Totals, field), source.feed(selection, Present, field)
            return Expression("number", lambda row: divide(totals(row).sum, count(row)))
        case "distinct":
            only_hll = source.keeps(Hll, field) and not source.keeps(Theta, field)
            sketch = (
                source.feed(selection, Hll, field) if only_hll else joins.keys_feed(source, selection, field)
            )
            return Expression("integer", lambda row: settled(sketch(row).estimate()))
        case "quantile" | "histogram":
            return describe(call, kind, source.feed(selection, Quantiles, field))
        case "top":
            return items.top(source, call, selection)
        case "missing" | "doubled":
            faults = source.feed(selection, Numbering, field)
            return Expression("list", lambda row: _faulty_numbers(source, call, faults(row)))
    return _export(source, selection, _EXPORTED[function], field)


def _rows(selection: Selection) -> Callable[[Row], int]:
    return lambda row: row.gathered[selection.index].rows


def _of_groups(function: str, kind: str, index: int, selection: Selection) -> Expression:
    """An aggregate of a field in `by`, whose every value is known."""

    def run(row: Row) -> Value:
        groups: dict[Any, int] = row.gathered[selection.index].groups
        values = [(group[index], rows) for group, rows in groups.items() if group[index] is not None]
        count, distinct = sum(rows for _, rows in values), {value for value, _ in values}
        if function in ("count", "distinct"):
            return count if function == "count" else len(distinct)
        if function in ("min", "max") or not values:
            return (max if function == "max" else min)(distinct, default=None)
        total = sum(value * rows for value, rows in values)
        return total if function == "sum" else total / count

    return Expression({"count": "integer", "distinct": "integer", "avg": "number"}.get(function, kind), run)


def _count_by_rank(source: Source, call: Call, selection: Selection, restriction: Restriction) -> Expression:
    chooses, points = restriction.compile().run, restriction.constants()
    pieces, low = [], -math.inf
    for point in map(float, points):
        pieces += [(low, math.nextafter(point, -math.inf)), (point, point)]
        low = math.nextafter(point, math.inf)
    pieces = [(low, high) for low, high in (*pieces, (low, math.inf)) if low <= high]
    runs = [list(run) for chosen, run in groupby(pieces, lambda piece: chooses(piece[0]) is True) if chosen]
    with_nulls = call.field is None and chooses(None) is True
    feed, rows = source.feed(selection, Quantiles, restriction.field), _rows(selection)

    def count(row: Row) -> Value:
        ranks = feed(row)
        check_precision(ranks, restriction.kind, points)
        counts = [ranks.count_between(run[0][0], run[-1][1]) for run in runs]
        nulls = (rows(row) - ranks.count) * with_nulls
        totals = (sum(map(itemgetter(side), counts)) for side in range(3))
        return settled(Estimate(*(nulls + min(total, ranks.count) for total in totals)))

    return Expression("integer", count)


def _faulty_numbers(source: Source, call: Call, sketch: Any) -> list[int] | None:
    if (faults := sketch.faults()) is None:
        source.context.warn(
            f"{call.field} has more than {sketch.size:,} stretches of lost or doubled numbers, too many to "
            "name. Narrow the query, or raise the rollup's sequence_capacity."
        )
        return None
    faults = [fault for fault in faults if (fault.times == 0) == (call.function == "missing")]
    if (total := sum(fault.last - fault.first + 1 for fault in faults)) > sketch.size:
        source.context.warn(
            f"{call.function}({call.field}) lists the first {sketch.size:,} of {total:,} numbers."
        )
    return list(islice((n for fault in faults for n in range(fault.first, fault.last + 1)), sketch.size))


def _export(source: Source, selection: Selection, kind: type[Summary], field: str) -> Expression:
    summary = source.summary(selection, kind, field)
    return joins.exported(lambda row: summary.sketch(row.gathered[selection.index].parts[summary]))
