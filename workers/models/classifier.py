"""Fits any classifier to the engine: learners that are calibrated and scored, and one global model."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from sketchwood.algorithms.calibration import Calibrator, Handover
from sketchwood.algorithms.core.classifier import UNLABELLED, Classifier, Outcome
from sketchwood.algorithms.core.storage import pack, unpack
from sketchwood.algorithms.core.tables import Label
from sketchwood.schemas.batch import Batch
from sketchwood.schemas.definitions import ModelDefinition
from sketchwood.workers.models.classifier_notes import Noted
from sketchwood.workers.models.decisions import DecisionRule
from sketchwood.workers.models.kind import Predicted
from sketchwood.workers.models.notes import Late, as_notes, recall
from sketchwood.workers.models.parameters import build
from sketchwood.workers.models.saved import SavedModel, saved_for, saved_model
from sketchwood.workers.models.scores.classifier_scores import ClassifierScores, describe_scores
from sketchwood.workers.models.scores.scoreboard import MAJORITY, MODEL, Floats
from sketchwood.workers.models.supervised import SupervisedKind, SupervisedLearner, describe_learners

_VERSION = 2  # added calibration, scores of probabilities, and `start_from`
_LEARNER, _SNAPSHOT, _GLOBAL = "classifier learner", "classifier snapshot", "global classifier"


@dataclass
class GlobalClassifier:
    features: list[str]
    classes: list[Label]
    commonest: int
    model: Any  # what `thaw` gave
    calibrator: Calibrator  # of that model's classes
    inherited: "SavedModel | None"  # `start_from`, for as long as it has a share
    share: float

    def probabilities(self, columns: pa.RecordBatch) -> Floats:
        raw = self.model.run(columns.select(self.features), strict=False).probabilities
        own = _placed(self.calibrator.apply(raw), self.model.classes, self.classes)
        if self.inherited is None:
            return own
        return self.share * _inherited(self.inherited, columns, self.classes) + (1 - self.share) * own


class ClassifierKind(SupervisedKind[GlobalClassifier]):
    """A subclass names its algorithm, and says how learners' models become one."""

    algorithm: ClassVar[type[Classifier]]
    predicts = "label"
    options = ("label", "weight", "threshold", "positive", "start_from")
    examples = ('features = ["a", "b", "who"]\nlabel = "up"',)

    def __init__(self, definition: ModelDefinition) -> None:
        super().__init__(definition)
        self.rule = DecisionRule(definition)
        build(self.algorithm, definition)

    @abstractmethod
    def freeze(self, model: Any) -> bytes:
        """Serializes the part of a learner's model that is needed to predict."""

    @abstractmethod
    def merge(self, frozen: list[bytes]) -> bytes: ...

    @abstractmethod
    def thaw(self, merged: bytes) -> Classifier:
        """The global model. It is only asked to predict."""

    def resume(self, thawed: Any) -> Classifier | None:
        """A copy of a global model that learns on, if one can."""
        return None

    def details(self, thawed: Any) -> dict[str, Any]:
        """More keys for `describe`."""
        return {}

    def run(
        self, model: Any, X: Any, y: Any, w: Any, late: Late | None
    ) -> tuple[Outcome, NDArray[np.float32]]:
        """Also gives the algorithm's own notes on each row. They come back in `late`, padded with NaN."""
        return model.run(X, y, w, strict=False), np.empty((len(X), 0), np.float32)

    def start(self) -> "ClassifierLearner":
        model, saved = build(self.algorithm, self.definition), saved_for(self.definition, "start_from")
        if saved is None:
            return ClassifierLearner(self, model, Calibrator(), ClassifierScores())
        start, then, now = _loaded(saved), saved.definition.model, self.definition.model
        is_alike = (then.kind, then.features, then.parameters) == (now.kind, now.features, now.parameters)
        if is_alike and start.inherited is None and (resumed := self.resume(start.model)):
            calibrator = Calibrator.from_bytes(start.calibrator.to_bytes())
            return ClassifierLearner(self, resumed, calibrator, ClassifierScores())
        for label in start.classes:
            model.add_class(label)
        calibrator = Calibrator([0] * len(start.classes))
        return ClassifierLearner(self, model, calibrator, ClassifierScores(), saved.to_bytes(), Handover())

    def restore(self, state: bytes) -> "ClassifierLearner":
        stored = unpack(_LEARNER, _VERSION, state, oldest=1)
        if isinstance(stored, list):
            stored = dict(zip(("model", "board"), stored, strict=True))
        model, scores = self.algorithm.from_bytes(stored["model"]), ClassifierScores.restore(stored)
        inherited = stored.get("inherited")
        handover = Handover.from_bytes(stored["handover"]) if inherited else None
        calibrator = _calibrator(stored, scores, model.classes)
        return ClassifierLearner(self, model, calibrator, scores, inherited, handover)

    def combine(self, snapshots: Mapping[int, bytes]) -> bytes:
        parts = {key: unpack(_SNAPSHOT, _VERSION, snapshots[key], oldest=1) for key in sorted(snapshots)}
        merged = self.merge([part.pop("model") for part in parts.values()])
        inherited = next(filter(None, [part.pop("inherited", None) for part in parts.values()]), None)
        return pack(_GLOBAL, _VERSION, {"model": merged, "partitions": parts, "inherited": inherited})

    def load(self, model: bytes) -> GlobalClassifier:
        stored = unpack(_GLOBAL, _VERSION, model, oldest=1)
        thawed, parts = self.thaw(stored["model"]), list(stored["partitions"].values())
        classes = list(
            dict.fromkeys([*thawed.classes, *(each for part in parts for each in part["classes"])])
        )
        rows, calibrators, shares, seen = np.zeros(len(classes)), [], [], []
        for part in parts:
            scores, codes = ClassifierScores.restore(part), _codes(part["classes"], classes)
            rows[codes] += scores.board.learned[: len(codes)]
            shares.append(Handover.from_bytes(part["handover"]).share if part.get("handover") else 0)
            seen.append(scores.board.seen)
            if set(part["classes"]) <= set(thawed.classes):  # or it has only inherited them
                calibrators.append((_calibrator(part, scores, part["classes"]), codes))
        inherited = stored.get("inherited")
        return GlobalClassifier(
            self.features,
            classes,
            int(rows.argmax()) if classes else 0,
            thawed,
            Calibrator.pool(calibrators, len(thawed.classes)),
            saved_model(inherited) if inherited else None,
            float(np.average(shares, weights=seen if any(seen) else None)) if inherited else 0,
        )

    def describe(self, model: bytes) -> dict[str, Any]:
        parts, loaded = unpack(_GLOBAL, _VERSION, model, oldest=1)["partitions"], self.loaded(model)
        scores = {key: ClassifierScores.restore(part) for key, part in parts.items()}
        settings, seen = self.definition.model, {key: own.board.seen for key, own in scores.items()}
        started = {"start_from": {"file": settings.start_from, "share": loaded.share}}
        return {
            "kind": settings.kind,
            **describe_scores([(scores[key], parts[key]["classes"]) for key in parts], settings, self.rule),
            **describe_learners(seen, {key: part["events"] for key, part in parts.items()}),
            **(started if settings.start_from else {}),
            **self.details(loaded.model),
        }

    def predict(self, model: bytes, columns: pa.RecordBatch) -> pa.RecordBatch:
        loaded = self.loaded(model)
        probabilities, commonest = (
            loaded.probabilities(columns),
            np.full(len(columns), loaded.commonest, np.int32),
        )
        codes = self.rule.choose(loaded.classes, probabilities, commonest)
        return self.rule.table(loaded.classes, probabilities, codes)


class ClassifierLearner(SupervisedLearner):
    """Until it does better alone, it blends in the `inherited` model file."""

    note_type = np.float32

    def __init__(
        self,
        kind: ClassifierKind,
        model: Classifier,
        calibrator: Calibrator,
        scores: ClassifierScores,
        inherited: bytes | None = None,
        handover: Handover | None = None,
    ) -> None:
        super().__init__(kind.definition)
        self.kind, self.model, self.calibrator, self.scores = kind, model, calibrator, scores
        self._inherited, self._handover = inherited, handover

    def predict(self, columns: pa.RecordBatch) -> Predicted:
        rows = np.arange(len(columns))
        unlabelled = columns.select(self.kind.features).append_column(
            self.kind.field, pa.nulls(len(rows), self.kind.rule.label_type)
        )
        return self.run_late(Batch(unlabelled, rows, rows), 0 * rows - 1, pa.array([], pa.binary()))

    def learn_late(self, batch: Batch, notes: pa.Array) -> None:
        if notes.type == self.kind.rule.label_type:
            notes = self.notes_of(notes)
        self.run_late(batch, np.arange(len(batch)), notes)

    def notes_of(self, predictions: pa.Array) -> pa.Array:
        classes = pa.array(self.model.classes, self.kind.rule.label_type)
        codes = pc.index_in(predictions.cast(classes.type), classes).fill_null(UNLABELLED)
        guesses = self.scores.board.guess(np.full(len(codes), UNLABELLED, np.int32))
        guesses[:, MODEL] = codes
        return as_notes(guesses.astype(self.note_type))

    def to_bytes(self) -> bytes:
        return pack(_LEARNER, _VERSION, {"model": self.model.to_bytes(), **self._stored()})

    def snapshot(self) -> bytes:
        model, events = self.kind.freeze(self.model), self.kind.drift_events(self.model)
        part = {"model": model, "classes": self.model.classes, "events": events, **self._stored()}
        return pack(_SNAPSHOT, _VERSION, part)

    def _stored(self) -> dict[str, Any]:
        return {
            "calibrator": self.calibrator.to_bytes(),
            **self.scores.stored(),
            "inherited": self._inherited,
            "handover": self._handover and self._handover.to_bytes(),
        }

    def _run(self, batch: Batch, late: Late | None) -> tuple[pa.RecordBatch | None, NDArray[Any] | None]:
        kind, columns, board = self.kind, batch.columns, self.scores.board
        planes, weights = 4 if kind.definition.model.start_from else 2, kind.weights(columns)
        earlier = late and Noted.of(late.earlier, planes)
        own_late = late and earlier and Late(late.origins, earlier.own)
        features, known = columns.select(kind.features), len(self.model.classes)
        (raw, labels), own = kind.run(self.model, features, columns[kind.field], weights, own_late)
        self._note_drift(kind.drift_events(self.model), board.seen, batch, labels != UNLABELLED)
        classes = self.model.classes
        if late and len(classes) > known:
            known_before = np.maximum.accumulate(np.append(known, labels[:-1] + 1))
            raw[np.arange(len(classes)) >= known_before[:, None]] = np.nan

        def then(plane: int, now: Floats) -> Floats:
            """From when each step's row first came."""
            return recall(earlier.planes[plane], now, late.origins) if late and earlier else now

        said = calibrated = self.calibrator.run(raw, labels, weights, then(0, raw))
        old = np.zeros_like(said) if planes > 2 else said
        if self._inherited and self._handover:
            old = _inherited(saved_model(self._inherited), columns, classes)
            rows, unlabelled = np.arange(len(labels)), np.where(labels < 0, np.nan, 0)
            likelihoods = (
                np.nan_to_num(then(*each)[rows, labels]) + unlabelled for each in ((2, old), (3, said))
            )
            shares = self._handover.run(*likelihoods)[:, None]
            said = shares * old + (1 - shares) * said
            if not self._handover.share:
                self._inherited = self._handover = None
        guesses = board.guess(labels)
        guesses[:, MODEL] = kind.rule.choose(classes, said, guesses[:, MAJORITY])
        guessed = guesses
        if late and earlier:
            guessed = np.nan_to_num(recall(earlier.guesses, guesses, late.origins), nan=UNLABELLED).astype(
                np.int32
            )
        if classes:
            self.scores.add(guessed, then(1, said), labels, weights, batch.times)
        is_wanted = late or kind.definition.model.output or kind.definition.model.labels
        decisions = kind.rule.table(classes, said, guesses[:, MODEL]) if is_wanted else None
        return decisions, late and Noted(guesses, [raw, said, old, calibrated][:planes], own).matrix()


def _calibrator(stored: Mapping[str, Any], scores: ClassifierScores, classes: Sequence[Label]) -> Calibrator:
    """The first format had none."""
    if "calibrator" in stored:
        return Calibrator.from_bytes(stored["calibrator"])
    return Calibrator(scores.board.learned[: len(classes)].tolist())


def _loaded(saved: SavedModel) -> GlobalClassifier:
    assert isinstance(saved.kind, ClassifierKind)
    return saved.kind.loaded(saved.model)


def _inherited(saved: SavedModel, columns: pa.RecordBatch, classes: Sequence[Label]) -> Floats:
    loaded = _loaded(saved)
    return _placed(loaded.probabilities(columns), loaded.classes, classes)


def _codes(labels: Sequence[Label], classes: Sequence[Label]) -> NDArray[np.int64]:
    return np.array([classes.index(label) for label in labels], np.int64)


def _placed(probabilities: Floats, labels: Sequence[Label], classes: Sequence[Label]) -> Floats:
    """With a column for each of `classes`."""
    if labels == classes:
        return probabilities
    placed = np.zeros((len(probabilities), len(classes)))
    placed[:, _codes(labels, classes)] = probabilities
    return placed
