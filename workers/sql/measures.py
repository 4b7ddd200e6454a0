"""Works out each aggregate of a stream from the summary that can answer it."""

import math
from collections.abc import Callable, Mapping
from itertools import groupby, islice
from operator import itemgetter
from typing import Any

from sketchwood.algorithms.sketches.estimate import Estimate
from sketchwood.schemas.errors import SketchwoodError
from sketchwood.workers.rollups.summaries.frequent import Frequent
from sketchwood.workers.rollups.summaries.hll import Hll
from sketchwood.workers.rollups.summaries.per_key import PerKey
from sketchwood.workers.rollups.summaries.present import Present
from sketchwood.workers.rollups.summaries.quantiles import Quantiles
from sketchwood.workers.rollups.summaries.sequence import Numbering
from sketchwood.workers.rollups.summaries.theta import Theta
from sketchwood.workers.rollups.summary import Summary
from sketchwood.workers.sql import exact, items, joins
from sketchwood.workers.sql.bounded import Value, settled
from sketchwood.workers.sql.calls import EXPORTS, Call
from sketchwood.workers.sql.conditions import Restriction
from sketchwood.workers.sql.distributions import Distribution, InDoubt, check_precision, describe
from sketchwood.workers.sql.doubt import Doubt, FieldReaders
from sketchwood.workers.sql.expressions import NUMBERS, Expression, quotient
from sketchwood.workers.sql.gathered import GroupRow
from sketchwood.workers.sql.source import RollupSource, Selection

_EXPORTED: dict[str, Any] = dict(zip(EXPORTS, (Theta, Hll, Quantiles, Frequent, PerKey), strict=True))
_NEEDS = {
    **dict.fromkeys(("sum", "avg", "quantile", "histogram", "kll_sketch"), NUMBERS),
    **dict.fromkeys(("missing", "doubled"), ("integer",)),
}


def measure(
    source: RollupSource, call: Call, selection: Selection, restriction: Restriction | None
) -> Expression:
    check_type(call, source.types)
    plain = _of_sure_rows(source, call, selection, restriction)
    return allowing_for_doubt(source, call, selection, restriction, plain)


def allowing_for_doubt(
    source: RollupSource, call: Call, selection: Selection, restriction: Restriction | None, plain: Expression
) -> Expression:
    """Add bounds for rows in doubt to `plain`, which counts exactly the cells that it is given."""
    if call.function in ("quantile", "histogram", "top") or source.needs.lacking:
        return plain  # these add their own bounds, and a rollup that lacks a summary is never read
    membership = joins.Membership(source.context, restriction) if restriction and restriction.joins else None
    bound = _bounding(source, call, selection, restriction, plain)

    def run(row: GroupRow) -> Value:
        keys_in_doubt = membership is not None and not membership.is_certain
        if row.gathered[selection.index].is_whole and not keys_in_doubt:
            return plain.run(row)
        return bound(row, Doubt(row, selection.index, keys_in_doubt))

    return Expression(plain.type, run, plain.on_columns)


def _bounding(
    source: RollupSource, call: Call, selection: Selection, restriction: Restriction | None, plain: Expression
) -> Callable[[GroupRow, Doubt], Value]:
    def spread() -> FieldReaders:
        calls = (Call(function, call.field) for function in ("count", "sum", "min", "max"))
        return FieldReaders(*(_of_cells(source, each, selection).run for each in calls))

    match call.function:
        case "count" | "distinct":
            return lambda _, doubt: doubt.count(plain.run)
        case "min" | "max":
            return lambda _, doubt: doubt.extreme(plain.run, call.function == "max")
        case "sum":
            values = spread()
            return lambda _, doubt: doubt.sum(plain.run, values, plain.type)
        case "avg":
            values = spread()
            total, count = (
                measure(source, Call(function, call.field), selection, restriction)
                for function in ("sum", "count")
            )
            return lambda row, doubt: doubt.mean(plain.run, total.run(row), count.run(row), values)

    def refuse(*_: Any) -> Value:
        raise joins.cannot_bound(call.function)

    return refuse


def _of_sure_rows(
    source: RollupSource, call: Call, selection: Selection, restriction: Restriction | None
) -> Expression:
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
    source: RollupSource, call: Call, selection: Selection, restriction: Restriction
) -> Expression | None:
    field = restriction.field
    counts_rows = call.function == "count" and call.field in (None, field)
    if restriction.by_identity and not restriction.joins and counts_rows:
        chooses = restriction.compile().run
        present = source.feed(selection, Present, field)
        values, nulls = chooses(items.ANY_OTHER) is True, chooses(None) is True and call.field is None
        rows = exact.row_count(selection).run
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


def _of_cells(source: RollupSource, call: Call, selection: Selection) -> Expression:
    function, field = call.function, call.field
    if field is None or (field == source.time_column and function == "count"):
        return exact.row_count(selection)
    kind = source.types[field]
    if field == source.time_column:
        return exact.extreme_time(source, selection, function == "max")
    if field in source.rollup.by and function in ("count", "distinct", "min", "max", "sum", "avg"):
        return exact.of_by_field(source, selection, function, field)
    match function:
        case "count":
            return exact.value_count(source, selection, field)
        case "min" | "max" if kind not in NUMBERS:
            return exact.of_by_field(source, selection, function, field)
        case "sum" | "min" | "max":
            return exact.total(source, selection, function, field)
        case "avg":
            return quotient(
                exact.total(source, selection, "sum", field), exact.value_count(source, selection, field)
            )
        case "distinct":
            only_hll = source.keeps(Hll, field) and not source.keeps(Theta, field)
            sketch = (
                source.feed(selection, Hll, field) if only_hll else joins.keys_feed(source, selection, field)
            )
            return Expression("integer", lambda row: settled(sketch(row).estimate()))
        case "quantile" | "histogram":
            return describe(call, kind, _distribution(source, selection, field))
        case "top":
            return items.top(source, call, selection)
        case "missing" | "doubled":
            faults = source.feed(selection, Numbering, field)
            return Expression("list", lambda row: _faulty_numbers(source, call, faults(row)))
    return _export(source, selection, _EXPORTED[function], field)


def _distribution(
    source: RollupSource, selection: Selection, field: str
) -> Callable[[GroupRow], Distribution]:
    ranks: Callable[[GroupRow], Distribution] = source.feed(selection, Quantiles, field)

    def read(row: GroupRow) -> Distribution:
        if (gathered := row.gathered[selection.index]).is_whole:
            return ranks(row)
        sure, possible = ranks(row), ranks(row.widest())
        likely = sure if gathered.rows and gathered.likely_share < 0.5 else possible
        return InDoubt(likely if likely.least <= likely.most else possible, sure, possible, gathered.unseen)

    return read


def _count_by_rank(
    source: RollupSource, call: Call, selection: Selection, restriction: Restriction
) -> Expression:
    chooses, points = restriction.compile().run, restriction.constants()
    pieces, low = [], -math.inf
    for point in map(float, points):
        pieces += [(low, math.nextafter(point, -math.inf)), (point, point)]
        low = math.nextafter(point, math.inf)
    pieces = [(low, high) for low, high in (*pieces, (low, math.inf)) if low <= high]
    runs = [list(run) for chosen, run in groupby(pieces, lambda piece: chooses(piece[0]) is True) if chosen]
    with_nulls = call.field is None and chooses(None) is True
    feed, rows = source.feed(selection, Quantiles, restriction.field), exact.row_count(selection).run

    def count(row: GroupRow) -> Value:
        ranks = feed(row)
        check_precision(ranks, restriction.kind, points)
        counts = [ranks.count_between(run[0][0], run[-1][1]) for run in runs]
        nulls = (rows(row) - ranks.count) * with_nulls
        totals = (sum(map(itemgetter(side), counts)) for side in range(3))
        return settled(Estimate(*(nulls + min(total, ranks.count) for total in totals)))

    return Expression("integer", count)


def _faulty_numbers(source: RollupSource, call: Call, sketch: Any) -> list[int] | None:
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


def _export(source: RollupSource, selection: Selection, kind: type[Summary], field: str) -> Expression:
    summary = source.summary(selection, kind, field)

    def sketch(row: GroupRow) -> Any:
        cells = row.cells[selection.index]
        return summary.sketch(cells.page.columns[source.position(summary)], cells.indices)

    return joins.exported(sketch)
