"""Coarser copies of a rollup's cells, so that a long range reads few.

A span is copied once a later bucket has begun, both in the data and by the clock, and only if the copy is
much smaller than what it covers. From then on late rows are added to the copy too.
"""

from collections.abc import AsyncIterator, Iterator, Sequence

import msgspec
import numpy as np

from sketchwood.schemas.buckets import Grid
from sketchwood.schemas.duration import DAY
from sketchwood.schemas.rollup import Rollup
from sketchwood.workers.rollups.folding import BYTES_AT_ONCE, RollupPages, overlapping
from sketchwood.workers.rollups.page import Page

_WORTH_COPYING = 256 * 1024  # bytes in a span. Fewer are read as quickly as a copy would be found
_SMALL_ENOUGH, _HOPELESS = 2 / 3, 0.8  # a copy's size, as a share of what it covers
_SKIPPED_AFTER_HOPELESS = 15


class Level(msgspec.Struct, array_like=True):
    kept: list[tuple[int, int]] = []  # the times that it has copies of, in order
    new_bytes: dict[int, int] = {}  # by the start of each span that is not decided on
    skips: int = 0  # spans that will not be tried


def level_grids(rollup: Rollup) -> list[Grid]:
    return rollup.grid.levels() if rollup.grid else []


def cover(
    grids: Sequence[Grid], levels: Sequence[Level], start: int, end: int, within: Sequence[Grid] = ()
) -> Iterator[tuple[int, int, int]]:
    """(level, start, end) ranges that tile `start` to `end` with the coarsest cells that nest `within`."""
    if start >= end:
        return
    if not levels:
        yield 0, start, end
        return
    grid, finer = grids[len(levels) - 1], levels[:-1]
    for kept_start, kept_end in levels[-1].kept:
        if kept_end <= start or end <= kept_start:
            continue
        first = kept_start if start <= kept_start else grid.ceil(start)
        last = kept_end if kept_end <= end else grid.start(end)
        if first < last and all(grid.nests_in(other, first, last) for other in within):
            yield from cover(grids, finer, start, first, within)
            yield len(levels), first, last
            start = last
    yield from cover(grids, finer, start, end, within)


class Coarsener:
    def __init__(self, pages: RollupPages, grids: list[Grid], levels: list[Level]) -> None:
        self._pages, self._grids, self._levels = pages, grids, levels

    async def add(self, cells: Page, now: int) -> None:
        """Cells that have just been folded into the buckets' pages."""
        if not self._levels or not len(cells):
            return
        sizes = cells.cell_sizes()
        for number, (grid, level) in enumerate(zip(self._grids, self._levels, strict=True), 1):
            edges = np.array(level.kept, np.int64).ravel()
            is_kept = edges.searchsorted(cells.starts, "right") % 2 == 1
            if is_kept.any():
                coarse = self._coarse(cells.take(np.flatnonzero(is_kept)), grid)
                await self._pages.insert(number, coarse, now, is_coarse=True)
            undecided = ~is_kept & (cells.starts < now + DAY)
            starts, span_of_cell = np.unique(grid.start(cells.starts[undecided]), return_inverse=True)
            for start, size in zip(starts.tolist(), np.bincount(span_of_cell, sizes[undecided]), strict=True):
                level.new_bytes[start] = level.new_bytes.get(start, 0) + int(size)

    async def copy_closed_spans(self, reached: int, now: int) -> None:
        horizon = self._pages.horizon
        for number, (grid, level) in enumerate(zip(self._grids, self._levels, strict=True), 1):
            level.kept = [kept for kept in level.kept if kept[1] > horizon]
            starts = np.array(sorted(level.new_bytes), np.int64)
            spans = np.column_stack([starts, grid.end(starts)])
            for start, end in spans[spans[:, 1] <= reached].tolist():
                if level.new_bytes.pop(start) < _WORTH_COPYING or start < horizon:
                    continue
                if level.skips:
                    level.skips -= 1
                elif await self._copy(number, start, end, now):
                    level.kept = _joined([*level.kept, (start, end)])

    async def _copy(self, number: int, start: int, end: int, now: int) -> bool:
        """The first batch of finer cells shows whether it is worth it."""
        grid, is_first = self._grids[number - 1], True
        async for finer in self._finer_cells(number, start, end):
            coarse = self._coarse(finer, grid)
            if is_first and coarse.nbytes > _SMALL_ENOUGH * finer.nbytes:
                self._levels[number - 1].skips = _SKIPPED_AFTER_HOPELESS * (
                    coarse.nbytes > _HOPELESS * finer.nbytes
                )
                return False
            is_first = False
            await self._pages.insert(number, coarse, now, is_coarse=True)
        return True

    async def _finer_cells(self, number: int, start: int, end: int) -> AsyncIterator[Page]:
        pages, held = self._pages, []
        for level, first, last in list(cover(self._grids, self._levels[: number - 1], start, end)):
            for ref in overlapping(pages.store.pages.values(), level, first, last):
                held.append(await pages.read([ref], first, last))
                if sum(page.nbytes for page in held) >= BYTES_AT_ONCE:
                    yield pages.type.concat(held)
                    held = []
        if any(map(len, held)):
            yield pages.type.concat(held)

    def _coarse(self, cells: Page, grid: Grid) -> Page:
        return self._pages.type.merge(cells.starting_at(grid.start(cells.starts)), None)


def _joined(intervals: list[tuple[int, int]]) -> list[tuple[int, int]]:
    joined: list[tuple[int, int]] = []
    for start, end in sorted(intervals):
        if joined and joined[-1][1] == start:
            start = joined.pop()[0]
        joined.append((start, end))
    return joined
