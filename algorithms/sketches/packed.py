"""Many serialized sketches in one buffer."""

from collections.abc import Iterable, Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from sketchwood.algorithms.core.columns import Ints, Runs, bytes_of

_FEW = 16  # entries that Python copies in less time than a call to Arrow takes


class Packed:
    """Entry `i` is `data[edges[i] : edges[i + 1]]`. The edges run from 0 to the end of the data."""

    __slots__ = ("data", "edges")

    def __init__(self, data: Any, edges: Ints) -> None:
        self.data: NDArray[np.uint8] = bytes_of(data)
        self.edges = edges

    @classmethod
    def of(cls, entries: Sequence[Any]) -> Self:
        return cls(b"".join(entries), edges_of(np.fromiter(map(len, entries), np.int64, len(entries))))

    @classmethod
    def of_runs(cls, values: NDArray[Any], runs: Runs | None = None) -> Self:
        """An entry for each run of an array's rows, or for each row."""
        row_size = values.itemsize * (values.shape[1] if values.ndim > 1 else 1)
        edges = np.arange(len(values) + 1) if runs is None else runs.edges
        return cls(np.ascontiguousarray(values).reshape(-1), row_size * edges)

    @classmethod
    def concat(cls, columns: Sequence[Self]) -> Self:
        if len(columns) == 1:
            return columns[0]
        sizes = np.concatenate([column.sizes() for column in columns])
        return cls(np.concatenate([column.data for column in columns]), edges_of(sizes))

    @classmethod
    def side_by_side(cls, *columns: Self) -> Self:
        """Each entry is the entries at its position in all the columns, one after another."""
        places = np.arange(len(columns) * len(columns[0])).reshape(len(columns), -1)
        joined = cls.concat(columns).take(places.T.ravel())
        return cls(joined.data, joined.edges[:: len(columns)].copy())

    def __len__(self) -> int:
        return len(self.edges) - 1

    def __getitem__(self, index: int) -> bytes:
        return self.data[self.edges[index] : self.edges[index + 1]].tobytes()

    @property
    def nbytes(self) -> int:
        return len(self.data) + len(self)

    def sizes(self, indices: Ints | None = None) -> Ints:
        if indices is None:
            return self.edges[1:] - self.edges[:-1]
        return self.edges[1:][indices] - self.edges[indices]

    def views(self, indices: Ints) -> list[memoryview]:
        data, begins, ends = self.data.data, self.edges[indices].tolist(), self.edges[1:][indices].tolist()
        return [data[begin:end] for begin, end in zip(begins, ends, strict=True)]

    def entries(self, indices: Ints) -> list[bytes]:
        return list(map(bytes, self.views(indices)))

    def values_at(self, positions: Ints, dtype: Any) -> NDArray[Any]:
        """The value of this type that begins at each of these bytes."""
        count = max(0, len(self.data) - np.dtype(dtype).itemsize + 1)
        values: NDArray[Any] = np.ndarray(count, dtype, self.data, strides=1)[positions]
        return values

    def slice(self, start: int, end: int) -> Self:
        edges = self.edges[start : end + 1]
        return type(self)(self.data[edges[0] : edges[-1]], edges - edges[0])

    def take(self, indices: Ints) -> Self:
        if len(indices) <= _FEW:
            return self.of(self.views(indices))
        import pyarrow as pa

        buffers = [None, pa.py_buffer(self.edges), pa.py_buffer(self.data)]
        entries = pa.Array.from_buffers(pa.large_binary(), len(self), buffers)
        _, edges, data = entries.take(arrow_indices(indices)).buffers()
        return type(self)(data, np.frombuffer(edges, np.int64, len(indices) + 1))

    def within(self, begins: Ints, ends: Ints) -> Self:
        """A part of each entry, by positions in `data`."""
        edges = np.append(np.stack([begins, ends], 1), len(self.data))
        return type(self)(self.data, edges).take(np.arange(0, 2 * len(self), 2))

    def joined(self, runs: Runs) -> Self:
        """An entry for each run of entries: their bytes, one after another."""
        return type(self)(self.data, self.edges[runs.edges])

    def replacing(self, indices: Ints, entries: Iterable[bytes]) -> Self:
        """With other entries at these rising indices."""
        if not len(indices):
            return self
        pieces: list[Any] = []
        sizes, copied = self.sizes(), 0
        for index, entry in zip(indices.tolist(), entries, strict=True):
            pieces += (self.data[copied : self.edges[index]], entry)
            sizes[index], copied = len(entry), self.edges[index + 1]
        return type(self)(b"".join([*pieces, self.data[copied:].data]), edges_of(sizes))


def arrow_indices(indices: Ints) -> Any:
    """Arrow's own conversion imports pandas, which takes longer than most queries."""
    import pyarrow as pa

    buffer = pa.py_buffer(np.ascontiguousarray(indices, np.int64))
    return pa.Array.from_buffers(pa.int64(), len(indices), [None, buffer])


def edges_of(lengths: NDArray[Any]) -> Ints:
    edges = np.zeros(len(lengths) + 1, np.int64)
    np.add.accumulate(lengths, dtype=np.int64, out=edges[1:])
    return edges
