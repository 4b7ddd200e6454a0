"""A batch in the order of its cells."""

from typing import Any

import numpy as np

from sketchwood.algorithms.core.columns import (
    Floats,
    Hashes,
    Ints,
    Mask,
    Runs,
    Spans,
    integers_of,
    numbers_of,
    present_in,
    spans_of,
)
from sketchwood.schemas.batch import Batch


class Rows:
    """Each cell's rows are one of `runs`. A column is hashed once, however many summaries use it."""

    def __init__(self, batch: Batch, cell_of_row: Ints, cells: int) -> None:
        self.batch = batch
        self.order = _stable_order(cell_of_row, cells)
        self.runs = Runs(np.concatenate([[0], np.cumsum(np.bincount(cell_of_row, minlength=cells))]))
        self._spans: dict[str, Spans] = {}
        self._hashes: dict[str, Hashes] = {}
        self._numbers: dict[str, Floats] = {}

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

    def reduce(self, operation: np.ufunc, values: Any) -> list[Any]:
        """One result for each cell."""
        results: list[Any] = operation.reduceat(values, self.runs.edges[:-1]).tolist()
        return results

    def counts(self, field: str) -> list[int]:
        """Each cell's number of values that are not missing."""
        counts: list[int] = self.runs.where(self.present(field)).lengths.tolist()
        return counts

    def _unordered_spans(self, field: str) -> Spans:
        if field not in self._spans:
            self._spans[field] = spans_of(self.column(field))
        return self._spans[field]


def _stable_order(cell_of_row: Ints, cells: int) -> Ints:
    if cells <= 1 << 16:  # NumPy has a radix sort for short integers only
        return np.argsort(cell_of_row.astype(np.min_scalar_type(cells - 1)), kind="stable")
    return np.sort(cell_of_row << 32 | np.arange(len(cell_of_row))) & 0xFFFFFFFF
