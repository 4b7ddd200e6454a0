"""What every classifier offers, built on one batch step."""

from abc import abstractmethod
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sketchwood.algorithms.core.estimator import dense
from sketchwood.algorithms.core.features import Examples, Labels, NewFeature
from sketchwood.algorithms.core.supervised import Supervised
from sketchwood.algorithms.core.tables import Dataset, Label, read_labels
from sketchwood.algorithms.core.weights import checked_weight, read_weights

MAX_CLASSES = 256
MAX_LABEL_LENGTH = 256
UNLABELLED = -1

_ONE_LABEL = {code: np.array([code], np.int32) for code in range(MAX_CLASSES)}
_NO_LABEL = np.array([UNLABELLED], np.int32)


class Outcome(NamedTuple):
    probabilities: NDArray[np.float64]  # (rows, classes). All zero for a row that came before any class
    labels: Labels


class Classifier(Supervised):
    """A subclass gives `_step` and `_grow`, and adds its own state to `_state` and `_from_state`."""

    _role = "Classifier"
    _multiclass = True  # for River

    def __init__(self) -> None:
        super().__init__()
        self.classes: list[Label] = []
        self._codes: dict[Label, int] = {}
        self._one = np.empty((1, 0))  # one row's probabilities: allocating costs more than learning it

    @abstractmethod
    def _step(self, rows: Examples, labels: Labels, probabilities: NDArray[np.float64]) -> None:
        """Fill in each row's probabilities, then learn the row unless it is UNLABELLED.

        There is at least one class. An UNLABELLED row must change nothing.
        """

    def add_class(self, label: Label) -> None:
        """Give it a place among `classes` before any row has it."""
        self._extend([], label)

    def learn_one(self, x: Mapping[Any, Any], y: Label | None, w: float | None = 1.0) -> None:
        rows, new_features = self.features.read_dict(x)
        if w != 1 and not (w := checked_weight(w)):
            return
        code = self._codes.get(y)  # type: ignore[arg-type]
        if code is None or new_features:
            label = checked_label(y)
            if label is None:
                return
            if code is None and (problem := _past_limit(label, len(self.classes))):
                raise ValueError(problem)
            self._extend(new_features, label)
            rows, code = self.features.read_dict(x)[0], self._codes[label]
        if w != 1:
            rows = rows._replace(weights=np.array([w]))
        self._step(rows, _ONE_LABEL[code], self._one)

    def predict_proba_one(self, x: Mapping[Any, Any]) -> dict[Label, float]:
        """Each class's probability. Empty until a row has been learned."""
        return dict(zip(self.classes, self._score_one(x)))  # noqa: B905 - a keyword slows the call

    def predict_one(self, x: Mapping[Any, Any]) -> Label | None:
        scores = self._score_one(x)
        return self.classes[scores.index(max(scores))] if scores else None

    def learn_many(self, X: Any, y: Any, w: Any = None) -> None:
        for _ in self._steps(self._read(X), y, w):
            pass

    def predict_proba_many(self, X: Any) -> NDArray[np.float64]:
        """A row for each of X's, and a column for each of `classes`."""
        return self.run(X).probabilities

    def predict_many(self, X: Any) -> NDArray[Any]:
        return self.test_then_train(X, None)

    def test_then_train(self, X: Any, y: Any, w: Any = None) -> NDArray[Any]:
        """Each row's prediction from before it was learned: None for a model's very first row."""
        table = self._read(X)
        codes = np.full(len(table), UNLABELLED)
        for start, (probabilities, labels) in self._steps(table, y, w):
            codes[start : start + len(labels)] = likeliest(probabilities)
        is_uniform = len({type(label) for label in self.classes}) == 1 and UNLABELLED not in codes
        classes = np.array(self.classes) if is_uniform else np.array([*self.classes, None], object)
        return np.take(classes, codes)

    def run(self, X: Any, y: Any = None, w: Any = None, *, strict: bool = True) -> Outcome:
        """`test_then_train` with probabilities.

        Unless `strict`, an infinite value counts as missing, and so does a label past a limit.
        A negative or infinite weight then counts as 0.
        """
        table = self._read(X, strict)
        steps = list(self._steps(table, y, w, strict))
        outcome = Outcome(np.zeros((len(table), len(self.classes))), np.empty(len(table), np.int32))
        for start, (probabilities, labels) in steps:
            outcome.probabilities[start : start + len(labels), : probabilities.shape[1]] = probabilities
            outcome.labels[start : start + len(labels)] = labels
        return outcome

    @property
    def classes_(self) -> NDArray[Any]:
        """`classes` in sorted order, as scikit-learn has them. Numbers come before text."""
        ordered = sorted(self.classes, key=lambda label: (isinstance(label, str), label))
        return np.array(ordered, None if len(set(map(type, ordered))) == 1 else object)

    def predict_proba(self, X: Any) -> NDArray[np.float64]:
        """A row for each of X's, and a column for each of `classes_`."""
        return self.predict_proba_many(dense(X))[:, [self._codes[label] for label in self.classes_.tolist()]]

    def __sklearn_is_fitted__(self) -> bool:
        return bool(self.classes)

    def _score_one(self, x: Mapping[Any, Any]) -> list[float]:
        with self._lock:
            rows, _ = self.features.read_dict(x)
            if self.classes:
                self._step(rows, _NO_LABEL, self._one)
            scores: list[float] = self._one.tolist()[0]
        return scores

    def _run_step(self, rows: Examples, labels: Labels) -> NDArray[np.float64]:
        probabilities = np.empty((len(labels), len(self.classes)))
        if self.classes:
            with self._lock:
                self._step(rows, labels, probabilities)
        return probabilities

    def _steps(self, table: Dataset, y: Any, w: Any, strict: bool = True) -> Iterator[tuple[int, Outcome]]:
        weights = read_weights(w, len(table), strict)
        labels, new_classes = self._code_labels(y, weights > 0, strict)
        for place, rows, predicts, learns in self._pieces(table, weights, labels != UNLABELLED, new_classes):
            probabilities = self._run_step(rows, labels[place] if learns else _NO_LABEL)
            if predicts:
                yield place.start, Outcome(probabilities, labels[place])

    def _code_labels(
        self, y: Any, wanted: NDArray[np.bool_], strict: bool
    ) -> tuple[Labels, dict[int, Label]]:
        """The codes that the labels will have, and the new classes by their first row."""
        if y is None:
            return np.full(len(wanted), UNLABELLED, np.int32), {}
        distinct, indexes = read_labels(y, wanted)
        codes = np.full(len(distinct) + 1, UNLABELLED, np.int32)
        known, new = dict(self._codes), {}
        for index, label in enumerate(map(checked_label, distinct)):
            if label is not None and label not in known:
                if not (problem := _past_limit(label, len(known))):
                    known[label] = len(known)
                    new[int((indexes == index).argmax())] = label
                elif strict:
                    raise ValueError(problem)
            codes[index] = known.get(label, UNLABELLED)  # type: ignore[arg-type]
        return codes[indexes], new

    def _extend(self, features: list[NewFeature], label: Label | None) -> None:
        if label is not None and label not in self._codes:
            self._name_classes([*self.classes, label])
        super()._extend(features, label)

    def _name_classes(self, classes: list[Label]) -> None:
        self.classes, self._one = classes, np.empty((1, len(classes)))
        self._codes = {label: code for code, label in enumerate(classes)}

    def _state(self) -> dict[str, Any]:
        return super()._state() | {"classes": self.classes}

    def _restore_names(self, state: Mapping[str, Any]) -> None:
        super()._restore_names(state)
        self._name_classes(list(state["classes"]))


def likeliest(probabilities: NDArray[np.float64]) -> NDArray[np.int32]:
    """Each row's likeliest class, or UNLABELLED if all are 0. NumPy's argmax is slow over short rows."""
    codes, best = np.full(len(probabilities), UNLABELLED, np.int32), np.zeros(len(probabilities))
    for code, column in enumerate(probabilities.T):
        codes += (column > best) * (code - codes)
        np.maximum(best, column, out=best)
    return codes


def checked_label(label: object) -> Label | None:
    """None for a missing one."""
    if isinstance(label, np.generic):
        label = label.item()
    if label is None or label == "" or label != label:
        return None
    if not isinstance(label, str | int | float):
        raise TypeError(f"a label is text, a number or a boolean, not a {type(label).__name__}")
    return label


def _past_limit(label: Label, known_classes: int) -> str | None:
    if known_classes >= MAX_CLASSES:
        return f"a model takes at most {MAX_CLASSES} classes. Is the label a quantity or an id?"
    if isinstance(label, str) and len(label) > MAX_LABEL_LENGTH:
        return f"a label has at most {MAX_LABEL_LENGTH} characters, and one has {len(label):,}"
    if isinstance(label, int) and not -(2**63) <= label < 2**64:
        return "an integer label must fit in 64 bits"
    return None
