"""From a classifier's probabilities to its decisions."""

import json
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from sketchwood.algorithms.core.classifier import UNLABELLED, likeliest
from sketchwood.algorithms.core.features import Labels
from sketchwood.algorithms.core.tables import Label
from sketchwood.schemas.definitions import ModelDefinition
from sketchwood.schemas.errors import SketchwoodError

_LABEL_TYPES = {"text": pa.string(), "number": pa.float64(), "integer": pa.int64(), "boolean": pa.bool_()}
_PYTHON_TYPES = {"text": (str,), "number": (int, float), "integer": (int,), "boolean": (bool,)}
_YES = ("yes", "y", "true", "1", "positive")


class DecisionRule:
    """The likeliest class. With a `threshold`, the positive class if and only if it is that likely."""

    def __init__(self, definition: ModelDefinition) -> None:
        self._model = definition.model
        kind = definition.stream.fields[str(self._model.label)]
        self.label_type = _LABEL_TYPES[kind]
        if (named := self._model.positive) is not None and type(named) not in _PYTHON_TYPES[kind]:
            raise SketchwoodError(
                f'{definition}.positive: "{self._model.label}" is {kind}, and {json.dumps(named)} is not.'
            )

    def positive(self, classes: Sequence[Label], commonest: int) -> Label | None:
        """The class that is named. Otherwise, of two: true, the larger number, a yes, or the rarer."""
        if self._model.positive is not None or len(classes) != 2:
            return self._model.positive
        if self.label_type != pa.string():
            return max(classes)
        affirming = [label for label in classes if str(label).lower() in _YES]
        return affirming[0] if len(affirming) == 1 else classes[1 - max(commonest, 0)]

    def choose(
        self, classes: Sequence[Label], probabilities: NDArray[np.float64], commonest: Labels
    ) -> Labels:
        """Class codes. Each row goes by the classes that were known, and the commonest, when it came."""
        if self._model.threshold is None or not classes:
            return likeliest(probabilities)
        known, rows = np.count_nonzero(probabilities, axis=1), np.arange(len(probabilities))
        if (named := self._model.positive) is not None:
            positive = np.full(len(rows), classes.index(named) if named in classes else 0)
            applies = (known > 1) & (named in classes)
        else:
            either = [self.positive(classes[:2], code) for code in (0, 1)]
            positive = np.array([label != classes[0] for label in either], int)[commonest.clip(0, 1)]
            positive, applies = positive.clip(max=len(classes) - 1), known == 2
        ranked, is_flagged = probabilities.copy(), probabilities[rows, positive] >= self._model.threshold
        ranked[rows[applies], positive[applies]] = 2 * is_flagged[applies]
        return likeliest(ranked)

    def table(
        self, classes: Sequence[Label], probabilities: NDArray[np.float64], codes: Labels
    ) -> pa.RecordBatch:
        unknown, by_class = codes == UNLABELLED, pa.nulls(len(codes))
        if classes:
            names = [label if isinstance(label, str) else json.dumps(label) for label in classes]
            by_class = pa.StructArray.from_arrays(list(probabilities.T), names, mask=pa.array(unknown))
        prediction = pa.array(classes, self.label_type).take(pa.array(codes, mask=unknown))
        return pa.record_batch({"prediction": prediction, "probabilities": by_class})
