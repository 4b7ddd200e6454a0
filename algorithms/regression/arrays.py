"""What a regressor keeps beside its linear model and its trees."""
# ruff: noqa: RUF009 - `array` makes a dataclass field

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from sketchwood.algorithms.core.bundle import Bundle, array
from sketchwood.algorithms.core.fences import FENCE, new_fences
from sketchwood.algorithms.trees.arrays import Array

# The linear model's functions. A correction fits the errors that those before it leave, and forgets faster.
BASE, SLOW_CORRECTION, FAST_CORRECTION, LOG_SPREAD = range(4)
FUNCTIONS = ("base", "slow correction", "fast correction", "log spread")

OPINIONS = (
    "base",
    "slowly corrected",
    "typical value",
    "quickly corrected",
    "last error added",
    "last value",
)
# There are two blends of them. A snapshot predicts with the second, whose opinions do not go stale at once.
LIVE, STEADY = range(2)
STEADY_OPINIONS = 3

# A note is what was said of a row: these four for each blend, the opinions, and the `era`.
PREDICTION, LOW, HIGH, EXPECTED_ERROR = range(4)
SAID = 4
FIRST_OPINION = 2 * SAID
LAST_VALUE = FIRST_OPINION + OPINIONS.index("last value")
ERA = FIRST_OPINION + len(OPINIONS)
NOTE_SIZE = ERA + 1

NO_TARGET, LEARNED, WILD = range(3)  # a row's fate
STARTS_AGAIN = 4  # is added to that when earlier targets turn out to be wild, or the targets have moved far

# A node's values. FADED is the model's `faded` at the node's last row. Its weights are for the linear inputs.
ROWS, EVIDENCE, FADED, MEAN_TARGET, NODE_WEIGHTS = range(5)
NODE_MASK = 0xFFFF  # the bits of a node's key that hold its number

PROGRESS = np.dtype(
    [
        (name, "f8")
        for name in (
            "coverage",
            "targets",  # how many have come, wild ones included
            "era",  # how often it has started. Notes from before that are of no use
            "rows",  # learned in this era
            *("error", "usual_error"),  # the base's mean absolute error: lately, and over a long time
            "lag",  # the share of that which the slow correction has lately saved
            "peak_error",  # of the steady blend
            "faded",  # the nodes have kept exp(-faded) of their first evidence, after falls in the error
            *("typical_target", "last_target", "last_error"),
            "has_negative",
        )
    ]
)

BLEND = np.dtype(
    [
        (name, "f8")
        for name in (
            "error",  # lately, of the predictions made at the time
            *("below", "above"),  # the interval's ends, in units of a row's expected error
            "caution",  # those ends aim at exp(-caution) times the share of misses that is allowed
        )
    ]
)

_SMALL = ("progress", "fence", "blends", "trust")


@dataclass(frozen=True, eq=False)
class Fit(Bundle):
    progress: Array = array(PROGRESS, 1)
    fence: Array = array(FENCE, 1)  # of the target
    blends: Array = array(BLEND, 2)
    trust: Array = array(np.float64, 2, len(OPINIONS))
    keys: Array = array(np.int64, "trees", "nodes")  # of the path for which a node's values were learned
    values: Array = array(np.float64, "trees", "nodes", "inputs + 4")

    @classmethod
    def blank(cls, coverage: float, trees: int, nodes: int) -> Self:
        progress, blends, trust = np.zeros(1, PROGRESS), np.zeros(2, BLEND), np.zeros((2, len(OPINIONS)))
        progress["coverage"] = coverage
        by_node = np.zeros((trees, nodes), np.int64), np.zeros((trees, nodes, NODE_WEIGHTS + 1))
        return cls(progress, new_fences(1), blends, trust, *by_node)

    def grown(self, inputs: int) -> Self:
        values, used = np.zeros((*self.keys.shape, NODE_WEIGHTS + inputs)), np.nonzero(self.keys)
        values[used[0], used[1], : self.values.shape[2]] = self.values[used]
        return replace(self, values=values)

    def stored(self) -> dict[str, Any]:
        used = np.nonzero(self.keys)
        by_node = {"nodes": np.array(used, np.int16), "keys": self.keys[used], "values": self.values[used]}
        return {name: getattr(self, name).view(np.float64) for name in _SMALL} | by_node

    def restore(self, stored: Mapping[str, Any]) -> None:
        """Into arrays that have grown to the stored model's size."""
        for name in _SMALL:
            getattr(self, name).view(np.float64)[:] = stored[name]
        self.keys[*stored["nodes"]], self.values[*stored["nodes"]] = stored["keys"], stored["values"]
