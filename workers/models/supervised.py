"""What the kinds that predict a field share: classifiers, of a `label`, and regressors, of a `target`."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any, ClassVar, Generic, TypeVar

import numpy as np
import pyarrow as pa
from numpy.typing import DTypeLike, NDArray

from sketchwood.algorithms.core.features import MAX_FEATURES
from sketchwood.algorithms.core.weights import read_weights
from sketchwood.schemas.batch import Batch
from sketchwood.schemas.definitions import ModelDefinition
from sketchwood.schemas.errors import SketchwoodError
from sketchwood.schemas.model_kinds import REGRESSORS
from sketchwood.workers.models.kind import Kind, LateLearner, Predicted
from sketchwood.workers.models.notes import Late, as_notes, from_notes
from sketchwood.workers.models.saved import saved_for

G = TypeVar("G")
Event = dict[str, Any]

_SHOWN_EVENTS = 100
_HEAVIEST = 1e100  # so that sums of weights, and their products, are finite


class SupervisedKind(Kind, Generic[G]):
    """G is its global model, loaded."""

    predicts: ClassVar[str]  # the key that names the field to predict

    def __init__(self, definition: ModelDefinition) -> None:
        super().__init__(definition)
        model, key = definition.model, self.predicts
        if (field := getattr(model, key)) is None:
            other = " For a number, name it as `target`." * (model.kind in REGRESSORS)
            raise SketchwoodError(
                f"{definition}: a {model.kind} model needs a `{key}`: the field to predict.{other}"
            )
        if not 0 < len(model.features) <= MAX_FEATURES:
            raise SketchwoodError(
                f"{definition}.features: list 1 to {MAX_FEATURES:,} fields to predict from."
            )
        if field in model.features:
            raise SketchwoodError(f'{definition}.features: "{field}" is the {key}. Take it out.')
        if model.key is not None:
            raise SketchwoodError(f"{definition}.key: a {model.kind} model is not kept by key. Take it out.")
        self.field: str = field
        self.features = list(dict.fromkeys(model.features))

    @abstractmethod
    def load(self, model: bytes) -> G: ...

    def loaded(self, model: bytes) -> G:
        newest = _newest_loaded(self.definition)
        found: G | None = newest.get(model)
        if found is None:
            found = self.load(model)
            newest.clear()
            newest[model] = found
        return found

    def weights(self, columns: pa.RecordBatch) -> NDArray[np.float64]:
        field = self.definition.model.weight
        return read_weights(field and columns[field], len(columns), strict=False).clip(max=_HEAVIEST)

    def drift_events(self, model: Any) -> list[Event]:
        """A learner's newest events, oldest first. Each has its `number`, from 1, and its `row`."""
        return []


class SupervisedLearner(LateLearner):
    note_type: ClassVar[DTypeLike]

    def __init__(self, definition: ModelDefinition) -> None:
        self._definition = definition
        self.drift_times: dict[int, int] = {}  # by the number of each event that the algorithm still keeps

    @abstractmethod
    def _run(self, batch: Batch, late: Late | None) -> tuple[pa.RecordBatch | None, NDArray[Any] | None]:
        """The decisions, if there is an `output` or labels are `late`, and the notes if they are."""

    def learn(self, batch: Batch) -> pa.RecordBatch | None:
        return self._served(self._run(batch, None)[0], batch)

    def run_late(self, batch: Batch, origins: NDArray[np.int64], notes: pa.Array) -> Predicted:
        decisions, noted = self._run(batch, Late(origins, from_notes(notes, self.note_type)))
        assert noted is not None
        return Predicted(self._served(decisions, batch), as_notes(noted.astype(self.note_type, copy=False)))

    def _served(self, decisions: pa.RecordBatch | None, batch: Batch) -> Any:
        """With `serve`, the output has the file's decisions. The scores remain the learner's."""
        if not (self._definition.model.output and (pinned := saved_for(self._definition, "serve"))):
            return decisions
        served = pinned.kind.predict(pinned.model, batch.columns)
        return served.append_column("served_version", pa.repeat(pinned.version, len(batch)))

    def _note_drift(
        self, events: Sequence[Event], seen_before: int, batch: Batch, is_learned: NDArray[np.bool_]
    ) -> None:
        kept, events = events, [event for event in events if event["row"] > seen_before]
        rows = np.flatnonzero(is_learned)[[event["row"] - seen_before - 1 for event in events]]
        self.drift_events = [
            event | {"offset": int(batch.offsets[row]), "time": int(batch.times[row])}
            for event, row in zip(events, rows, strict=True)
        ]
        if events:
            times = self.drift_times | {event["number"]: event["time"] for event in self.drift_events}
            self.drift_times = {n: times[n] for n in (event["number"] for event in kept) if n in times}

    def _with_times(self, events: Sequence[Event]) -> list[Event]:
        """Those that earlier releases stored have none."""
        times = self.drift_times
        return [
            event | {"time": times[event["number"]]} if event["number"] in times else event
            for event in events
        ]


def describe_learners(seen: Mapping[int, int], events: Mapping[int, Sequence[Event]]) -> dict[str, Any]:
    """A description's `partitions` and drift events, from each learner's rows and events."""
    total = sum(seen.values())
    placed = [
        event | {"partition": partition, "seen": event["row"] * total // seen[partition]}
        for partition, own in events.items()
        for event in own
    ]
    return {
        "partitions": [{"partition": partition, "seen": rows} for partition, rows in seen.items()],
        "drift_count": sum(own[-1]["number"] for own in events.values() if own),
        "drift_events": sorted(placed, key=lambda event: event["seen"])[-_SHOWN_EVENTS:],
    }


@lru_cache(maxsize=64)
def _newest_loaded(definition: ModelDefinition) -> dict[bytes, Any]:
    """A cache of the newest global model, shared by a definition's Kinds because loading one is slow."""
    return {}
