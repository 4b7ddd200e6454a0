"""The distribution of a tree's recent rows, which sets the weight of its vote on a row."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sketchwood.algorithms.core.checks import LARGEST
from sketchwood.algorithms.core.features import Examples, Features
from sketchwood.algorithms.core.tables import Name
from sketchwood.algorithms.privacy import FEWEST_ROWS
from sketchwood.algorithms.trees.arrays import MISSING, OTHER, Tree
from sketchwood.algorithms.trees.binning import MAX_VALUES, NUMERIC_SAMPLE, Binning, sorted_columns
from sketchwood.algorithms.trees.layout import window_of
from sketchwood.algorithms.trees.step import text_keys

TreeProfile = Mapping[Name, Mapping[str, Any]]

_QUANTILES = 128
_GRID = 12  # cells for a numeric feature with more distinct values than _QUANTILES
_UNSEEN = 1e-4  # the share of a cell in which a tree has seen no row


def profile_of(tree: Tree, binning: Binning, features: Features) -> TreeProfile:
    """For each feature, some values and the share of the newest rows that each stands for."""
    window, profile = window_of(tree, NUMERIC_SAMPLE), {}
    size = max(1, len(window.labels))
    for name, column in zip(features.numeric, sorted_columns(window.values), strict=True):
        values = _typical_values(column)
        missing = 1 - len(column) / size if len(values) else 1.0
        profile[name] = {"values": values, "missing": missing, "rows": size}
    places = (tree.state["seen"][0] - 1 - np.arange(len(window.labels))) % len(tree.labels)
    text_bins = tree.bins[places, len(features.numeric) :].T
    for name, bins, known in zip(features.text, text_bins, binning.vocabularies, strict=True):
        shares = (np.bincount(bins, minlength=OTHER + 1 + len(known)) / size).astype(np.float32)
        profile[name] = {"values": known, "shares": shares, "rows": size}
    return profile


def _typical_values(ordered: NDArray[np.float64]) -> NDArray[np.float64]:
    """One for each equal part of the rows: its middle value if many rows share that, or else its mean."""
    points = min(_QUANTILES, len(ordered) // FEWEST_ROWS)
    if not points:
        return ordered[:0]
    bounds = np.arange(points + 1) * len(ordered) // points
    middles = ordered[(bounds[:-1] + bounds[1:]) // 2]
    sharing = np.searchsorted(ordered, middles, side="right") - np.searchsorted(ordered, middles)
    means = np.add.reduceat(np.clip(ordered, -LARGEST, LARGEST), bounds[:-1]) / np.diff(bounds)
    return np.where(sharing >= FEWEST_ROWS, middles, means)


class Densities:
    """Each tree's share of rows around a point, taking features as independent, on a grid common to all."""

    def __init__(self, profiles: Sequence[TreeProfile], features: Features) -> None:
        self._numeric = [_numeric_grid([each.get(name) for each in profiles]) for name in features.numeric]
        self._text = [_text_grid([each.get(name) for each in profiles]) for name in features.text]
        self._trees = len(profiles)

    def log_density(self, rows: Examples) -> NDArray[np.float64]:
        """By row and tree."""
        total = np.zeros((len(rows.numbers), self._trees))
        for column, (edges, log_shares) in zip(rows.numbers.T, self._numeric, strict=True):
            total += log_shares[np.searchsorted(edges, column)]  # NaN sorts after the last edge, infinity
        for keys, (known, log_shares) in zip(text_keys(rows).T, self._text, strict=True):
            cells = np.searchsorted(known, keys, side="right") - 1
            total += log_shares[np.where(known[cells] == keys, cells, -1)]
        return total


def _log_shares(shares: NDArray[np.float64], parts: list[Mapping[str, Any]]) -> NDArray[np.float64]:
    """By cell and tree. Shrunk towards the pooled shares, to remove differences due to sampling."""
    rows = np.array([part["rows"] for part in parts])
    pooled = (shares @ rows / rows.sum())[:, None]
    chi_squared = np.sum(rows * (shares - pooled) ** 2 / (pooled + 1e-12))
    by_chance = 2 * (len(parts) - 1) * (np.count_nonzero(pooled) - 1)  # twice its expected value
    real = 1 - by_chance / chi_squared if chi_squared > max(by_chance, 0) else 0
    return np.asarray(np.log(pooled + real * (shares - pooled) + _UNSEEN))


def _numeric_grid(parts: list[Mapping[str, Any] | None]) -> tuple[NDArray[Any], NDArray[np.float64]]:
    given = [part or {"values": np.zeros(0), "missing": 1.0, "rows": 1} for part in parts]
    pooled = np.sort(np.concatenate([part["values"] for part in given]).astype(float))
    distinct = np.unique(pooled)
    edges = distinct[1:] / 2 + distinct[:-1] / 2
    if len(distinct) > _QUANTILES:
        edges = np.unique(pooled[np.arange(1, _GRID) * len(pooled) // _GRID])
    edges = np.append(edges, np.inf)
    shares = np.empty((len(edges) + 1, len(given)))
    for tree, part in enumerate(given):
        points = np.bincount(np.searchsorted(edges, part["values"]), minlength=len(edges))
        shares[:-1, tree] = points * (1 - part["missing"]) / max(1, len(part["values"]))
        shares[-1, tree] = part["missing"]
    return edges, _log_shares(shares, given)


def _text_grid(parts: list[Mapping[str, Any] | None]) -> tuple[NDArray[np.uint32], NDArray[np.float64]]:
    given = [
        part or {"values": np.zeros(0, np.uint32), "shares": np.array([1.0, 0.0]), "rows": 1}
        for part in parts
    ]
    known = np.unique(np.concatenate([np.array([MISSING], np.uint32), *(part["values"] for part in given)]))
    shares = np.zeros((len(known) + 1, len(given)))  # the last is for values that no tree has a bin for
    for tree, part in enumerate(given):
        shares[np.searchsorted(known, part["values"]), tree] = part["shares"][OTHER + 1 :]
        shares[:, tree] = np.maximum(shares[:, tree], part["shares"][OTHER] / MAX_VALUES)
        shares[0, tree] = part["shares"][MISSING]
    return known, _log_shares(shares, given)
