"""A page holds many cells of one rollup in columns."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa

from sketchwood.algorithms.core.columns import Hashes, Ints
from sketchwood.algorithms.core.errors import FormatError
from sketchwood.algorithms.sketches.packed import arrow_indices
from sketchwood.algorithms.sketches.runs import reduce_runs
from sketchwood.schemas.batch import Batch
from sketchwood.schemas.definitions import RollupDefinition
from sketchwood.schemas.rollup import Group
from sketchwood.workers.rollups.cells import number_cells, past_the_limit, runs_of_cells, sorted_by_key
from sketchwood.workers.rollups.format_1 import columns_of_format_1, groups_of_format_1
from sketchwood.workers.rollups.groups import (
    ARROW_TYPES,
    SHARED,
    group_from_arrays,
    group_sizes,
    group_to_arrays,
)
from sketchwood.workers.rollups.rows import CellRows
from sketchwood.workers.rollups.stored_arrays import Read, read_sections, write_sections
from sketchwood.workers.rollups.summaries import SUMMARIES
from sketchwood.workers.rollups.summary import Summary

EARLIEST = -(2**63)
LATEST = 2**63 - 1
_KEY_SIZE = 12  # bytes of a cell's hash, start and rows, as they are usually stored
S = TypeVar("S", bound=Summary)


@dataclass(slots=True, eq=False)
class Page:
    """Never changed once made. Several cells may have the same start and group, and then add up."""

    starts: Ints  # of the buckets; 0 in a rollup without `every`
    hashes: Hashes  # which identify the groups; 0 for the cell that the groups past `max_groups` share
    groups: list[pa.Array]  # a column for each `by` field
    rows: Ints
    columns: dict[int, Any]  # `ExactColumn` or `Packed`, by the summary's position in `PageType.summaries`
    origins: Ints | None = None  # a tag for each cell, opaque to the page

    def __len__(self) -> int:
        return len(self.starts)

    @property
    def nbytes(self) -> int:
        """About the size of the encoded page."""
        return _KEY_SIZE * len(self) + sum(each.nbytes for each in (*self.groups, *self.columns.values()))

    def cell_sizes(self) -> Ints:
        sizes = (*map(group_sizes, self.groups), *(column.sizes() for column in self.columns.values()))
        return sum(sizes, np.full(len(self), _KEY_SIZE))

    def take(self, indices: Ints) -> "Page":
        return Page(
            self.starts[indices],
            self.hashes[indices],
            [group.take(arrow_indices(indices)) for group in self.groups],
            self.rows[indices],
            {position: column.take(indices) for position, column in self.columns.items()},
            None if self.origins is None else self.origins[indices],
        )

    def slice(self, start: int, end: int) -> "Page":
        """Shares this page's memory."""
        start = min(start, end := min(end, len(self)))
        return Page(
            self.starts[start:end],
            self.hashes[start:end],
            [group.slice(start, end - start) for group in self.groups],
            self.rows[start:end],
            {position: column.slice(start, end) for position, column in self.columns.items()},
            None if self.origins is None else self.origins[start:end],
        )

    def since(self, time: int) -> "Page":
        kept = (self.starts >= time).nonzero()[0]
        return self if len(kept) == len(self) else self.take(kept)

    def starting_at(self, starts: Ints) -> "Page":
        return replace(self, starts=starts)

    def of_origin(self, tag: int) -> "Page":
        """The same cells, all with this tag."""
        return replace(self, origins=np.full(len(self), tag, np.int64))

    def position_of(self, start: int, group_hash: int) -> int:
        """In a merged page, the first cell at or after this key."""
        first, end = self.starts.searchsorted(start), self.starts.searchsorted(start, "right")
        return int(first + self.hashes[first:end].searchsorted(np.uint64(group_hash)))


class PageType:
    """Builds, merges and stores the pages of one rollup."""

    def __init__(self, definition: RollupDefinition) -> None:
        self._rollup = definition.rollup
        self._group_kinds = [definition.stream.fields[field] for field in definition.rollup.by]
        self.summaries = [
            kind(definition, *fields)
            for kind in SUMMARIES
            for fields in sorted(set(kind.wanted_by(definition.rollup)))
        ]
        none = np.empty(0, np.int64)
        groups = [pa.nulls(0, ARROW_TYPES[kind]) for kind in self._group_kinds]
        columns = {position: summary.empty() for position, summary in enumerate(self.summaries)}
        self._empty = Page(none, none.view(np.uint64), groups, none, columns, none)

    def find(self, kind: type[S], *fields: str) -> S | None:
        """The summary of this kind whose fields start with these."""
        found = (s for s in self.summaries if type(s) is kind and s.fields[: len(fields)] == fields)
        return next(found, None)

    def build(self, batch: Batch) -> Page:
        """A cell for each start and group, in the order of their first rows."""
        if not len(batch):
            return replace(self._empty, origins=None)
        rows = CellRows(self._rollup, batch)
        groups = [rows.column(field).take(rows.first_rows) for field in self._rollup.by]
        columns = {position: summary.summarize(rows) for position, summary in enumerate(self.summaries)}
        return Page(rows.starts, rows.group_hashes, groups, rows.runs.lengths, columns)

    def concat(self, pages: Iterable[Page]) -> Page:
        """Has the origins, and each summary, only if all the pages that have cells do."""
        filled = [page for page in pages if len(page)]
        if len(filled) < 2:
            return filled[0] if filled else self._empty
        origins = [page.origins for page in filled if page.origins is not None]
        return Page(
            np.concatenate([page.starts for page in filled]),
            np.concatenate([page.hashes for page in filled]),
            [pa.concat_arrays(group) for group in zip(*(page.groups for page in filled), strict=True)],
            np.concatenate([page.rows for page in filled]),
            {
                position: column.concat([page.columns[position] for page in filled])
                for position, column in filled[0].columns.items()
                if all(position in page.columns for page in filled)
            },
            np.concatenate(origins) if len(origins) == len(filled) else None,
        )

    def merge(self, page: Page, max_groups: int | None) -> Page:
        """One cell for each start and hash, sorted by them.

        In a bucket with more than `max_groups` groups, those that come latest go into the shared cell.
        """
        hashes = page.hashes
        cell_of_entry, firsts = number_cells(page.starts, hashes)
        if max_groups is not None and len(firsts) > max_groups:
            named = np.flatnonzero(hashes[firsts] != SHARED)
            if len(late := named[past_the_limit(page.starts[firsts[named]], max_groups)]):
                hashes = np.where(np.isin(cell_of_entry, late, kind="table"), np.uint64(SHARED), hashes)
                cell_of_entry, firsts = number_cells(page.starts, hashes)
        by_key = sorted_by_key(page.starts[firsts], hashes[firsts])
        places = np.empty_like(by_key)
        places[by_key] = np.arange(len(by_key))
        order, runs = runs_of_cells(places[cell_of_entry], len(by_key))
        firsts = firsts[by_key]
        names = pa.array(firsts, mask=hashes[firsts] == SHARED)
        return Page(
            page.starts[firsts],
            hashes[firsts],
            [group.take(names) for group in page.groups],
            reduce_runs(np.add, page.rows[order], runs),
            {at: self.summaries[at].merge_runs(column, order, runs) for at, column in page.columns.items()},
        )

    def encode(self, page: Page) -> bytes:
        """A section of keys, and then one for each summary."""
        origins = [] if page.origins is None else [page.origins]
        keys = [np.array([len(page), len(origins)]), page.starts, page.hashes, page.rows, *origins]
        for group, kind in zip(page.groups, self._group_kinds, strict=True):
            keys += group_to_arrays(group, kind)
        columns = (summary.to_arrays(page.columns[at]) for at, summary in enumerate(self.summaries))
        return write_sections([keys, *columns])

    def from_bytes(self, data: bytes) -> Page:
        view = memoryview(data)
        return self.decode(lambda first, end: view[first:end])

    def decode(
        self, read: Read, positions: Iterable[int] | None = None, start: int = EARLIEST, end: int = LATEST
    ) -> Page:
        """The cells that start from `start` up to `end`, with the summaries at `positions`, or with all."""
        keys, *sections = read_sections(read)
        if len(sections) != len(self.summaries):
            raise FormatError("a stored page is damaged: it does not have this rollup's summaries")
        count, has_origins = keys.array(np.int64, 0, 2).tolist()
        starts = keys.array(np.int64, 0, count)
        wanted = ((starts >= start) & (starts < end)).nonzero()[0]
        first, stop = (int(wanted[0]), int(wanted[-1]) + 1) if len(wanted) else (0, 0)
        hashes, rows = keys.array(np.uint64, first, stop), keys.array(np.int64, first, stop)
        origins = keys.array(np.int64, first, stop) if has_origins else None
        groups = [group_from_arrays(keys, kind, first, stop) for kind in self._group_kinds]
        columns = {
            at: self.summaries[at].from_arrays(sections[at], first, stop)
            for at in (range(len(sections)) if positions is None else sorted(set(positions)))
        }
        page = Page(starts[first:stop], hashes, groups, rows, columns, origins)
        return page if len(wanted) == len(page) else page.take(wanted - first)

    def from_format_1(self, cells: Sequence[tuple[int, Group, bytes]]) -> Page:
        """From each cell's start, group and bytes. Cells with no rows are left out."""
        hashes, groups = groups_of_format_1([group for _, group, _ in cells], self._group_kinds)
        filled, rows, columns = columns_of_format_1([data for _, _, data in cells], self.summaries)
        starts = np.array([start for start, _, _ in cells], np.int64)
        return Page(starts[filled], hashes[filled], [group.take(filled) for group in groups], rows, columns)
