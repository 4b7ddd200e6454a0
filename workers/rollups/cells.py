"""Brings together the rows, or the cells, that have the same bucket and group."""

import numpy as np

from sketchwood.algorithms.core.columns import Hashes, Ints, Runs
from sketchwood.algorithms.sketches.packed import edges_of


def number_cells(starts: Ints, hashes: Hashes) -> tuple[Ints, Ints]:
    """Each row's cell, and each cell's first row. Cells are numbered in the order of their first rows."""
    from sketchwood.workers.rollups import cell_kernels

    table = np.full(2 << len(starts).bit_length(), -1, np.int32)
    cell_of_row, first_rows = np.empty(len(starts), np.int64), np.empty(len(starts), np.int64)
    return cell_of_row, first_rows[: cell_kernels.number(starts, hashes, table, cell_of_row, first_rows)]


def runs_of_cells(cell_of_row: Ints, cells: int) -> tuple[Ints, Runs]:
    """The rows in the order of their cells, and each cell's run of them. A cell's rows keep their order."""
    from sketchwood.workers.rollups import cell_kernels

    edges, order = edges_of(np.bincount(cell_of_row, minlength=cells)), np.empty(len(cell_of_row), np.int64)
    cell_kernels.place(cell_of_row, edges.copy(), order)
    return order, Runs(edges)


def sorted_by_key(starts: Ints, hashes: Hashes) -> Ints:
    """The order of distinct keys. This is several times as fast as `np.lexsort`."""
    order = hashes.argsort()
    by_key: Ints = order[starts[order].argsort(kind="stable")]
    return by_key


def past_the_limit(starts: Ints, limit: int) -> Ints:
    """The positions at which a start comes that has already come `limit` times."""
    order = starts.argsort(kind="stable")
    ordered = starts[order]
    late: Ints = order[limit:][ordered[limit:] == ordered[:-limit]]
    return late
