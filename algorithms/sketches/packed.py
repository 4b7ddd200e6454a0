"""Many serialized sketches in one buffer."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from sketchwood.algorithms.core.columns import Ints, bytes_of


class Packed:
    """Entry `i` is `data[edges[i] : edges[i + 1]]`. The edges run from 0 to the end of the data."""

    __slots__ = ("data", "edges")

    def __init__(self, data: Any, edges: Ints) -> None:
        self.data: NDArray[np.uint8] = bytes_of(data)
        self.edges = edges

    @classmethod
    def of(cls, entries: Sequence[bytes]) -> Self:
        return cls(b"".join(entries), edges_of(np.fromiter(map(len, entries), np.int64, len(entries))))

    @classmethod
    def concat(cls, columns: Sequence[Self]) -> Self:
        sizes = np.concatenate([column.sizes() for column in columns])
        return cls(np.concatenate([column.data for column in columns]), edges_of(sizes))

    def __len__(self) -> int:
        return len(self.edges) - 1

    def __getitem__(self, index: int) -> bytes:
        return self.data[self.edges[index] : self.edges[index + 1]].tobytes()

    @property
    def nbytes(self) -> int:
        return len(self.data) + len(self)

    def sizes(self) -> Ints:
        return self.edges[1:] - self.edges[:-1]

    def entries(self, indices: Any) -> list[bytes]:
        data, bounds = self.data.data, (self.edges[:-1][indices].tolist(), self.edges[1:][indices].tolist())
        return [bytes(data[begin:end]) for begin, end in zip(*bounds, strict=True)]

    def slice(self, start: int, end: int) -> Self:
        edges = self.edges[start : end + 1]
        return type(self)(self.data[edges[0] : edges[-1]], edges - edges[0])

    def take(self, indices: Ints) -> Self:
        import pyarrow as pa

        buffers = [None, pa.py_buffer(self.edges), pa.py_buffer(self.data)]
        _, edges, data = pa.Array.from_buffers(pa.large_binary(), len(self), buffers).take(indices).buffers()
        return type(self)(data, np.frombuffer(edges, np.int64, len(indices) + 1))


def edges_of(lengths: NDArray[Any]) -> Ints:
    edges = np.zeros(len(lengths) + 1, np.int64)
    np.add.accumulate(lengths, dtype=np.int64, out=edges[1:])
    return edges
