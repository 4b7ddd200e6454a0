"""What every sketch has in common."""

from abc import abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, ClassVar, Self

import numpy as np

from sketchwood.algorithms.core.columns import (
    Hashes,
    Ints,
    Kind,
    Runs,
    Spans,
    arrow_of,
    kind_of,
    spans_of,
)
from sketchwood.algorithms.core.errors import FormatError
from sketchwood.algorithms.core.splitmix import mix
from sketchwood.algorithms.core.storage import Storable
from sketchwood.algorithms.sketches.packed import Packed, edges_of
from sketchwood.algorithms.sketches.runs import (
    blocks_of,
    bounds_of,
    reduce_runs,
)

_SLICE = 1 << 16  # rows whose working arrays stay in the processor's cache
_BLOCK = 1 << 20  # bytes of sketches that are combined in one step, for the same reason
_FEW = 64  # sketches that are not worth combining ahead of the others


class Sketch(Storable):
    """A sketch's whole state is the bytes in `serialized`, which are empty until it has seen something.

    A family's functions `build`, `combine` and `combine_runs` work on serialized sketches. Objects use them,
    and so do rollups, which hold too many sketches to afford an object for each. `size` sets the accuracy.
    """

    sizes_can_differ: ClassVar[bool] = True

    def __init__(self, size: int) -> None:
        self.size = size
        self.serialized = b""
        self.kind: Kind | None = None

    @classmethod
    def of(cls, sketches: Iterable[bytes], size: int, kind: Kind | None = None) -> Self:
        sketch = cls.__new__(cls)
        sketch.size, sketch.serialized, sketch.kind = size, cls.combine(sketches, size), kind
        return sketch

    @classmethod
    def combine(cls, sketches: Iterable[bytes], size: int) -> bytes:
        filled = [each for each in sketches if each]
        if len(filled) < 2:
            return filled[0] if filled else b""
        return cls._combine(filled, size)

    @classmethod
    def combine_runs(cls, packed: Packed, order: Ints, runs: Runs, size: int) -> Packed:
        """One serialized sketch for each run of `order`, which holds indices into `packed`."""
        if len(order) == len(runs) == np.count_nonzero(runs.lengths):
            return packed.take(order)
        run_sizes = reduce_runs(np.add, packed.sizes(order), runs)
        small = run_sizes <= cls._small_bytes(size)
        large = (~small).nonzero()[0]
        merged = [cls.combine(cls.fewer(packed, order[a:b], size), size) for a, b in bounds_of(runs, large)]
        if len(large) == len(runs):
            return Packed.of(merged)
        if len(large):
            order, runs = order[small.repeat(runs.lengths)], Runs(edges_of(runs.lengths * small))
        if len(packed.data) <= _BLOCK:
            return cls._combine_small(packed.take(order), runs, size).replacing(large, merged)
        blocks = []
        for first, end in blocks_of(run_sizes * small, _BLOCK):
            edges = runs.edges[first : end + 1]
            taken = packed.take(order[edges[0] : edges[-1]])
            blocks.append(cls._combine_small(taken, Runs(edges - edges[0]), size))
        return Packed.concat(blocks).replacing(large, merged)

    @classmethod
    def fewer(cls, packed: Packed, indices: Ints, size: int) -> list[bytes]:
        """These entries, with the small ones combined into a few, so that Python can go through them."""
        if len(indices) <= _FEW:
            return packed.entries(indices)
        sizes, room = packed.sizes(indices), cls._small_bytes(size) // 2
        small = sizes <= min(room, 1024)
        blocks = cls.combine_runs(packed, indices[small], blocks_of(sizes[small], room), size)
        return blocks.entries(np.arange(len(blocks))) + packed.entries(indices[~small])

    @staticmethod
    @abstractmethod
    def _small_bytes(size: int) -> int:
        """The most bytes in a run that `_combine_small` can take."""

    @staticmethod
    def _combine_small(packed: Packed, runs: Runs, size: int) -> Packed:
        """Combine all runs at once. Unless a family says otherwise, a small sketch is a list of values."""
        return packed.joined(runs)

    @staticmethod
    @abstractmethod
    def _combine(sketches: Sequence[bytes], size: int) -> bytes: ...

    def merge(self, other: Self) -> Self:
        """Add all that `other` has seen to this sketch, and return this sketch."""
        if type(other) is not type(self):
            raise TypeError(f"cannot merge a {type(other).__name__} into a {type(self).__name__}")
        if other.size != self.size and not self.sizes_can_differ:
            raise ValueError(f"cannot merge sketches of sizes {self.size} and {other.size}")
        self._expect(other.kind)
        self._add([other.serialized])
        return self

    def _add(self, sketches: Iterable[bytes]) -> None:
        self.serialized = self.combine([self.serialized, *sketches], self.size)

    def _add_built(self, built: Packed) -> None:
        self._add([built[0]])

    def _add_in_batches(self, sketches: Iterable[bytes]) -> Self:
        """Combining costs as much as the sketch is large, so sketches wait until they are as large."""
        waiting, held = [], 0
        for serialized in sketches:
            waiting.append(serialized)
            if (held := held + len(serialized) + 64) > max(4 * len(self.serialized), 1 << 20):
                self._add(waiting)
                waiting, held = [], 0
        self._add(waiting)
        return self

    def _expect(self, kind: Kind | None) -> None:
        """1, 1.0 and "1" hash differently, so that a mixture would count one value three times."""
        if kind and self.kind and kind != self.kind:
            raise TypeError(
                f"this sketch holds {self.kind} values, and these are {kind}. Convert them first."
            )
        self.kind = self.kind or kind

    def _items(self, values: Any) -> Any:
        array = arrow_of(values)
        self._expect(kind_of(array))
        return array

    def _slices(self, values: Any) -> Iterator[Spans]:
        array = self._items(values)
        return (spans_of(array.slice(start, _SLICE)) for start in range(0, len(array), _SLICE))

    def _state(self) -> Any:
        return [self.size, self.kind, self.serialized]

    @classmethod
    def _from_state(cls, state: Any) -> Self:
        size, kind, serialized = state
        return cls.of([serialized], size, kind)


def check_error(error: float, least: float) -> float:
    if not least <= error < 1:
        raise ValueError(f"the error must be at least {least:g} and below 1, not {error!r}")
    return error


def check_lengths(items: Any, *columns: Any) -> Runs:
    if any(len(column) != len(items) for column in columns):
        raise ValueError("the columns differ in length")
    return Runs.single(len(items))


def open_with(family: Any, data: bytes) -> Any:
    """Deserialize with a class of the library, which raises errors of many types."""
    try:
        return family.deserialize(data)
    except (ValueError, RuntimeError, IndexError) as error:
        raise FormatError(f"these bytes are not a DataSketches {family.__name__}: {error}") from error


def scramble(words: Hashes, rows: int, width: int) -> Ints:
    """Each word's column in each row of a table."""
    salts = np.arange(1, rows + 1, dtype=np.uint64)[:, None] * np.uint64(0x9E3779B97F4A7C15)
    return (((mix(words + salts) >> np.uint64(32)) * np.uint64(width)) >> np.uint64(32)).view(np.int64)
