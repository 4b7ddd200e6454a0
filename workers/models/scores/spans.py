"""A model's losses in the newest spans of event time, so that two models can be compared on the same rows."""

from collections.abc import Iterable, Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from sketchwood.algorithms.core.kernels import kernel
from sketchwood.algorithms.core.storage import Storable
from sketchwood.workers.models.scores.compression import compressed, decompressed

_SPANS = 32  # of each length
_LENGTH_BITS = np.array([23, 28, 33, 38, 43])  # 8 seconds, 4 minutes, 2 hours, 3 days and 102 days
_NUMBER, _ROWS, _CHECKSUM = range(3)
_CHECKSUM_MASK = 2**30 - 1


class SpanSums(Storable):
    """Sums `columns` values of each row. A span's rows and checksum of times say which rows it holds."""

    def __init__(self, columns: int) -> None:
        self._marks = np.zeros((len(_LENGTH_BITS), _SPANS, 3), np.int64)
        self._sums = np.zeros((len(_LENGTH_BITS), _SPANS, columns))

    def add(self, times: NDArray[np.int64], values: NDArray[np.float64]) -> None:
        """A row whose first value is NaN is left out."""
        _add(self._marks, self._sums, np.array(times), values)

    @classmethod
    def pool(cls, learners: Iterable[Self], names: Sequence[str]) -> dict[str, Any]:
        """For a description's `spans`. Each is [start in µs, rows, checksum, a sum for each name]."""
        pooled: dict[int, dict[int, list[Any]]] = {bits: {} for bits in _LENGTH_BITS.tolist()}
        for learner in learners:
            for bits, marks, sums in zip(
                pooled, learner._marks.tolist(), learner._sums.tolist(), strict=True
            ):
                for (number, *counts), values in zip(marks, sums, strict=True):
                    before = pooled[bits].get(number, [0] * (2 + len(names)))
                    pooled[bits][number] = [a + b for a, b in zip(before, counts + values, strict=True)]
        return {
            "sums": list(names),
            "by_length": {
                str(1 << bits): [
                    [number << bits, rows, checksum & _CHECKSUM_MASK, *sums]
                    for number, (rows, checksum, *sums) in sorted(spans.items())
                    if rows
                ]
                for bits, spans in pooled.items()
            },
        }

    def _state(self) -> bytes:
        return compressed([self._marks, self._sums])

    @classmethod
    def _from_state(cls, state: bytes) -> Self:
        spans = cls(0)
        spans._marks, spans._sums = decompressed(state)
        return spans


@kernel
def _add(
    marks: NDArray[np.int64], sums: NDArray[np.float64], times: NDArray[np.int64], values: NDArray[np.float64]
) -> None:
    for row in range(len(times)):
        if np.isnan(values[row, 0]):
            continue
        for level in range(len(_LENGTH_BITS)):
            number = times[row] >> _LENGTH_BITS[level]
            slot = np.uint32(number & (_SPANS - 1))
            if number > marks[level, slot, _NUMBER] or not marks[level, slot, _ROWS]:
                marks[level, slot, _NUMBER] = number
                marks[level, slot, _ROWS] = marks[level, slot, _CHECKSUM] = 0
                for column in range(sums.shape[2]):
                    sums[level, slot, column] = 0
            if number == marks[level, slot, _NUMBER]:
                marks[level, slot, _ROWS] += 1
                marks[level, slot, _CHECKSUM] = (marks[level, slot, _CHECKSUM] + times[row]) & _CHECKSUM_MASK
                for column in range(sums.shape[2]):
                    sums[level, slot, column] += values[row, column]
