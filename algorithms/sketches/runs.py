"""Sorts, numbers and sums within each of many runs. Numba is imported only when a kernel is needed."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sketchwood.algorithms.core.columns import Hashes, Ints, Runs

_SHORT = 24  # values that a kernel sorts by insertion sooner than Python calls NumPy
_FEW = 32  # runs that do not repay a kernel
_NO_ORDER = np.empty(0, np.int64)


def sort_runs(values: Hashes, runs: Runs) -> None:
    for start, end in _sort_short_runs(values, runs, _NO_ORDER):
        values[start:end].sort()


def order_in_runs(values: Hashes, runs: Runs) -> Ints:
    """The indices that sort each run."""
    order = np.arange(len(values))
    for start, end in _sort_short_runs(values.copy(), runs, order):
        np.add(values[start:end].argsort(), start, out=order[start:end])
    return order


def _sort_short_runs(values: Hashes, runs: Runs, order: Ints) -> Iterator[tuple[int, int]]:
    """Returns the bounds of the runs that are left to sort."""
    left = (runs.lengths > 1).nonzero()[0]
    if len(left) > _FEW and runs.lengths[left].min() <= _SHORT:
        from sketchwood.algorithms.sketches.run_kernels import sort_short

        sort_short(values, runs.edges, _SHORT, order)
        left = (runs.lengths > _SHORT).nonzero()[0]
    return bounds_of(runs, left)


def bounds_of(runs: Runs, indices: Ints) -> Iterator[tuple[int, int]]:
    return zip(runs.edges[indices].tolist(), runs.edges[1:][indices].tolist(), strict=True)


def number_in_runs(hashes: Hashes, runs: Runs) -> tuple[Ints, Ints, Runs]:
    """Number each run's distinct hashes. Returns each row's number, their first rows, and their runs."""
    from sketchwood.algorithms.sketches.run_kernels import number

    table = np.full(4 << (int(runs.lengths.max(initial=0)) // 2).bit_length(), -1)
    numbers, first_rows = np.empty(len(hashes), np.int64), np.empty(len(hashes), np.int64)
    edges = runs.edges.copy()
    number(hashes, edges, table, numbers, first_rows)
    return numbers, first_rows[: edges[-1]], Runs(edges)


def reduce_runs(operation: np.ufunc, values: NDArray[Any], runs: Runs, empty: float = 0) -> NDArray[Any]:
    """One result for each run of the values, and `empty` for a run that has none."""
    if np.count_nonzero(runs.lengths) == len(runs):
        return values if len(values) == len(runs) else operation.reduceat(values, runs.edges[:-1])
    results, filled = np.full((len(runs), *values.shape[1:]), empty, values.dtype), runs.lengths > 0
    results[filled] = operation.reduceat(values, runs.edges[:-1][filled])
    return results


def blocks_of(sizes: Ints, room: int) -> Runs:
    """Splits items into runs that each hold less than `room` besides their last item."""
    blocks = (np.cumsum(sizes) - sizes) // room
    return Runs(np.append(np.flatnonzero(Runs.single(len(blocks)).firsts(blocks)), len(blocks)))
