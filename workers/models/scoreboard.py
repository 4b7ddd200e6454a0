"""How well a partition's classifier has predicted, and the same pooled over partitions."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from sketchwood.algorithms.core.classifier import MAX_CLASSES
from sketchwood.algorithms.core.kernels import kernel
from sketchwood.algorithms.core.storage import Storable
from sketchwood.algorithms.core.tables import Label

RECENT_ROWS = 1000
HISTORY_POINTS = 256

# Indexes into `Scoreboard.counters`, and rows of `Scoreboard.by_class`
_SEEN, _CORRECT, _MAJORITY_CORRECT, _REPEAT_CORRECT, _MAJORITY, _LAST, _ROWS_A_POINT = range(7)
_ACTUAL, _PREDICTED, _HITS = range(3)


class Scoreboard(Storable):
    """Has a fixed size: when the history is full, its points are merged in pairs."""

    def __init__(self) -> None:
        self.counters = np.array([0, 0, 0, 0, -1, -1, 50], np.int64)
        self.by_class = np.zeros((3, MAX_CLASSES), np.int64)
        self.recent = np.zeros(RECENT_ROWS, np.uint8)
        self.history = np.zeros(HISTORY_POINTS, np.int64)  # correct predictions up to the end of each point

    @property
    def seen(self) -> int:
        return int(self.counters[_SEEN])

    def score(self, predicted: NDArray[np.int32], actual: NDArray[np.int32]) -> None:
        """Both are class codes, or negative for none. Rows with no label do not count."""
        _score(self.counters, self.by_class, self.recent, self.history, predicted, actual)

    def correct_up_to(self, shares: NDArray[np.float64]) -> NDArray[np.float64]:
        """The number of correct predictions within each leading share of the rows."""
        ends = np.arange(0, self.seen, self.counters[_ROWS_A_POINT])
        correct = [0, *self.history[: len(ends) - 1], self.counters[_CORRECT]]
        return np.asarray(np.interp(shares * self.seen, [*ends, self.seen], correct))

    def _state(self) -> dict[str, Any]:
        return vars(self)

    @classmethod
    def _from_state(cls, state: dict[str, Any]) -> Self:
        board = cls()
        vars(board).update(state)
        return board


def pool(partitions: Sequence[tuple[Scoreboard, Sequence[Label]]]) -> dict[str, Any]:
    """The scores of all partitions together, given each one's board and classes."""
    boards = [board for board, _ in partitions if board.seen]
    seen = sum(board.seen for board in boards)
    by_class: dict[Label, NDArray[np.int64]] = {}
    for board, classes in partitions:
        for code, label in enumerate(classes):
            by_class[label] = by_class.get(label, 0) + board.by_class[:, code]

    def share(counter: int) -> float | None:
        return _ratio(sum(int(board.counters[counter]) for board in boards), seen)

    recent = sum(int(board.recent.sum()) * board.seen / min(board.seen, RECENT_ROWS) for board in boards)
    chance = sum(int(counts[_ACTUAL]) * int(counts[_PREDICTED]) for counts in by_class.values())
    correct = sum(int(board.counters[_CORRECT]) for board in boards)
    return {
        "seen": seen,
        "accuracy": share(_CORRECT),
        "recent_accuracy": _ratio(recent, seen),
        "baselines": {"majority": share(_MAJORITY_CORRECT), "repeat_last_label": share(_REPEAT_CORRECT)},
        "kappa": _ratio(correct * seen - chance, seen**2 - chance),
        "classes": [
            {"class": label, "rows": actual, "precision": _ratio(hits, said), "recall": _ratio(hits, actual)}
            for label, (actual, said, hits) in (
                (label, counts.tolist()) for label, counts in by_class.items()
            )
        ],
        "history": _history(boards, seen) if boards else [],
    }


def _history(boards: Sequence[Scoreboard], seen: int) -> list[dict[str, Any]]:
    """Partitions are lined up by the share of their own rows, which assumes that they kept pace."""
    points = max(1, *(board.seen // int(board.counters[_ROWS_A_POINT]) for board in boards))
    shares = np.linspace(0, 1, points + 1)
    correct = np.sum([board.correct_up_to(shares) for board in boards], axis=0)
    accuracies = np.clip(np.diff(correct) * points / seen, 0, 1)
    return [
        {"seen": round(share * seen), "accuracy": round(accuracy, 4)}
        for share, accuracy in zip(shares[1:].tolist(), accuracies.tolist(), strict=True)
    ]


def _ratio(part: float, whole: int) -> float | None:
    return part / whole if whole else None


@kernel
def _score(
    counters: NDArray[np.int64],
    by_class: NDArray[np.int64],
    recent: NDArray[np.uint8],
    history: NDArray[np.int64],
    predicted: NDArray[np.int32],
    actual: NDArray[np.int32],
) -> None:
    for row in range(len(actual)):
        label, correct = actual[row], predicted[row] == actual[row]
        if label < 0:
            continue
        recent[counters[_SEEN] % RECENT_ROWS] = correct
        counters[_SEEN] += 1
        counters[_CORRECT] += correct
        counters[_MAJORITY_CORRECT] += label == counters[_MAJORITY]
        counters[_REPEAT_CORRECT] += label == counters[_LAST]
        counters[_LAST] = label
        by_class[_ACTUAL, label] += 1
        by_class[_HITS, label] += correct
        if predicted[row] >= 0:
            by_class[_PREDICTED, predicted[row]] += 1
        if counters[_MAJORITY] < 0 or by_class[_ACTUAL, label] > by_class[_ACTUAL, counters[_MAJORITY]]:
            counters[_MAJORITY] = label
        if counters[_SEEN] % counters[_ROWS_A_POINT] == 0:
            points = counters[_SEEN] // counters[_ROWS_A_POINT]
            history[points - 1] = counters[_CORRECT]
            if points == HISTORY_POINTS:
                counters[_ROWS_A_POINT] *= 2
                for point in range(HISTORY_POINTS // 2):
                    history[point] = history[2 * point + 1]
