"""How a forest's CVFDTs differ: in their memory, in what new nodes replay, and in their features."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from sketchwood.algorithms.core.features import Features

# The first tree takes the first of these, and the others take the rest in turn.
RECIPES: list[dict[str, Any]] = [
    {"delta": 0.05, "n_min": 100},
    {"window": 500, "delta": 0.1, "n_min": 100, "max_alternates": 1, "max_depth": 2},
    {"window": 16_000, "delta": 0.05, "replay": 8000, "max_alternates": 1},
]
_ALWAYS_KEPT = 2  # features of each type, or a tree of a narrow stream could be left with none


def recipe(tree: int) -> dict[str, Any]:
    return RECIPES[tree and 1 + (tree - 1) % (len(RECIPES) - 1)]


def columns(tree: int, features: Features) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """A tree's numeric and text features. All but the first go without about one in three."""
    numeric, text = (np.arange(len(names)) for names in (features.numeric, features.text))
    if not tree:
        return numeric, text
    run = 1 + (tree - 1) // 3
    numeric, text = (own[(own < _ALWAYS_KEPT) | ((own // run + tree) % 3 > 0)] for own in (numeric, text))
    return numeric, text
