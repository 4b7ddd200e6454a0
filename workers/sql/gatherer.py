"""Collects the cells that a query chooses, page by page, and sorts them into groups."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from sketchwood.algorithms.core.columns import Mask
from sketchwood.algorithms.sketches.estimate import Estimate
from sketchwood.algorithms.sketches.runs import reduce_runs
from sketchwood.schemas.errors import SketchwoodError
from sketchwood.workers.rollups.groups import SHARED
from sketchwood.workers.rollups.page import Page
from sketchwood.workers.rollups.summaries.times import Times
from sketchwood.workers.sql import limits
from sketchwood.workers.sql.bucket_ranges import ALL_ROWS, SOME_ROWS, BucketRange, Choices
from sketchwood.workers.sql.columnar import number_distinct, runs_of
from sketchwood.workers.sql.expressions import Expression
from sketchwood.workers.sql.group_table import CellRuns, GroupTable, SelectedCells
from sketchwood.workers.sql.source import BucketAndGroup, RollupSource

MAY_LACK_GROUPS = "It is not certain that every group is shown."
ANY = object()  # in the key of the groups past `max_groups`, for a value that depends on which they are
_CELLS_BETWEEN_FOLDS = 2**21  # more than there may be groups, so that a fold is worth its time
_SMALL_PAGE = 2**18  # bytes


def key_of_other_groups(source: RollupSource, keys: Sequence[Expression], time: int) -> list[Any]:
    return [ANY if type(value := key.run(source.any_group(time))) is Estimate else value for key in keys]


class Gatherer:
    def __init__(self, source: RollupSource, keys: Sequence[Expression]) -> None:
        self._source, self._keys = source, keys
        self._positions = {source.position(s) for each in source.selections for s in each.summaries}
        self._pages: list[Page] = []
        self._choices: list[Choices] = []
        self._bytes = self._cells = self._shared_rows = 0
        self._most_bytes, self._most_cells = limits.MAX_HELD_BYTES // 2, _CELLS_BETWEEN_FOLDS

    def read(self, buckets: BucketRange) -> None:
        source = self._source
        times = source.position(source.page_type.find(Times))
        pages = source.context.view.pages(
            source.definition,
            buckets.start,
            buckets.end,
            within=source.needs.within,
            positions=sorted(self._positions | {times} if buckets.is_cut else self._positions),
        )
        for page in map(source.page_type.concat, _in_batches(pages)):
            source.context.check_time()
            choices = buckets.choices(page, page.columns[times].arrays if buckets.is_cut else None)
            if not len(chosen := choices.amounts[0].nonzero()[0]):
                continue
            if len(chosen) < len(page):
                page, choices = page.take(chosen), choices.take(chosen)
            if source.needs.groups:
                self._shared_rows += int(page.rows[page.hashes == SHARED].sum())
            self._hold(page, choices)
            if self._bytes > self._most_bytes or self._cells > self._most_cells:
                self._fold()

    def finish(self) -> GroupTable:
        """The cell that groups share may have rows of every group whose key it could have."""
        page, (amounts, likely_rows) = self._take_all()
        keys, unknown_keys = self._keys_of(page), self._unknown_keys(page)
        is_named = np.ones(len(page), np.bool_)
        for cells in unknown_keys.values():
            is_named &= ~cells
        named = is_named.nonzero()[0]
        numbers = np.zeros(len(page), np.int64)
        numbers[named], examples = number_distinct(
            [key.take(named) for key in keys] if unknown_keys else keys, len(named)
        )
        examples, count = named[examples], len(examples) if keys else 1
        self._source.context.check_rows(count)
        self._warn_of_shared_rows(bool(unknown_keys), count)

        groups, selections = np.arange(count), []
        for amount, likely in zip(amounts, likely_rows, strict=True):
            sure = CellRuns.of((amount == ALL_ROWS) & is_named, numbers, count)
            cut = (amount == SOME_ROWS) & is_named
            doubtful = [(CellRuns.of(cut, numbers, count), groups)] if cut.any() else []
            selections.append(SelectedCells(sure, doubtful, likely * is_named, np.zeros(count)))
        for unknown, cells in unknown_keys.items():
            known = [key for key, is_unknown in zip(keys, unknown, strict=True) if not is_unknown]
            matches, distinct = number_distinct(known, len(page))
            for amount, selected in zip(amounts, selections, strict=True):
                runs = CellRuns.of(cells & (amount > 0), matches, len(distinct))
                selected.doubtful.append((runs, matches[examples]))
        return GroupTable(page, [key.take(examples) for key in keys], selections, groups)

    def _warn_of_shared_rows(self, may_lack_groups: bool, groups: int) -> None:
        source = self._source
        if self._shared_rows:
            crowded = (
                f"{self._shared_rows:,} rows may be of any group: they came after a bucket of "
                f"{source.definition} had reached max_groups = {source.rollup.group_limit:,}."
            )
            if may_lack_groups and not groups:
                raise SketchwoodError(f"no group can be shown, yet {crowded} Raise it.")
            source.context.warn(crowded)
        if may_lack_groups:
            source.context.warn(MAY_LACK_GROUPS)

    def _keys_of(self, page: Page) -> list[pa.Array]:
        if not self._keys:
            return []
        cells = BucketAndGroup(pa.array(page.starts), page.groups)
        return [key.column(cells, len(page)) for key in self._keys]

    def _unknown_keys(self, page: Page) -> dict[tuple[bool, ...], Mask]:
        """The shared cells whose group is not known, by which of their keys are not."""
        found: dict[tuple[bool, ...], Mask] = {}
        for cell in (page.hashes == SHARED).nonzero()[0] if self._keys else ():
            key = key_of_other_groups(self._source, self._keys, int(page.starts[cell]))
            if any(unknown := tuple(value is ANY for value in key)):
                if unknown not in found:
                    found[unknown] = np.zeros(len(page), np.bool_)
                found[unknown][cell] = True
        return found

    def _hold(self, page: Page, choices: Choices) -> None:
        self._pages.append(page)
        self._choices.append(choices)
        self._cells += len(page)
        self._bytes += page.nbytes + choices.amounts.nbytes + choices.likely_rows.nbytes

    def _take_all(self) -> tuple[Page, Choices]:
        pages, choices = self._pages, self._choices or [Choices.none(len(self._source.selections), 0)]
        self._pages, self._choices, self._bytes, self._cells = [], [], 0, 0
        joined = Choices(*(np.concatenate(parts, axis=1) for parts in zip(*choices, strict=True)))
        return self._source.page_type.concat(pages), joined

    def _fold(self) -> None:
        """Merges the cells that the query cannot tell apart. One of them gives its start and group."""
        source, (page, (amounts, likely_rows)) = self._source, self._take_all()
        traits: list[Any] = [*amounts, *self._unknown_keys(page).values()]
        traits += [page.hashes] if source.aggregates_groups else []
        numbers, examples = number_distinct([*self._keys_of(page), *map(pa.array, traits)], len(page))
        order, runs = runs_of(numbers, len(examples))
        summaries = source.page_type.summaries
        merged = Page(
            page.starts[examples],
            page.hashes[examples],
            [group.take(examples) for group in page.groups],
            reduce_runs(np.add, page.rows[order], runs),
            {at: summaries[at].merge_runs(page.columns[at], order, runs) for at in self._positions},
        )
        likely_rows = np.add.reduceat(likely_rows[:, order], runs.edges[:-1], axis=1)
        self._hold(merged, Choices(amounts[:, examples], likely_rows))
        if self._bytes > limits.MAX_HELD_BYTES * 3 // 4:
            raise SketchwoodError(
                f"the query needs more memory than its limit of {limits.MAX_HELD_BYTES >> 20} MB. "
                "Ask for fewer groups."
            )
        if self._cells > limits.MAX_ROWS:
            source.context.check_rows(len(number_distinct(self._keys_of(merged), len(merged))[1]))
        self._most_bytes = max(self._most_bytes, self._bytes * 4 // 3)
        self._most_cells = self._cells + max(_CELLS_BETWEEN_FOLDS, self._cells // 2)


def _in_batches(pages: Iterable[Page]) -> Iterator[list[Page]]:
    """Small pages go together, since a condition has a fixed cost for each."""
    batch, size = [], 0
    for page in pages:
        if (page_size := page.nbytes) >= _SMALL_PAGE:
            yield [page]
            continue
        batch.append(page)
        if (size := size + page_size) >= _SMALL_PAGE:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch
