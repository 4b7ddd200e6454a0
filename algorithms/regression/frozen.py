"""What a regressor with trees shows of itself, and a regressor's snapshot."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NoReturn, Self

import numpy as np

from sketchwood.algorithms.core.tables import Name
from sketchwood.algorithms.online.linear_arrays import WEIGHT
from sketchwood.algorithms.regression.additive import AdditiveRegressor
from sketchwood.algorithms.regression.arrays import BASE, STEADY
from sketchwood.algorithms.trees.reading import rules_of
from sketchwood.algorithms.trees.tree import FrozenTree


class ReadableTrees(AdditiveRegressor):
    """Where a method shows one tree, it is the first, which has all the features."""

    @property
    def n_nodes(self) -> int:
        return sum(tree.n_nodes for tree in self._trees)

    @property
    def feature_importances(self) -> dict[Name, float]:
        """Each feature's share of what the splits gain, the largest first."""
        return self._trees[0].feature_importances

    def to_dict(self, max_leaves: int | None = None) -> dict[str, Any]:
        """The root as nested plain data, cut to its busiest part if `max_leaves` is given."""
        return self._reader().nested(max_leaves)

    def rules(self, max_leaves: int | None = None) -> str:
        """A line for each leaf: its conditions and its mean target."""
        return "\n".join(rules_of(self.to_dict(max_leaves)))

    def plot(self, path: Path | str, max_leaves: int = 12) -> None:
        """Draw the tree's busiest part, in the format that the file's suffix names."""
        from sketchwood.algorithms.trees.picture import save_tree

        save_tree(self.to_dict(max_leaves), path)


class FrozenRegressor(ReadableTrees):
    """The result of `snapshot`, as a voter in a `RegressorEnsemble`."""

    _trees: Sequence[FrozenTree]

    @property
    def magnitude(self) -> float:
        """Roughly how large its targets are."""
        return float(np.abs(self._linear.dense[WEIGHT, BASE]).sum() + self._fit.blends["error"][STEADY])

    def _extend(self, *_: Any) -> NoReturn:
        raise TypeError("a snapshot does not learn. Use to_bytes and from_bytes to go on training a model.")

    @classmethod
    def _from_state(cls, state: Mapping[str, Any]) -> Self:
        trees = [FrozenTree.from_bytes(tree) for tree in state["trees"]]
        return cls(**state["settings"], trees=trees)._restore(state, trees)
