"""The class that owns a regressor's arrays."""

from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np

from sketchwood.algorithms.core.checks import check_positive, check_whole
from sketchwood.algorithms.core.direct import direct
from sketchwood.algorithms.core.features import Examples
from sketchwood.algorithms.core.storage import pack
from sketchwood.algorithms.core.tables import Name
from sketchwood.algorithms.forest.pending import Pending
from sketchwood.algorithms.online.linear_arrays import WEIGHT, LinearModel
from sketchwood.algorithms.online.rows import Floats, Integers
from sketchwood.algorithms.privacy import FEWEST_ROWS
from sketchwood.algorithms.regression import fitting, targets
from sketchwood.algorithms.regression.arrays import (
    BASE,
    FAST_CORRECTION,
    FUNCTIONS,
    LIVE,
    NODE_MASK,
    NOTE_SIZE,
    OPINIONS,
    ROWS,
    SLOW_CORRECTION,
    STEADY,
    Fit,
)
from sketchwood.algorithms.regression.paths import FeatureSubset, find_paths
from sketchwood.algorithms.regression.reading import RegressionTreeReader
from sketchwood.algorithms.regression.regressor import Forecast, Regressor
from sketchwood.algorithms.regression.targets import Fates
from sketchwood.algorithms.trees.arrays import ROOT
from sketchwood.algorithms.trees.layout import subtree
from sketchwood.algorithms.trees.memory import lazy_zeros
from sketchwood.algorithms.trees.step import text_keys
from sketchwood.algorithms.trees.tree import ArrayTree

_PENDING_BYTES = 1_500_000  # for some 60,000 rows, whose notes take five times as much
_screen_targets, _fit_rows = direct(targets.screen_targets), direct(fitting.step)


class AdditiveRegressor(Regressor):
    """A linear model, plus a linear function for each node that a row passes in any of some trees."""

    def __init__(self, coverage: float, bits: int, trees: Sequence[ArrayTree]) -> None:
        super().__init__()
        self.coverage, self.bits = check_positive("coverage", coverage, 1), check_whole("bits", bits, 4, 22)
        self._trees = trees
        self._depths = max((tree.settings.max_depth + 2 for tree in trees), default=0)
        self._linear = LinearModel.blank()
        self._fit = Fit.blank(coverage, len(trees), max((len(tree._tree.nodes) for tree in trees), default=0))
        self._subsets: list[FeatureSubset] = []
        # The rows that await a target, and their notes, which are followed by room for one step's.
        self._pending = Pending.within(_PENDING_BYTES, 0)
        self._book = lazy_zeros((len(self._pending.slots) + self._rows_a_step, NOTE_SIZE), np.dtype(float))

    @property
    def seen(self) -> int:
        return int(self._linear.state["seen"][0])

    @property
    def weights(self) -> dict[Name, float]:
        """What a standard deviation of each numeric feature adds, apart from the trees and brief changes."""
        dense, (alone, corrected, *_) = self._linear.dense[WEIGHT], self._fit.trust[STEADY]
        weights = (alone + corrected) * dense[BASE, 1:] + corrected * dense[SLOW_CORRECTION, 1:]
        return dict(zip(self.features.numeric, weights.tolist(), strict=True))

    def explain(self, x: Mapping[Any, Any]) -> dict[str, Any]:
        """A prediction, its interval, each opinion's weight, and the path to a leaf of the first tree."""
        with self._lock:
            low, high = self.predict_interval_one(x)
            explanation = {"prediction": self.predict_one(x), "low": low, "high": high}
            experts = {"experts": dict(zip(OPINIONS, self._fit.trust[LIVE].tolist(), strict=True))}
            if not self._trees:
                return explanation | experts
            path = self._paths(self.features.read_dict(x)[0])[0, 0].tolist()
        leaf, reader = path[path.index(0) - 1] & NODE_MASK, self._reader()
        return explanation | {"path": reader.path(leaf), "leaf": reader.summary(leaf)} | experts

    def snapshot(self) -> bytes:
        """The part that predicts, for `RegressorEnsemble`. It holds nothing that reveals one row."""
        source = self if self.seen >= FEWEST_ROWS else self.clone()
        return pack("FrozenRegressor", self.format_version, source._published())

    def _published(self) -> dict[str, Any]:
        own, linear = self._fit, self._linear.published()
        linear["dense"][:, FAST_CORRECTION] = 0
        kept = [subtree(tree._tree, ROOT) for tree in self._trees]  # a tree's snapshot numbers them so
        fit = Fit.blank(self.coverage, len(kept), max(map(len, kept), default=0)).grown(
            len(self._linear.inputs)
        )
        for field in ("has_negative", "typical_target", "faded"):
            fit.progress[field] = own.progress[field]
        fit.blends[:], fit.trust[:] = own.blends[STEADY], own.trust[STEADY]
        for tree, nodes in enumerate(kept):
            keys, values = own.keys[tree, nodes], own.values[tree, nodes]
            is_shown = (keys != 0) & (values[:, ROWS] >= FEWEST_ROWS)
            fit.keys[tree, : len(nodes)] = is_shown * (keys & ~NODE_MASK | np.arange(len(nodes)))
            fit.values[tree, : len(nodes)] = values
        return Regressor._state(self) | {
            "settings": {"coverage": self.coverage, "bits": self.bits},
            "trees": [tree.snapshot() for tree in self._trees],  # type: ignore[attr-defined]
            "linear": linear,
            "fit": fit.stored(),
        }

    def _reader(self) -> RegressionTreeReader:
        return RegressionTreeReader(self._trees[0], self._fit.keys[0], self._fit.values[0])

    def _step(self, rows: Examples, targets: Floats, origins: Integers, notes: Floats, first: int) -> Fates:
        fates = np.empty(len(targets), np.uint8)
        _screen_targets(self._fit, targets, fates)
        steps = fitting.RowSteps(targets, fates, self._learn_paths(rows, targets, fates), origins)
        _fit_rows(self._fit, self._linear, rows, steps, notes, first)
        return fates

    def _step_apart(self, rows: Examples, targets: Floats) -> Forecast:
        pending, book, labels = self._pending, self._book, np.subtract(targets == targets, 1, dtype=np.int32)
        _, places, origins = pending.notes(rows, text_keys(rows), labels, self.seen)
        first = len(pending.slots)
        fates, notes = self._step(rows, targets, origins, book, first), book[first : first + len(targets)]
        if places[0] >= 0:
            book[places] = notes
        return Forecast(notes, fates)

    def _learn_paths(self, rows: Examples, targets: Floats, fates: Fates) -> Integers:
        """`_paths`, for a subclass whose trees also learn the rows."""
        return self._paths(rows)

    def _paths(self, rows: Examples) -> Integers:
        paths = np.empty((len(self._trees), len(rows.weights), self._depths), np.int64)
        for index, tree in enumerate(self._trees):
            find_paths(tree._tree, self._subsets[index](rows), 0, len(rows.weights), paths[index])
        return paths

    def _grow(self) -> None:
        self._fit_arrays()

    def _fit_arrays(self) -> None:
        self._linear = self._linear.grown(self.features, FUNCTIONS, self.bits)
        self._fit = self._fit.grown(len(self._linear.inputs))
        self._subsets = [FeatureSubset(self.features, tree.features) for tree in self._trees]

    def _state(self) -> dict[str, Any]:
        arrays = {"linear": self._linear.stored(), "fit": self._fit.stored()}
        return super()._state() | {"settings": self.get_params()} | arrays

    def _restore(self, state: Mapping[str, Any], trees: Sequence[ArrayTree]) -> Self:
        self._restore_names(state)
        self._trees = trees
        self._fit_arrays()
        self._linear.restore(state["linear"])
        self._fit.restore(state["fit"])
        return self
