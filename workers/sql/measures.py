"""Works out each aggregate of a stream from the summary that can answer it."""

import math
from collections.abc import Callable, Mapping
from itertools import groupby
from operator import itemgetter
from typing import Any

from sketchwood.algorithms.sketches.estimate import Estimate
from sketchwood.schemas.errors import SketchwoodError
from sketchwood.schemas.settings import ANY_TYPE, NUMERIC
from sketchwood.schemas.summary_kinds import SUMMARY_KINDS
from sketchwood.workers.rollups.summaries import ANSWERED_BY, EXPORTED_BY
from sketchwood.workers.rollups.summaries.frequent import Frequent
from sketchwood.workers.rollups.summaries.per_key import PerKey
from sketchwood.workers.rollups.summaries.present import Present
from sketchwood.workers.rollups.summaries.quantiles import Quantiles
from sketchwood.workers.rollups.summary import Summary
from sketchwood.workers.sql import exact, items, joins
from sketchwood.workers.sql.bounded import Value, settled
from sketchwood.workers.sql.calls import Call
from sketchwood.workers.sql.conditions import Restriction
from sketchwood.workers.sql.distributions import Distribution, InDoubt, check_precision, describe
from sketchwood.workers.sql.doubt import Doubt, FieldReaders
from sketchwood.workers.sql.expressions import NUMBERS, Expression, quotient
from sketchwood.workers.sql.gathered import GroupRow
from sketchwood.workers.sql.source import RollupSource, Selection

_SUMMARY_OF = EXPORTED_BY | {name: kinds[0] for name, kinds in ANSWERED_BY.items()}
_ENTRIES = {name: SUMMARY_KINDS[kind.setting] for name, kind in _SUMMARY_OF.items()}
_NEEDS = {name: e.types for name, e in _ENTRIES.items() if e.types != ANY_TYPE and not e.keyed}
_NEEDS |= dict.fromkeys(("sum", "avg", "quantile", "histogram"), NUMERIC)
_IN_DOUBT = {name: kinds[0].aggregates[name].in_doubt for name, kinds in ANSWERED_BY.items()}


def measure(
    source: RollupSource, call: Call, selection: Selection, restriction: Restriction | None
) -> Expression:
    check_type(call, source.types)
    plain = None
    if restriction and not _only_drops_nulls(call, restriction):
        plain = _restricted(source, call, selection, restriction)
        if plain is None:
            source.cannot_apply(restriction)
    plain = plain or _of_cells(source, call, selection)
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

    match rule := _IN_DOUBT.get(call.function, call.function):
        case "count":
            return lambda _, doubt: doubt.count(plain.run)
        case "min" | "max":
            return lambda _, doubt: doubt.extreme(plain.run, rule == "max")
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


def check_type(call: Call, types: Mapping[str, str]) -> None:
    kind = types[call.field] if call.field else None
    if (needed := _NEEDS.get(call.function)) and kind not in needed:
        raise SketchwoodError(f"{call.function} needs {needed[0]}, and {call.field} is {kind}.")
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
        case "quantile" | "histogram":
            return describe(call, kind, _distribution(source, selection, field))
        case "top":
            return items.top(source, call, selection)
    if function in EXPORTED_BY:
        return _export(source, selection, EXPORTED_BY[function], field)
    return _of_summary(source, selection, function, field)


def _of_summary(source: RollupSource, selection: Selection, function: str, field: str) -> Expression:
    kinds = ANSWERED_BY[function]
    kind = next((kind for kind in kinds if source.keeps(kind, field)), kinds[0])
    summary, found = source.summary(selection, kind, field), source.feed(selection, kind, field)

    def run(row: GroupRow) -> Value:
        value = summary.answer(function, found(row), source.context.warn)
        return settled(value) if type(value) is Estimate else value

    return Expression(kind.aggregates[function].type or source.types[field], run)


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


def _export(source: RollupSource, selection: Selection, kind: type[Summary], field: str) -> Expression:
    summary = source.summary(selection, kind, field)

    def sketch(row: GroupRow) -> Any:
        cells = row.cells[selection.index]
        return summary.sketch(cells.page.columns[source.position(summary)], cells.indices)

    return joins.exported(sketch)
