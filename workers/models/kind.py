"""What the engine needs from a kind of model."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from sketchwood.schemas.batch import Batch
from sketchwood.schemas.definitions import ModelDefinition
from sketchwood.schemas.errors import SketchwoodError

_OPTIONS = ("label", "target", "weight", "threshold", "positive", "start_from")


class Learner(ABC):
    """One partition's model. Its state depends on its rows' order alone, not on how they are batched."""

    drift_events: Sequence[dict[str, Any]] = ()  # the drift events that the last batch caused

    @abstractmethod
    def learn(self, batch: Batch) -> pa.RecordBatch | None:
        """Decide on each row and then learn from it. Never raises because of a row's values.

        Returns the decisions, a row for each of the batch's, if the model has an `output` topic.
        """

    @abstractmethod
    def to_bytes(self) -> bytes:
        """The whole state, for `Kind.restore`."""

    @abstractmethod
    def snapshot(self) -> bytes:
        """What the aggregator needs. It holds no raw rows."""


class Predicted(NamedTuple):
    decisions: pa.RecordBatch
    notes: pa.Array  # binary, and opaque: what the learner needs to know of each row when its label comes


class LateLearner(Learner):
    """A learner whose labels may come long after their rows."""

    @abstractmethod
    def run_late(self, batch: Batch, origins: NDArray[np.int64], notes: pa.Array) -> Predicted:
        """Takes a step for each of the batch's rows, in order, and returns a decision and a note for each.

        An origin of -1 is a new row, with no label, to predict. Any other is a row to learn, and is the place
        of its note among `notes` followed by this batch's own. A row with a null note is not scored.
        """

    def notes_of(self, predictions: pa.Array) -> pa.Array:
        """For waiting rows that were stored with a prediction and no note."""
        return pa.nulls(len(predictions), pa.binary())


class Kind(ABC):
    """Made once for a definition; the constructor raises `SketchwoodError` if the settings are wrong."""

    # Lines of a [models.NAME] table, for `sketchwood compile` and the contract tests. Together they reach
    # every kernel. The fields are the numbers a, b and c (near 1), the text who, and the boolean up.
    examples: ClassVar[tuple[str, ...]]
    gives_reasons: ClassVar[bool] = False  # whether it implements `explain`
    options: ClassVar[tuple[str, ...]] = ()  # those of `_OPTIONS` that it takes

    def __init__(self, definition: ModelDefinition) -> None:
        self.definition, model = definition, definition.model
        for key in _OPTIONS:
            if key not in self.options and getattr(model, key) is not None:
                raise SketchwoodError(f"{definition}.{key}: a {model.kind} model has no {key}. Remove it.")

    @abstractmethod
    def start(self) -> Learner: ...

    @abstractmethod
    def restore(self, state: bytes) -> Learner: ...

    @abstractmethod
    def combine(self, snapshots: Mapping[int, bytes]) -> bytes:
        """The global model, from the newest snapshot of each partition."""

    @abstractmethod
    def describe(self, model: bytes) -> dict[str, Any]:
        """What `sketchwood model --json` shows of a global model. `seen` is among the keys."""

    def predict(self, model: bytes, columns: pa.RecordBatch) -> pa.RecordBatch:
        """A global model's decision on each row."""
        raise SketchwoodError(f"{self.definition}: a {self.definition.model.kind} model does not score rows.")

    def explain(self, model: bytes, columns: pa.RecordBatch) -> list[dict[str, Any]]:
        """For each row, why the global model predicts what it does, as plain data."""
        raise NotImplementedError
