"""The forest's long memory: boosted trees that replay a window, and are replaced a grove at a time."""

from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from sketchwood.algorithms.core.features import Examples, Labels
from sketchwood.algorithms.core.splitmix import mix
from sketchwood.algorithms.core.weights import HEAVIEST
from sketchwood.algorithms.forest.fitting import GRAIN, fit
from sketchwood.algorithms.forest.grove import FINE_BINS, Grove, Scores, add_scores
from sketchwood.algorithms.forest.work import Work
from sketchwood.algorithms.privacy import FEWEST_ROWS
from sketchwood.algorithms.trees.arrays import Array
from sketchwood.algorithms.trees.binning import (
    NUMERIC_SAMPLE,
    TEXT_SAMPLE,
    Binning,
    TextKeys,
    edges_of,
    sorted_columns,
    vocabulary_of,
)
from sketchwood.algorithms.trees.layout import single_if_exact

_GROVES, _TREES_A_GROVE = 7, 16
_MOST_SAMPLED = 8000  # rows for one tree, and at most half of the window
_FIRST_ROUND, _SHORTEST_WAIT = 32, 64  # rows
_YOUNG = 2000  # rows, before which the trees' weight in the vote says little
_OF_NO_USE, _OF_FULL_USE = 0.3, 0.7  # weights in the vote
_CHECK_EVERY = 1024  # rows
_LOWEST_RATE, _FIRST_RATE, _HIGHEST_RATE = 0.08, 0.2, 0.28
_SHYNESS = 0.15  # the share by which the outputs should fall short. The mixer makes up for it
_DRIFT_RISE = 1.5  # times the usual loss
_PACE = ("checked", "round_at", "age", "usual_loss", "weight", "rate")  # stored beside the window


class Window(NamedTuple):
    values: Array
    keys: Array
    labels: Array
    log_weights: Array
    scores: Array  # the sum of the bias and of all the groves' outputs

    def part(self, start: int, end: int) -> Self:
        return type(self)(*(column[start:end] for column in self))


class BoostedTrees:
    """The part that predicts."""

    def __init__(self) -> None:
        self.groves: list[Grove] = []  # the oldest first
        self.bias = np.zeros(0, np.float32)  # by class

    def scores(self, values: NDArray[np.float64], keys: TextKeys) -> Scores:
        scores = np.empty((len(values), len(self.bias)), np.float32)
        scores[:], bins = self.bias, _blank_bins(values, keys)
        for grove in self.groves:
            add_scores(grove, values, keys, *bins, scores, 1.0)
        return scores

    def gains(self, numeric: int, text: int) -> NDArray[np.float64]:
        """Of each feature's splits."""
        gains = np.zeros(numeric + text)
        for grove in self.groves:
            gains[grove.columns(numeric)] += grove.gains
        return gains

    def support(self, values: NDArray[np.float64], keys: TextKeys, label: int) -> NDArray[np.float64]:
        """What the trees add to one row's score for a class, shared among the features on its paths."""
        support, bins = np.zeros(values.size + keys.size), _blank_bins(values, keys)
        for grove in self.groves:
            add_scores(grove, values, keys, *bins, np.zeros((1, len(self.bias)), np.float32), 0.0)
            support[grove.columns(values.size)] += grove.support(bins[0][0], label)
        return np.maximum(support, 0)

    def published(self) -> dict[str, Any]:
        return {"bias": self.bias, "groves": [grove.stored() for grove in self.groves]}

    def restore(self, stored: dict[str, Any]) -> None:
        self.bias, self.groves = stored["bias"], [Grove.restored(grove) for grove in stored["groves"]]


class Booster(BoostedTrees):
    """Each round drops the oldest grove, and fits a new one to what the others leave unexplained."""

    def __init__(self, window: int, max_bytes: int) -> None:
        super().__init__()
        self._most_rows, self._max_bytes = window, max_bytes
        # The window's size: now, at the last check, and at the next round.
        self._size, self._checked, self._round_at = 0, 0, _FIRST_ROUND
        self._age, self._usual_loss = 0, np.inf  # since the last drift
        self._rate = _FIRST_RATE
        self._weight = 0.0  # the highest lately
        self._rows = self._blank_window(0, 0, 0)

    @property
    def due_in(self) -> int:
        """The rows until `review` must be called."""
        return min(self._round_at, self._checked + _CHECK_EVERY) - self._size

    @property
    def nbytes(self) -> int:
        return sum(array.nbytes for part in (self._rows, *map(Grove.arrays, self.groves)) for array in part)

    def keep(self, rows: Examples, keys: TextKeys, labels: Labels, scores: Scores) -> None:
        """Add the labelled rows, at most `due_in`, to the window."""
        if not len(learned := (labels >= 0).nonzero()[0]):
            return
        log_weights = np.log(np.maximum(rows.weights, 1e-300))
        columns: list[NDArray[Any]] = [rows.numbers, keys, labels, log_weights, scores]
        start, self._size = self._size, self._size + len(learned)
        for kept, column in zip(self._rows, columns, strict=True):
            kept[start : self._size] = column if len(learned) == len(labels) else column[learned]
        self._age += len(learned)

    def grow(self, numeric: int, text: int, classes: int) -> None:
        """A new class starts as rare as one row in the window."""
        old, rare = self._rows.part(0, self._size), _in_grains(-np.log1p(self._size))
        self.bias = np.append(self.bias, np.full(classes - len(self.bias), rare, np.float32))
        self._rows = new = self._blank_window(numeric, text, classes)
        new.values[: self._size], new.scores[: self._size] = np.nan, self.bias
        for into, column in zip(new, old, strict=True):
            into[tuple(map(slice, column.shape))] = column

    def review(self, seen: int, weight: float) -> None:
        """Check for drift, and boost if a round is due. `weight` is these trees' weight in the vote."""
        self._weight = max(weight, 0.8 * self._weight)  # after a drift it falls before a check can see why
        if self.groves:
            self._tune_rate()
        if self._has_drifted():
            self._age = (self._size - self._checked) // 2
            self._round_at = self._size = self._keep_newest(self._age)
            self.groves, self._rows.scores[:] = [], self.bias
        if self._size == self._round_at:
            if len(self.bias) > 1:
                self._add_grove(self._rows.part(0, self._size), seen)
            self._schedule()
        self._checked = self._size

    def _tune_rate(self) -> None:
        """Lower the learning rate if the trees were too sure of the newest rows, and raise it if not."""
        _, _, labels, log_weights, scores = self._rows.part(self._checked, self._size)
        shares, weights, added = np.exp(_log_shares(scores)), _relative(log_weights), scores - self.bias
        added -= (shares * added).sum(axis=1, keepdims=True)
        slope, curve = weights @ added[np.arange(len(labels)), labels], weights @ (shares * added**2).sum(1)
        stretch = (slope - _SHYNESS * curve) / (curve + 20)  # a Newton step for a factor on the outputs
        step = np.clip(stretch * min(1, 8 * len(labels) / self._size), -0.5, 0.5)
        self._rate = float(np.clip(self._rate * np.exp(step), _LOWEST_RATE, _HIGHEST_RATE))

    def _has_drifted(self) -> bool:
        """Whether trees that were of use have done far worse on the newest rows than they used to."""
        if self._size - self._checked < _CHECK_EVERY // 8:
            return False
        _, _, labels, _, scores = self._rows.part(self._checked, self._size)
        losses = np.minimum(-_log_shares(scores)[np.arange(len(labels)), labels], 10)
        loss, usual, error = float(losses.mean()), self._usual_loss, losses.std() / np.sqrt(len(losses))
        has_drifted = self._weight > _OF_NO_USE and loss - 4 * error > _DRIFT_RISE * usual + 0.01
        self._usual_loss = np.inf if has_drifted else loss if usual == np.inf else usual + (loss - usual) / 4
        return bool(has_drifted)

    def _schedule(self) -> None:
        """A round comes when the rows have grown by an eighth, or by a half if these trees are of no use."""
        use = 1 if self._age < _YOUNG else np.interp(self._weight, (_OF_NO_USE, _OF_FULL_USE), (0, 1))
        room = self._room(self._rows.values.shape[1], self._rows.keys.shape[1], len(self.bias))
        rows = min(self._age / (2 + 6 * use), room / (2 + 2 * use))
        wait = max(min(self._age, _SHORTEST_WAIT), int(rows))
        self._round_at = min(self._size + wait, room)
        self._size = self._keep_newest(self._round_at - wait)

    def _keep_newest(self, rows: int) -> int:
        old = self._rows.part(self._size - rows, self._size)
        self._rows = self._blank_window(old.values.shape[1], old.keys.shape[1], len(self.bias))
        for into, column in zip(self._rows, old, strict=True):
            into[:rows] = column
        return rows

    def _add_grove(self, window: Window, seen: int) -> None:
        (bins, reached), weights = _blank_bins(window.values, window.keys), _relative(window.log_weights)
        if len(self.groves) == _GROVES:
            add_scores(self.groves.pop(0), window.values, window.keys, bins, reached, window.scores, -1.0)
        totals = np.bincount(window.labels, weights, len(self.bias)) + 0.5
        former, self.bias = self.bias, _in_grains(np.log(totals / totals.sum()))
        window.scores[:] += self.bias - former
        if not bins.size:
            return
        binning = _binning(window, seen)
        grove = Grove.blank(binning, _TREES_A_GROVE, len(self.bias))
        add_scores(grove, window.values, window.keys, bins, reached, window.scores, 0.0)
        work = Work.of(bins, window.labels, weights, window.scores, binning.widths())
        trees = fit(grove, work, min(_MOST_SAMPLED, len(bins) // 2), self._rate, seen * _TREES_A_GROVE)
        self.groves.append(grove.first(trees))

    def _room(self, numeric: int, text: int, classes: int) -> int:
        """How many rows fit, with their scratch space, in what the groves leave of the memory limit."""
        groves = _GROVES * Grove.most_bytes(_TREES_A_GROVE, numeric, text, classes)
        a_row = 9 * numeric + 5 * text + 16 * classes + 26
        return min(self._most_rows, max(1000, (self._max_bytes - groves) // a_row))

    def _blank_window(self, numeric: int, text: int, classes: int) -> Window:
        rows = self._round_at
        by_row = np.zeros(rows, np.uint8), np.zeros(rows, np.float32)
        features = np.zeros((rows, numeric)), np.zeros((rows, text), np.uint32)
        return Window(*features, *by_row, np.zeros((rows, classes), np.float32))

    def stored(self) -> dict[str, Any]:
        values, keys, labels, log_weights, _ = self._rows.part(0, self._size)
        window = [single_if_exact(values), keys, labels, log_weights if log_weights.any() else 0]
        return self.published() | {"window": window} | {name: getattr(self, f"_{name}") for name in _PACE}

    def restore(self, stored: dict[str, Any]) -> None:
        super().restore(stored)
        values, keys, labels, _ = stored["window"]
        for name in _PACE:
            setattr(self, f"_{name}", stored[name])
        self._size = len(labels)
        self._rows = self._blank_window(values.shape[1], keys.shape[1], len(self.bias))
        window = self._rows.part(0, self._size)
        for into, column in zip(window, stored["window"], strict=False):
            into[:] = column
        window.scores[:] = self.scores(window.values, window.keys)


def _binning(window: Window, seed: int) -> Binning:
    """From a fresh sample, so that the groves' edges differ. A bin has several rows, to reveal none."""
    rows = len(window.labels)
    drawn = np.unique(mix(np.arange(seed, seed + NUMERIC_SAMPLE, dtype=np.uint64)) % np.uint64(rows))
    edges = np.full((window.values.shape[1], FINE_BINS), np.inf)
    for own, column in zip(edges, sorted_columns(window.values[drawn]), strict=True):
        bins = min(max(len(column) // (FEWEST_ROWS // 2), 1), FINE_BINS)
        own[:bins] = edges_of(column, bins)
    keys, labels, none = window.keys[-TEXT_SAMPLE:], window.labels[-TEXT_SAMPLE:], np.zeros(0, np.uint32)
    return Binning(edges, [vocabulary_of(column, labels, none) for column in keys.T])


def _relative(log_weights: NDArray[np.float32]) -> NDArray[np.float32]:
    """Scaled to sum to the effective number of rows, so that uneven weights count as less evidence."""
    weights = np.exp(np.minimum(log_weights - np.median(log_weights), np.log(HEAVIEST)), dtype=np.float32)
    return np.asarray(weights * (weights.sum() / np.square(weights).sum()), np.float32)


def _log_shares(scores: Scores) -> Scores:
    lowered = scores - scores.max(axis=1, keepdims=True)
    return np.asarray(lowered - np.log(np.exp(lowered).sum(axis=1, keepdims=True)))


def _in_grains(scores: Any) -> NDArray[np.float32]:
    return np.asarray(np.rint(scores / GRAIN) * GRAIN, np.float32)


def _blank_bins(values: NDArray[np.float64], keys: TextKeys) -> tuple[NDArray[np.uint8], NDArray[np.uint8]]:
    """Room for the rows' bins, and for their leaves in one tree."""
    return np.empty((len(values), values.shape[1] + keys.shape[1]), np.uint8), np.empty(len(values), np.uint8)
