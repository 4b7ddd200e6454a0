"""Cuts time into runs of whole buckets, and finds how much of a cell each selection chooses."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from sketchwood.algorithms.core.columns import Floats, Ints
from sketchwood.algorithms.sketches.estimate import Estimate
from sketchwood.workers.rollups.groups import SHARED
from sketchwood.workers.rollups.page import LATEST, Page
from sketchwood.workers.sql.columnar import where_true
from sketchwood.workers.sql.source import BucketAndGroup, RollupSource, Selection

NO_ROWS, SOME_ROWS, ALL_ROWS = range(3)  # of a cell. With `SOME_ROWS`, it is not known which, if any


class Choices(NamedTuple):
    """How much of each cell is chosen. Both arrays have a row for each selection."""

    amounts: NDArray[np.int8]
    likely_rows: Floats  # where the amount is `SOME_ROWS`, if rows come evenly in time

    @classmethod
    def none(cls, selections: int, cells: int) -> "Choices":
        return cls(np.zeros((selections, cells), np.int8), np.zeros((selections, cells)))

    def take(self, cells: Ints) -> "Choices":
        return Choices(self.amounts[:, cells], self.likely_rows[:, cells])


class BucketRange:
    """Whole buckets, in all of which each selection chooses the same groups; or one bucket that is cut."""

    def __init__(
        self, source: RollupSource, start: int | None, end: int | None, cuts: list[int], floor: int | None
    ) -> None:
        self.start, self.end = start, end
        self._source = source
        inside = [cut for cut in cuts if (start is None or cut > start) and (end is None or cut < end)]
        self.is_cut = bool(inside)
        pieces = pairwise([start if start is not None else (end or 0) - 1, *inside, LATEST])
        # The times in which WHERE may choose rows. It is the first selection, and includes the others.
        self.pieces = [
            (time, until)
            for time, until in pieces
            if (floor is None or time >= floor) and chooses(source, source.selections[0], time)
        ]

    def choices(self, page: Page, times: Sequence[Ints] | None) -> Choices:
        """`times` are the cells' first and last, which only a bucket that is cut needs."""
        choices = Choices.none(len(self._source.selections), len(page))
        for selection, amounts, likely_rows in zip(self._source.selections, *choices, strict=True):
            if times is None:
                amounts[:] = self._amounts(selection, self.pieces[0][0], page)
                continue
            first, end = times[0], times[1] + 1
            chosen = np.zeros(len(page), np.int64)  # microseconds
            for time, until in self.pieces:
                self._source.context.check_time()
                overlap = np.minimum(end, until) - np.maximum(first, time)
                in_piece = self._amounts(selection, time, page) * (overlap > 0)
                amounts[in_piece != NO_ROWS] = SOME_ROWS
                chosen += overlap * (in_piece == ALL_ROWS)
            amounts[chosen == end - first] = ALL_ROWS
            likely_rows[:] = chosen / (end - first) * page.rows
        return choices

    def _amounts(self, selection: Selection, time: int, page: Page) -> NDArray[np.int8]:
        truths = selection.chooses.values(BucketAndGroup(time, page.groups))
        if not isinstance(truths, pa.Array):  # the condition names no field
            return np.full(len(page), ALL_ROWS if truths else NO_ROWS, np.int8)
        amounts: NDArray[np.int8] = where_true(truths) * np.int8(ALL_ROWS)
        if (is_shared := page.hashes == SHARED).any():
            outcome = chooses(self._source, selection, time)
            amounts[is_shared] = ALL_ROWS if outcome is True else SOME_ROWS if outcome else NO_ROWS
        return amounts


def bucket_ranges(source: RollupSource, floor: int | None = None) -> list[BucketRange]:
    """The ranges from `floor` on in which WHERE may choose rows."""
    grid = source.context.coverage(source.definition).grid
    named = {cut for selection in source.selections for cut in selection.cuts}
    cuts = sorted(named if floor is None else {*named, floor})
    edges = sorted({edge for cut in cuts for edge in ((grid.start(cut), grid.ceil(cut)) if grid else (cut,))})
    ranges = []
    for start, end in pairwise([None, *edges, None]):
        source.context.check_time()
        if (buckets := BucketRange(source, start, end, cuts, floor)).pieces:
            ranges.append(buckets)
    return ranges


def horizon_met(source: RollupSource) -> int | None:
    """The start of the oldest bucket that is kept, if WHERE may choose rows that have expired."""
    horizon, every = source.context.coverage(source.definition).horizon, source.rollup.every
    if horizon is None or not every:
        return None
    is_met = reaches_before(source, source.selections[0], horizon)
    return horizon if is_met and source.context.expired_rows(source.definition) else None


def reaches_before(source: RollupSource, selection: Selection, time: int) -> bool:
    instants = [cut - 1 for cut in (*selection.cuts, time) if cut <= time]
    return any(chooses(source, selection, instant) for instant in instants)


def names_a_time_before(source: RollupSource, selection: Selection, time: int) -> bool:
    """Whether the selection has an explicit time bound that lets in earlier rows."""
    return any(cut <= time for cut in selection.cuts) and reaches_before(source, selection, time)


def chooses(source: RollupSource, selection: Selection, time: int) -> bool | Estimate:
    """Of a cell of any group. Gives an `Estimate` if the outcome depends on the group."""
    return selection.chooses.run(source.any_group(time)) or False
