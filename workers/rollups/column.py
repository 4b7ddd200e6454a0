"""What a summary keeps for all the cells of a page."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from sketchwood.algorithms.core.columns import Ints, Runs
from sketchwood.algorithms.sketches.packed import Packed

_STORED_SIZE = 4  # bytes of a typical number, once it is stored narrow


class Numbers:
    """An exact summary's column: a few arrays, each with a number for every cell."""

    __slots__ = ("arrays",)

    def __init__(self, *arrays: NDArray[Any]) -> None:
        self.arrays = arrays

    @classmethod
    def concat(cls, columns: Sequence[Self]) -> Self:
        return cls(*map(np.concatenate, zip(*(column.arrays for column in columns), strict=True)))

    def __len__(self) -> int:
        return len(self.arrays[0])

    @property
    def nbytes(self) -> int:
        return _STORED_SIZE * len(self.arrays) * len(self)

    def sizes(self) -> Ints:
        return np.full(len(self), _STORED_SIZE * len(self.arrays))

    def slice(self, start: int, end: int) -> Self:
        return type(self)(*[array[start:end] for array in self.arrays])

    def take(self, indices: Ints) -> Self:
        return type(self)(*[array[indices] for array in self.arrays])


Column = Numbers | Packed


def reduce_runs(operation: np.ufunc, values: NDArray[Any], runs: Runs, empty: float) -> NDArray[Any]:
    """One result for each run of the values, and `empty` for a run that has none."""
    if runs.lengths.all():
        return values if len(values) == len(runs) else operation.reduceat(values, runs.edges[:-1])
    results, filled = np.full(len(runs), empty, values.dtype), runs.lengths > 0
    results[filled] = operation.reduceat(values, runs.edges[:-1][filled])
    return results
