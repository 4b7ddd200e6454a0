"""Fits any classifier to the engine: learners that are calibrated and scored, and one global model."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from sketchwood.algorithms.calibration import Calibrator, Handover
from sketchwood.algorithms.core.classifier import UNLABELLED, Classifier, Outcome
from sketchwood.algorithms.core.features import Labels
from sketchwood.algorithms.core.storage import pack, unpack
from sketchwood.algorithms.core.tables import Label
from sketchwood.schemas.batch import Batch
from sketchwood.schemas.definitions import ModelDefinition
from sketchwood.workers.models.classifier_notes import CALIBRATED, GIVEN, INHERITED, RAW, AtTheTime, noted
from sketchwood.workers.models.decisions import DecisionRule
from sketchwood.workers.models.global_classifier import GlobalClassifier, classifier_in, codes_of
from sketchwood.workers.models.notes import Late, as_notes
from sketchwood.workers.models.parameters import build
from sketchwood.workers.models.saved import saved_for, saved_model
from sketchwood.workers.models.scores.classifier_scores import ClassifierScores, describe_scores
from sketchwood.workers.models.scores.scoreboard import MAJORITY, MODEL, Floats
from sketchwood.workers.models.supervised import SupervisedKind, SupervisedLearner, describe_learners

_VERSION = 2  # added calibration, scores of probabilities, and `start_from`
_LEARNER, _SNAPSHOT, _GLOBAL = "classifier learner", "classifier snapshot", "global classifier"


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
        start, then, now = classifier_in(saved), saved.definition.model, self.definition.model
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
        learner = ClassifierLearner(self, model, calibrator, scores, inherited, handover)
        learner.drift_times = stored.get("drift_times", {})
        return learner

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
            scores, codes = ClassifierScores.restore(part), codes_of(part["classes"], classes)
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
            loaded.probabilities(columns, loaded.classes),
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

    def notes_of(self, predictions: pa.Array) -> pa.Array:
        classes = pa.array(self.model.classes, self.kind.rule.label_type)
        codes = pc.index_in(predictions.cast(classes.type), classes).fill_null(UNLABELLED)
        guesses = self.scores.board.guess(np.full(len(codes), UNLABELLED, np.int32))
        guesses[:, MODEL] = codes
        return as_notes(guesses.astype(self.note_type))

    def to_bytes(self) -> bytes:
        return pack(
            _LEARNER,
            _VERSION,
            {"model": self.model.to_bytes(), "drift_times": self.drift_times, **self._stored()},
        )

    def snapshot(self) -> bytes:
        model, events = self.kind.freeze(self.model), self._with_times(self.kind.drift_events(self.model))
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
        kind, settings, columns = self.kind, self.kind.definition.model, batch.columns
        noted_kinds = CALIBRATED + 1 if settings.start_from else GIVEN + 1
        then, weights, known = AtTheTime(late, noted_kinds), kind.weights(columns), len(self.model.classes)
        features = columns.select(kind.features)
        (raw, labels), own = kind.run(self.model, features, columns[kind.field], weights, then.own)
        self._note_drift(kind.drift_events(self.model), self.scores.board.seen, batch, labels != UNLABELLED)
        classes = self.model.classes
        if late and len(classes) > known:  # as if each step had been noted alone
            known_before = np.maximum.accumulate(np.append(known, labels[:-1] + 1))
            raw[np.arange(len(classes)) >= known_before[:, None]] = np.nan

        calibrated = self.calibrator.run(raw, labels, weights, then.probabilities(RAW, raw) if late else None)
        given, inherited = self._blend(calibrated, columns, labels, then)
        guesses = self.scores.board.guess(labels)
        guesses[:, MODEL] = kind.rule.choose(classes, given, guesses[:, MAJORITY])
        if classes:
            self.scores.add(
                then.guesses(guesses), then.probabilities(GIVEN, given), labels, weights, batch.times
            )
        decisions = kind.rule.table(classes, given, guesses[:, MODEL]) if late or settings.output else None
        return decisions, late and noted(guesses, [raw, given, inherited, calibrated][:noted_kinds], own)

    def _blend(
        self, own: Floats, columns: pa.RecordBatch, labels: Labels, then: AtTheTime
    ) -> tuple[Floats, Floats]:
        """The probabilities to give, and the inherited model's."""
        if not (self._inherited and self._handover):
            return own, own
        inherited = classifier_in(saved_model(self._inherited)).probabilities(columns, self.model.classes)
        likelihoods = (
            np.where(labels < 0, np.nan, np.nan_to_num(earlier[np.arange(len(labels)), labels]))
            for earlier in (then.probabilities(INHERITED, inherited), then.probabilities(CALIBRATED, own))
        )
        shares = self._handover.run(*likelihoods)[:, None]
        if not self._handover.share:
            self._inherited = self._handover = None
        return shares * inherited + (1 - shares) * own, inherited


def _calibrator(stored: Mapping[str, Any], scores: ClassifierScores, classes: Sequence[Label]) -> Calibrator:
    """The first format had none."""
    if "calibrator" in stored:
        return Calibrator.from_bytes(stored["calibrator"])
    return Calibrator(scores.board.learned[: len(classes)].tolist())
