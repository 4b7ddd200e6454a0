"""Fits the regressors to the engine: learners that are scored, and one global model."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import pyarrow as pa

from sketchwood.algorithms.calibration import Handover
from sketchwood.algorithms.core.storage import pack, unpack
from sketchwood.algorithms.core.tables import read_numbers
from sketchwood.algorithms.regression import (
    CVFDTRegressor,
    ForestRegressor,
    OnlineLinearRegressor,
    RegressorEnsemble,
)
from sketchwood.algorithms.regression.additive import AdditiveRegressor
from sketchwood.algorithms.regression.arrays import ERA, HIGH, LAST_VALUE, LOW, NOTE_SIZE, PREDICTION
from sketchwood.algorithms.trees.reading import rules_of
from sketchwood.schemas.batch import Batch
from sketchwood.schemas.definitions import ModelDefinition
from sketchwood.workers.models.notes import Late, recall
from sketchwood.workers.models.parameters import build
from sketchwood.workers.models.regressor.scores import RegressorScores, describe_errors
from sketchwood.workers.models.saved import SavedModel, saved_for, saved_model
from sketchwood.workers.models.scores.scoreboard import Floats
from sketchwood.workers.models.supervised import Event, SupervisedKind, SupervisedLearner, describe_learners

_VERSION = 1
_LEARNER, _SNAPSHOT, _GLOBAL = "regressor learner", "regressor snapshot", "global regressor"
_DECISIONS = {"prediction": PREDICTION, "low": LOW, "high": HIGH}
_SHOWN_LEAVES = 12
_ROWS_TO_JUDGE = 1000
# A learner's note is its model's, then the mean target, and with `start_from` the others.
_MEAN, _INHERITED, _BLENDED = range(NOTE_SIZE, NOTE_SIZE + 3)


@dataclass
class GlobalRegressor:
    features: list[str]
    model: RegressorEnsemble
    inherited: SavedModel | None  # `start_from`, for as long as it has a share
    share: float

    def forecasts(self, columns: pa.RecordBatch) -> Floats:
        """A column for each of the decisions."""
        own = self.model.run(columns.select(self.features), strict=False).notes[:, list(_DECISIONS.values())]
        return _blend(_inherited(self.inherited, columns), own, self.share) if self.inherited else own


class RegressorKind(SupervisedKind[GlobalRegressor]):
    algorithm: ClassVar[type[AdditiveRegressor]]
    predicts = "target"
    options = ("target", "weight", "start_from")
    examples = ('features = ["a", "b", "who"]\ntarget = "c"',)

    def __init__(self, definition: ModelDefinition) -> None:
        super().__init__(definition)
        self._coverage = build(self.algorithm, definition).coverage

    def details(self, ensemble: RegressorEnsemble) -> dict[str, Any]:
        weights = [{"feature": name, "weight": weight} for name, weight in ensemble.weights.items()]
        return {"weights": weights, "hashed_features": ensemble.features.text}

    def start(self) -> "RegressorLearner":
        saved = saved_for(self.definition, "start_from")
        model, inherited = build(self.algorithm, self.definition), saved.to_bytes() if saved else None
        return RegressorLearner(self, model, RegressorScores(), inherited, Handover())

    def restore(self, state: bytes) -> "RegressorLearner":
        stored = unpack(_LEARNER, _VERSION, state)
        model, scores = (
            self.algorithm.from_bytes(stored["model"]),
            RegressorScores.from_bytes(stored["scores"]),
        )
        learner = RegressorLearner(
            self, model, scores, stored["inherited"], Handover.from_bytes(stored["handover"])
        )
        learner.drift_times = stored.get("drift_times", {})
        return learner

    def combine(self, snapshots: Mapping[int, bytes]) -> bytes:
        parts = {key: unpack(_SNAPSHOT, _VERSION, snapshots[key]) for key in sorted(snapshots)}
        inherited = next(filter(None, [part.pop("inherited") for part in parts.values()]), None)
        return pack(_GLOBAL, _VERSION, {"partitions": parts, "inherited": inherited})

    def load(self, model: bytes) -> GlobalRegressor:
        stored = unpack(_GLOBAL, _VERSION, model)
        parts, inherited = stored["partitions"].values(), stored["inherited"]
        ensemble = RegressorEnsemble([part["model"] for part in parts])
        if not inherited:
            return GlobalRegressor(self.features, ensemble, None, 0)
        share = np.average(
            [part["share"] for part in parts], weights=[each.seen + 1 for each in ensemble.models]
        )
        return GlobalRegressor(self.features, ensemble, saved_model(inherited), float(share))

    def describe(self, model: bytes) -> dict[str, Any]:
        parts, loaded = unpack(_GLOBAL, _VERSION, model)["partitions"], self.loaded(model)
        scores = {key: RegressorScores.from_bytes(part["scores"]) for key, part in parts.items()}
        settings, errors = self.definition.model, describe_errors(list(scores.values()))
        events = {key: part["events"] for key, part in parts.items()}
        started = {"start_from": {"file": settings.start_from, "share": loaded.share}}
        return {
            "kind": settings.kind,
            "target": self.field,
            "coverage": self._coverage,
            **errors,
            **describe_learners({key: own.seen for key, own in scores.items()}, events),
            **(started if settings.start_from else {}),
            "warnings": _warnings(errors),
            **self.details(loaded.model),
        }

    def predict(self, model: bytes, columns: pa.RecordBatch) -> pa.RecordBatch:
        forecasts = self.loaded(model).forecasts(columns)
        if np.isnan(forecasts).all():  # it has learned too few rows
            return pa.record_batch(dict.fromkeys(_DECISIONS, pa.nulls(len(columns))))
        return _decisions(forecasts)


class RegressorLearner(SupervisedLearner):
    """Until it does better alone, it blends in the `inherited` model file."""

    note_type = np.float64

    def __init__(
        self,
        kind: RegressorKind,
        model: AdditiveRegressor,
        scores: RegressorScores,
        inherited: bytes | None,
        handover: Handover,
    ) -> None:
        super().__init__(kind.definition)
        self.kind, self.model, self.scores = kind, model, scores
        self._inherited, self._handover = inherited, handover

    def to_bytes(self) -> bytes:
        parts = {"model": self.model, "scores": self.scores, "handover": self._handover}
        stored = {name: part.to_bytes() for name, part in parts.items()}
        return pack(
            _LEARNER, _VERSION, stored | {"inherited": self._inherited, "drift_times": self.drift_times}
        )

    def snapshot(self) -> bytes:
        part = {
            "model": self.model.snapshot(),
            "scores": self.scores.published(),
            "events": self._with_times(self.kind.drift_events(self.model)),
            "inherited": self._inherited,
            "share": self._handover.share,
        }
        return pack(_SNAPSHOT, _VERSION, part)

    def _run(self, batch: Batch, late: Late | None) -> tuple[pa.RecordBatch | None, Floats | None]:
        kind, columns, seen = self.kind, batch.columns, self.model.seen
        targets, weights = read_numbers("targets", columns[kind.field], len(batch)), kind.weights(columns)
        earlier = np.full((len(late.earlier) if late else 0, NOTE_SIZE), np.nan)
        if late and late.earlier.size:
            earlier[:] = late.earlier[:, :NOTE_SIZE]
        origins = late.origins if late else np.full(len(batch), -1)
        forecast = self.model.run(
            columns.select(kind.features), targets, weights, strict=False, notes=earlier, origins=origins
        )
        self._note_drift(kind.drift_events(self.model), seen, batch, forecast.learned)
        notes = np.column_stack([forecast.notes, self.scores.means(targets, weights, forecast.fates)])

        def at_the_time(now: Floats) -> Floats:
            """From when each step's row first came, unless the model has started again since."""
            then = recall(late.earlier, now, origins) if late else now
            return np.where(then[:, [ERA]] == now[:, [ERA]], then, np.nan)

        said, first_said = notes[:, list(_DECISIONS.values())], PREDICTION
        if kind.definition.model.start_from:
            old = _inherited(saved_model(self._inherited), columns) if self._inherited else said
            notes = np.column_stack([notes, old[:, 0]])
            errors = np.abs(at_the_time(notes)[:, [_INHERITED, PREDICTION]] - targets[:, None])
            errors[~forecast.learned] = np.nan
            likelihoods = np.exp(-errors.T / (errors.sum(axis=1) + 1e-300)).copy()
            said, first_said = _blend(old, said, self._handover.run(*likelihoods)[:, None]), _BLENDED
            notes = np.column_stack([notes, said])
            self._inherited = self._inherited if self._handover.share else None
        scored = at_the_time(notes).take(
            [first_said, _MEAN, LAST_VALUE, first_said + LOW, first_said + HIGH], 1
        )
        self.scores.add(targets, weights, forecast.fates, batch.times, scored)
        return _decisions(said) if late or kind.definition.model.output else None, notes if late else None


class LinearRegressorKind(RegressorKind):
    algorithm = OnlineLinearRegressor


class CvfdtRegressorKind(RegressorKind):
    algorithm: ClassVar[type[AdditiveRegressor]] = CVFDTRegressor
    gives_reasons = True

    def details(self, ensemble: RegressorEnsemble) -> dict[str, Any]:
        """A tree for each of the description's `partitions`, in the same order. Of several, the first."""
        trees = [(model.n_nodes, model.to_dict(_SHOWN_LEAVES)) for model in ensemble.models]
        return {
            "importance": [
                {"feature": name, "share": share} for name, share in ensemble.feature_importances.items()
            ],
            "trees": [{"nodes": nodes, "root": root, "rules": list(rules_of(root))} for nodes, root in trees],
        }

    def drift_events(self, model: CVFDTRegressor) -> list[Event]:
        return list(model.drift_events)

    def explain(self, model: bytes, columns: pa.RecordBatch) -> list[dict[str, Any]]:
        loaded = self.loaded(model)
        if (inherited := loaded.inherited) and loaded.share > 0.5 and inherited.kind.gives_reasons:
            return inherited.kind.explain(inherited.model, columns)
        explanations = map(loaded.model.explain, columns.select(self.features).to_pylist())
        return [{key: value for key, value in each.items() if key not in _DECISIONS} for each in explanations]


class ForestRegressorKind(CvfdtRegressorKind):
    algorithm = ForestRegressor


def _inherited(saved: SavedModel, columns: pa.RecordBatch) -> Floats:
    assert isinstance(saved.kind, RegressorKind)
    return saved.kind.loaded(saved.model).forecasts(columns)


def _blend(old: Floats, new: Floats, share: Floats | float) -> Floats:
    """Either stands in for the other where that has no prediction."""
    old = np.where(np.isnan(old), new, old)
    return np.where(np.isnan(new), old, new + share * (old - new))


def _decisions(forecasts: Floats) -> pa.RecordBatch:
    columns = zip(_DECISIONS, forecasts.T, strict=True)
    return pa.record_batch({name: pa.array(column, from_pandas=True) for name, column in columns})


def _warnings(errors: Mapping[str, Any]) -> list[str]:
    warnings, recent = [], errors["recent"]
    if wild := errors["wild_targets"]:
        warnings.append(f"{wild:,} rows were not learned or scored, because their targets were wild.")
    for name, baseline in recent["baselines"].items():
        if errors["scored"] >= _ROWS_TO_JUDGE and recent["mae"] >= baseline["mae"] > 0:
            warnings.append(f"lately it does no better than the {name.replace('_', ' ')} of its targets.")
            break
    return warnings
