"""What the engine needs from a kind of model."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, NamedTuple

import pyarrow as pa

from sketchwood.schemas.batch import Batch
from sketchwood.schemas.definitions import ModelDefinition
from sketchwood.schemas.errors import SketchwoodError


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
    def predict(self, columns: pa.RecordBatch) -> Predicted:
        """The first half of `learn`. It changes nothing."""

    @abstractmethod
    def learn_late(self, batch: Batch, notes: pa.Array) -> None:
        """The second half: the rows now have labels. A row with a null note is learned, and not scored."""

    def notes_of(self, predictions: pa.Array) -> pa.Array:
        """For waiting rows that were stored with a prediction and no note."""
        return pa.nulls(len(predictions), pa.binary())


class Kind(ABC):
    """Made once for a definition; the constructor raises `SketchwoodError` if the settings are wrong."""

    # Lines of a [models.NAME] table, for `sketchwood compile` and the contract tests. Together they reach
    # every kernel. The fields are the numbers a, b and c (near 1), the text who, and the boolean up.
    examples: ClassVar[tuple[str, ...]]
    gives_reasons: ClassVar[bool] = False  # whether it implements `explain`

    def __init__(self, definition: ModelDefinition) -> None:
        self.definition = definition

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
