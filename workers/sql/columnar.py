"""SQL's operators, grouping and sorting on whole Arrow columns of exact values."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import reduce
from itertools import repeat
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sketchwood.algorithms.core.columns import Ints, Runs
from sketchwood.algorithms.sketches.packed import edges_of
from sketchwood.workers.rollups.groups import ARROW_TYPES

Values = Any  # an Arrow array, or one Python value that stands for every row
Kernel = Callable[..., pa.Array]
TYPES = {**ARROW_TYPES, "time": pa.int64(), "date": pa.int64(), "null": pa.bool_()}


def apply(kind: str, function: Callable[..., Any], kernel: Kernel | None, *arguments: Values) -> Values:
    """Where there is no kernel, or it refuses the values, `function` runs once for each distinct input.

    Raises `OverflowError` if a result is an integer of more than 64 bits.
    """
    if not (arrays := [each for each in arguments if isinstance(each, pa.Array)]):
        return function(*arguments)
    if kernel:
        with suppress(pa.ArrowException, OverflowError, TypeError):  # the last two for a huge constant
            return kernel(*arguments)
    numbers, examples = number_distinct(arrays, len(arrays[0]))
    inputs = (a.take(examples).to_pylist() if isinstance(a, pa.Array) else repeat(a) for a in arguments)
    return _array(list(map(function, *inputs)), kind).take(numbers)


def as_array(values: Values, kind: str, length: int) -> pa.Array:
    if isinstance(values, pa.Array):
        return values if values.type == TYPES[kind] else values.cast(TYPES[kind], safe=False)
    return pa.repeat(_array([values], kind)[0], length)


def _array(values: list[Any], kind: str) -> pa.Array:
    if kind == "number":  # Arrow refuses an integer that a double would round
        values = [value and float(value) for value in values]
    return pa.array(values, TYPES[kind])


def where_true(truths: pa.Array) -> Any:
    """A NumPy mask, in which NULL is false."""
    return (truths.fill_null(False) if truths.null_count else truths).to_numpy(zero_copy_only=False)


def all_of(*truths: Values) -> pa.Array:
    return reduce(pc.and_kleene, truths)


def between(value: Values, low: Values, high: Values) -> pa.Array:
    return pc.and_kleene(pc.greater_equal(value, low), pc.less_equal(value, high))


def among(value: Values, *choices: Values) -> pa.Array:
    if all(type(choice) is str for choice in choices):
        return pc.if_else(value.is_valid(), pc.is_in(value, pa.array(choices)), None)
    return reduce(pc.or_kleene, (pc.equal(value, choice) for choice in choices))


def divide(left: Values, right: Values) -> pa.Array:
    left, right = pc.cast(left, pa.float64()), pc.cast(right, pa.float64())
    return pc.divide(left, pc.if_else(pc.equal(right, 0.0), None, right))


def number_distinct(columns: Sequence[pa.Array], length: int) -> tuple[Ints, Ints]:
    """A number for each row that equal rows share, and an example row for each number."""
    numbers, count = np.zeros(length, np.int64), min(length, 1)
    for column in columns:
        codes, distinct = _encode(pc.add(column, 0.0) if column.type == pa.float64() else column)  # -0 is 0
        numbers, count = (codes, distinct) if count <= 1 else _encode(pa.array(numbers * distinct + codes))
    examples = np.empty(count, np.int64)
    examples[numbers] = np.arange(length)
    return numbers, examples


def _encode(column: pa.Array) -> tuple[Ints, int]:
    encoded = column.dictionary_encode("encode")
    return encoded.indices.to_numpy().astype(np.int64), len(encoded.dictionary)


def runs_of(numbers: Ints, count: int) -> tuple[Ints, Runs]:
    """The positions in the order of their numbers, and each number's run of them."""
    order = numbers.astype(np.min_scalar_type(count)).argsort(kind="stable")  # a radix sort, if narrow
    return order, Runs(edges_of(np.bincount(numbers, minlength=count)))


def first_in_order(keys: Sequence[tuple[pa.Array, bool, bool]], count: int | None) -> Ints:
    """The positions of the first rows. A key is a column, whether it descends, and whether NULL is first."""
    columns = []
    for column, descending, nulls_first in keys:
        if column.null_count or column.type == pa.float64():  # Arrow's top k would leave out NULL and NaN
            columns.append((column.is_null(nan_is_null=True), nulls_first))
        columns.append((column, descending))
    table = pa.record_batch({str(at): column for at, (column, _) in enumerate(columns)})
    order = [(str(at), "descending" if down else "ascending") for at, (_, down) in enumerate(columns)]
    is_cut = count is not None and count < len(table)
    positions = pc.select_k_unstable(table, count, order) if is_cut else pc.sort_indices(table, order)
    return np.asarray(positions.to_numpy(), np.int64)
