"""A forest's snapshot, and one model from the snapshots of several."""

from collections.abc import Mapping
from typing import Any, NoReturn, Self

import numpy as np
from numpy.typing import NDArray

from sketchwood.algorithms.core.classifier import UNLABELLED
from sketchwood.algorithms.core.features import Examples, Labels
from sketchwood.algorithms.forest.booster import BoostedTrees
from sketchwood.algorithms.forest.voting import VotingForest
from sketchwood.algorithms.online.linear import OnlineLinearClassifier
from sketchwood.algorithms.trees.ensemble import TreeEnsemble
from sketchwood.algorithms.trees.step import text_keys
from sketchwood.algorithms.trees.tree import FrozenTree


class FrozenForest(VotingForest):
    """The result of `snapshot`. It predicts as its forest did, and holds none of its rows."""

    def __init__(self, state: Mapping[str, Any]) -> None:
        trees = [FrozenTree.from_bytes(tree) for tree in state["trees"]]
        super().__init__(trees, OnlineLinearClassifier.from_bytes(state["linear"]), BoostedTrees())
        self._restore(state)
        self._stored, self.profile = state, trees[0].profile

    def _step(self, rows: Examples, labels: Labels, probabilities: NDArray[np.float64]) -> None:
        if labels.max() != UNLABELLED:
            self._extend()
        self._vote(rows, text_keys(rows), labels, self._no_notes(len(labels)), probabilities)

    def _extend(self, *_: Any) -> NoReturn:
        raise TypeError("a snapshot does not learn. Use to_bytes and from_bytes to go on training a forest.")

    _grow = _extend

    def _state(self) -> dict[str, Any]:
        return dict(self._stored)

    @classmethod
    def _from_state(cls, state: Mapping[str, Any]) -> Self:
        return cls(state)


class ForestEnsemble(TreeEnsemble):
    """`TreeEnsemble` for the snapshots of forests. Its `trees` are those forests."""

    _thaw = FrozenForest.from_bytes
