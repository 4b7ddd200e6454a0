"""Finds the summary behind each aggregate of a stream."""

from collections.abc import Sequence

from sqlglot import exp

from sketchwood.schemas.errors import SketchwoodError
from sketchwood.schemas.settings import NUMERIC
from sketchwood.workers.rollups.summaries import ANSWERED_BY, EXPORTED_BY
from sketchwood.workers.rollups.summaries.first_last import FirstLast
from sketchwood.workers.rollups.summaries.per_key import PerKey
from sketchwood.workers.rollups.summaries.present import Present
from sketchwood.workers.rollups.summaries.times import Times
from sketchwood.workers.rollups.summaries.totals import Totals
from sketchwood.workers.sql import sketches
from sketchwood.workers.sql.calls import QUANTILES, AggregateCall
from sketchwood.workers.sql.reading import StreamReading
from sketchwood.workers.sql.syntax import Node, call, column, is_null, names_in, unsupported

_OF_SKETCHES = {*QUANTILES, *ANSWERED_BY, *EXPORTED_BY, "histogram", "approx_top_k"}


class NotForKeysError(SketchwoodError):
    """A sample of keys has only counts, sums and times, so the key must be in `by`."""


def measure(reading: StreamReading, whole: AggregateCall) -> AggregateCall:
    """The same call, of the columns that the scan gives."""
    if whole.reader or whole.function == "grouping":
        return whole._replace(conditions=tuple(map(reading.test, whole.conditions)))
    conditions = without_null_test(whole, whole.conditions)
    whole = whole._replace(
        conditions=tuple(map(reading.test, conditions if not reading.key else whole.conditions))
    )
    function, value = whole.function, whole.arguments[0] if whole.arguments else exp.Null()
    is_alone = len(whole.arguments) == 1 and not isinstance(value, exp.Distinct | exp.Order)
    is_of_time = value == column(reading.item.columns[0]) and function in ("min", "max", "count")
    if is_of_time and is_alone and (found := _of_time(reading, whole)):
        return found
    is_additive = function in ("count", "sum") and not whole.is_idempotent
    is_own = reading.is_own(value) and not isinstance(value, exp.Distinct | exp.Order)
    is_stored = is_own and (
        reading.is_of_row(value)
        or any(f in reading.terms.stream.derive for f in reading.terms.stored_as(value))
    )
    needs_summary = is_stored and not ((is_additive or whole.is_idempotent) and reading.on_cells(value))
    if needs_summary and (found := _of_summary(reading, whole, value, is_alone)):
        return found
    if not (is_additive or whole.is_idempotent or (function == "theta_sketch" and reading.key)):
        raise unsupported(
            call(function, *whole.arguments), "No summary answers it, since a stream's rows are not kept."
        )
    reading.counts_rows |= is_additive and reading.item.side not in ("semi", "anti")
    return whole._replace(arguments=tuple(map(reading.rewritten, whole.arguments)))


def without_null_test(whole: AggregateCall, conditions: Sequence[Node]) -> list[Node]:
    """An aggregate skips NULL anyway."""
    skips_null = whole.arguments and whole.function in ("count", "sum", "min", "max", *_OF_SKETCHES)
    return [
        each for each in conditions if not (skips_null and each == exp.Not(this=is_null(whole.arguments[0])))
    ]


def _of_time(reading: StreamReading, whole: AggregateCall) -> AggregateCall | None:
    if whole.function == "count":
        reading.counts_rows = True
        return whole._replace(arguments=(column(reading.item.marker),))
    if not reading.key:
        reading.summary(Times)
    elif reading.keeps(FirstLast, key := reading.terms.fields[reading.key]) or not reading.rollup.every:
        reading.summary(FirstLast, key)
    else:
        return None
    return whole._replace(arguments=(reading.column(whole.function, reading.terms.stream.time_column),))


def _of_summary(
    reading: StreamReading, whole: AggregateCall, value: Node, is_alone: bool
) -> AggregateCall | None:
    function = whole.function
    if function in ("count", "sum", "min", "max") and is_alone:
        term = reading.term(value, Present if function == "count" else Totals)
        if function in ("min", "max") and reading.terms.types[term] not in NUMERIC:
            return None
        if reading.terms.is_ambiguous(value, term):
            if reading.key:
                return _not_for_keys(reading)
            reading.ambiguous.add(term)
            reading.summary(Present, term)
        if not reading.key:
            reading.summary(Present if function == "count" else Totals, term)
        elif function in ("count", "sum") and reading.terms.types[term] in NUMERIC:
            key = reading.terms.fields[reading.key]
            reading.want(
                PerKey.setting, (key, term), met=term in reading.rollup.keyed(PerKey.setting).get(key, ())
            )
        else:
            return _not_for_keys(reading)
        losses = reading.column("losses", term).name if function == "sum" else "0"
        summed = (reading.weight, losses) if function in ("count", "sum") else None
        return whole._replace(arguments=(reading.column(function, term),), summed=summed)
    if function not in _OF_SKETCHES or names_in(*whole.arguments[1:]):
        return None
    if reading.key and function == "distinct":
        return None
    if reading.key:
        raise NotForKeysError
    return whole._replace(arguments=(column(reading.cell),), reader=sketches.reader(reading, whole))


def _not_for_keys(reading: StreamReading) -> AggregateCall | None:
    """A rollup that there is may have the value in `by`. One that is advised should have the key there."""
    if reading.rollup not in reading.terms.stream.rollups:
        raise NotForKeysError
    return None
