"""All the groups of an answer, in columns. A group becomes an object only if it needs sketches or bounds."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from sketchwood.algorithms.core.columns import Floats, Ints, Mask, Runs
from sketchwood.algorithms.sketches.runs import reduce_runs
from sketchwood.workers.rollups.page import Page
from sketchwood.workers.rollups.summary import Summary
from sketchwood.workers.sql.columnar import first_in_order, runs_of
from sketchwood.workers.sql.gathered import CellSet, Gathered, GroupRow


class CellRuns(NamedTuple):
    """Some cells of a page, in a run for each number."""

    order: Ints
    runs: Runs

    @classmethod
    def of(cls, chosen: Mask, numbers: Ints, count: int) -> "CellRuns":
        cells = chosen.nonzero()[0]
        order, runs = runs_of(numbers[cells], count)
        return cls(cells[order], runs)

    def run(self, number: int) -> Ints:
        return self.order[self.runs.edges[number] : self.runs.edges[number + 1]]


@dataclass
class SelectedCells:
    """What one selection chooses for every group."""

    sure: CellRuns  # a run for each group
    doubtful: list[tuple[CellRuns, Ints]]  # each with the number of every group's run
    likely_rows: Floats  # for each cell
    unseen: Floats  # for each group
    reduced: dict[Summary | None, Any] = field(default_factory=dict)  # None stands for the row counts

    def gathered(self, page: Page, group: int) -> Gathered:
        unseen = self.unseen.item(group)
        gathered = Gathered(page, self.sure.run(group), unseen if unseen == math.inf else int(unseen))
        runs = [cells.run(numbers[group]) for cells, numbers in self.doubtful]
        if any(map(len, runs)):
            gathered.doubtful = doubtful = CellSet(page, np.concatenate(runs))
            gathered.likely_share = float(self.likely_rows[doubtful.indices].sum()) / doubtful.rows
        return gathered

    def doubtful_total(self, values: Floats) -> Floats:
        """For each group, the sum of a value over its doubtful cells."""
        totals = (reduce_runs(np.add, values[order], runs)[at] for (order, runs), at in self.doubtful)
        return sum(totals, np.zeros(len(self.unseen)))


@dataclass
class GroupTable:
    page: Page
    all_keys: list[pa.Array]
    selections: list[SelectedCells]
    numbers: Ints  # which of the gathered groups this table has, in order

    def __len__(self) -> int:
        return len(self.numbers)

    def __iter__(self) -> Iterator[GroupRow]:
        keys = [self.key(index).to_pylist() for index in range(len(self.all_keys))]
        for number, *key in zip(self.numbers.tolist(), *keys, strict=True):
            gathered = [selected.gathered(self.page, number) for selected in self.selections]
            yield GroupRow(tuple(key), gathered, list(gathered))

    def take(self, positions: Ints | Mask) -> "GroupTable":
        return replace(self, numbers=self.numbers[positions])

    def first(
        self, order: Sequence[tuple[pa.Array, bool, bool]] = (), count: int | None = None
    ) -> "GroupTable":
        """The first groups in this order, and then in that of their keys."""
        if len(self) < 2:
            return self
        by_key = [(self.key(index), False, False) for index in range(len(self.all_keys))]
        return self.take(first_in_order([*order, *by_key], count))

    def in_doubt(self) -> Mask:
        found = np.zeros(len(self), np.bool_)
        for selected in self.selections:
            found |= selected.unseen[self.numbers] > 0
            for cells, numbers in selected.doubtful:
                found |= cells.runs.lengths[numbers[self.numbers]] > 0
        return found

    def key(self, index: int) -> pa.Array:
        return self.all_keys[index].take(self.numbers)

    def rows(self, selection: int) -> Ints:
        """How many rows each group surely has."""
        selected = self.selections[selection]
        if None not in selected.reduced:
            order, runs = selected.sure
            selected.reduced[None] = reduce_runs(np.add, self.page.rows[order], runs)
        rows: Ints = selected.reduced[None][self.numbers]
        return rows

    def arrays(self, selection: int, summary: Summary, position: int) -> Sequence[Any]:
        """An exact summary's arrays, with an entry for the sure rows of each group."""
        selected = self.selections[selection]
        if summary not in selected.reduced:
            selected.reduced[summary] = summary.merge_runs(self.page.columns[position], *selected.sure)
        return [array[self.numbers] for array in selected.reduced[summary].arrays]
