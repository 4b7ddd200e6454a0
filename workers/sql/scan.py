"""Gathers a rollup's cells into the groups of the answer."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from sketchwood.algorithms.sketches.estimate import Estimate
from sketchwood.schemas.errors import SketchwoodError
from sketchwood.schemas.rollup import OTHER_GROUPS
from sketchwood.workers.rollups.summaries.exact import Times
from sketchwood.workers.sql import limits
from sketchwood.workers.sql.expressions import Expression
from sketchwood.workers.sql.gathered import Cells, Gathered, Row
from sketchwood.workers.sql.source import Source
from sketchwood.workers.sql.stretches import (
    ALL_ROWS,
    Stretch,
    horizon_met,
    names_a_time_before,
    place_of,
    reaches_before,
    stretches_of,
)
from sketchwood.workers.sql.times import format_time

_ANY = object()  # in the key of the groups past `max_groups`, for a value that depends on which they are
MAY_LACK_GROUPS = "It is not certain that every group is shown."


def scan(source: Source, keys: Sequence[Expression] = ()) -> list[Row]:
    """A row for each value of the keys, in order. With no keys there is one, even if no cell is chosen."""
    context, floor = source.context, _floor(source)
    stretches, gatherer = stretches_of(source, floor), _Gatherer(source, keys)
    for stretch in stretches:
        gatherer.read(stretch)
    rows = gatherer.finish()
    _note_range(source, stretches, floor)
    unread = context.extent.lacking(source.definition.stream.name, context.coverage(source.definition))
    for gathered in (gathered for row in rows for gathered in row.gathered) if unread else ():
        gathered.unseen = unread
    if keys and unread:
        context.warn(MAY_LACK_GROUPS)
    if floor is not None:
        _allow_for_expired(source, keys, rows, floor)
    return sorted(rows, key=lambda row: [(value is None, value) for value in row.key])


def _floor(source: Source) -> int | None:
    """The time from which rows are read, if a horizon keeps earlier ones out of any part of the query."""
    where, horizon, extent = source.selections[0], horizon_met(source), source.context.extent
    stream = source.definition.stream.name
    if horizon is not None:
        extent.raise_floor(stream, horizon)
    floor, span = extent.floor, source.context.coverage(source.definition).span
    if floor is None or floor == horizon or not reaches_before(source, where, floor):
        return horizon
    if span and span[0] >= floor:
        return horizon
    if (
        not source.rollup.every
        or stream not in extent.cut_streams
        or names_a_time_before(source, where, floor)
    ):
        raise SketchwoodError(
            f"the parts of this query would cover different times: one reads {stream} from before "
            f"{format_time(floor)}, and another a rollup that keeps nothing so old. Start that one's range "
            "no earlier, in its WHERE, or give its rollup a longer `keep`."
        )
    return floor


def _allow_for_expired(source: Source, keys: Sequence[Expression], rows: list[Row], floor: int) -> None:
    """A range or a time bucket that begins before the floor is not whole. One with no beginning is."""
    context = source.context
    expired = context.expired_rows(source.definition) if floor == horizon_met(source) else math.inf
    just_before = _key(keys, place_of(source, floor - 1, OTHER_GROUPS)) if source.groups_by_time else None
    not_kept = f"Rows of {source.definition.stream.name} before {format_time(floor)} are not kept."
    for selection in source.selections:
        if not reaches_before(source, selection, floor):
            continue
        is_named = names_a_time_before(source, selection, floor)
        if just_before is None:
            cut = rows if is_named else []
        else:
            cut = [row for row in rows if _matches(just_before, row.key)]
        if is_named and not rows:
            raise SketchwoodError(f"no group can be shown. {not_kept}")
        if cut or is_named:
            context.warn(not_kept)
        for row in cut:
            row.gathered[selection.index].unseen += expired


def _note_range(source: Source, stretches: list[Stretch], floor: int | None) -> None:
    first, last = source.context.coverage(source.definition).span or (None, None)
    start = end = floor
    if stretches and source.rollup.every:
        start = first if stretches[0].start is None else stretches[0].start
        start = start if floor is None or start is None else max(start, floor)
        end = last if stretches[-1].end is None else stretches[-1].end
        if start is None or end is None or start > end:  # an open range that has no rows
            start = end = stretches[0].start if stretches[0].start is not None else stretches[-1].end
    source.context.note_read(source.definition, start, end)


class _Gatherer:
    def __init__(self, source: Source, keys: Sequence[Expression]) -> None:
        self._source, self._keys = source, keys
        self._rows: dict[tuple[Any, ...], Row] = {}
        self._held = self._shared_rows = 0
        if not keys:
            self._row(())

    def read(self, stretch: Stretch) -> None:
        source, times = self._source, self._source.cell_type.find(Times)
        wanted = [s for selection in source.selections for s in selection.summaries]
        summaries = list(dict.fromkeys([*wanted, times] if times and stretch.is_cut else wanted))
        positions = [source.cell_type.summaries.index(summary) for summary in summaries]
        cells = source.context.view.cells(
            source.definition,
            stretch.start,
            stretch.end,
            step=source.needs.step or None,
            wanted=stretch.may_choose,
        )
        for time, group, data in cells:
            rows, parts = source.cell_type.peek(data, positions)
            part_of = dict(zip(summaries, parts, strict=True))
            if not (choices := stretch.choices(group, part_of[times] if times and stretch.is_cut else None)):
                continue
            row = self._row(key := _key(self._keys, place_of(source, time, group)))
            is_shared = bool(source.rollup.by) and group == OTHER_GROUPS
            if is_shared and _ANY in key:
                choices = [(index, 0) for index, _ in choices]
            self._shared_rows += rows if is_shared and source.needs.groups else 0
            for index, share in choices:
                gathered = row.gathered[index]
                into: Cells = gathered
                if share is not ALL_ROWS:
                    into = gathered.doubtful = gathered.doubtful or Cells()
                    gathered.likely_rows += share * rows
                into.add(group, rows, {s: part_of[s] for s in source.selections[index].summaries})
                self._held += sum(map(_size, parts))
            source.context.check_rows(len(self._rows))
            if self._held > limits.MAX_HELD_BYTES:
                self._fold()

    def finish(self) -> list[Row]:
        """The cell that groups share may have rows of every group whose key it could have."""
        source, context = self._source, self._source.context
        shared = [self._rows.pop(key) for key in list(self._rows) if _ANY in key]
        if self._shared_rows:
            crowded = (
                f"{self._shared_rows:,} rows may be of any group: they came after a bucket of "
                f"{source.definition} had reached max_groups = {source.rollup.max_groups:,}."
            )
            if shared and not self._rows:
                raise SketchwoodError(f"no group can be shown, yet {crowded} Raise it.")
            context.warn(crowded)
        if shared:
            context.warn(MAY_LACK_GROUPS)
        for others, row in _pairs(shared, list(self._rows.values())):
            for gathered, theirs in zip(row.gathered, others.gathered, strict=True):
                if theirs.doubtful:
                    mine = gathered.doubtful
                    gathered.doubtful = mine + theirs.doubtful if mine else theirs.doubtful
        return list(self._rows.values())

    def _row(self, key: tuple[Any, ...]) -> Row:
        if key not in self._rows:
            gathered = [Gathered() for _ in self._source.selections]
            self._rows[key] = Row(key, gathered, list(gathered))
        return self._rows[key]

    def _fold(self) -> None:
        self._held = 0
        for gathered in (gathered for row in self._rows.values() for gathered in row.gathered):
            self._source.context.check_time()
            for cells in filter(None, (gathered, gathered.doubtful)):
                for summary, parts in cells.parts.items():
                    parts[:] = [summary.merge(parts)]
                    self._held += _size(parts[0])
        if self._held > limits.MAX_HELD_BYTES * 3 // 4:
            raise SketchwoodError(
                f"the query needs more memory than its limit of {limits.MAX_HELD_BYTES >> 20} MB. "
                "Ask for fewer groups."
            )


def _key(keys: Sequence[Expression], place: Any) -> tuple[Any, ...]:
    return tuple([_ANY if type(value := key.run(place)) is Estimate else value for key in keys])


def _matches(pattern: tuple[Any, ...], key: tuple[Any, ...]) -> bool:
    return all(wanted is _ANY or wanted == value for wanted, value in zip(pattern, key, strict=True))


def _pairs(patterns: list[Row], rows: list[Row]) -> Iterator[tuple[Row, Row]]:
    """Each row with the patterns that it matches, of which there may be one for every time bucket."""
    by_shape: defaultdict[tuple[bool, ...], dict[tuple[Any, ...], Row]] = defaultdict(dict)
    for pattern in patterns:
        by_shape[tuple(value is _ANY for value in pattern.key)][pattern.key] = pattern
    for shape, by_key in by_shape.items():
        for row in rows:
            masked = tuple(_ANY if is_any else value for is_any, value in zip(shape, row.key, strict=True))
            if masked in by_key:
                yield by_key[masked], row


def _size(part: object) -> int:
    return 64 + len(part) if type(part) is bytes else 64
