"""One model from regressors that were trained on separate partitions."""

from collections.abc import Mapping, Sequence
from itertools import compress
from typing import Any, NoReturn, Self

import numpy as np

from sketchwood.algorithms.core.features import Examples
from sketchwood.algorithms.core.fences import are_outsized
from sketchwood.algorithms.core.tables import Name
from sketchwood.algorithms.online.rows import Floats, Integers
from sketchwood.algorithms.regression.arrays import NOTE_SIZE
from sketchwood.algorithms.regression.fitting import find_leverages
from sketchwood.algorithms.regression.frozen import FrozenRegressor
from sketchwood.algorithms.regression.paths import FeatureSubset
from sketchwood.algorithms.regression.regressor import Regressor
from sketchwood.algorithms.regression.targets import Fates
from sketchwood.algorithms.trees.importance import pooled
from sketchwood.algorithms.trees.profile import Densities


class RegressorEnsemble(Regressor):
    """A mean of snapshots, each weighted by how much it has seen of rows like this one. It does not learn.

    Trees know that from their recent rows, as in `TreeEnsemble`. Linear models know it from their evidence.
    """

    def __init__(self, snapshots: Sequence[bytes]) -> None:
        super().__init__()
        self._snapshots = list(snapshots)
        self.models = [FrozenRegressor.from_bytes(snapshot) for snapshot in snapshots]
        sizes = np.array([[model.magnitude, model.seen] for model in self.models]).reshape(-1, 2).T
        is_sound = (sizes[1] > 0) & ~are_outsized(*sizes)  # or its first targets were wild
        self._voters = voters = list(compress(self.models, is_sound))
        numeric = dict.fromkeys(name for model in voters for name in model.features.numeric)
        text = dict.fromkeys(name for model in voters for name in model.features.text)
        if clashes := numeric.keys() & text.keys():
            raise TypeError(f"feature {clashes.pop()!r} holds numbers in one model and text in another")
        self._restore_names({"numeric": numeric, "text": text})
        self._subsets = [FeatureSubset(self.features, model.features) for model in voters]
        profiles = [model._trees[0].profile for model in voters if model._trees]
        self._densities = Densities(profiles, self.features) if len(profiles) == len(voters) else None

    @property
    def seen(self) -> int:
        return sum(model.seen for model in self._voters)

    @property
    def weights(self) -> dict[Name, float]:
        """The models' own, weighted by the rows that each has learned. So are `feature_importances`."""
        parts = [(model.weights, model.seen / self.seen) for model in self._voters]
        return {name: sum(own.get(name, 0) * share for own, share in parts) for name in self.features.numeric}

    @property
    def feature_importances(self) -> dict[Name, float]:
        return pooled((model.feature_importances, model.seen) for model in self._voters)

    def explain(self, x: Mapping[Any, Any]) -> dict[str, Any]:
        """The prediction, and the explanation of the model that had the most weight in it."""
        low, high = self.predict_interval_one(x)
        explanation = {"prediction": self.predict_one(x), "low": low, "high": high}
        if not self._voters:
            return explanation | {"path": []}
        with self._lock:
            (shares,) = self._shares(self.features.read_dict(x)[0])
            voter = self._voters[int(shares.argmax())]
            vote = {"tree": self.models.index(voter), "weight": float(shares.max())}
            return voter.explain(x) | explanation | vote

    def _shares(self, rows: Examples) -> Floats:
        """By row and voter."""
        if self._densities:
            scores = self._densities.log_density(rows) + np.log([model.seen for model in self._voters])
        else:
            leverages = np.empty((len(self._voters), len(rows.weights)))
            for model, select, own in zip(self._voters, self._subsets, leverages, strict=True):
                find_leverages(model._linear, select(rows), own)
            scores = -2 * np.log(leverages.T)
        shares: Floats = np.exp(scores - scores.max(axis=1, keepdims=True))
        shares /= shares.sum(axis=1, keepdims=True)
        return shares

    def _step(self, rows: Examples, targets: Floats, origins: Integers, notes: Floats, first: int) -> Fates:
        if not np.isnan(targets).all():
            self._extend()
        mean, own = notes[first : first + len(targets)], np.empty((len(targets), NOTE_SIZE))
        mean[:] = 0 if self._voters else np.nan
        if self._voters:
            for model, select, shares in zip(self._voters, self._subsets, self._shares(rows).T, strict=True):
                model._step(select(rows), targets, origins, own, 0)
                mean += shares[:, None] * own
        return np.zeros(len(targets), np.uint8)

    def _extend(self, *_: Any) -> NoReturn:
        raise TypeError("an ensemble does not learn. Train the models, and combine their snapshots again.")

    _grow = _extend

    def _state(self) -> dict[str, Any]:
        return {"snapshots": self._snapshots}

    @classmethod
    def _from_state(cls, state: Mapping[str, Any]) -> Self:
        return cls(state["snapshots"])
