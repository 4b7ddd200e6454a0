"""A global model in this process, for scoring rows with no call to a worker."""

import time
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from sketchwood.schemas.definitions import ModelDefinition
from sketchwood.schemas.errors import SketchwoodError
from sketchwood.schemas.stream import is_outside_value
from sketchwood.workers.client.backend import Backend, StoredModel
from sketchwood.workers.input.records.raw import Raw, python_values
from sketchwood.workers.input.records.rows import Problems, RowReader
from sketchwood.workers.input.records.shape import Shape
from sketchwood.workers.models import kind_of
from sketchwood.workers.models.kind import Kind
from sketchwood.workers.models.saved import SavedModel, is_saved, read_saved, saved_model

Prediction = dict[str, Any]


class NoModelError(SketchwoodError):
    """No partition has learned from a row yet."""


class Scored(NamedTuple):
    version: int
    predictions: list[Prediction]  # one for each row, with an `error` key if the row cannot be read
    absent: list[str]  # features with no value in any of the rows

    def only(self) -> Prediction:
        """The prediction of a single row. Raises if the row cannot be read."""
        (prediction,) = self.predictions
        if "error" in prediction:
            raise SketchwoodError(prediction["error"])
        return prediction


class GlobalModel:
    """Keeps the version that it loaded until `refresh`. Any thread may call any method."""

    def __init__(self, definition: ModelDefinition, source: Backend | StoredModel) -> None:
        self.definition = definition
        self.stream = definition.stream.narrowed(definition.model.features)
        self._source = source
        self._kind = kind_of(definition)
        # As in files, a feature goes by its path in a record or, failing that, by its own name.
        self._spellings = {
            field: [field] if path == field or is_outside_value(path) else [path, field]
            for field, path in self.stream.inputs.items()
        }
        paths = [path for spellings in self._spellings.values() for path in spellings]
        self._shape, self._keys = Shape(paths), {*paths, *(path.partition(".")[0] for path in paths)}
        self._stored = self._newest()

    def __reduce__(self) -> tuple[Any, ...]:
        """The copy has this version for good, and neither the source's address nor its token."""
        version, data = self._stored
        return _unpickled, (SavedModel.of(self.definition, version, data or b"").to_bytes(),)

    @property
    def version(self) -> int:
        """The number of rows behind this version. It is 0 before there is a model."""
        return self._stored.version

    def refresh(self) -> bool:
        """Load the newest version, and say whether it differs from the last."""
        newest = self._newest()
        if changed := newest != self._stored:
            self._stored = newest
        return changed

    def save(self, path: Path | str) -> None:
        """Write this version to a file, for `load_model`, `predict --model`, `start_from` and `serve`."""
        stored = self._stored
        kind, data = self._opened(stored)
        if not (is_saved(stored.data or b"") or kind.describe(data)["seen"]):
            raise self._nothing_yet()
        SavedModel.of(kind.definition, stored.version, data).write(Path(path))

    def predict_one(self, row: Mapping[str, Any], *, reason: bool = False) -> Prediction:
        return self.score([row], reason=reason).only()

    def predict_many(
        self, rows: Iterable[Mapping[str, Any]] | Any, *, reason: bool = False
    ) -> list[Prediction]:
        """`rows` is dicts, a pandas or polars frame, or an Arrow table."""
        return self.score(rows, reason=reason).predictions

    def score(self, rows: Iterable[Mapping[str, Any]] | Any, *, reason: bool = False) -> Scored:
        """Values are read as those of Kafka records are."""
        stored, reader = self._stored, RowReader(self.stream)
        problems: Problems = {}
        rows = _table_or_records(rows)
        raw = self._from_records(rows, problems) if isinstance(rows, list) else self._from_table(rows)
        count = len(rows)
        now = None if self.stream.time else np.full(count, time.time_ns() // 1000)  # as Kafka would stamp it
        batch = reader.read(raw, np.arange(count), problems, now)
        predictions = with_errors(self._predict(stored, batch.columns, reason), problems)
        return Scored(stored.version, predictions, sorted(reader.never_seen) if count else [])

    def predict_columns(self, columns: pa.RecordBatch, *, reason: bool = False) -> list[Prediction]:
        """For columns that have already been read by the rules of `stream`."""
        return self._predict(self._stored, columns, reason)

    def _newest(self) -> StoredModel:
        if isinstance(self._source, StoredModel):
            return self._source
        return self._source.stored_model(self.definition.model.name, served=True)

    def _opened(self, stored: StoredModel) -> tuple[Kind, bytes]:
        """A file that is served in the model's place may be of another kind."""
        if stored.data is None:
            raise self._nothing_yet()
        if not is_saved(stored.data):
            return self._kind, stored.data
        saved = saved_model(stored.data)
        return saved.kind, saved.model

    def _nothing_yet(self) -> NoModelError:
        return NoModelError(f"{self.definition}: there is no model yet, because no row has been learned.")

    def _predict(self, stored: StoredModel, columns: pa.RecordBatch, reason: bool) -> list[Prediction]:
        kind, data = self._opened(stored)
        if reason and not kind.gives_reasons:
            raise SketchwoodError(
                f"{self.definition}: a {kind.definition.model.kind} model gives no reasons."
            )
        if not len(columns):
            return []
        decisions = kind.predict(data, columns)
        if pa.null() in decisions.schema.types:  # there are no classes, because no row has had a label
            raise self._nothing_yet()
        predictions: list[Prediction] = decisions.to_pylist()
        if reason:
            for prediction, why in zip(predictions, kind.explain(data, columns), strict=True):
                prediction["reason"] = why
        return predictions

    def _from_records(self, records: list[Any], problems: Problems) -> dict[str, Raw]:
        by_path = self._shape.read_objects(records, problems)
        for position, record in enumerate(records):
            if position not in problems and self._keys.isdisjoint(record):
                problems[position] = f"the row has none of the model's features: {', '.join(self._spellings)}"
        raw: dict[str, Raw] = {}
        for field, (first, *others) in self._spellings.items():
            values = by_path[first]
            for other in others:
                pairs = zip(python_values(values), python_values(by_path[other]), strict=True)
                values = [b if a is None else a for a, b in pairs]
            raw[field] = values
        return raw

    def _from_table(self, table: pa.Table) -> dict[str, Raw]:
        while any(pa.types.is_struct(kind) for kind in table.schema.types):
            table = table.flatten()
        raw = {}
        for field, spellings in self._spellings.items():
            name = next((name for name in spellings if name in table.column_names), None)
            if name is None:
                raise SketchwoodError(f'{self.definition}: the table has no column "{field}".')
            raw[field] = table[name].combine_chunks()
        return raw


def load_model(path: Path | str) -> GlobalModel:
    """From a file that `sketchwood model --save` wrote. It needs no pipeline file."""
    return _pinned(read_saved(Path(path)))


def _unpickled(data: bytes) -> GlobalModel:
    return _pinned(saved_model(data))


def _pinned(saved: SavedModel) -> GlobalModel:
    return GlobalModel(saved.definition, StoredModel(saved.version, saved.model or None))


def _table_or_records(rows: Any) -> Any:
    if not hasattr(rows, "__arrow_c_stream__"):
        return list(rows)
    try:
        return pa.table(rows)
    except (pa.ArrowInvalid, pa.ArrowTypeError):  # a pandas column may mix types, and Arrow's may not
        return rows.to_dict("records")


def with_errors(predictions: list[Prediction], problems: Mapping[int, str]) -> list[Prediction]:
    """The accepted rows' predictions, with an entry put in at each rejected row's position."""
    if not problems:
        return predictions
    accepted = iter(predictions)
    return [
        {"prediction": None, "error": problems[row]} if row in problems else next(accepted)
        for row in range(len(predictions) + len(problems))
    ]
