"""A learner's features, and rows laid out for its kernels."""

from collections.abc import Mapping
from decimal import Decimal
from functools import partial
from math import isfinite, isinf, nan
from numbers import Real
from operator import itemgetter
from struct import Struct
from typing import Any, NamedTuple

import numpy as np
from numba import typeof
from numpy.typing import NDArray

from sketchwood.algorithms.core.kernels import kernel
from sketchwood.algorithms.core.tables import Dataset, Name, check_name

MAX_FEATURES = 4096
Labels = NDArray[np.int32]  # indexes into a classifier's classes. Negative for a row that is not learned

_NO_TEXT = np.zeros(0, np.uint8)


class Examples(NamedTuple):
    """Columns are in the order of `Features`. The arrays are C-contiguous, and kernels only read them."""

    numbers: NDArray[np.float64]  # (rows, numeric features). Finite, or NaN for missing
    text: NDArray[np.uint8]  # UTF-8
    spans: NDArray[np.int64]  # (rows, text features, 2): a value's start and end in `text`. Empty is missing
    weights: NDArray[np.float64]  # (rows,). Finite, and above 0 for a row that is learned

    def part(self, start: int, end: int) -> "Examples":
        return Examples(self.numbers[start:end], self.text, self.spans[start:end], self.weights[start:end])


EXAMPLES_TYPE = typeof(Examples(np.empty((0, 0)), _NO_TEXT, np.empty((0, 0, 2), np.int64), np.empty(0)))


class NewFeature(NamedTuple):
    row: int  # the first row in which it has a value
    name: Name
    is_text: bool


@kernel
def hash_text(text: NDArray[np.uint8], start: int, end: int) -> np.uint64:
    """FNV-1a with a final mix. Stored models depend on it, so it can never change."""
    state = np.uint64(0xCBF29CE484222325)
    for position in range(start, end):
        state = (state ^ np.uint64(text[position])) * np.uint64(0x100000001B3)
    state = (state ^ (state >> np.uint64(32))) * np.uint64(0x9E3779B97F4A7C15)
    return state ^ (state >> np.uint64(29))


class Features:
    """A feature joins with its first value, so one that starts out missing has no type yet."""

    def __init__(self, numeric: list[Name], text: list[Name]) -> None:
        self.numeric = numeric
        self.text = text
        self._prepare()

    def add(self, feature: NewFeature) -> None:
        (self.text if feature.is_text else self.numeric).append(feature.name)
        self._prepare()

    def _prepare(self, text_size: int = 0) -> None:
        """Allocate arrays for one row, because allocating for each row costs more than learning it."""
        text, spans = np.empty(text_size, np.uint8), np.zeros((1, len(self.text), 2), np.int64)
        self._one, self._text = Examples(np.empty((1, len(self.numeric))), text, spans, np.ones(1)), text.data
        self._put_numbers = partial(Struct(f"{len(self.numeric)}d").pack_into, self._one.numbers.data, 0)
        self._put_spans = partial(Struct(f"{2 * len(self.text)}q").pack_into, self._one.spans.data, 0)
        self._get_numbers = itemgetter(*self.numeric) if len(self.numeric) > 1 else self._get_each

    def _get_each(self, row: Mapping[Any, Any]) -> list[Any]:
        return [row.get(name) for name in self.numeric]

    def check_table(self, table: Dataset) -> None:
        for name in (*self.numeric, *self.text):
            is_text = name in table.texts
            if is_text != (name in self.text) and table.present(name).any():
                raise _wrong_type(name, is_text)
        known = [*self.numeric, *self.text]
        if known and table.source not in (list, tuple) and set(known).isdisjoint(table.names):
            raise ValueError(
                f"none of these columns is a feature of the model, such as {known[0]!r}. "
                "Use the same names throughout, and either arrays or named columns."
            )
        width = max((name + 1 for name in known if isinstance(name, int)), default=0)
        if table.source is np.ndarray and len(table.names) < width:
            raise ValueError(
                f"the model has learned from {width} columns, and this array has {len(table.names)}"
            )

    def new_in_table(self, table: Dataset, learned: NDArray[np.bool_]) -> list[NewFeature]:
        known = {*self.numeric, *self.text}
        new = [
            NewFeature(row, name, name in table.texts)
            for name in table.names
            if name not in known and (row := table.first_present(name, learned)) is not None
        ]
        return self._within_limit(new)

    def rows_of_table(self, table: Dataset, weights: NDArray[np.float64], start: int, end: int) -> Examples:
        spans = np.zeros((end - start, len(self.text), 2), np.int64)
        pieces, size = [_NO_TEXT], 0
        for index, name in enumerate(self.text):
            if (array := table.texts.get(name)) is not None:
                _, offset_buffer, data = array.buffers()
                offsets = np.frombuffer(offset_buffer, np.int64, end - start + 1, 8 * (array.offset + start))
                pieces.append(np.frombuffer(data, np.uint8)[offsets[0] : offsets[-1]])
                spans[:, index, 0] = offsets[:-1] + (size - offsets[0])
                spans[:, index, 1] = offsets[1:] + (size - offsets[0])
                size += len(pieces[-1])
        numbers = table.numbers_of(self.numeric, start, end)
        return Examples(numbers, np.concatenate(pieces), spans, weights[start:end])

    def read_dict(self, row: Mapping[Any, Any]) -> tuple[Examples, list[NewFeature]]:
        """One row of the known features, good until the next call, and the features that it would add."""
        try:  # only a plain dict is sure not to invent a value for an absent key
            numbers = self._get_numbers(row) if type(row) is dict else self._get_each(row)
            plain = isfinite(sum(numbers, 0.0))
        except (KeyError, TypeError, OverflowError):
            plain = False
        if not plain:
            checked = (_checked(name, row.get(name), is_text=False) for name in self.numeric)
            numbers = [nan if number is None else number for number in checked]
        if self.text:
            data = bytearray()
            bounds: list[int] = []
            for name in self.text:
                start, value = len(data), row.get(name)
                if type(value) is not str:
                    plain, value = False, _checked(name, value, is_text=True) or ""
                data += value.encode()
                bounds += start, len(data)
            if len(data) > len(self._text):
                self._prepare(2 * len(data))
            self._text[: len(data)] = data
            self._put_spans(*bounds)
        self._put_numbers(*numbers)
        rows = self._one
        if plain and len(row) == len(self.numeric) + len(self.text):
            return rows, []
        known = {*self.numeric, *self.text}
        new = [
            NewFeature(0, check_name(name), isinstance(value, str))
            for name, value in row.items()
            if name not in known and _checked(name, value, isinstance(value, str)) is not None
        ]
        return rows, self._within_limit(new)

    def _within_limit(self, new: list[NewFeature]) -> list[NewFeature]:
        if len(self.numeric) + len(self.text) + len(new) > MAX_FEATURES:
            raise ValueError(f"a model takes at most {MAX_FEATURES:,} features")
        return new


def _checked(name: Name, value: Any, is_text: bool) -> Any:
    """A float or a string, or None for a missing value."""
    if isinstance(value, str):
        if value and not is_text:
            raise _wrong_type(name, is_text=True)
        return value.encode().decode() or None  # a lone surrogate fails here, before any state changes
    if value is None:
        return None
    if not isinstance(value, Real | Decimal | np.bool_):
        raise TypeError(f"feature {name!r} is a {type(value).__name__}. Convert it to a number or text.")
    number = float(value)
    if number != number:
        return None
    if is_text:
        raise _wrong_type(name, is_text=False)
    if isinf(number):
        raise ValueError(f"feature {name!r} is infinite")
    return number


def _wrong_type(name: Name, is_text: bool) -> TypeError:
    was, found = ("numbers", "text") if is_text else ("text", "a number")
    return TypeError(f"feature {name!r} has held {was} so far, and now holds {found}")
