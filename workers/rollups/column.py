"""What a summary keeps for all the cells of a page."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from sketchwood.algorithms.core.columns import Ints
from sketchwood.algorithms.sketches.packed import Packed

_STORED_SIZE = 4  # bytes of a typical number, once it is stored narrow


class ExactColumn:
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


SummaryColumn = ExactColumn | Packed
