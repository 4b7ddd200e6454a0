"""Reads a rollup's cells into a relation: a row for each cell, with all that the query needs of it."""

import math
from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sketchwood.algorithms.core.columns import Runs
from sketchwood.algorithms.sketches.runs import reduce_runs
from sketchwood.schemas.errors import SketchwoodError
from sketchwood.workers.rollups.column import ExactColumn
from sketchwood.workers.rollups.groups import ARROW_TYPES, SHARED
from sketchwood.workers.rollups.page import Page
from sketchwood.workers.rollups.summaries.present import Present
from sketchwood.workers.rollups.summaries.times import Times
from sketchwood.workers.rollups.summaries.totals import Totals
from sketchwood.workers.sql import limits
from sketchwood.workers.sql.database import HUGE_INTEGER
from sketchwood.workers.sql.intervals import term_of
from sketchwood.workers.sql.joins import keep
from sketchwood.workers.sql.reading import CellColumn, StreamReading
from sketchwood.workers.sql.relations import LIKELY, UNLIKELY, Relation, Term
from sketchwood.workers.sql.syntax import names_in
from sketchwood.workers.sql.times import ALWAYS, format_time

INSTANT = pa.timestamp("us", "UTC")
_IN_RANGE = -1  # a page's column of each cell's first and last time in the range, and the share of it there
_CELLS_BETWEEN_FOLDS = 2**22  # more than there may be groups, so that a fold is worth its time
_FEW_SHARED = 16


def scan(reading: StreamReading) -> Relation:
    """Also sets `reading.page`. Rows that are in no cell have the cell -1."""
    context, time = reading.context, reading.time
    if reading.is_blank or context.lists_needs:
        return _with_traits(reading, _cells(reading, _in_range(reading, [], -ALWAYS)))
    floor, coverage = _floor(reading), context.coverage(reading.definition)
    page = _gathered(reading, max(time.start, -ALWAYS if floor is None else floor))
    if reading.groups and (shared := page.hashes == SHARED).any():
        context.hidden_groups = (
            f"{page.rows[shared].sum():,} rows may be of any group: they came after a bucket of "
            f"{reading.definition} had reached max_groups = {reading.rollup.group_limit:,}."
        )
        context.warn(context.hidden_groups)
        if np.count_nonzero(shared) > _FEW_SHARED:  # each is copied to every group
            page = _together(
                reading, [page.take((~shared).nonzero()[0]), _folded(reading, page.take(shared.nonzero()[0]))]
            )
    reading.page = page = _folded(reading, page) if reading.key else page
    cells = _cells(reading, page)
    if unread := context.extent.lacking(reading.definition.stream.name, coverage):
        _add_unseen(reading, cells, unread, time.start, time.end - 1)
    if floor is not None:
        _allow_for_expired(reading, cells, floor)
    start = end = floor
    if reading.rollup.every and coverage.grid and time.start < time.end:
        start, end = coverage.span or (None, None)
        start = coverage.grid.start(time.start) if time.start > -ALWAYS else start
        end = coverage.grid.ceil(time.end) if time.end < ALWAYS else end
        start = start if floor is None or start is None else max(start, floor)
        if start is None or end is None or start > end:  # an open range that has no rows
            start = end = start if time.start > -ALWAYS else end
    context.note_read(reading.definition, start, end)
    if reading.key and not (cells.in_doubt or cells.estimates):  # the fold has applied them
        reading.filters = []
    return _with_traits(reading, cells)


def horizon_met(reading: StreamReading) -> int | None:
    """The time from which rows are kept, if WHERE may choose some that have expired."""
    horizon = reading.context.coverage(reading.definition).horizon
    is_met = (
        horizon is not None and reading.rollup.every and reading.time.start < min(horizon, reading.time.end)
    )
    return horizon if is_met and reading.context.expired_rows(reading.definition) else None


def _floor(reading: StreamReading) -> int | None:
    """The time from which rows are read, if a horizon keeps earlier ones out of any part of the query."""
    horizon, extent, stream = horizon_met(reading), reading.context.extent, reading.definition.stream.name
    if horizon is not None:
        extent.raise_floor(stream, horizon)
    floor, span = extent.floor, reading.context.coverage(reading.definition).span
    if (
        floor is None
        or floor == horizon
        or reading.time.start >= min(floor, reading.time.end)
        or (span and span[0] >= floor)
    ):
        return horizon
    if not reading.rollup.every or stream not in extent.cut_streams or _names_a_time_before(reading, floor):
        raise SketchwoodError(
            f"the parts of this query would cover different times: one reads {stream} from before "
            f"{format_time(floor)}, and another a rollup that keeps nothing so old. Start that one's range "
            "no earlier, in its WHERE, or give its rollup a longer `keep`."
        )
    return floor


def _names_a_time_before(reading: StreamReading, floor: int) -> bool:
    return reading.time.names_a_period or any(cut <= floor for cut in reading.time.all_cuts)


def _allow_for_expired(reading: StreamReading, cells: Relation, floor: int) -> None:
    """Puts expired rows in doubt for a range or a time bucket that begins before the floor."""
    context, time, is_named = reading.context, reading.time, _names_a_time_before(reading, floor)
    if is_named or any(grid.start(floor) != floor for grid in time.grids):
        expired = context.expired_rows(reading.definition) if floor == horizon_met(reading) else math.inf
        _add_unseen(reading, cells, expired, time.start if is_named else floor - 1, min(floor, time.end) - 1)
        context.hidden_groups = (
            f"Rows of {reading.definition.stream.name} before {format_time(floor)} are not kept."
        )
        context.warn(context.hidden_groups)


def _add_unseen(reading: StreamReading, cells: Relation, many: float, first: int, last: int) -> None:
    low, high = (
        "NULL::TIMESTAMPTZ" if abs(t) >= ALWAYS - 1 else f"make_timestamptz({t})" for t in (first, last)
    )
    time = Term.exact(low) if first == last else Term("NULL::TIMESTAMPTZ", low, high, "1")
    known = {reading.cell: Term.exact("-1"), reading.weight: Term.exact("1::BIGINT")}
    cells.add_unseen(many, known | dict.fromkeys((reading.moment, reading.span), time))


def _gathered(reading: StreamReading, start: int) -> Page:
    """Folds cells on the way if they take too much memory."""
    held, batch, size, count = _in_range(reading, [], start), [], 0, 0
    most_bytes = limits.MAX_HELD_BYTES // 2
    for page in _pages(reading, start):
        reading.context.database.check_time()
        batch.append(page)
        size, count = size + page.nbytes, count + len(page)
        if size > most_bytes // 2 or count > _CELLS_BETWEEN_FOLDS:
            held = _folded(reading, _together(reading, [held, _in_range(reading, batch, start)]))
            batch, size, count = [], 0, 0
            if held.nbytes > most_bytes:
                raise limits.too_large()
    return _together(reading, [held, _in_range(reading, batch, start)])


def _pages(reading: StreamReading, start: int) -> Iterator[Page]:
    """No coarser cell is read that a cut or a grid would divide."""
    time, grid = reading.time, reading.context.coverage(reading.definition).grid
    cuts = [cut for cut in (*time.all_cuts, start) if start <= cut <= time.end and cut > -ALWAYS and grid]
    edges: list[Any] = sorted({edge for cut in cuts if grid for edge in (grid.start(cut), grid.ceil(cut))})
    edges = [None] * (start == -ALWAYS) + edges + [None] * (time.end == ALWAYS)
    if time.is_bare or not set(cuts) <= set(edges):
        reading.summary(Times)
    within, positions = (
        [*time.grids, *filter(None, [reading.rollup.grid if time.is_bare else None])],
        sorted(reading.summaries.values()),
    )
    for first, end in pairwise(edges) if start < time.end else ():
        yield from reading.context.view.pages(
            reading.definition, first, end, within=within, positions=positions
        )


def _together(reading: StreamReading, pages: list[Page]) -> Page:
    return reading.page_type.concat(pages) if any(map(len, pages)) else pages[0]


def _in_range(reading: StreamReading, pages: list[Page], start: int) -> Page:
    page, times = reading.page_type.concat(pages), reading.summaries.get(reading.page_type.find(Times))
    if times is None:
        return replace(
            page,
            columns={**page.columns, _IN_RANGE: ExactColumn(page.starts, page.starts, np.ones(len(page)))},
        )
    first, last = page.columns[times].arrays
    low, high = np.maximum(first, start), np.minimum(last, reading.time.end - 1)
    share = np.clip((high - low + 1) / (last - first + 1), 2 * float(UNLIKELY), float(LIKELY))
    share[(low == first) & (high == last)] = 1
    page = replace(page, columns={**page.columns, _IN_RANGE: ExactColumn(low, high, share)})
    return page if (low <= high).all() else page.take((low <= high).nonzero()[0])


def _cells(reading: StreamReading, page: Page, has_sums: bool = True) -> Relation:
    (first, last, share), time = page.columns[_IN_RANGE].arrays, reading.time
    columns: dict[str, Any] = {reading.cell: np.arange(len(page), dtype=np.int32), reading.weight: page.rows}

    def add(name: str, value: Any, low: Any, high: Any, doubts: Any) -> None:
        columns[name] = value
        if doubts.any():
            columns.update(
                {f"{name}_low": low, f"{name}_high": high, f"{name}_doubt": doubts.astype(np.int32)}
            )

    used = names_in(*reading.filters, *reading.traits)
    for term, name in ((term, name) for term, name in reading.groups.items() if name in used):
        by = reading.rollup.by
        values = (
            page.groups[by.index(term)] if term in by else pa.nulls(0, ARROW_TYPES[reading.terms.types[term]])
        )
        unknown, bound = page.hashes == SHARED, values
        if term in reading.ambiguous:
            bound = (
                pc.if_else(unknown, values, values.fill_null("")) if values.type == pa.string() else values
            )
            unknown = values.is_null().to_numpy(zero_copy_only=False)
        add(name, values, bound, bound, 2 * unknown)
    if time.is_used:
        cuts, instants = np.array(sorted(time.cuts), np.int64), pa.array(first, INSTANT)
        is_cut = cuts.searchsorted(first, "right") < cuts.searchsorted(last, "right")
        is_cut = first < last if time.is_bare else is_cut
        middle, end = (
            pa.array(np.where(is_cut, each, first), INSTANT) for each in (first + (last - first) // 2, last)
        )
        columns[reading.moment] = instants
        add(reading.span, middle, instants, end, is_cut)
    for wanted, name in reading.columns.items() if has_sums and not reading.key else ():
        columns[name] = values = totals_of(reading, page, wanted)
        if wanted.term in reading.ambiguous and len(page):
            has_null = totals_of(reading, page, wanted._replace(part="count")).to_numpy() < page.rows
            bound = pc.if_else(has_null, None, values)
            if wanted.part == "count":
                add(name, values, values, pc.if_else(has_null, page.rows, values), has_null)
            else:
                add(name, bound if wanted.part == "losses" else values, bound, bound, 2 * has_null)
    if (share < 1).any():
        columns |= {"_chance": share, "_many": np.ones(len(page))}
    cells, grid = Relation.of(reading.context, pa.table(columns)), reading.rollup.grid
    cells.may_doubt = time.is_bare or any(grid and grid.start(cut) != cut for cut in time.all_cuts)
    return cells


def totals_of(reading: StreamReading, page: Page, wanted: CellColumn) -> Any:
    (part, term), kind = wanted, reading.terms.types[wanted.term]
    summary = (
        reading.page_type.find(Times)
        if kind == "time"
        else reading.page_type.find(Present if part == "count" else Totals, term)
    )
    if not summary or not len(page):
        return pa.nulls(
            0, pa.int64() if part == "count" else INSTANT if kind == "time" else ARROW_TYPES[kind]
        )
    least, *others = page.columns[reading.summaries[summary]].arrays
    if part in ("count", "min", "max"):
        mask = None if part == "count" else least > others[0]
        return pa.array(others[0] if part == "max" else least, INSTANT if kind == "time" else None, mask=mask)
    most, high, *low = others
    if part == "losses":
        return losses_of(high * 2.0**32 + low[0] if low else high, page.rows, least, most)
    if low and np.abs(high).max() >= 2**30:  # an integer field's sum is kept in two halves
        return pa.array((high.astype(object) << 32) + low[0].astype(object), HUGE_INTEGER, mask=least > most)
    return pa.array((high << 32) + low[0] if low else high, mask=least > most)


def losses_of(total: Any, count: Any, least: Any, most: Any) -> Any:
    """At least what the negative values add up to."""
    with np.errstate(invalid="ignore", over="ignore"):
        return np.fmax(count * np.minimum(least, 0.0), np.minimum(total - count * np.maximum(most, 0.0), 0))


def _with_traits(reading: StreamReading, cells: Relation) -> Relation:
    keep(cells, reading.filters)
    for form, name in reading.traits.items():
        cells.put(term_of(cells, form), name, settles=False)
    names = [
        reading.cell,
        reading.weight,
        *reading.traits.values(),
        *(n for n in reading.columns.values() if n in cells.columns),
    ]
    if reading.time.is_bare:
        names.append(cells.put(cells.term(reading.span), reading.item.columns[0]).value)
    return cells.reshape(names)


def _folded(reading: StreamReading, page: Page) -> Page:
    """Merges the cells that the query cannot tell apart. One of them gives its time and group."""
    with reading.context.database.scratch():
        cells = _with_traits(reading, _cells(reading, page, has_sums=False))
        chance, traits = cells.chance, cells.parts(cells.columns[2:])
        mean = f"least(sum({chance} * {reading.weight}) / sum({reading.weight}), {LIKELY})"
        share = f"CASE WHEN max({chance}) IN (1, {UNLIKELY}) THEN max({chance}) ELSE {mean} END"
        alike = ", ".join([*traits, f"{chance} = 1", f"{chance} > {UNLIKELY}"])
        table = reading.context.database.run(
            f"SELECT list({reading.cell}), {share} FROM {cells.sql} GROUP BY {alike}"
        )
    lists = table[0].combine_chunks()
    order, runs = lists.values.to_numpy().astype(np.int64), Runs(lists.offsets.to_numpy().astype(np.int64))
    merged = replace(page, columns={_IN_RANGE: page.columns[_IN_RANGE]}, origins=None).take(
        order[runs.edges[:-1]]
    )
    merged.rows = reduce_runs(np.add, page.rows[order], runs)
    merged.columns[_IN_RANGE] = ExactColumn(*merged.columns[_IN_RANGE].arrays[:2], table[1].to_numpy())
    for summary, at in reading.summaries.items():
        reading.context.database.check_time()
        merged.columns[at] = (
            summary.merge_runs(page.columns[at], order, runs) if len(order) else summary.empty()
        )
    return merged
