"""Reads the sketches of each group's cells, and allows for the rows that may or may not count."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from sketchwood.algorithms.core.columns import Ints
from sketchwood.algorithms.sketches.estimate import UNKNOWN, Estimate
from sketchwood.algorithms.sketches.kll import Ranks, rank_of
from sketchwood.schemas.errors import SketchwoodError
from sketchwood.workers.rollups.groups import ARROW_TYPES
from sketchwood.workers.rollups.summaries import ANSWERED_BY, EXPORTED_BY
from sketchwood.workers.rollups.summaries.frequent import Frequent
from sketchwood.workers.rollups.summaries.present import Present
from sketchwood.workers.rollups.summaries.quantiles import Quantiles
from sketchwood.workers.rollups.summary import Summary
from sketchwood.workers.sql import limits
from sketchwood.workers.sql.calls import QUANTILES, AggregateCall
from sketchwood.workers.sql.database import Database
from sketchwood.workers.sql.reading import StreamReading
from sketchwood.workers.sql.relations import LazyColumn, OrNull
from sketchwood.workers.sql.syntax import text_of

EXACT_INTEGERS = 2**53  # a double holds every integer below this
Reader = Callable[[list[str]], LazyColumn]


class GroupCells:
    """The cells whose every row counts, those of which some rows may, and how many rows are in no cell."""

    def __init__(self, reading: StreamReading, name: object, sure: Ints, *doubt: Any) -> None:
        self._reading, self._name, self.sure = reading, name, sure
        doubtful, self.share, self.unseen = doubt or ((), 0, 0)
        self.widest = np.concatenate([sure, doubtful]) if len(doubtful) else sure
        self.is_whole = self.widest is sure and not self.unseen
        self._read: dict[Summary, tuple[Any, Any]] = {}

    def read(self, summary: Summary) -> tuple[Any, Any]:
        """Of the sure cells, and of all."""
        reading = self._reading
        if summary not in self._read:
            if reading.last_read.get(summary, [None])[0] != self._name:
                column = reading.page.columns[reading.summaries[summary]]
                sure = summary.read(column, self.sure)
                wide = sure if self.widest is self.sure else summary.read(column, self.widest)
                reading.last_read[summary] = self._name, (sure, wide)
            self._read[summary] = reading.last_read[summary][1]
        return self._read[summary]

    def with_nulls(self, present: Summary | None) -> "GroupCells":
        """Rows whose derived field is NULL may have had any value."""
        if present and (nulls := int(self._reading.page.rows[self.widest].sum()) - self.read(present)[1]):
            self.is_whole, self.unseen = False, self.unseen + nulls
        return self

    def count(self, sure: Estimate, wide: Estimate, most_a_row: float = 1) -> Estimate:
        """Bounds on what further rows can only add to."""
        high = max(sure.low, wide.high) + (self.unseen and self.unseen * most_a_row)
        return Estimate.within(sure.value + self.share * (wide.value - sure.value), sure.low, high)


def groups_in(reading: StreamReading, table: pa.Table, inputs: Sequence[str]) -> Iterator[GroupCells]:
    lists = [runs_in(table[name]) for name in inputs[:2]]
    for at, parts in enumerate(zip(*lists, *(table[name].to_pylist() for name in inputs[2:]), strict=True)):
        reading.context.database.check_time()
        yield GroupCells(reading, (id(table), at, *inputs), *parts)


def runs_in(lists: pa.ChunkedArray) -> Iterator[Ints]:
    whole = lists.combine_chunks()
    values, edges = whole.values.to_numpy().astype(np.int64), whole.offsets.to_numpy()
    for start, end, is_valid in zip(
        edges.tolist(), edges[1:].tolist(), whole.is_valid().to_pylist(), strict=False
    ):
        yield values[start : end if is_valid else start]


def reader_of(
    reading: StreamReading, kind: pa.DataType, value: Callable[[GroupCells], Any], by_chance: bool
) -> Reader:
    def reader(inputs: list[str]) -> LazyColumn:
        def values(table: pa.Table) -> Iterator[Any]:
            return (
                value(cells) if reading.page is not None else None
                for cells in groups_in(reading, table, inputs)
            )

        return LazyColumn(inputs, values, kind, by_chance)

    return reader


def settled(estimate: Estimate, kind: str = "integer") -> Any:
    """A plain value if the estimate is exact. Integers have been worked out in doubles."""
    value, low, high = estimate
    if kind == "integer" and value is not None:
        rounding = abs(value) * 1e-12 if abs(value) >= EXACT_INTEGERS else 0
        low = max(math.floor(low - rounding), -(2**63)) if math.isfinite(low) else low
        high = math.ceil(high + rounding) if abs(high) < 2**63 - 2**24 else math.inf
        value = min(round(value), 2**63 - 1)
    return value if low == high and type(estimate) is Estimate else type(estimate)(value, low, high)


def reader(reading: StreamReading, whole: AggregateCall) -> Reader:
    function, (value, *options) = whole.function, whole.arguments
    if len(options) != (function in (*QUANTILES, "histogram", "approx_top_k")):
        raise SketchwoodError(f"{function} has the wrong number of arguments.")
    kinds = [EXPORTED_BY[function]] if function in EXPORTED_BY else ANSWERED_BY.get(function)
    kinds = kinds or [Frequent if function == "approx_top_k" else Quantiles]
    term = reading.term(value, *kinds)
    summary = reading.summary(next((kind for kind in kinds if reading.keeps(kind, term)), kinds[0]), term)
    kind, database, warn = reading.terms.types[term], reading.context.database, reading.context.warn
    present = reading.summary(Present, term) if summary and reading.terms.is_ambiguous(value, term) else None

    if function in EXPORTED_BY:

        def export(cells: GroupCells) -> bytes:
            _check_whole(cells, function)
            try:
                column = reading.page.columns[reading.summaries[summary]]
                return bytes(summary.sketch(column, cells.sure).to_datasketches())
            except ValueError as error:
                raise SketchwoodError(f"cannot export this sketch: {error}.") from error

        return reader_of(reading, pa.binary(), export, False)
    if function == "approx_top_k":
        if type(count := database.value(text_of(options[0]))) is not int or count < 1:
            raise SketchwoodError("approx_top_k lists at least 1 item.")

        def top(cells: GroupCells) -> Any:
            ranked, certain = cells.read(summary)[1].ranking(count)
            ranked = [item[1:] for item in ranked] if reading.terms.is_dotted(term) else ranked
            if certain and cells.with_nulls(present).is_whole:
                return ranked or None
            warn(f"The order is not certain: counts in approx_top_k({term}) overlap.")
            return OrNull(ranked or None, None, None)

        return reader_of(reading, pa.list_(ARROW_TYPES[kind]), top, False)
    if options:
        arrow_type, describe = distribution_of(database, whole, kind)
        return reader_of(
            reading,
            arrow_type,
            lambda cells: describe(_Ranked(cells.with_nulls(present), summary, kind)),
            True,
        )

    aggregate = kinds[0].aggregates[function]
    result = aggregate.type or kind

    def answer(cells: GroupCells) -> Any:
        cells = cells.with_nulls(present)
        if result == "list":
            _check_whole(cells, function)
        sure = summary.answer(function, cells.read(summary)[0], warn)
        if cells.is_whole:
            return settled(sure, result) if isinstance(sure, Estimate) else sure
        wide = summary.answer(function, cells.read(summary)[1], warn)
        sure, wide = (each if isinstance(each, Estimate) else Estimate.exactly(each) for each in (sure, wide))
        if aggregate.in_doubt == "count":
            return settled(cells.count(sure, wide))
        guess = wide.value if cells.share > 0.5 or sure.value is None else sure.value
        ends = {
            "max": (sure.low, math.inf if cells.unseen else wide.high),
            "min": (-math.inf if cells.unseen else wide.low, sure.high),
        }
        return OrNull(guess, *ends.get(aggregate.in_doubt or "", UNKNOWN[1:]))

    return reader_of(reading, pa.list_(pa.int64()) if result == "list" else ARROW_TYPES[result], answer, True)


def _check_whole(cells: GroupCells, function: str) -> None:
    if not cells.is_whole:
        raise cannot_bound(function)


def cannot_bound(function: str) -> SketchwoodError:
    return SketchwoodError(
        f"{function} has no bounds, and it is not certain which rows count. Begin and end the time range on "
        "the edges of buckets that are kept, or wait until the rollup has caught up."
    )


def distribution_of(
    database: Database, whole: AggregateCall, kind: str
) -> tuple[pa.DataType, Callable[[Any], Any]]:
    """A quantile, a list of them or a histogram, from anything with `quantile` and `count_between`."""
    written = database.value(text_of(whole.arguments[1]))
    listed = isinstance(written, list)
    try:
        points = list(map(float, written if listed else [written]))
    except (TypeError, ValueError):
        raise SketchwoodError(
            f"{whole.function} takes a number or a list of them, not {written!r:.60}."
        ) from None
    if len(points) > limits.MAX_POINTS:
        raise SketchwoodError(
            f"the list has {len(points):,} numbers, and the limit is {limits.MAX_POINTS:,}."
        )
    if whole.function == "histogram":
        if not listed or (kind == "integer" and any(point % 1 for point in points)):
            raise SketchwoodError(
                f"histogram takes a list of the bins' upper ends, each of them {kind} like its field."
            )
        return pa.map_(ARROW_TYPES[kind], pa.int64()), lambda values: _histogram(
            values, sorted(set(points)), kind
        )
    if not points or not all(0 <= point <= 1 for point in points):
        raise SketchwoodError(f"a quantile is from 0 to 1, not {text_of(whole.arguments[1])}.")
    interpolates = whole.function == "quantile_cont"
    kind = "number" if interpolates else kind

    def quantiles(values: Any) -> Any:
        found = [values.quantile(point, interpolates, kind) for point in points]
        return (
            _together(found, list)
            if listed and getattr(found[0], "value", found[0]) is not None
            else found[0]
        )

    return pa.list_(ARROW_TYPES[kind]) if listed else ARROW_TYPES[kind], quantiles


def _together(parts: list[Any], make: Callable[[Any], Any]) -> Any:
    """One value, or one estimate, of a list or map."""
    if not any(isinstance(part, Estimate) for part in parts):
        return make(parts)
    sides = zip(*(part if isinstance(part, Estimate) else (part,) * 3 for part in parts), strict=True)
    return OrNull(*(make(None if abs(each) == math.inf else each for each in side) for side in sides))


def _histogram(values: Any, points: list[float], kind: str) -> Any:
    """Bins as DuckDB has them: keyed by their upper ends, with one more only if values lie beyond."""
    lows = [-math.inf, *(math.nextafter(point, math.inf) for point in points)]
    counts = list(map(values.count_between, lows, [*points, math.inf]))
    if not any(count.high for count in counts):
        return None
    ends = [*map(int, points), 2**63 - 1] if kind == "integer" else [*points, math.inf]
    counts = counts if counts[-1].high else counts[:-1]
    return _together(list(map(settled, counts)), lambda side: list(zip(ends, side, strict=False)))


def count_in_range(
    cells: GroupCells, summary: Summary, kind: str, low: float, high: float
) -> tuple[Estimate, Estimate]:
    sure, wide = cells.read(summary)
    named = max((abs(end) for end in (low, high) if abs(end) < math.inf), default=0)
    if kind == "integer" and min(max(-wide.least, wide.most), named) >= EXACT_INTEGERS:
        raise SketchwoodError("integers from 2^53 cannot be counted by range.")
    return sure.count_between(low, high), wide.count_between(low, high)


class _Ranked:
    def __init__(self, cells: GroupCells, summary: Summary, kind: str) -> None:
        self._cells, self._summary, self._kind = cells, summary, kind

    def count_between(self, low: float, high: float) -> Estimate:
        return self._cells.count(*count_in_range(self._cells, self._summary, self._kind, low, high))

    def quantile(self, fraction: float, interpolates: bool, kind: str) -> Any:
        """Further values move a quantile most when they all lie on one side of it."""

        def rank(count: float) -> float:
            return 1 + (count - 1) * fraction if interpolates else rank_of(fraction, int(count))

        def at(ranks: Ranks) -> Estimate:
            lower, share = divmod(rank(ranks.count), 1)
            return ranks.at(int(lower), share)

        cells, (sure, wide) = self._cells, self._cells.read(self._summary)
        if not wide.count:
            return UNKNOWN if cells.unseen else None
        if not (further := wide.count - sure.count + cells.unseen):
            value = settled(
                at(sure), kind
            )  # where values repeat, the bounds can meet without proving anything
            return (
                value if isinstance(value, Estimate) or sure.is_certain(fraction) else Estimate.exactly(value)
            )
        low, high = UNKNOWN[1:] if cells.unseen else (wide.least, wide.most)
        if further < math.inf:
            first, last = (
                math.floor(rank(sure.count + further) - further),
                math.ceil(rank(sure.count + further)),
            )
            low, high = (
                sure.at(first).low if first >= 1 else low,
                sure.at(last).high if last <= sure.count else high,
            )
        guess = min(max(at(sure if sure.count and cells.share < 0.5 else wide).value, low), high)
        value = settled(OrNull(guess, low, high), kind)
        return Estimate(*value) if sure.count else value
