"""Finds each row's cell."""

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from sketchwood.schemas.batch import Batch
from sketchwood.schemas.rollup import Rollup
from sketchwood.workers.state import keys


def cells_of_rows(rollup: Rollup, batch: Batch) -> tuple[list[bytes], NDArray[np.int64]]:
    """The keys of the cells that these rows fall in, and each row's index into them.

    The cells are in the order of their first rows.
    """
    starts = batch.times // rollup.every * rollup.every if rollup.every else np.zeros_like(batch.times)
    by = [batch.columns[field] for field in rollup.by]
    cell_of_row, cells = _number(pa.array(starts))
    for column in by:
        value_of_row, values = _number(column)
        # Numbered afresh after each column, so that the product cannot overflow.
        cell_of_row, cells = _number(pa.array(cell_of_row * values + value_of_row))
    row_of_cell = np.empty(cells, np.int64)
    row_of_cell[cell_of_row] = np.arange(len(starts))
    names = zip(starts[row_of_cell].tolist(), *(c.take(row_of_cell).to_pylist() for c in by), strict=True)
    return [keys.cell_key(keys.CELLS, name[0], name[1:]) for name in names], cell_of_row


def _number(column: pa.Array) -> tuple[NDArray[np.int64], int]:
    coded = column.dictionary_encode(null_encoding="encode")
    return coded.indices.to_numpy().astype(np.int64), len(coded.dictionary)
