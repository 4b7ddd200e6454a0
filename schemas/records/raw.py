"""Values as parsers give them, before any field's rule has read them."""

from collections.abc import Sequence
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


Raw: TypeAlias = list[Any] | pa.Array | Mixed


def python_values(raw: Raw) -> list[Any]:
    if isinstance(raw, list):
        return raw
    if isinstance(raw, Mixed):
        in_parts = list(chain.from_iterable(map(python_values, raw.parts)))
        return list(map(in_parts.__getitem__, raw.places.tolist()))
    # Python's own times stop at microseconds and at year 9999.
    values: list[Any] = (raw.cast(pa.string()) if pa.types.is_temporal(raw.type) else raw).to_pylist()
    return values
