"""A batch in the order of its cells."""

from typing import Any

from sketchwood.algorithms.core.columns import (
    Floats,
    Hashes,
    Ints,
    Mask,
    Spans,
    integers_of,
    numbers_of,
    present_in,
    spans_of,
)
from sketchwood.schemas.batch import Batch
from sketchwood.schemas.rollup import Rollup
from sketchwood.workers.rollups.cells import number_cells, runs_of_cells
from sketchwood.workers.rollups.groups import hash_groups


class CellRows:
    """Each cell's rows are one of `runs`. A column is hashed once, however many summaries use it."""

    def __init__(self, rollup: Rollup, batch: Batch) -> None:
        self.batch = batch
        self._spans: dict[str, Spans] = {}
        self._hashes: dict[str, Hashes] = {}
        self._numbers: dict[str, Floats] = {}
        starts = grid.start(batch.times) if (grid := rollup.grid) else 0 * batch.times
        hashes = hash_groups([self._unordered_spans(field).hashes() for field in rollup.by], len(batch))
        cell_of_row, self.first_rows = number_cells(starts, hashes)
        self.starts, self.group_hashes = starts[self.first_rows], hashes[self.first_rows]
        self.order, self.runs = runs_of_cells(cell_of_row, len(self.first_rows))

    def column(self, field: str) -> Any:
        """In the batch's own order."""
        return self.batch.columns.column(field)

    def present(self, field: str) -> Mask:
        column = self.column(field)
        return present_in(column)[self.order] if column.null_count else present_in(column)

    def numbers(self, field: str) -> Floats:
        if field not in self._numbers:
            self._numbers[field] = numbers_of(self.column(field))[self.order]
        return self._numbers[field]

    def integers(self, field: str) -> Ints:
        return integers_of(self.column(field))[self.order]

    def spans(self, field: str) -> Spans:
        return self._unordered_spans(field).take(self.order)

    def hashes(self, field: str) -> Hashes:
        if field not in self._hashes:
            self._hashes[field] = self._unordered_spans(field).hashes()[self.order]
        return self._hashes[field]

    def _unordered_spans(self, field: str) -> Spans:
        if field not in self._spans:
            self._spans[field] = spans_of(self.column(field))
        return self._spans[field]
