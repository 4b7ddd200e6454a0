"""Values as parsers give them, before any field's rule has read them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
from numpy.typing import ArrayLike, NDArray


class Rare(list[Any]):
    """Values that are not text, bytes, booleans or numbers of 64 bits."""


@dataclass(frozen=True)
class Mixed:
    """A column in parts, such as one for each kind of value in it."""

    parts: Sequence["Raw"]
    places: NDArray[np.intp]  # of each row, in the parts laid end to end

    def __len__(self) -> int:
        return len(self.places)

    def __getitem__(self, rows: slice) -> "Mixed":
        return Mixed(self.parts, self.places[rows])

    @classmethod
    def of(cls, parts: Sequence["Raw"], rows: Sequence[ArrayLike], count: int) -> "Mixed":
        """`rows` says where each part's values go. Other rows have none."""
        filled = np.concatenate([np.zeros(0, np.intp), *rows])
        places = np.full(count, len(filled))
        places[filled] = np.arange(len(filled))
        return cls(parts if 0 < len(filled) == count else [*parts, pa.nulls(1)], places)


@dataclass(frozen=True)
class TimeCounts:
    """Integers that a schema says are times. To every field but the time they stay integers."""

    integers: pa.Array
    meaning: pa.DataType

    def __len__(self) -> int:
        return len(self.integers)

    def __getitem__(self, rows: slice) -> "TimeCounts":
        return TimeCounts(self.integers[rows], self.meaning)

    def times(self) -> pa.Array:
        width = pa.int32() if self.meaning.bit_width == 32 else pa.int64()
        return self.integers.cast(width, safe=False).view(self.meaning)


Raw: TypeAlias = list[Any] | pa.Array | Mixed | TimeCounts


def retyped(raw: Raw, kind: pa.DataType, convert: Callable[[pa.Array], Raw]) -> Raw:
    """The column with its values of one type converted."""
    if isinstance(raw, Mixed):
        return Mixed([retyped(part, kind, convert) for part in raw.parts], raw.places)
    return convert(raw) if isinstance(raw, pa.Array) and raw.type == kind else raw


def widened(floats: pa.Array) -> pa.Array:
    """Narrow floats as the decimals that they stand for: 0.05, where a cast gives 0.05000000074505806."""
    return floats.cast(pa.float32()).cast(pa.string()).cast(pa.float64())


def python_values(raw: Raw) -> list[Any]:
    if isinstance(raw, list):
        return raw
    if isinstance(raw, Mixed):
        in_parts = list(chain.from_iterable(map(python_values, raw.parts)))
        return list(map(in_parts.__getitem__, raw.places.tolist()))
    if isinstance(raw, TimeCounts):
        raw = raw.integers
    elif raw.type == pa.float32():
        raw = widened(raw)
    # Python's own times stop at microseconds and at year 9999.
    values: list[Any] = (raw.cast(pa.string()) if pa.types.is_temporal(raw.type) else raw).to_pylist()
    return values
