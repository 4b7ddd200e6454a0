"""One model from trees that were trained on separate partitions."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, NoReturn, Self

import numpy as np
from numpy.typing import NDArray

from sketchwood.algorithms.core.classifier import UNLABELLED, Classifier
from sketchwood.algorithms.core.features import Examples, Labels
from sketchwood.algorithms.core.tables import Name
from sketchwood.algorithms.trees.importance import pooled
from sketchwood.algorithms.trees.profile import Densities
from sketchwood.algorithms.trees.tree import FrozenTree


class TreeEnsemble(Classifier):
    """A vote of tree snapshots, each weighted by how many rows like this one its tree has lately seen.

    That is Bayes' rule for "which stream would this row have come from?", so it holds however the rows
    were dealt: in turn, by a key, unevenly, or a class to each tree. It predicts and does not learn.

    >>> from sketchwood.algorithms import CVFDT
    >>> left, right = CVFDT(), CVFDT()
    >>> left.learn_many([{"spent": 1.0}] * 10, ["no"] * 10)
    >>> right.learn_many([{"spent": 80.0}] * 10, ["yes"] * 10)
    >>> TreeEnsemble([left.snapshot(), right.snapshot()]).predict_one({"spent": 85.0})
    'yes'
    """

    _thaw: ClassVar[Any] = FrozenTree.from_bytes

    def __init__(self, snapshots: Sequence[bytes]) -> None:
        super().__init__()
        self._snapshots = list(snapshots)
        self.trees = [self._thaw(snapshot) for snapshot in snapshots]
        self._voters = [tree for tree in self.trees if tree.seen]
        names: dict[str, dict[Any, None]] = {
            "numeric": dict.fromkeys(name for tree in self._voters for name in tree.features.numeric),
            "text": dict.fromkeys(name for tree in self._voters for name in tree.features.text),
            "classes": dict.fromkeys(label for tree in self._voters for label in tree.classes),
        }
        if clashes := names["numeric"].keys() & names["text"].keys():
            raise TypeError(f"feature {clashes.pop()!r} holds numbers in one tree and text in another")
        self._restore_names(names)
        self._densities = Densities([tree.profile for tree in self._voters], self.features)
        self._log_rows = np.log([tree.seen for tree in self._voters])
        numeric, text = ({name: at for at, name in enumerate(names[kind])} for kind in ("numeric", "text"))
        self._columns = [
            (
                np.array([numeric[name] for name in tree.features.numeric], int),
                np.array([text[name] for name in tree.features.text], int),
                np.array([self._codes[label] for label in tree.classes], int),
            )
            for tree in self._voters
        ]

    @property
    def feature_importances(self) -> dict[Name, float]:
        """The trees' own, weighted by the rows that each has learned."""
        return pooled((tree.feature_importances, tree.seen) for tree in self._voters)

    def explain(self, x: Mapping[Any, Any]) -> dict[str, Any]:
        """The prediction, and the explanation of the tree that gave it the most support."""
        probabilities, prediction = self.predict_proba_one(x), self.predict_one(x)
        explanation = {"prediction": prediction, "probabilities": probabilities}
        if prediction is None:
            return explanation | {"path": []}
        with self._lock:
            (weights,) = self._weights(self.features.read_dict(x)[0])
        support = weights * [tree.predict_proba_one(x).get(prediction, 0) for tree in self._voters]
        voter = int(np.argmax(support))
        vote = {"tree": self.trees.index(self._voters[voter]), "weight": float(weights[voter])}
        return {**self._voters[voter].explain(x), **explanation, **vote}

    def _weights(self, rows: Examples) -> NDArray[np.float64]:
        scores = self._densities.log_density(rows) + self._log_rows
        weights: NDArray[np.float64] = np.exp(scores - scores.max(axis=1, keepdims=True))
        weights /= weights.sum(axis=1, keepdims=True)
        return weights

    def _step(self, rows: Examples, labels: Labels, probabilities: NDArray[np.float64]) -> None:
        if labels.max() != UNLABELLED:
            self._extend()
        probabilities[:] = 0
        votes = zip(self._voters, self._weights(rows).T, self._columns, strict=True)
        for tree, weights, (numeric, text, classes) in votes:
            own_rows = rows._replace(
                numbers=rows.numbers.take(numeric, axis=1), spans=rows.spans.take(text, axis=1)
            )
            probabilities[:, classes] += weights[:, None] * tree._run_step(own_rows, labels)

    def _extend(self, *_: Any) -> NoReturn:
        raise TypeError("an ensemble does not learn. Train the trees, and combine their snapshots again.")

    _grow = _extend

    def _state(self) -> dict[str, Any]:
        return {"snapshots": self._snapshots}

    @classmethod
    def _from_state(cls, state: Mapping[str, Any]) -> Self:
        return cls(state["snapshots"])
