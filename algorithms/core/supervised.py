"""What classifiers and regressors share: checked input, and batches cut where a model must grow."""

from abc import abstractmethod
from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import pairwise
from threading import RLock
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sketchwood.algorithms.core.estimator import Estimator
from sketchwood.algorithms.core.features import Examples, Features, NewFeature
from sketchwood.algorithms.core.tables import Dataset, Label, read_table


class Piece(NamedTuple):
    place: slice  # in the batch
    rows: Examples
    predicts: bool
    learns: bool


class Supervised(Estimator):
    """Input is checked in full before anything changes. Batches are cut wherever a feature or class first
    appears, so a subclass sees the same calls to `_grow` between the same rows however they are batched.

    None, NaN and "" are missing values. A row with a missing label or target is predicted and not learned.
    `w` is a row's weight: how much it counts beside the others. A row of weight 0 is not learned either.
    Many threads may predict at once, but not while one learns.
    """

    _rows_a_step: ClassVar[int] = 16_384

    def __init__(self) -> None:
        self.features = Features([], [])
        self._lock = RLock()  # threads may predict at once, and that uses scratch arrays

    @abstractmethod
    def _grow(self) -> None:
        """Make room for what was just appended to `features.numeric`, `features.text` or `classes`."""

    def _read(self, X: Any, strict: bool = True) -> Dataset:
        table = read_table(X)
        self.features.check_table(table)
        if (infinite := np.isinf(table.numbers)).any():
            if strict:
                row, column = np.argwhere(infinite)[0]
                raise ValueError(f"feature {table.numeric[column]!r} is infinite in row {row}")
            return replace(table, numbers=np.where(infinite, np.nan, table.numbers))
        return table

    def _pieces(
        self,
        table: Dataset,
        weights: NDArray[np.float64],
        learned: NDArray[np.bool_],
        new_classes: Mapping[int, Label],
    ) -> Iterator[Piece]:
        """The rows in order. One that brings something new is predicted before the model grows."""
        new_features = self.features.new_in_table(table, learned)
        changes = {*new_classes, *(feature.row for feature in new_features)}
        cuts = {*range(0, len(table), self._rows_a_step), len(table), *changes, *(row + 1 for row in changes)}
        for start, end in pairwise(sorted(cuts)):
            place, is_new = slice(start, end), start in changes
            yield Piece(place, self.features.rows_of_table(table, weights, start, end), True, not is_new)
            if is_new:
                self._extend([new for new in new_features if new.row == start], new_classes.get(start))
                yield Piece(place, self.features.rows_of_table(table, weights, start, end), False, True)

    def _extend(self, features: list[NewFeature], label: Label | None) -> None:
        for feature in features:
            self.features.add(feature)
        self._grow()

    def _state(self) -> dict[str, Any]:
        return {"numeric": self.features.numeric, "text": self.features.text}

    def _restore_names(self, state: Mapping[str, Any]) -> None:
        """The inverse of `_state`, for a subclass's `_from_state`. It does not call `_grow`."""
        self.features = Features(list(state["numeric"]), list(state["text"]))
