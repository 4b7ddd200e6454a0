"""Feature handling for the kinds that take only numbers and have no label."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Generic, TypeVar

import msgspec
import numpy as np
import pyarrow as pa

from sketchwood.algorithms.core.checks import LARGEST
from sketchwood.algorithms.core.storage import Storable, pack, unpack
from sketchwood.algorithms.core.tables import read_table
from sketchwood.algorithms.online.rows import MOST_COLUMNS, Floats, Integers, VectorReader
from sketchwood.algorithms.privacy import FEWEST_ROWS
from sketchwood.schemas.batch import Batch
from sketchwood.schemas.definitions import ModelDefinition
from sketchwood.schemas.errors import SketchwoodError, unknown
from sketchwood.workers.models.kind import Kind, Learner
from sketchwood.workers.models.parameters import build
from sketchwood.workers.models.saved import saved_for

M = TypeVar("M", bound=Storable)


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
        self._definition, self._low, self._high = definition, low, high
        if model.key is not None and not keyed:
            raise SketchwoodError(f"{definition}.key: a {model.kind} model has no key. Remove it.")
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

    def read(self, columns: pa.RecordBatch) -> tuple[Floats, int]:
        """The rows, with NaN for missing, and how many values were out of range."""
        rows = self._numbers(columns)
        wrong = (rows < self._low) | (rows > self._high)
        rows[wrong] = np.nan
        return rows, int(np.count_nonzero(wrong))

    def warnings(self, out_of_range: int) -> list[str]:
        span = f"{self._low:g} to {self._high:g}"
        return [f"{out_of_range:,} values outside {span} were treated as missing."] * bool(out_of_range)

    def _numbers(self, columns: pa.RecordBatch) -> Floats:
        return read_table(columns.select(self.names)).numbers


class ScaledFeatures(NumericFeatures):
    """For the kinds that measure distances. Their `scale` key is a divisor by feature."""

    def __init__(self, definition: ModelDefinition) -> None:
        super().__init__(definition)
        try:
            divisors = msgspec.convert(definition.model.parameters.get("scale", {}), dict[str, float])
        except msgspec.ValidationError as error:
            raise SketchwoodError(f"{definition}.scale: {error}") from error
        for name, divisor in divisors.items():
            if name not in self.names:
                raise SketchwoodError(f"{definition}.scale: {unknown('feature', name, self.names)}")
            if not 0 < divisor < LARGEST:
                raise SketchwoodError(f"{definition}.scale.{name}: must be above 0, not {divisor}.")
        self.scale: Floats = np.array([divisors.get(name, 1.0) for name in self.names])

    def read_to_score(self, columns: pa.RecordBatch, reader: Mapping[str, Any]) -> Floats:
        """The rows, with missing values filled in by a global model's `pooled_reader`."""
        if not reader["names"]:
            raise SketchwoodError(
                f"{self._definition}: it has seen no rows yet, or under {FEWEST_ROWS} in each partition."
            )
        return VectorReader(**reader).read(self.read(columns)[0])

    def _numbers(self, columns: pa.RecordBatch) -> Floats:
        rows = super()._numbers(columns)
        with np.errstate(over="ignore"):
            rows /= self.scale
        return rows


@dataclass
class ScaledLearner(Learner, Generic[M]):
    kind: "ScaledKind[M]"
    model: M
    out_of_range: int = 0
    inherited: bytes | None = None  # the global model of `start_from`, which is combined with learners' own

    def read(self, batch: Batch) -> Floats:
        rows, out_of_range = self.kind.features.read(batch.columns)
        self.out_of_range += out_of_range
        return rows

    def to_bytes(self) -> bytes:
        return pack(*self.kind.stored_as, {"model": self.model.to_bytes(), **self.shared_state()})

    def shared_state(self) -> dict[str, Any]:
        """What both its state and its snapshots hold."""
        return {"out_of_range": self.out_of_range} | ({"inherited": self.inherited} if self.inherited else {})


class ScaledKind(Kind, Generic[M]):
    """A kind whose learner is one algorithm on `ScaledFeatures`."""

    algorithm: type[M]
    learner: type[ScaledLearner[M]]
    stored_as: ClassVar[tuple[str, int]]  # the name and version of the learner's bytes
    options = ("start_from",)

    def __init__(self, definition: ModelDefinition) -> None:
        super().__init__(definition)
        self.features = ScaledFeatures(definition)
        self._blank = build(self.algorithm, definition, read_elsewhere=("scale",))

    def start(self) -> ScaledLearner[M]:
        model = build(self.algorithm, self.definition, read_elsewhere=("scale",))
        saved = saved_for(self.definition, "start_from")
        return self.learner(self, model, 0, saved.model if saved else None)

    def restore(self, state: bytes) -> Learner:
        stored = unpack(*self.stored_as, state)
        model = self.algorithm.from_bytes(stored["model"])
        return self.learner(self, model, stored["out_of_range"], stored.get("inherited"))

    def warnings(self, state: Mapping[str, Any]) -> list[str]:
        rows = state.get("left_out", 0)
        text = "rows were not learned: they had a wild value, or were among first rows that had one."
        return self.features.warnings(state["out_of_range"]) + [f"{rows:,} {text}"] * bool(rows)


def inherited_by(snapshots: Iterable[Mapping[str, Any]]) -> list[bytes]:
    """The global model that the learners started from, once, if there is one."""
    return [part["inherited"] for part in snapshots if "inherited" in part][:1]


def pooled_reader(readers: Iterable[Mapping[str, Any]]) -> dict[str, Any]:
    """The state of a reader that fills in missing values with the means over all partitions."""
    used = [reader for reader in readers if reader["counts"].any()]
    if not used:
        return VectorReader().state()
    sums, counts = (np.sum([reader[part] for reader in used], axis=0) for part in ("sums", "counts"))
    return VectorReader(used[0]["names"], sums, counts).state()


def list_column(rows: Floats, lengths: Integers | None = None) -> pa.Array:
    """A list for each row: all of it, or its first `lengths[row]` values."""
    if lengths is None:
        lengths = np.full(len(rows), rows.shape[1])
    offsets = np.append(0, np.cumsum(lengths))
    return pa.LargeListArray.from_arrays(offsets, rows[np.arange(rows.shape[1]) < lengths[:, None]])
