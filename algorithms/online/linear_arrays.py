"""The arrays of a linear model, for the classifier and the regressors: how they grow and are stored."""
# ruff: noqa: RUF009 - `array` makes a dataclass field

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from sketchwood.algorithms.core.bundle import Bundle, array
from sketchwood.algorithms.core.features import Features
from sketchwood.algorithms.core.fences import FENCE, Fences, new_fences, restore_fences, stored_fences
from sketchwood.algorithms.core.tables import Name
from sketchwood.algorithms.online.keys import hash_key
from sketchwood.algorithms.online.rows import Floats, Integers
from sketchwood.algorithms.privacy import FEWEST_ROWS

COUNT, MEAN, SQUARES = range(3)  # rows of `LinearModel.moments`
# A weight, and what sets its step: decayed squared gradients, a count of updates, or a regressor's evidence.
WEIGHT, GRADIENTS = range(2)
MOST_WORDS = 255

LINEAR_STATE = np.dtype(
    [
        ("seen", "i8"),
        ("mean_log_weight", "f8"),  # of the rows
        ("rate", "f8"),
        ("decay", "f8"),  # of the squared gradients, at each step
        ("is_perceptron", "?"),  # which takes numbers as they are
    ],
    align=True,
)


@dataclass(frozen=True, eq=False)
class LinearModel(Bundle):
    """Several linear functions of the same inputs: one for each class, or for each part of a regressor."""

    state: Any = array(LINEAR_STATE, 1)
    moments: Floats = array(np.float64, 3, "numeric")
    fences: Fences = array(FENCE, "numeric")
    dense: Floats = array(np.float64, 2, "functions", "inputs")  # the intercept comes first
    hashed: Floats = array(np.float64, "slots", 2)  # shared by all text features and functions
    feature_salts: Integers = array(np.int64, "text")  # from names, so that learners agree on the slots
    salts: Integers = array(np.int64, "functions")
    inputs: Floats = array(np.float64, "inputs")  # scratch space for one row, as is `tokens`
    tokens: Integers = array(np.int64, "tokens")

    @classmethod
    def blank(cls) -> Self:
        sizes = np.zeros((3, 0)), new_fences(0), np.zeros((2, 0, 1)), np.zeros((0, 2))
        return cls(np.zeros(1, LINEAR_STATE), *sizes, _salts([]), _salts([]), np.ones(1), _salts([]))

    def grown(self, features: Features, functions: Sequence[str], bits: int) -> Self:
        width, texts = len(features.numeric), len(features.text)
        moments, dense = np.zeros((3, width)), np.zeros((2, len(functions), width + 1))
        moments[:, : self.moments.shape[1]] = self.moments
        dense[:, : self.dense.shape[1], : self.dense.shape[2]] = self.dense
        fences = np.append(self.fences, new_fences(width - len(self.fences)))
        hashed = np.zeros((1 << bits, 2)) if texts and not len(self.hashed) else self.hashed
        scratch = np.ones(width + 1), np.empty(texts * (MOST_WORDS + 1), np.int64)
        salts = _salts(features.text), _salts(functions)
        return type(self)(self.state, moments, fences, dense, hashed, *salts, *scratch)

    def stored(self) -> dict[str, Any]:
        used, mean_log_weight = self.hashed[:, GRADIENTS] > 0, self.state["mean_log_weight"][0]
        return {
            "seen": self.state["seen"][0],
            "moments": self.moments,
            "dense": self.dense,
            "used": np.packbits(used),
            "hashed": self.hashed.compress(used, axis=0),
            **stored_fences(self.fences),
            **({"mean_log_weight": mean_log_weight} if mean_log_weight else {}),
        }

    def published(self) -> dict[str, Any]:
        """`stored`, to predict with: smaller, and without the features that few rows have had."""
        stored, moments, dense = self.stored(), self.moments.copy(), self.dense.copy()
        scarce = np.flatnonzero(moments[COUNT] < FEWEST_ROWS)
        moments[:, scarce] = dense[:, :, scarce + 1] = 0
        compact = {"moments": moments, "dense": dense, "hashed": stored["hashed"].astype("<f4")}
        return {key: stored[key] for key in stored if key not in ("fences", "mean_log_weight")} | compact

    def restore(self, stored: Mapping[str, Any]) -> None:
        """Into arrays that have grown to the stored model's size."""
        self.state["seen"], self.state["mean_log_weight"] = stored["seen"], stored.get("mean_log_weight", 0)
        self.moments[:], self.dense[:] = stored["moments"], stored["dense"]
        restore_fences(self.fences, stored)
        self.hashed[np.flatnonzero(np.unpackbits(stored["used"]).view(bool))] = stored["hashed"]


def _salts(names: Iterable[Name]) -> Integers:
    return np.array([hash_key(name) for name in names], np.int64)
