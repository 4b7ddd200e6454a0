"""Chooses a rollup for a query, and gathers its cells into the groups of the answer."""

from collections.abc import Callable, Sequence
from functools import cache
from itertools import pairwise
from typing import Any, TypeVar

from sketchwood.algorithms.sketches.estimate import UNKNOWN
from sketchwood.schemas.definitions import RollupDefinition
from sketchwood.schemas.errors import SketchwoodError
from sketchwood.schemas.rollup import Rollup
from sketchwood.schemas.stream import Stream
from sketchwood.workers.engine.view import OTHER_GROUPS, Group
from sketchwood.workers.query import limits
from sketchwood.workers.query.context import Context
from sketchwood.workers.query.expressions import Expression
from sketchwood.workers.query.source import Gathered, Place, Row, Source
from sketchwood.workers.query.times import format_time

Plan = TypeVar("Plan")


def choose(context: Context, stream: Stream, plan: Callable[[Source], Plan]) -> tuple[Source, Plan]:
    """Plan against each rollup, and take the one that answers best."""
    definitions = context.pipeline.rollups_of(stream.name)
    sources = [
        Source(context, definition) for definition in definitions or [RollupDefinition(stream, Rollup())]
    ]
    planned, refusals = [], []
    for source in sources:
        try:
            planned.append((source, plan(source)))
        except SketchwoodError as refusal:
            refusals.append(refusal)
    if definitions and (able := [pair for pair in planned if not pair[0].needs.lacking]):
        return able[0] if len(able) == 1 else min(able, key=lambda pair: _drawbacks(pair[0]))
    if not planned:
        raise refusals[0]
    nearest = min((source.needs for source, _ in planned), key=lambda needs: len(needs.lacking))
    reason = f"The nearest lacks {' and '.join(nearest.lacking)}" if definitions else "It has none"
    raise SketchwoodError(
        f'no rollup of "{stream.name}" can answer this. {reason}. '
        f"Add this to the pipeline file:\n\n{nearest.suggestion()}"
    )


def scan(source: Source, keys: Sequence[Expression] = ()) -> list[Row]:
    """A row for each value of the keys, in order. With no keys there is one, even if no cell is chosen."""
    gatherer = _Gatherer(source, keys)
    stretches, horizon = _stretches(source), _horizon(source)
    live = [
        stretch for stretch in stretches if horizon is None or stretch.end is None or stretch.end > horizon
    ]
    for stretch in live:
        gatherer.read(stretch, max((t for t in (stretch.start, horizon) if t is not None), default=None))
    _report(source, stretches, live)
    if gatherer.rows_left_out:
        source.context.warn(
            f"{gatherer.rows_left_out:,} rows are left out: their groups came after a bucket of "
            f"{source.definition} had reached max_groups = {source.rollup.max_groups:,}."
        )
    return sorted(gatherer.rows.values(), key=lambda row: [(value is None, value) for value in row.key])


class _Stretch:
    """Whole buckets, in all of which each selection chooses the same groups."""

    def __init__(self, source: Source, start: int | None, end: int | None, cuts: list[int]) -> None:
        self.start, self.end, self.widened = start, end, False
        self._selections = source.selections
        inside = [cut for cut in cuts if (start is None or cut > start) and (end is None or cut < end)]
        self._instants = [start if start is not None else (end or 0) - 1, *inside]
        self.choosers = cache(self._choosers)
        unknown_group: Any = (UNKNOWN,) * len(source.rollup.by)
        self._outcomes = [
            [selection.chooses.run(Place(time, unknown_group)) or False for time in self._instants]
            for selection in self._selections
        ]

    @property
    def possible(self) -> bool:
        return any(self._outcomes[0])

    @property
    def may_widen(self) -> bool:
        return any(len(set(outcomes)) > 1 for outcomes in self._outcomes)

    def _choosers(self, group: Group) -> list[int]:
        choosers = []
        for selection in self._selections:
            outcomes = {selection.chooses.run(Place(time, group)) is True for time in self._instants}
            self.widened |= len(outcomes) > 1
            if True in outcomes:
                choosers.append(selection.index)
        return choosers


def _stretches(source: Source) -> list[_Stretch]:
    every = source.rollup.every or 1
    cuts = sorted({cut for selection in source.selections for cut in selection.cuts})
    edges = sorted({edge for cut in cuts for edge in (cut - cut % every, cut + -cut % every)})
    stretches: list[_Stretch] = []
    for start, end in pairwise([None, *edges, None]):
        source.context.check_time()
        if (stretch := _Stretch(source, start, end, cuts)).possible:
            stretches.append(stretch)
    return stretches


def _horizon(source: Source) -> int | None:
    horizon, every = source.context.coverage(source.definition).horizon, source.rollup.every
    return None if horizon is None or not every else horizon + -horizon % every


def _drawbacks(source: Source) -> tuple[Any, ...]:
    stretches, horizon = _stretches(source), _horizon(source)
    start, every = stretches[0].start if stretches else horizon, source.rollup.every
    expired = horizon if horizon is not None and (start is None or start < horizon) else -float("inf")
    widening = every if every and any(stretch.may_widen for stretch in stretches) else 0
    coverage = source.context.coverage(source.definition)
    behind = len(coverage.missing), len(coverage.warnings)
    return expired, behind, widening, source.sketches, len(source.rollup.by), -(every or float("inf"))


class _Gatherer:
    def __init__(self, source: Source, keys: Sequence[Expression]) -> None:
        self._source, self._keys = source, keys
        self.rows: dict[tuple[Any, ...], Row] = {}
        self._held = self.rows_left_out = 0
        self._unusable = OTHER_GROUPS if source.needs.groups else None
        if not keys:
            self._row(())

    def read(self, stretch: _Stretch, start: int | None) -> None:
        source = self._source
        summaries = list(dict.fromkeys(s for selection in source.selections for s in selection.summaries))
        positions = [source.cell_type.summaries.index(summary) for summary in summaries]
        cells = source.context.view.cells(
            source.definition,
            start,
            stretch.end,
            step=source.needs.step or None,
            wanted=lambda group: group == self._unusable or bool(stretch.choosers(group)),
        )
        for time, group, data in cells:
            rows, parts = source.cell_type.peek(data, positions)
            if group == self._unusable:
                self.rows_left_out += rows
                continue
            place, part_of = Place(time, group), dict(zip(summaries, parts, strict=True))
            row = self._row(tuple([key.run(place) for key in self._keys]))
            for index in stretch.choosers(group):
                gathered = row.gathered[index]
                gathered.rows += rows
                gathered.groups[group] += rows
                for summary in source.selections[index].summaries:
                    gathered.parts[summary].append(part := part_of[summary])
                    self._held += _size(part)
            source.context.check_rows(len(self.rows))
            if self._held > limits.MAX_HELD_BYTES:
                self._fold()

    def _row(self, key: tuple[Any, ...]) -> Row:
        if key not in self.rows:
            self.rows[key] = Row(key, [Gathered() for _ in self._source.selections])
        return self.rows[key]

    def _fold(self) -> None:
        self._held = 0
        for gathered in (gathered for row in self.rows.values() for gathered in row.gathered):
            self._source.context.check_time()
            for summary, parts in gathered.parts.items():
                parts[:] = [summary.merge(parts)]
                self._held += _size(parts[0])
        if self._held > limits.MAX_HELD_BYTES * 3 // 4:
            raise SketchwoodError(
                f"the query needs more memory than its limit of {limits.MAX_HELD_BYTES >> 20} MB. "
                "Ask for fewer groups."
            )


def _size(part: object) -> int:
    return 64 + len(part) if type(part) is bytes else 64


def _report(source: Source, stretches: list[_Stretch], live: list[_Stretch]) -> None:
    context, horizon = source.context, _horizon(source)
    first, last = context.coverage(source.definition).span or (None, None)
    start = end = None
    if live and source.rollup.every:
        start = first if live[0].start is None else live[0].start
        start = start if horizon is None or start is None else max(start, horizon)
        end = last if live[-1].end is None else live[-1].end
        if start is None or end is None or start > end:  # an open range that has no rows
            start = end = live[0].start if live[0].start is not None else live[-1].end
    context.note_read(source.definition, start, end)
    if any(stretch.widened for stretch in live):
        context.warn(f"The time range was widened to whole buckets of {source.rollup.every}.")
    edges = [edge for stretch in stretches for edge in (stretch.start, stretch.end) if edge is not None]
    if horizon is not None and edges and min(edges) < horizon:
        context.warn(f"Rows of {source.definition.stream.name} before {format_time(horizon)} are not kept.")
