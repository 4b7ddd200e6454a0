"""What every regressor offers, built on one batch step."""

from abc import abstractmethod
from collections.abc import Mapping
from decimal import Decimal
from math import isinf, nan
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sketchwood.algorithms.core.features import Examples
from sketchwood.algorithms.core.supervised import Supervised
from sketchwood.algorithms.core.tables import Dataset, read_numbers
from sketchwood.algorithms.core.weights import checked_weight, read_weights
from sketchwood.algorithms.online.rows import Floats, Integers
from sketchwood.algorithms.regression.arrays import HIGH, LEARNED, LOW, NOTE_SIZE, PREDICTION
from sketchwood.algorithms.regression.targets import Fates

_NO_TARGET = np.array([nan])


class Forecast(NamedTuple):
    """What was said of each row before it was learned. NaN for a row that came before any target."""

    notes: Floats  # hand these back with the targets, if they come later
    fates: Fates

    @property
    def prediction(self) -> Floats:
        return self.notes[:, PREDICTION]

    @property
    def low(self) -> Floats:
        return self.notes[:, LOW]

    @property
    def high(self) -> Floats:
        return self.notes[:, HIGH]

    @property
    def learned(self) -> NDArray[np.bool_]:
        return np.asarray(self.fates & LEARNED != 0)


class Regressor(Supervised):
    """A subclass gives `_step` and `_grow`, and adds its own state to `_state` and `_from_state`."""

    _role = "Regressor"
    _rows_a_step = 2048

    @property
    @abstractmethod
    def seen(self) -> int:
        """The rows that it has learned."""

    @abstractmethod
    def _step(self, rows: Examples, targets: Floats, origins: Integers, notes: Floats, first: int) -> Fates:
        """Write each row's note from `notes[first]` on, then learn the row unless its target is NaN."""

    def _step_apart(self, rows: Examples, targets: Floats) -> Forecast:
        """For rows that are only predicted, or only learned. The result is good until the next call."""
        notes = np.empty((len(targets), NOTE_SIZE))
        return Forecast(notes, self._step(rows, targets, np.full(len(targets), -1), notes, 0))

    def learn_one(self, x: Mapping[Any, Any], y: float | None, w: float | None = 1.0) -> None:
        rows, new_features = self.features.read_dict(x)
        target = _checked_target(y)
        if (w != 1 and not (w := checked_weight(w))) or target != target:
            return
        if new_features:
            self._extend(new_features, None)
            rows = self.features.read_dict(x)[0]
        if w != 1:
            rows = rows._replace(weights=np.array([w]))
        self._step_apart(rows, np.array([target]))

    def predict_one(self, x: Mapping[Any, Any]) -> float | None:
        """None until a row has been learned."""
        return self._note_one(x)[PREDICTION]

    def predict_interval_one(self, x: Mapping[Any, Any]) -> tuple[float | None, float | None]:
        """The ends of an interval that has lately held the share `coverage` of the targets."""
        note = self._note_one(x)
        return note[LOW], note[HIGH]

    def learn_many(self, X: Any, y: Any, w: Any = None, *, notes: Floats | None = None) -> None:
        """If the targets are late, `notes` are those that `run` made of the rows when they came.

        Without, a model finds the notes of its newest predictions itself, as `learn_one` does.
        """
        if notes is not None:
            self.run(X, y, w, notes=notes)
            return
        table, weights, targets = self._read_all(X, y, w, strict=True)
        for place, rows, _, learns in self._pieces(table, weights, targets == targets, {}):
            if learns:
                self._step_apart(rows, targets[place])

    def predict_many(self, X: Any) -> Floats:
        return self.test_then_train(X, None)

    def predict_interval_many(self, X: Any) -> Floats:
        """A row for each of X's, with the low end and the high one."""
        return self.run(X).notes[:, [LOW, HIGH]]

    def test_then_train(self, X: Any, y: Any, w: Any = None) -> Floats:
        """Each row's prediction from before it was learned: NaN for a model's very first row."""
        return self.run(X, y, w).prediction.copy()

    def run(
        self,
        X: Any,
        y: Any = None,
        w: Any = None,
        *,
        strict: bool = True,
        notes: Floats | None = None,
        origins: Integers | None = None,
    ) -> Forecast:
        """`test_then_train` with intervals. Unless `strict`, an infinite value counts as missing.

        Row i was first predicted with `notes[i]`. With `origins`, that is note `origins[i]` among `notes`
        and then this call's own, or none if it is -1.
        """
        table, weights, targets = self._read_all(X, y, w, strict)
        is_apart = y is None and origins is None
        known, origins = _notes_and_origins(notes, origins, len(table))
        first, fates = len(known) - len(table), np.empty(len(table), np.uint8)
        for place, rows, predicts, learns in self._pieces(table, weights, targets == targets, {}):
            at, own = first + place.start, targets[place] if learns else _NO_TARGET
            said = known[at].copy()
            with self._lock:
                if is_apart:
                    known[first:][place], fates[place] = self._step_apart(rows, own)
                else:
                    fates[place] = self._step(rows, own, origins[place], known, at)
            if not predicts:
                known[at] = said
        return Forecast(known[first:], fates)

    def _read_all(self, X: Any, y: Any, w: Any, strict: bool) -> tuple[Dataset, Floats, Floats]:
        """The rows, their weights and their targets."""
        table = self._read(X, strict)
        weights = read_weights(w, len(table), strict)
        return table, weights, np.where(weights > 0, _read_targets(y, len(table), strict), nan)

    def __sklearn_is_fitted__(self) -> bool:
        return self.seen > 0

    def _note_one(self, x: Mapping[Any, Any]) -> list[float | None]:
        with self._lock:
            note: list[Any] = self._step_apart(self.features.read_dict(x)[0], _NO_TARGET).notes.tolist()[0]
        return note if note[PREDICTION] == note[PREDICTION] else [None] * NOTE_SIZE


def _checked_target(target: object) -> float:
    """NaN for a missing one."""
    if type(target) is not float:
        if target is None or (isinstance(target, str) and not target):
            return nan
        if not isinstance(target, Real | Decimal | np.bool_):
            raise TypeError(f"a target is a number, not a {type(target).__name__}")
        target = float(target)
    if isinf(target):
        raise ValueError("the target is infinite")
    return target


def _read_targets(y: Any, rows: int, strict: bool) -> Floats:
    targets = np.full(rows, nan) if y is None else read_numbers("targets", y, rows)
    infinite = np.isinf(targets)
    if strict and infinite.any():
        raise ValueError(f"the target is infinite in row {infinite.argmax()}")
    return np.where(infinite, nan, targets)


def _notes_and_origins(notes: Floats | None, origins: Integers | None, rows: int) -> tuple[Floats, Integers]:
    """The earlier notes with room for the new ones. Kernels do no bounds checks, so origins are checked."""
    earlier = np.empty((0, NOTE_SIZE)) if notes is None else np.asarray(notes, np.float64)
    if earlier.shape[1:] != (NOTE_SIZE,) or (origins is None and notes is not None and len(earlier) != rows):
        raise ValueError("`notes` must be those of a regressor's `run`, one for each of the rows")
    if origins is None:
        origins = np.full(rows, -1) if notes is None else np.arange(rows)
    origins = np.array(origins, np.int64)
    if origins.shape != (rows,) or ((origins < -1) | (origins > len(earlier) + np.arange(rows))).any():
        raise ValueError("each row needs an origin: -1, or the place of a note that was made before it")
    known = np.empty((len(earlier) + rows, NOTE_SIZE))
    known[: len(earlier)] = earlier
    return known, origins
