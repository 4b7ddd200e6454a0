"""Folds deltas into pages that each hold a range of cells, in order of time and then of the group's hash.

Cells add up, so a cell may be in any number of pages, and folding changes no answer. It keeps pages few
and cells' copies fewer, at a cost that follows the new rows.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from sketchwood.schemas.definitions import RollupDefinition
from sketchwood.schemas.duration import DAY
from sketchwood.workers.rollups.page import EARLIEST, LATEST, Page, PageType
from sketchwood.workers.state.manifest import PageRef
from sketchwood.workers.state.writer import StoreWriter

DELTAS = -1  # in the place of a level
LARGEST_PAGE = 4 * 2**20
BYTES_AT_ONCE = 24 * 2**20  # of pages that are merged together, which takes several times as much memory
_FULL = 2**20  # a range of this size takes in no neighbours
_PAGES_IN_A_RANGE = 8
_FAR_AHEAD = DAY

CellKey = tuple[int, int]  # its bucket's start, and its group's hash


class Label(NamedTuple):
    """A delta's cells are in no order, so that only its times say anything."""

    level: int
    first_start: int
    last_start: int
    first_hash: int
    last_hash: int

    @property
    def first(self) -> CellKey:
        return self.first_start, self.first_hash

    @property
    def last(self) -> CellKey:
        return self.last_start, self.last_hash


def label_of(page: PageRef) -> Label:
    return Label._make(page.label[:5])


def overlapping(pages: Iterable[PageRef], level: int, start: int, end: int) -> list[PageRef]:
    return sorted(p for p in pages if p.label[0] == level and p.label[1] < end and p.label[2] >= start)


def in_batches(pages: Sequence[PageRef]) -> Iterator[list[PageRef]]:
    batch, size = [], 0
    for page in pages:
        batch.append(page)
        if (size := size + page.size) >= BYTES_AT_ONCE:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


def split(page: Page) -> list[Page]:
    """Into runs of cells of about equal size."""
    if (count := -(-page.nbytes // LARGEST_PAGE)) <= 1:
        return [page]
    ends = np.cumsum(page.cell_sizes())
    cuts = np.unique([0, *ends.searchsorted(np.arange(1, count) * ends[-1] / count), len(page)])
    return [page.slice(start, end) for start, end in pairwise(cuts.tolist())]


@dataclass
class _Range:
    first: CellKey
    last: CellKey
    pages: list[PageRef] = field(default_factory=list)

    @property
    def size(self) -> int:
        return sum(page.size for page in self.pages)


class RollupPages:
    """One store's pages of a rollup."""

    def __init__(self, store: StoreWriter, definition: RollupDefinition) -> None:
        self.store, self.type, self._rollup = store, PageType(definition), definition.rollup
        self.horizon = EARLIEST  # cells that start before it are left out of whatever is read
        self.max_groups = definition.rollup.group_limit

    def add_delta(self, page: Page, *label: int) -> PageRef:
        times = int(page.starts.min()), int(page.starts.max())
        return self.store.write((DELTAS, *times, 0, 0, *label), self.type.encode(page))

    async def read(self, pages: Sequence[PageRef], start: int = EARLIEST, end: int = LATEST) -> Page:
        for page in pages:
            await self.store.make_readable(page)
        start = max(start, self.horizon)
        return self.type.concat(
            [self.type.decode(partial(self.store.read, p), None, start, end) for p in pages]
        )

    def expire(self, horizon: int | None, spared: Iterable[PageRef] = ()) -> None:
        if horizon is not None:
            self.horizon = oldest = self._rollup.oldest_start(horizon)
            for page in {p for p in self.store.pages.values() if p.label[2] < oldest}.difference(spared):
                self.store.remove(page)

    def merge(self, page: Page) -> Page:
        return self.type.merge(page, self.max_groups)

    async def insert(self, level: int, cells: Page, now: int, *, is_coarse: bool = False) -> None:
        """`cells` are merged, and so in order. Coarse cells have no limit on their groups."""
        ranges = self._ranges(level, now + _FAR_AHEAD)
        edges = [cells.position_of(*each.first) for each in ranges]
        for into, following, start, end in zip(
            ranges, [*ranges[1:], None], edges, [*edges[1:], len(cells)], strict=True
        ):
            if start < end:
                most = None if is_coarse else self._share_of_groups(into, following)
                await self._add(level, cells.slice(start, end), into, most)

    async def _add(self, level: int, cells: Page, into: _Range, most: int | None) -> None:
        if folded := _to_fold(into.pages, cells.nbytes):
            cells = self.type.merge(self.type.concat([await self.read(sorted(folded)), cells]), most)
        for page in folded:
            self.store.remove(page)
        for piece in split(cells):
            times, hashes = piece.starts[[0, -1]].tolist(), piece.hashes[[0, -1]].tolist()
            self.store.write((level, *times, *hashes), self.type.encode(piece))
        await self.store.journal.make_room()

    def _share_of_groups(self, part: _Range, following: _Range | None) -> int:
        """A range inside one bucket has room for its share of the hashes, and a little more."""
        if following is None or following.first[0] != part.first[0]:
            return self.max_groups
        share = (following.first[1] - part.first[1]) / 2**64
        return min(self.max_groups, int(1.05 * share * self.max_groups) + 1000)

    def _ranges(self, level: int, far_ahead: int) -> list[_Range]:
        """They tile all cells. Stray future times are kept apart, or their range would never be done with."""
        ranges = [_Range((EARLIEST, 0), (EARLIEST, 0))]
        for page in sorted(self.store.labelled(level), key=lambda page: label_of(page).first):
            label, before = label_of(page), ranges[-1]
            are_small = before.pages and before.size < _FULL and page.size < _FULL
            if label.first <= before.last or (
                are_small and not before.last[0] < far_ahead <= label.first_start
            ):
                before.last = max(before.last, label.last)
                before.pages.append(page)
            else:
                ranges.append(_Range(label.first, label.last, [page]))
        return sorted([*ranges, *_empty_ranges(ranges, far_ahead)], key=lambda each: each.first)


def _empty_ranges(ranges: list[_Range], far_ahead: int) -> Iterator[_Range]:
    """Cells past a full range begin a new one."""
    for each, following in zip(ranges, [*ranges[1:], None], strict=True):
        start, group_hash = each.last
        after = (start, group_hash + 1) if group_hash + 1 < 2**64 else (start + 1, 0)
        for first in {(far_ahead, 0), *[after] * (each.size >= _FULL)}:
            if each.last < first and (following is None or first < following.first):
                yield _Range(first, first)


def _to_fold(pages: list[PageRef], new_bytes: int) -> list[PageRef]:
    """All of a full range once the others outweigh its largest page; the small pages once there are many."""
    by_size = sorted(pages, key=lambda page: page.size)
    total = new_bytes + sum(page.size for page in pages)
    if pages and total >= max(_FULL, 2 * by_size[-1].size):
        return pages
    folded: list[PageRef] = []
    for page in by_size if len(pages) >= _PAGES_IN_A_RANGE else ():
        if len(folded) < _PAGES_IN_A_RANGE // 2 or page.size <= 2 * new_bytes:
            folded.append(page)
            new_bytes += page.size
    return folded
