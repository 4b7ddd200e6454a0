"""Fits any classifier to the engine: a learner and a scoreboard a partition, and one global model."""

import json
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any, ClassVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from sketchwood.algorithms.core.classifier import MAX_CLASSES, UNLABELLED, Classifier, likeliest
from sketchwood.algorithms.core.features import MAX_FEATURES
from sketchwood.algorithms.core.storage import pack, unpack
from sketchwood.schemas.batch import Batch
from sketchwood.schemas.definitions import ModelDefinition
from sketchwood.schemas.errors import SketchwoodError
from sketchwood.workers.models.kind import Kind, LateLearner, Predicted
from sketchwood.workers.models.notes import as_notes, from_notes
from sketchwood.workers.models.parameters import build
from sketchwood.workers.models.scoreboard import Scoreboard, pool

_LABEL_TYPES = {"text": pa.string(), "number": pa.float64(), "integer": pa.int64(), "boolean": pa.bool_()}
_VERSION = 1
_SHOWN_EVENTS = 100
_FULL = (
    f"it has {MAX_CLASSES} classes, and learns no row with another label. Is the label a quantity or an id?"
)


class ClassifierKind(Kind):
    """A subclass names its algorithm, and says how partitions' models become one."""

    algorithm: ClassVar[type[Classifier]]
    examples = ('features = ["a", "b", "who"]\nlabel = "up"',)

    def __init__(self, definition: ModelDefinition) -> None:
        super().__init__(definition)
        model = definition.model
        if model.label is None:
            raise SketchwoodError(
                f"{definition}: a {model.kind} model needs a `label`: the field to predict."
            )
        if not 0 < len(model.features) <= MAX_FEATURES:
            raise SketchwoodError(
                f"{definition}.features: list 1 to {MAX_FEATURES:,} fields to predict from."
            )
        if model.label in model.features:
            raise SketchwoodError(f'{definition}.features: "{model.label}" is the label. Take it out.')
        if model.key is not None:
            raise SketchwoodError(f"{definition}.key: a {model.kind} model is not kept by key. Take it out.")
        self.label, self.features = model.label, list(dict.fromkeys(model.features))
        self.label_type = _LABEL_TYPES[definition.stream.fields[model.label]]
        build(self.algorithm, definition)

    @abstractmethod
    def freeze(self, model: Any) -> bytes:
        """Serializes the part of a partition's model that is needed to predict."""

    @abstractmethod
    def merge(self, frozen: list[bytes]) -> bytes: ...

    @abstractmethod
    def thaw(self, merged: bytes) -> Classifier:
        """The global model. It is only asked to predict."""

    def details(self, thawed: Any) -> dict[str, Any]:
        """More keys for `describe`."""
        return {}

    def drift_events(self, model: Any) -> list[dict[str, Any]]:
        """A partition's newest events, oldest first. Each has its `number`, from 1, and its `row`."""
        return []

    def start(self) -> "ClassifierLearner":
        return ClassifierLearner(self, build(self.algorithm, self.definition), Scoreboard())

    def restore(self, state: bytes) -> "ClassifierLearner":
        model, board = unpack("classifier learner", _VERSION, state)
        return ClassifierLearner(self, self.algorithm.from_bytes(model), Scoreboard.from_bytes(board))

    def combine(self, snapshots: Mapping[int, bytes]) -> bytes:
        partitions = {
            partition: unpack("classifier snapshot", _VERSION, snapshots[partition])
            for partition in sorted(snapshots)
        }
        merged = self.merge([part.pop("model") for part in partitions.values()])
        return pack("global classifier", _VERSION, {"model": merged, "partitions": partitions})

    def describe(self, model: bytes) -> dict[str, Any]:
        partitions = unpack("global classifier", _VERSION, model)["partitions"]
        boards = {partition: Scoreboard.from_bytes(part["board"]) for partition, part in partitions.items()}
        scores = pool([(boards[partition], part["classes"]) for partition, part in partitions.items()])
        events = [
            event | {"partition": partition, "seen": event["row"] * scores["seen"] // boards[partition].seen}
            for partition, part in partitions.items()
            for event in part["events"]
        ]
        return {
            "kind": self.definition.model.kind,
            **scores,
            "partitions": [
                {"partition": partition, "seen": board.seen} for partition, board in boards.items()
            ],
            "drift_count": sum(
                part["events"][-1]["number"] for part in partitions.values() if part["events"]
            ),
            "drift_events": sorted(events, key=lambda event: event["seen"])[-_SHOWN_EVENTS:],
            "warnings": [_FULL] * any(len(part["classes"]) >= MAX_CLASSES for part in partitions.values()),
            **self.details(self._thawed(model)),
        }

    def predict(self, model: bytes, columns: pa.RecordBatch) -> pa.RecordBatch:
        return self.predict_with(self._thawed(model), columns)

    def predict_with(self, model: Classifier, columns: pa.RecordBatch) -> pa.RecordBatch:
        return self.decisions(
            model.classes, model.run(columns.select(self.features), strict=False).probabilities
        )

    def decisions(self, classes: Sequence[Any], probabilities: NDArray[np.float64]) -> pa.RecordBatch:
        codes = likeliest(probabilities)
        unknown = codes == UNLABELLED
        by_class = pa.nulls(len(codes))
        if classes:
            names = [label if isinstance(label, str) else json.dumps(label) for label in classes]
            by_class = pa.StructArray.from_arrays(list(probabilities.T), names, mask=pa.array(unknown))
        prediction = pa.array(classes, self.label_type).take(pa.array(codes, mask=unknown))
        return pa.record_batch({"prediction": prediction, "probabilities": by_class})

    def _thawed(self, model: bytes) -> Any:
        newest = _newest_thawed(self.definition.id)
        found = newest.get(model)
        if found is None:
            found = self.thaw(unpack("global classifier", _VERSION, model)["model"])
            newest.clear()
            newest[model] = found
        return found


class ClassifierLearner(LateLearner):
    def __init__(self, kind: ClassifierKind, model: Classifier, board: Scoreboard) -> None:
        self.kind, self.model, self.board = kind, model, board

    def learn(self, batch: Batch) -> pa.RecordBatch | None:
        probabilities, labels = self._train(batch)
        self.board.score(likeliest(probabilities), labels)
        is_wanted = self.kind.definition.model.output or self.kind.definition.model.labels
        return self.kind.decisions(self.model.classes, probabilities) if is_wanted else None

    def predict(self, columns: pa.RecordBatch) -> Predicted:
        decisions = self.kind.predict_with(self.model, columns)
        return Predicted(decisions, self.notes_of(decisions["prediction"]))

    def learn_late(self, batch: Batch, notes: pa.Array) -> None:
        if notes.type == self.kind.label_type:
            notes = self.notes_of(notes)
        _, labels = self._train(batch)
        codes = np.nan_to_num(from_notes(notes, np.float32, 1)[:, 0], nan=UNLABELLED)
        self.board.score(codes.astype(np.int32), labels)

    def notes_of(self, predictions: pa.Array) -> pa.Array:
        classes = pa.array(self.model.classes, self.kind.label_type)
        codes = pc.index_in(predictions.cast(classes.type), classes).fill_null(UNLABELLED)
        return as_notes(np.array(codes, np.float32)[:, None])

    def to_bytes(self) -> bytes:
        return pack("classifier learner", _VERSION, [self.model.to_bytes(), self.board.to_bytes()])

    def snapshot(self) -> bytes:
        part = {
            "model": self.kind.freeze(self.model),
            "classes": self.model.classes,
            "board": self.board.to_bytes(),
            "events": self.kind.drift_events(self.model),
        }
        return pack("classifier snapshot", _VERSION, part)

    def _train(self, batch: Batch) -> tuple[NDArray[np.float64], NDArray[np.int32]]:
        columns, before = batch.columns, self.board.seen
        outcome = self.model.run(columns.select(self.kind.features), columns[self.kind.label], strict=False)
        events = [event for event in self.kind.drift_events(self.model) if event["row"] > before]
        rows = np.flatnonzero(outcome.labels != UNLABELLED)[[event["row"] - before - 1 for event in events]]
        self.drift_events = [
            event | {"offset": int(batch.offsets[row]), "time": int(batch.times[row])}
            for event, row in zip(events, rows, strict=True)
        ]
        return outcome


@lru_cache(maxsize=64)
def _newest_thawed(definition_id: bytes) -> dict[bytes, Classifier]:
    """A cache of the newest global model, shared by a definition's Kinds because loading one is slow."""
    return {}
