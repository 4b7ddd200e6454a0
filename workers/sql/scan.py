"""Gathers a rollup's cells into the groups of the answer."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow.compute as pc

from sketchwood.algorithms.core.columns import Mask
from sketchwood.schemas.errors import SketchwoodError
from sketchwood.workers.sql.bucket_ranges import (
    BucketRange,
    bucket_ranges,
    horizon_met,
    names_a_time_before,
    reaches_before,
)
from sketchwood.workers.sql.columnar import where_true
from sketchwood.workers.sql.expressions import Expression
from sketchwood.workers.sql.gatherer import ANY, MAY_LACK_GROUPS, Gatherer, key_of_other_groups
from sketchwood.workers.sql.group_table import GroupTable
from sketchwood.workers.sql.source import RollupSource
from sketchwood.workers.sql.times import format_time


def scan(source: RollupSource, keys: Sequence[Expression] = ()) -> GroupTable:
    """A group for each value of the keys. With no keys there is one, even if no cell is chosen."""
    context, floor = source.context, _floor(source)
    ranges, gatherer = bucket_ranges(source, floor), Gatherer(source, keys)
    for buckets in ranges:
        gatherer.read(buckets)
    groups = gatherer.finish()
    _note_range(source, ranges, floor)
    if unread := context.extent.lacking(source.definition.stream.name, context.coverage(source.definition)):
        for selected in groups.selections:
            selected.unseen += unread
        if keys:
            context.warn(MAY_LACK_GROUPS)
    if floor is not None:
        _allow_for_expired(source, keys, groups, floor)
    return groups


def _floor(source: RollupSource) -> int | None:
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


def _allow_for_expired(
    source: RollupSource, keys: Sequence[Expression], groups: GroupTable, floor: int
) -> None:
    """Puts expired rows in doubt for a range or a time bucket that begins before the floor."""
    context = source.context
    expired = context.expired_rows(source.definition) if floor == horizon_met(source) else math.inf
    just_before = key_of_other_groups(source, keys, floor - 1) if source.groups_by_time else None
    not_kept = f"Rows of {source.definition.stream.name} before {format_time(floor)} are not kept."
    for selection in source.selections:
        if not reaches_before(source, selection, floor):
            continue
        is_named = names_a_time_before(source, selection, floor)
        cut = np.full(len(groups), is_named) if just_before is None else _matching(groups, just_before)
        if is_named and not groups:
            raise SketchwoodError(f"no group can be shown. {not_kept}")
        if cut.any() or is_named:
            context.warn(not_kept)
        groups.selections[selection.index].unseen[cut] += expired


def _matching(groups: GroupTable, key: list[Any]) -> Mask:
    matches = np.ones(len(groups), np.bool_)
    for column, value in zip(groups.all_keys, key, strict=True):
        if value is not ANY:
            matches &= where_true(column.is_null() if value is None else pc.equal(column, value))
    return matches


def _note_range(source: RollupSource, ranges: list[BucketRange], floor: int | None) -> None:
    first, last = source.context.coverage(source.definition).span or (None, None)
    start = end = floor
    if ranges and source.rollup.every:
        start = first if ranges[0].start is None else ranges[0].start
        start = start if floor is None or start is None else max(start, floor)
        end = last if ranges[-1].end is None else ranges[-1].end
        if start is None or end is None or start > end:  # an open range that has no rows
            start = end = ranges[0].start if ranges[0].start is not None else ranges[-1].end
    source.context.note_read(source.definition, start, end)
