"""A global classifier, loaded: the learners' models as one, calibrated, and what they inherited."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, cast

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from sketchwood.algorithms.calibration import Calibrator
from sketchwood.algorithms.core.tables import Label
from sketchwood.workers.models.saved import SavedModel
from sketchwood.workers.models.scores.scoreboard import Floats
from sketchwood.workers.models.supervised import SupervisedKind


@dataclass
class GlobalClassifier:
    features: list[str]
    classes: list[Label]
    commonest: int
    model: Any  # what `thaw` gave
    calibrator: Calibrator  # of that model's classes
    inherited: SavedModel | None  # `start_from`, for as long as it has a share
    share: float

    def probabilities(self, columns: pa.RecordBatch, classes: Sequence[Label]) -> Floats:
        """With a column for each of `classes`, which include its own."""
        raw = self.model.run(columns.select(self.features), strict=False).probabilities
        own = np.zeros((len(raw), len(classes)))
        own[:, codes_of(self.model.classes, classes)] = self.calibrator.apply(raw)
        if self.inherited is None:
            return own
        inherited = classifier_in(self.inherited).probabilities(columns, classes)
        return self.share * inherited + (1 - self.share) * own


def classifier_in(saved: SavedModel) -> GlobalClassifier:
    return cast(SupervisedKind[GlobalClassifier], saved.kind).loaded(saved.model)


def codes_of(labels: Sequence[Label], classes: Sequence[Label]) -> NDArray[np.int64]:
    codes = {label: code for code, label in enumerate(classes)}
    return np.array([codes[label] for label in labels], np.int64)
