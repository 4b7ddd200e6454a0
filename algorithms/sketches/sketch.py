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
from sketchwood.algorithms.core.splitmix import mix as mix
from sketchwood.algorithms.core.storage import Storable

_SLICE = 1 << 16  # rows whose working arrays stay in the processor's cache


class Sketch(Storable):
    """A sketch's whole state is its `image`: bytes, of which there are none until it has seen something.

    A family has two functions on images, `build` and `_combine`. Objects use them, and so do rollups, which
    hold too many small sketches to afford an object for each. `size` sets the accuracy.
    """

    sizes_can_differ: ClassVar[bool] = True

    def __init__(self, size: int) -> None:
        self.size = size
        self.image = b""
        self.kind: Kind | None = None

    @classmethod
    def of(cls, images: Iterable[bytes], size: int, kind: Kind | None = None) -> Self:
        sketch = cls.__new__(cls)
        sketch.size, sketch.image, sketch.kind = size, cls.combine(images, size), kind
        return sketch

    @classmethod
    def combine(cls, images: Iterable[bytes], size: int) -> bytes:
        filled = [image for image in images if image]
        if len(filled) < 2:
            return filled[0] if filled else b""
        return cls._combine(filled, size)

    @staticmethod
    @abstractmethod
    def _combine(images: Sequence[bytes], size: int) -> bytes: ...

    def merge(self, other: Self) -> Self:
        """Add all that `other` has seen to this sketch, and return this sketch."""
        if type(other) is not type(self):
            raise TypeError(f"cannot merge a {type(other).__name__} into a {type(self).__name__}")
        if other.size != self.size and not self.sizes_can_differ:
            raise ValueError(f"cannot merge sketches of sizes {self.size} and {other.size}")
        self._expect(other.kind)
        self._add([other.image])
        return self

    def _add(self, images: Iterable[bytes]) -> None:
        self.image = self.combine([self.image, *images], self.size)

    def _add_in_batches(self, images: Iterable[bytes]) -> Self:
        """Combining costs as much as the sketch is large, so images wait until they are as large."""
        waiting, held = [], 0
        for image in images:
            waiting.append(image)
            if (held := held + len(image) + 64) > max(4 * len(self.image), 1 << 20):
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
        return [self.size, self.kind, self.image]

    @classmethod
    def _from_state(cls, state: Any) -> Self:
        size, kind, image = state
        return cls.of([image], size, kind)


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
