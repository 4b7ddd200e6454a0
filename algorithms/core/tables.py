"""Reads the tables and labels that users hold: NumPy, pandas, polars, Arrow, and lists of dicts."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

Name = str | int
Label = str | int | float | bool


@dataclass(frozen=True)
class Dataset:
    """Columns by type. A 2-D array's columns are named 0, 1, 2 and so on."""

    names: list[Name]  # of all columns, in the order given
    numeric: list[Name]
    numbers: NDArray[np.float64]  # (rows, numeric). NaN is missing
    texts: dict[Name, pa.LargeStringArray]  # "" is missing
    source: type

    def __len__(self) -> int:
        return len(self.numbers)

    def numbers_of(self, names: list[Name], start: int = 0, end: int | None = None) -> NDArray[np.float64]:
        """These rows of the columns with these names, in that order. An absent column is all missing."""
        given = self.numbers[start:end]
        if self.numeric == names:
            return given
        columns = {name: column for column, name in enumerate(self.numeric)}
        numbers = np.full((len(given), len(names)), np.nan)
        for index, name in enumerate(names):
            if name in columns:
                numbers[:, index] = given[:, columns[name]]
        return numbers

    def first_present(self, name: Name, among: NDArray[np.bool_]) -> int | None:
        """The first of these rows that has a value in a column."""
        if (
            len(self)
            and among[0]
            and name in self.numeric
            and not np.isnan(self.numbers[0, self.numeric.index(name)])
        ):
            return 0
        found = self.present(name) & among
        return int(found.argmax()) if found.any() else None

    def present(self, name: Name) -> NDArray[np.bool_]:
        """For each row, whether it has a value in this column."""
        if name in self.texts:
            return np.asarray(pc.binary_length(self.texts[name])) > 0
        if name in self.numeric:
            return ~np.isnan(self.numbers[:, self.numeric.index(name)])
        return np.zeros(len(self), bool)


def read_table(data: Any) -> Dataset:
    if isinstance(data, np.ndarray):
        if data.ndim != 2:
            raise ValueError(f"expected a 2-D array with a row for each example, not {data.ndim}-D")
        if data.dtype.kind in "biuf":
            names: list[Name] = list(range(data.shape[1]))
            return Dataset(names, names, np.require(data, np.float64, ["C", "A", "W"]), {}, np.ndarray)
    size, columns = _columns_of(data)
    arrays = {check_name(name): _to_arrow(f"feature {name!r}", column) for name, column in columns}
    if len(arrays) < len(columns):
        raise ValueError("two columns have the same name")
    numeric = [name for name, array in arrays.items() if _is_numeric(array.type)]
    numbers = np.empty((size, len(numeric)))
    for index, name in enumerate(numeric):
        numbers[:, index] = arrays[name].cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
    texts = {
        name: _to_text(name, array)
        for name, array in arrays.items()
        if not _is_numeric(array.type) and array.null_count < size
    }
    return Dataset(list(arrays), numeric, numbers, texts, type(data))


def read_numbers(what: str, column: Any, rows: int) -> NDArray[np.float64]:
    """One number for each row. NaN is missing."""
    array = _column_for_rows(what, column, rows)
    if not _is_numeric(array.type) and array.null_count < rows:
        raise TypeError(f"the {what} must be numbers, not {array.type}")
    if array.null_count == rows:
        return np.full(rows, np.nan)
    return np.array(array.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False))


def read_labels(labels: Any, wanted: NDArray[np.bool_]) -> tuple[list[Any], NDArray[np.int32]]:
    """The wanted rows' distinct labels in order of appearance, and each row's index among them, or -1."""
    array = _column_for_rows("labels", labels, len(wanted))
    if pa.types.is_dictionary(array.type):
        array = pc.take(pa.array(array.dictionary.to_pylist()), array.indices)
    if pa.types.is_nested(array.type):
        raise TypeError(f"a label is text, a number or a boolean, not {array.type}")
    if not wanted.all():
        array = array.take(pa.array(np.arange(len(wanted)), mask=~wanted))
    encoded = array.dictionary_encode()
    return encoded.dictionary.to_pylist(), encoded.indices.fill_null(-1).to_numpy()


def check_name(name: object) -> Name:
    if isinstance(name, np.generic):
        name = name.item()
    if not isinstance(name, str | int):
        raise TypeError(f"a feature's name is text or an integer, not {name!r}")
    return name


def _columns_of(data: Any) -> tuple[int, list[tuple[Any, Any]]]:
    if isinstance(data, np.ndarray):
        return len(data), list(enumerate(data.T))
    if hasattr(data, "iloc") and hasattr(data, "columns"):  # through Arrow, pandas would add its index
        return len(data), list(data.items())
    if hasattr(data, "__arrow_c_stream__"):
        table = data if isinstance(data, pa.RecordBatch | pa.Table) else pa.table(data)
        return table.num_rows, list(zip(table.column_names, table.columns, strict=True))
    if isinstance(data, list | tuple) and all(isinstance(row, Mapping) for row in data):
        names = dict.fromkeys(name for row in data for name in row)
        return len(data), [(name, [row.get(name) for row in data]) for name in names]
    raise TypeError(
        "expected a 2-D NumPy array, a pandas or polars frame, an Arrow table or a list of dicts, "
        f"not a {type(data).__name__}"
    )


def _column_for_rows(what: str, column: Any, rows: int) -> pa.Array:
    array = _to_arrow(f"the {what}", column)
    if len(array) != rows:
        raise ValueError(f"there are {rows:,} rows and {len(array):,} {what}")
    return array


def _to_arrow(what: str, column: Iterable[Any]) -> pa.Array:
    try:
        if not isinstance(column, pa.Array | pa.ChunkedArray):
            is_polars = hasattr(column, "to_arrow")
            column = pa.chunked_array(column) if is_polars else pa.array(column, from_pandas=True)
    except (pa.ArrowException, OverflowError) as error:
        raise TypeError(f"{what} must be one column of all numbers or all text: {error}") from error
    return column.combine_chunks() if isinstance(column, pa.ChunkedArray) else column


def _is_numeric(kind: pa.DataType) -> bool:
    checks = (pa.types.is_floating, pa.types.is_integer, pa.types.is_boolean, pa.types.is_decimal)
    return any(check(kind) for check in checks)


def _to_text(name: Name, array: pa.Array) -> pa.LargeStringArray:
    if pa.types.is_dictionary(array.type):
        array = array.dictionary.cast(pa.large_string()).take(array.indices)
    elif array.type not in (pa.string(), pa.large_string(), pa.string_view()):
        raise TypeError(f"feature {name!r} is {array.type}. Convert it to numbers or text.")
    return array.cast(pa.large_string()).fill_null("")
