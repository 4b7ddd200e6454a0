"""Rows of numbers, from any kind of table."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sketchwood.algorithms.core.checks import LARGEST
from sketchwood.algorithms.core.kernels import kernel
from sketchwood.algorithms.core.tables import Name, read_table
from sketchwood.algorithms.privacy import FEWEST_ROWS

Floats = NDArray[np.float64]
Integers = NDArray[np.int64]
MOST_COLUMNS = 2_000


class Vectors(NamedTuple):
    names: list[Name]
    rows: Floats  # C-contiguous, with NaN for missing. It may be the caller's own array
    complete: bool  # nothing is missing
    sums: Floats  # the reader's, plus these rows. Of use only if complete


@kernel
def _scan(rows: Floats, sums: Floats) -> bool:
    """Add the rows to `sums`, and say whether every value is present and in range."""
    unusual = 0
    for start in range(0, len(rows), 16):  # a few rows at a time, so that both loops find them in the cache
        part = rows[start : start + 16]
        for row in range(len(part)):
            for j in range(part.shape[1]):
                sums[j] += part[row, j]
        values = part.reshape(part.size)
        for position in range(len(values)):
            unusual += not abs(values[position]) <= LARGEST
    return unusual == 0


@kernel
def _fill(rows: Floats, sums: Floats, counts: Floats, learn: bool, filled: Floats) -> None:
    for row in range(len(rows)):
        for j in range(rows.shape[1]):
            value = rows[row, j]
            present = not math.isnan(value)
            filled[row, j] = value if present else sums[j] / max(counts[j], 1.0)
            if learn and present:
                sums[j] += value
                counts[j] += 1


class VectorReader:
    """The first rows fix the columns. Named ones are then matched by name, and an array's by position."""

    def __init__(
        self, names: list[Name] | None = None, sums: Floats | None = None, counts: Floats | None = None
    ) -> None:
        self.names = names or []
        self.sums = np.zeros(0) if sums is None else sums
        self.counts = np.zeros(0) if counts is None else counts

    def state(self) -> dict[str, Any]:
        return {"names": self.names, "sums": self.sums, "counts": self.counts}

    @property
    def has_enough(self) -> NDArray[np.bool_]:
        """By column, whether it has had enough values that its mean reveals no single one."""
        return self.counts >= FEWEST_ROWS

    def snapshot(self) -> dict[str, Any]:
        enough = self.has_enough
        return {"names": self.names, "sums": np.where(enough, self.sums, 0), "counts": self.counts * enough}

    def one(self, x: Any) -> Any:
        """A dict or a sequence as a table of one row."""
        if not isinstance(x, Mapping):
            return [x]
        if list(x) == self.names and all(type(value) in (float, int) for value in x.values()):
            return [list(x.values())]  # avoids a conversion through Arrow
        return [x]

    def start(self, names: list[Name]) -> None:
        self.names, self.sums, self.counts = names, np.zeros(len(names)), np.zeros(len(names))

    def read(self, X: Any) -> Floats:
        _, rows, complete, _ = self.numbers(X)
        return self.filled(rows, learn=False) if self.names and not complete else rows

    def numbers(self, X: Any) -> Vectors:
        """Checks X in full, and changes nothing."""
        if isinstance(X, list | tuple) and X and not isinstance(X[0], Mapping):
            X = np.array(X, np.float64)
        table = read_table(X)
        if table.texts:
            raise TypeError(f"column {next(iter(table.texts))!r} holds text, and only numbers can be used")
        names = self.names or table.names
        if not len(table):
            return Vectors(names, np.empty((0, len(names))), True, self.sums)
        if not 1 <= len(names) <= MOST_COLUMNS:
            raise ValueError(f"rows must have from 1 to {MOST_COLUMNS:,} columns, not {len(names):,}")
        if isinstance(X, np.ndarray) and len(table.names) != len(names):
            raise ValueError(f"the model has {len(names)} columns, and these rows have {len(table.names)}")
        own_names = table.names if isinstance(X, np.ndarray) else names
        if table.names != own_names and (others := [name for name in table.names if name not in names]):
            raise ValueError(f"the model has no column {others[0]!r}. Its first rows had {names}")
        rows = table.numbers_of(own_names)
        sums = self.sums.copy() if len(self.sums) else np.zeros(len(names))
        if not (complete := _scan(rows, sums)) and (too_large := np.abs(rows) > LARGEST).any():
            row, column = np.argwhere(too_large)[0]
            raise ValueError(
                f"column {names[column]!r} is {rows[row, column]} in row {row}. The limit is ±{LARGEST:g}"
            )
        return Vectors(names, rows, complete, sums)

    def filled(self, rows: Floats, learn: bool) -> Floats:
        """The rows, each missing value replaced by the mean of its column's earlier values."""
        filled = np.empty_like(rows)
        _fill(rows, self.sums, self.counts, learn, filled)
        return filled
