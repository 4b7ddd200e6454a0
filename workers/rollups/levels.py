"""Coarser copies of a rollup's cells, so that a long range reads few.

A span is copied once a later bucket has begun, both in the data and by the clock, and only if the copy is
much smaller than what it covers. From then on late rows are added to the copy too.
"""

from collections.abc import AsyncIterator, Iterator, Sequence

import msgspec
import numpy as np

from sketchwood.schemas.duration import SECOND
from sketchwood.workers.rollups.folding import BYTES_AT_ONCE, RollupPages, overlapping
from sketchwood.workers.rollups.page import Page

_MINUTE = 60 * SECOND
_SPANS = (10 * SECOND, _MINUTE, 10 * _MINUTE, 60 * _MINUTE, 360 * _MINUTE, 1440 * _MINUTE)
_WORTH_COPYING = 256 * 1024  # bytes in a span. Fewer are read as quickly as a copy would be found
_SMALL_ENOUGH, _HOPELESS = 2 / 3, 0.8  # a copy's size, as a share of what it covers
_SKIPPED_AFTER_HOPELESS = 15


class Level(msgspec.Struct, array_like=True):
    kept: list[tuple[int, int]] = []  # the times that it has copies of, in order
    new_bytes: dict[int, int] = {}  # by the start of each span that is not decided on
    skips: int = 0  # spans that will not be tried


def spans_of(every: int | None) -> list[int]:
    """The length of a cell at each level above the buckets. Stored pages depend on this list."""
    spans = [every] if every else []
    for span in _SPANS if every else ():
        if span >= 4 * spans[-1] and span % spans[-1] == 0:
            spans.append(span)
    return spans[1:]


def cover(
    spans: Sequence[int], levels: Sequence[Level], start: int, end: int, step: int | None
) -> Iterator[tuple[int, int, int]]:
    """(level, start, end) ranges that tile `start` to `end` with the coarsest cells there are."""
    if start >= end:
        return
    if not levels:
        yield 0, start, end
        return
    span, finer = spans[len(levels) - 1], levels[:-1]
    for kept_start, kept_end in () if step and step % span else levels[-1].kept:
        first, last = max(kept_start, -(-start // span) * span), min(kept_end, end // span * span)
        if first < last:
            yield from cover(spans, finer, start, first, step)
            yield len(levels), first, last
            start = last
    yield from cover(spans, finer, start, end, step)


class Coarsener:
    def __init__(self, pages: RollupPages, spans: list[int], levels: list[Level]) -> None:
        self._pages, self._spans, self._levels = pages, spans, levels

    async def add(self, cells: Page, now: int) -> None:
        """Cells that have just been folded into the buckets' pages."""
        if not self._levels or not len(cells):
            return
        sizes = cells.cell_sizes()
        for number, (span, level) in enumerate(zip(self._spans, self._levels, strict=True), 1):
            edges = np.array(level.kept, np.int64).ravel()
            is_kept = edges.searchsorted(cells.starts, "right") % 2 == 1
            if is_kept.any():
                coarse = self._coarse(cells.take(np.flatnonzero(is_kept)), span)
                await self._pages.insert(number, coarse, now, is_coarse=True)
            undecided = ~is_kept & (cells.starts < now + _SPANS[-1])
            starts, span_of_cell = np.unique(cells.starts[undecided] // span * span, return_inverse=True)
            for start, size in zip(starts.tolist(), np.bincount(span_of_cell, sizes[undecided]), strict=True):
                level.new_bytes[start] = level.new_bytes.get(start, 0) + int(size)

    async def copy_closed_spans(self, reached: int, now: int) -> None:
        horizon = self._pages.horizon
        for number, (span, level) in enumerate(zip(self._spans, self._levels, strict=True), 1):
            level.kept = [kept for kept in level.kept if kept[1] > horizon]
            for start in sorted(start for start in level.new_bytes if start + span <= reached):
                if level.new_bytes.pop(start) < _WORTH_COPYING or start < horizon:
                    continue
                if level.skips:
                    level.skips -= 1
                elif await self._copy(number, start, now):
                    level.kept = _joined([*level.kept, (start, start + span)])

    async def _copy(self, number: int, start: int, now: int) -> bool:
        """The first batch of finer cells shows whether it is worth it."""
        span, is_first = self._spans[number - 1], True
        async for finer in self._finer_cells(number, start, start + span):
            coarse = self._coarse(finer, span)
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
        for level, first, last in list(cover(self._spans, self._levels[: number - 1], start, end, None)):
            for ref in overlapping(pages.store.pages.values(), level, first, last):
                held.append(await pages.read([ref], first, last))
                if sum(page.nbytes for page in held) >= BYTES_AT_ONCE:
                    yield pages.type.concat(held)
                    held = []
        if any(map(len, held)):
            yield pages.type.concat(held)

    def _coarse(self, cells: Page, span: int) -> Page:
        return self._pages.type.merge(cells.starting_at(cells.starts // span * span), None)


def _joined(intervals: list[tuple[int, int]]) -> list[tuple[int, int]]:
    joined: list[tuple[int, int]] = []
    for start, end in sorted(intervals):
        if joined and joined[-1][1] == start:
            start = joined.pop()[0]
        joined.append((start, end))
    return joined
