"""Corrects a classifier's probabilities by how its earlier predictions turned out."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from sketchwood.algorithms.calibration.kernels import (
    MIXES,
    POWERS,
    PROGRESS,
    Calibration,
    Floats,
    calibrate,
    choose_blend,
)
from sketchwood.algorithms.core.classifier import MAX_CLASSES, UNLABELLED
from sketchwood.algorithms.core.features import Labels
from sketchwood.algorithms.core.storage import Storable


class Calibrator(Storable):
    """Blends 54 fixed corrections by exponential weights on their recent log loss (Vovk, 1990).

    One of them changes nothing and another is the constant forecast, so it soon does about as well as the
    better of those two. Classes are numbered from 0 in the order of their first label. `counts` are the rows
    of each that the classifier has already learned.

    >>> calibrator, always_sure = Calibrator(), np.tile([1.0, 0.0], (4000, 1))
    >>> _ = calibrator.run(always_sure, np.tile(np.int32([0, 0, 0, 1]), 1000))
    >>> calibrator.apply(always_sure[:1]).round(1).tolist()
    [[0.8, 0.2]]
    """

    def __init__(self, counts: Sequence[float] = ()) -> None:
        self._arrays = Calibration(
            progress=np.zeros(1, PROGRESS),
            counts=np.zeros(MAX_CLASSES),
            shares=np.zeros(MAX_CLASSES),
            losses=np.zeros((POWERS, MIXES)),
            likelihoods=np.ones((POWERS, MIXES)),
            blend=np.zeros(POWERS + 2),
            scales=np.zeros(POWERS),
            roots=np.zeros(MAX_CLASSES),
        )
        self._arrays.progress["classes"], self._arrays.counts[: len(counts)] = len(counts), counts
        choose_blend(self._arrays)

    @property
    def classes(self) -> int:
        return int(self._arrays.progress["classes"][0])

    def run(
        self, raw: Floats, labels: Labels, weights: Floats | None = None, then: Floats | None = None
    ) -> Floats:
        """Correct each row's probabilities, and then learn from its label, unless that is negative.

        For late labels, `then` is the raw probabilities from when the row first came, with NaN for each
        class that was not yet known.
        """
        weights = np.ones(len(raw)) if weights is None else weights
        classes = max(self.classes, int(labels.max(initial=UNLABELLED)) + 1)
        if not len(raw) == len(labels) == len(weights) or (then is not None and raw.shape != then.shape):
            raise ValueError("the probabilities, labels and weights must be of the same rows")
        if not classes <= raw.shape[1] <= MAX_CLASSES:
            raise ValueError(f"{classes} classes are known, and the probabilities are of {raw.shape[1]}")
        corrected = np.zeros(raw.shape)
        arrays = self._arrays._replace(scales=np.empty(POWERS), roots=np.empty(classes))  # for threads
        raw, then = np.ascontiguousarray(raw), np.ascontiguousarray(raw[:0] if then is None else then)
        calibrate(arrays, raw, then, labels, weights, corrected)
        return corrected

    def apply(self, raw: Floats) -> Floats:
        return self.run(raw, np.full(len(raw), UNLABELLED, np.int32))

    @classmethod
    def pool(cls, parts: Sequence[tuple[Self, NDArray[np.int64]]], classes: int) -> Self:
        """One from several, each with the new number of each of its classes."""
        pooled = cls([0] * classes)
        for part, codes in parts:
            pooled._arrays.counts[codes] += part._arrays.counts[: len(codes)]
            pooled._arrays.losses[:] += part._arrays.losses
            pooled._arrays.progress["unpredicted"] += part._arrays.progress["unpredicted"]
        choose_blend(pooled._arrays)
        return pooled

    def _state(self) -> dict[str, Any]:
        arrays = self._arrays
        return {
            "progress": arrays.progress[0].item(),
            **{name: getattr(arrays, name)[: self.classes] for name in ("counts", "shares")},
            **{name: getattr(arrays, name) for name in ("losses", "likelihoods", "blend")},
        }

    @classmethod
    def _from_state(cls, state: dict[str, Any]) -> Self:
        calibrator = cls()
        calibrator._arrays.progress[0] = tuple(state.pop("progress"))
        for name, values in state.items():
            getattr(calibrator._arrays, name)[: len(values)] = values
        return calibrator
