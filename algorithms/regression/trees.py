"""Regression with one CVFDT, and with a forest of them."""

from collections import deque
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from sketchwood.algorithms.core.checks import check_whole
from sketchwood.algorithms.core.direct import direct
from sketchwood.algorithms.core.features import Examples
from sketchwood.algorithms.online.keys import hash_key
from sketchwood.algorithms.online.rows import Floats, Integers
from sketchwood.algorithms.regression import targets
from sketchwood.algorithms.regression.arrays import FIRST_OPINION, NOTE_SIZE
from sketchwood.algorithms.regression.frozen import ReadableTrees
from sketchwood.algorithms.regression.linear import OnlineLinearRegressor
from sketchwood.algorithms.regression.paths import learn_and_find_paths
from sketchwood.algorithms.regression.targets import Fates
from sketchwood.algorithms.trees.cvfdt import CVFDT
from sketchwood.algorithms.trees.settings import DEFAULT_MAX_BYTES

_RANKED = 1024  # the newest values, among which one is ranked
_TARGETS, _RESIDUALS = range(2)
_rank = direct(targets.rank)


class Recipe(NamedTuple):
    """What one tree learns."""

    ranks: int  # _TARGETS, or the _RESIDUALS that a linear model leaves
    classes: int  # equal parts of those
    is_whole: bool  # it has all the features, and not about half of them


class TreesRegressor(ReadableTrees):
    """The base of the regressors with trees. Its window and drift events are the first tree's."""

    _trees: Sequence[CVFDT]

    def __init__(self, coverage: float, classes: Sequence[int], **settings: Any) -> None:
        self._recipes = [Recipe(index % 2, count, index < 2) for index, count in enumerate(classes)]
        trees = [CVFDT(leaves="majority", **settings) for _ in self._recipes]
        super().__init__(coverage, 18, trees)
        self.settings = trees[0].settings
        self._rings = np.zeros((min(len(classes), 2), _RANKED))
        self._plain = OnlineLinearRegressor(bits=16)  # whose residuals are ranked
        self._grow()

    @property
    def nbytes(self) -> int:
        """The memory that is set aside. Only the part in use is resident."""
        arrays = (*self._fit.arrays(), *self._linear.arrays(), *self._plain._linear.arrays())
        return sum(tree.nbytes for tree in self._trees) + sum(array.nbytes for array in arrays)

    @property
    def window_size(self) -> int:
        return self._trees[0].window_size

    @property
    def drift_events(self) -> deque[dict[str, Any]]:
        return self._trees[0].drift_events

    @property
    def drift_count(self) -> int:
        return self._trees[0].drift_count

    def _learn_paths(self, rows: Examples, targets: Floats, fates: Fates) -> Integers:
        if not fates.any():
            return self._paths(rows)
        values, ranks = [targets], np.empty((len(self._rings), len(targets)))
        if len(self._rings) > _RESIDUALS:
            notes = np.empty((len(targets), NOTE_SIZE))
            self._plain._step(rows, targets, np.full(len(targets), -1), notes, 0)
            values.append(np.nan_to_num(targets - notes[:, FIRST_OPINION]))
        for ring, own, ranked in zip(self._rings, values, ranks, strict=True):
            _rank(ring, self.seen, own, fates, ranked)
        paths = np.empty((len(self._trees), len(targets), self._depths), np.int64)
        for tree, recipe, select, out in zip(self._trees, self._recipes, self._subsets, paths, strict=True):
            learn_and_find_paths(tree, select(rows), ranks[recipe.ranks], out)
        return paths

    def _grow(self) -> None:
        names = {"numeric": self.features.numeric, "text": self.features.text}
        for index, (tree, recipe) in enumerate(zip(self._trees, self._recipes, strict=True)):
            own = {
                kind: [name for name in all_names if recipe.is_whole or hash_key(f"{index} {name}") % 2]
                for kind, all_names in names.items()
            }
            tree._restore_names(own | {"classes": range(recipe.classes)})
            tree._grow()
        if len(self._rings) > _RESIDUALS:
            self._plain._restore_names(names)
            self._plain._grow()
        super()._grow()

    def _state(self) -> dict[str, Any]:
        trees = [tree.to_bytes() for tree in self._trees]
        return super()._state() | {"trees": trees, "rings": self._rings, "plain": self._plain.to_bytes()}

    @classmethod
    def _from_state(cls, state: Mapping[str, Any]) -> Self:
        model = cls(**state["settings"])
        model._rings[:], model._plain = state["rings"], OnlineLinearRegressor.from_bytes(state["plain"])
        return model._restore(state, [CVFDT.from_bytes(tree) for tree in state["trees"]])


class CVFDTRegressor(TreesRegressor):
    """A CVFDT that splits by the targets' ranks, with a linear function at each node.

    `coverage` is the share of targets that an interval should hold. The other parameters are the tree's.

    >>> tree = CVFDTRegressor()
    >>> for km in [1, 5, 2, 8, 3] * 200:
    ...     tree.learn_one({"km": km}, 40 if km > 4 else 10)
    >>> round(tree.predict_one({"km": 5}))
    40
    """

    def __init__(
        self,
        *,
        coverage: float = 0.9,
        window: int | None = None,
        delta: float = 0.1,
        n_min: int = 200,
        max_depth: int = 30,
        max_bytes: int = DEFAULT_MAX_BYTES,
    ) -> None:
        super().__init__(
            coverage, [4], window=window, delta=delta, n_min=n_min, max_depth=max_depth, max_bytes=max_bytes
        )


class ForestRegressor(TreesRegressor):
    """Several CVFDTs that differ in their features and in what they split by. Their nodes learn together.

    The parameters are those of `CVFDTRegressor`, with `max_bytes` for each tree.
    """

    def __init__(
        self,
        *,
        coverage: float = 0.9,
        trees: int = 8,
        window: int | None = None,
        delta: float = 0.1,
        n_min: int = 50,
        max_depth: int = 30,
        max_bytes: int = 6_000_000,
    ) -> None:
        self.trees = check_whole("trees", trees, 1, 100)
        super().__init__(
            coverage,
            [(8, 2, 4, 3, 6)[index % 5] for index in range(trees)],
            window=window,
            delta=delta,
            n_min=n_min,
            max_depth=max_depth,
            max_bytes=max_bytes,
        )
