"""Numbers cells with a hash table, and sorts rows by counting."""

import numpy as np
from numpy import uint64
from numpy.typing import NDArray

from sketchwood.algorithms.core.columns import Hashes, Ints
from sketchwood.algorithms.core.kernels import kernel


@kernel
def number(
    starts: Ints, hashes: Hashes, table: NDArray[np.int32], cell_of_row: Ints, first_rows: Ints
) -> int:
    """`table` starts at -1, and its length is a power of two. A used slot holds a cell's first row."""
    cells, mask = 0, len(table) - 1
    for row in range(len(starts)):
        start, group = starts[row], hashes[row]
        slot = np.int64(((group ^ uint64(start)) * uint64(0x9E3779B97F4A7C15)) >> uint64(32)) & mask
        while table[slot] >= 0 and (hashes[table[slot]] != group or starts[table[slot]] != start):
            slot = (slot + 1) & mask
        first = table[slot]
        if first < 0:
            table[slot], first_rows[cells], cell_of_row[row] = row, row, cells
            cells += 1
        else:
            cell_of_row[row] = cell_of_row[first]
    return cells


@kernel
def place(cell_of_row: Ints, next_places: Ints, order: Ints) -> None:
    for row in range(len(cell_of_row)):
        cell = cell_of_row[row]
        order[next_places[cell]] = row
        next_places[cell] += 1
