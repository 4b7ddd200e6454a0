"""What the kinds share whose features are all numbers and that have no label."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from typing import Any, TypeVar

import msgspec
import numpy as np
import pyarrow as pa

from sketchwood.algorithms.online.checks import LARGEST
from sketchwood.algorithms.online.rows import MOST_COLUMNS, Floats, RowReader
from sketchwood.algorithms.tables import read_table
from sketchwood.schemas.definitions import ModelDefinition
from sketchwood.schemas.errors import SketchwoodError, unknown
from sketchwood.workers.engine.models.parameters import build

T = TypeVar("T")


class NumericFeatures:
    """Reads a model's features. A value outside `low` to `high` counts as missing."""

    def __init__(
        self,
        definition: ModelDefinition,
        *,
        keyed: bool = False,
        least: int = 1,
        most: int = MOST_COLUMNS,
        low: float = -LARGEST,
        high: float = LARGEST,
    ) -> None:
        model = definition.model
        self.names = list(model.features)
        self.scale: Floats = np.ones(len(self.names))
        self._definition, self._low, self._high = definition, low, high
        for setting in ("label",) if keyed else ("label", "key"):
            if getattr(model, setting) is not None:
                raise SketchwoodError(
                    f"{definition}.{setting}: a {model.kind} model has no {setting}. Remove it."
                )
        if not least <= len(self.names) <= most:
            needed = f"exactly {least}" if least == most else f"from {least} to {most:,}"
            raise SketchwoodError(f"{definition}.features: a {model.kind} model takes {needed}.")
        for name in self.names:
            if self.names.count(name) > 1:
                raise SketchwoodError(f'{definition}.features: "{name}" is there twice.')
            if definition.stream.fields[name] == "text":
                raise SketchwoodError(
                    f'{definition}.features: "{name}" is text, and a number is needed here.'
                )

    def build_scaled(self, algorithm: Callable[..., T]) -> T:
        """Build the algorithm from the parameters other than `scale`, which is a divisor by feature."""
        definition = self._definition
        parameters = dict(definition.model.parameters)
        try:
            scale = msgspec.convert(parameters.pop("scale", {}), dict[str, float])
        except msgspec.ValidationError as error:
            raise SketchwoodError(f"{definition}.scale: {error}") from error
        for name, divisor in scale.items():
            if name not in self.names:
                raise SketchwoodError(f"{definition}.scale: {unknown('feature', name, self.names)}")
            if not 0 < divisor < LARGEST:
                raise SketchwoodError(f"{definition}.scale.{name}: must be above 0, not {divisor}.")
            self.scale[self.names.index(name)] = divisor
        rest = msgspec.structs.replace(definition.model, parameters=parameters)
        return build(algorithm, replace(definition, model=rest))

    def read(self, columns: pa.RecordBatch) -> tuple[Floats, int]:
        """The rows, with NaN for missing, and how many values were out of range."""
        rows = read_table(columns.select(self.names)).numbers
        with np.errstate(over="ignore"):
            rows /= self.scale
        wrong = (rows < self._low) | (rows > self._high)
        rows[wrong] = np.nan
        return rows, int(np.count_nonzero(wrong))

    def warnings(self, out_of_range: int) -> list[str]:
        span = f"{self._low:g} to {self._high:g}"
        return [f"{out_of_range:,} values outside {span} were treated as missing."] * bool(out_of_range)


def pooled_reader(readers: Iterable[Mapping[str, Any]]) -> dict[str, Any]:
    """The state of a reader that fills in missing values with the means over all partitions."""
    used = [reader for reader in readers if reader["names"]]
    if not used:
        return RowReader().state()
    sums, counts = (np.sum([reader[part] for reader in used], axis=0) for part in ("sums", "counts"))
    return RowReader(used[0]["names"], sums, counts).state()


def list_column(rows: Floats, lengths: Any = None) -> pa.Array:
    """A list for each row: all of it, or its first `lengths[row]` values."""
    if lengths is None:
        lengths = np.full(len(rows), rows.shape[1])
    offsets = np.append(0, np.cumsum(lengths))
    return pa.LargeListArray.from_arrays(offsets, rows[np.arange(rows.shape[1]) < lengths[:, None]])
