"""Online linear classification: logistic regression with adaptive steps, and the perceptron."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import NDArray

from sketchwood.algorithms.core.checks import check_positive, check_whole
from sketchwood.algorithms.core.classifier import Classifier
from sketchwood.algorithms.core.features import Examples, Labels
from sketchwood.algorithms.core.fences import LASTING
from sketchwood.algorithms.core.storage import pack
from sketchwood.algorithms.core.tables import Label, Name
from sketchwood.algorithms.online.linear_arrays import COUNT, GRADIENTS, SQUARES, WEIGHT, LinearModel
from sketchwood.algorithms.online.linear_kernels import compiled_step
from sketchwood.algorithms.online.moments import (
    naive_bayes,
    pool_moments,
    restandardized,
    unstandardized,
    wild_among,
)
from sketchwood.algorithms.online.rows import Floats
from sketchwood.algorithms.privacy import FEWEST_ROWS


class OnlineLinearClassifier(Classifier):
    """A weight for each feature and class.

    `logistic` is softmax regression. It standardizes numbers as they arrive, so they need no scaling, and
    gives each weight its own step (AdaGrad) from about its last `memory` gradients, so it follows drift.
    `perceptron` is Rosenblatt's, on the numbers as they are and a constant 1. A wild value counts as missing.

    A text value, and each of its words, is hashed into a table of 2^`bits` weights.

    >>> model = OnlineLinearClassifier()
    >>> for _ in range(5):
    ...     model.learn_one({"subject": "cheap pills", "links": 9}, "spam")
    ...     model.learn_one({"subject": "lunch today?", "links": 0}, "ham")
    >>> model.predict_one({"subject": "more cheap stuff"})
    'spam'
    """

    format_version = 2  # added fences

    def __init__(
        self,
        loss: Literal["logistic", "perceptron"] = "logistic",
        *,
        learning_rate: float = 0.5,
        memory: int = 100_000,
        bits: int = 18,
    ) -> None:
        if loss not in ("logistic", "perceptron"):
            raise ValueError(f'loss must be "logistic" or "perceptron", not {loss!r}')
        super().__init__()
        self.loss = loss
        self.learning_rate = check_positive("learning_rate", learning_rate, 1e6)
        self.memory = check_whole("memory", memory, 1)
        self.bits = check_whole("bits", bits, 4, 22)
        self._weights = LinearModel.blank()
        state = self._weights.state
        state["rate"], state["decay"], state["is_perceptron"] = (
            learning_rate,
            1 - 1 / memory,
            loss != "logistic",
        )

    @property
    def seen(self) -> int:
        return int(self._weights.state["seen"][0])

    @property
    def weights(self) -> dict[Label, dict[Name, float]]:
        """What each numeric feature adds to each class's score: a standard deviation of it, if logistic."""
        rows = self._weights.dense[WEIGHT, :, 1:].tolist()
        return {
            label: dict(zip(self.features.numeric, row, strict=True))
            for label, row in zip(self.classes, rows, strict=True)
        }

    @classmethod
    def average(cls, models: Sequence[Self]) -> Self:
        """One model from several with the same settings, each weighted by the rows that it has learned.

        A hashed weight counts by its squared gradients, so a word that one model alone saw keeps its weight.
        Models that share no classes never learned to tell theirs from the others': naive Bayes does that.
        """
        if not models or any(model.get_params() != models[0].get_params() for model in models):
            raise ValueError("averaging needs one model or more, all with the same settings")
        mean = cls(**models[0].get_params())
        numeric = _union(model.features.numeric for model in models)
        text = _union(model.features.text for model in models)
        mean._restore_names({"numeric": numeric, "text": text, "classes": _union(m.classes for m in models)})
        mean._grow()
        mean._weights.state["seen"] = sum(model.seen for model in models)
        models = [model for model in models if model.seen]
        places = [[numeric.index(name) for name in model.features.numeric] for model in models]
        pooled, hashed, within = mean._weights.moments, mean._weights.hashed, np.zeros(len(numeric))
        rows_by_classes: Counter[frozenset[Label]] = Counter()
        every, wild = _moments_by_model(models, places, len(numeric))
        for model, moments in zip(models, every, strict=True):
            pooled[:] = pool_moments(pooled, moments)
            within += moments[SQUARES]
            rows_by_classes[frozenset(model.classes)] += model.seen
        apart = len(rows_by_classes) > 1 and sum(map(len, rows_by_classes)) == len(mean.classes)
        for model, columns, is_wild in zip(models, places, wild, strict=True):
            dense, rows = model._weights.dense.copy(), mean.seen
            if is_wild.any():  # its other weights were fitted around the wild values
                dense[:] = 0
            moments = np.where(is_wild[columns], pooled[:, columns], model._weights.moments)
            if mean.loss == "logistic":
                dense[WEIGHT] = restandardized(dense[WEIGHT], moments, pooled[:, columns])
            if apart:
                rows = rows_by_classes[frozenset(model.classes)]
                gate = naive_bayes(moments, pooled[:, columns], within[columns], rows / mean.seen)
                dense[WEIGHT] += gate if mean.loss == "logistic" else unstandardized(gate, pooled[:, columns])
            cells = np.ix_([0, 1], [mean._codes[k] for k in model.classes], [0, *(j + 1 for j in columns)])
            mean._weights.dense[cells] += dense * (model.seen / rows)
            if len(own := model._weights.hashed):
                used = np.flatnonzero(own[:, GRADIENTS] > 0)
                hashed[used, WEIGHT] += own[used, WEIGHT] * own[used, GRADIENTS]
                hashed[used, GRADIENTS] += own[used, GRADIENTS]
        hashed[:, WEIGHT] /= np.maximum(hashed[:, GRADIENTS], 1e-300)
        return mean

    def to_compact_bytes(self) -> bytes:
        """For `from_bytes`, to predict with: smaller, and with nothing that reveals a single row."""
        published = self._weights.published()
        if self.loss == "perceptron":
            dense = published["dense"]
            # Its weights are sums of the rows that it got wrong. A count of 0 means that none was kept.
            few = (dense[GRADIENTS] > 0) & (dense[GRADIENTS] < FEWEST_ROWS)
            fractions, exponents = np.frexp(dense[WEIGHT][few])
            dense[WEIGHT][few] = np.ldexp(np.round(fractions * 64) / 64, exponents)
        state = super()._state() | {"settings": self.get_params()} | published
        return pack(type(self).__name__, self.format_version, state)

    def _step(self, rows: Examples, labels: Labels, probabilities: Floats) -> None:
        compiled_step()(self._weights, rows, labels, probabilities)

    def _grow(self) -> None:
        # Tagged, or a class that shares a feature's name would cancel its salt.
        functions = [f"class {label!r}" for label in self.classes]
        self._weights = self._weights.grown(self.features, functions, self.bits)

    def _state(self) -> dict[str, Any]:
        return super()._state() | {"settings": self.get_params()} | self._weights.stored()

    @classmethod
    def _from_state(cls, state: Any) -> Self:
        model = cls(**state["settings"])
        model._restore_names(state)
        model._grow()
        model._weights.restore(state)
        return model


def _moments_by_model(
    models: Sequence[OnlineLinearClassifier], places: list[list[int]], width: int
) -> tuple[Floats, NDArray[np.bool_]]:
    """Each model's moments for all the features, and which of those are left blank because they are wild."""
    every, wild = np.zeros((len(models), 3, width)), np.zeros((len(models), width), np.bool_)
    for model, columns, moments in zip(models, places, every, strict=True):
        moments[:, columns] = model._weights.moments
    for j in np.flatnonzero((every[:, COUNT] < 2 * LASTING).any(axis=0)):
        wild[:, j] = wild_among(every[:, :, j].T)
    return np.where(wild[:, None], 0, every), wild


def _union(lists: Iterable[list[Any]]) -> list[Any]:
    return list(dict.fromkeys(item for items in lists for item in items))
