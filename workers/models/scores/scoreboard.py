"""How often a learner's predicted class was right, and the same pooled over learners."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from sketchwood.algorithms.core.classifier import MAX_CLASSES
from sketchwood.algorithms.core.features import Labels
from sketchwood.algorithms.core.kernels import kernel
from sketchwood.algorithms.core.storage import Storable
from sketchwood.algorithms.core.tables import Label
from sketchwood.workers.models.scores.compression import compressed, decompressed

Floats = NDArray[np.float64]

RECENT_ROWS = 1000
HISTORY_POINTS = 256

GUESSERS = 3
MODEL, MAJORITY, REPEAT = range(GUESSERS)  # the model and its two baselines, as columns of `guesses`
_WEIGHT = GUESSERS
_SEEN, _SCORED, _COMMONEST, _LAST, _ROWS_A_POINT = range(5)
_LEARNED, _ACTUAL, _PREDICTED, _HITS = range(4)


class Board(NamedTuple):
    counters: NDArray[np.int64]
    totals: Floats  # the weight of the rows that each guesser got right, and then of all scored rows
    by_class: Floats
    recent: Floats  # a ring of scored rows' weights, negative where the model was wrong
    history: Floats  # the model's and the last of `totals`, at the end of each point


class Scoreboard(Storable):
    """Has a fixed size: when the history is full, its points are merged in pairs."""

    format_version = 2  # added weights, and rows that are learned and not scored

    def __init__(self) -> None:
        shapes = [GUESSERS + 1], [4, MAX_CLASSES], [RECENT_ROWS], [2, HISTORY_POINTS]
        self.arrays = Board(np.array([0, 0, -1, -1, 50], np.int64), *map(np.zeros, shapes))

    @property
    def seen(self) -> int:
        return int(self.arrays.counters[_SEEN])

    @property
    def learned(self) -> Floats:
        """The rows of each class."""
        return np.asarray(self.arrays.by_class[_LEARNED])

    def guess(self, actual: Labels) -> Labels:
        """The baselines' guesses, each from the labels before it, and room for the model's. -1 is none."""
        guesses = np.full((len(actual), GUESSERS), -1, np.int32)
        _guess(self.arrays, actual, guesses)
        return guesses

    def score(self, guesses: Labels, actual: Labels, weights: Floats) -> None:
        """A row with no label does not count, and one with no prediction is only `seen`."""
        _score(self.arrays, guesses, actual, weights)

    def totals_up_to(self, shares: Floats) -> Floats:
        """The weight of the rows that were right, and of all, within each leading share of the rows."""
        counters, totals, *_, history = self.arrays
        ends = np.arange(0, self.seen, counters[_ROWS_A_POINT])
        lines = zip(history, totals[[MODEL, _WEIGHT]], strict=True)
        return np.array(
            [
                np.interp(shares * self.seen, [*ends, self.seen], [0, *line[: len(ends) - 1], last])
                for line, last in lines
            ]
        )

    def _state(self) -> bytes:
        return compressed(self.arrays)

    @classmethod
    def _from_state(cls, state: bytes | dict[str, Any]) -> Self:
        board = cls()
        board.arrays = Board(*decompressed(state)) if isinstance(state, bytes) else _from_format_1(**state)
        return board


def _from_format_1(counters: Any, by_class: Any, recent: Any, history: Any) -> Board:
    """It scored every row, with a weight of 1."""
    seen, *correct, commonest, last, rows_a_point = counters.tolist()
    return Board(
        np.array([seen, seen, commonest, last, rows_a_point], np.int64),
        np.array([*correct, seen], np.float64),
        by_class[[0, 0, 1, 2]].astype(np.float64),
        np.where(recent, 1.0, -1.0) * (np.arange(RECENT_ROWS) < seen),
        np.array([history, rows_a_point * np.arange(1, HISTORY_POINTS + 1)], np.float64),
    )


def pool(learners: Sequence[tuple[Scoreboard, Sequence[Label]]]) -> dict[str, Any]:
    """The scores of all learners together, given each one's board and classes."""
    boards = [board for board, _ in learners if board.seen]
    by_class: dict[Label, Floats] = {}
    for board, classes in learners:
        for code, label in enumerate(classes):
            by_class[label] = by_class.get(label, 0) + board.arrays.by_class[:, code]
    totals = sum((board.arrays.totals for board in boards), np.zeros(GUESSERS + 1)).tolist()
    seen, weight = sum(board.seen for board in boards), totals[_WEIGHT]
    recent = sum(
        own.totals[_WEIGHT] * own.recent.clip(0).sum() / np.abs(own.recent).sum()
        for own in (board.arrays for board in boards if board.arrays.recent.any())
    )
    chance = sum(float(counts[_ACTUAL] * counts[_PREDICTED]) for counts in by_class.values())
    return {
        "seen": seen,
        "scored": sum(int(board.arrays.counters[_SCORED]) for board in boards),
        "accuracy": ratio(totals[MODEL], weight),
        "recent_accuracy": ratio(recent, weight),
        "baselines": {
            "majority": ratio(totals[MAJORITY], weight),
            "repeat_last_label": ratio(totals[REPEAT], weight),
        },
        "kappa": ratio(totals[MODEL] * weight - chance, weight**2 - chance),
        "classes": [
            {"class": label, "rows": int(rows), "precision": ratio(hits, said), "recall": ratio(hits, actual)}
            for label, (rows, actual, said, hits) in by_class.items()
        ],
        "history": _history(boards, seen) if boards else [],
    }


def _history(boards: Sequence[Scoreboard], seen: int) -> list[dict[str, Any]]:
    """Learners are lined up by the share of their own rows, which assumes that they kept pace."""
    points = max(1, *(board.seen // int(board.arrays.counters[_ROWS_A_POINT]) for board in boards))
    shares = np.linspace(0, 1, points + 1)
    correct, weights = np.diff(np.sum([board.totals_up_to(shares) for board in boards], axis=0)).tolist()
    least = 1e-9 * sum(weights)  # rounding must not make a point of rows that were not scored
    return [
        {"seen": round(share * seen), "accuracy": round(min(max(right / weight, 0), 1), 4)}
        for share, right, weight in zip(shares[1:].tolist(), correct, weights, strict=True)
        if weight > least
    ]


def ratio(part: float, whole: float) -> float | None:
    return float(part / whole) if whole > 0 else None


@kernel
def _guess(board: Board, actual: Labels, guesses: Labels) -> None:
    counters, learned = board.counters, board.by_class
    for row in range(len(actual)):
        commonest = guesses[row, MAJORITY] = counters[_COMMONEST]
        guesses[row, REPEAT] = counters[_LAST]
        label = actual[row]
        if label >= 0:
            learned[_LEARNED, label] += 1
            counters[_LAST] = label
            if commonest < 0 or learned[_LEARNED, label] > learned[_LEARNED, commonest]:
                counters[_COMMONEST] = label


@kernel
def _score(board: Board, guesses: Labels, actual: Labels, weights: Floats) -> None:
    counters, totals, by_class, recent, history = board
    for row in range(len(actual)):
        label, predicted, weight = actual[row], guesses[row, MODEL], weights[row]
        if label < 0:
            continue
        if predicted >= 0:
            recent[counters[_SCORED] % RECENT_ROWS] = weight * (2 * (predicted == label) - 1)
            counters[_SCORED] += 1
            totals[_WEIGHT] += weight
            for guesser in range(GUESSERS):
                totals[guesser] += weight * (guesses[row, guesser] == label)
            by_class[_ACTUAL, label] += weight
            by_class[_PREDICTED, predicted] += weight
            by_class[_HITS, label] += weight * (predicted == label)
        counters[_SEEN] += 1
        if counters[_SEEN] % counters[_ROWS_A_POINT] == 0:
            points = counters[_SEEN] // counters[_ROWS_A_POINT]
            history[0, points - 1], history[1, points - 1] = totals[MODEL], totals[_WEIGHT]
            if points == HISTORY_POINTS:
                counters[_ROWS_A_POINT] *= 2
                for point in range(HISTORY_POINTS // 2):
                    history[0, point] = history[0, 2 * point + 1]
                    history[1, point] = history[1, 2 * point + 1]
