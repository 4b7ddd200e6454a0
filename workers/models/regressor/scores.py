"""A regressor's errors beside those of two baselines, and the same pooled over learners."""

from collections.abc import Sequence
from math import sqrt
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from sketchwood.algorithms.core.kernels import kernel
from sketchwood.algorithms.core.storage import Storable
from sketchwood.algorithms.privacy import FEWEST_ROWS
from sketchwood.algorithms.regression.arrays import LEARNED, STARTS_AGAIN, WILD
from sketchwood.algorithms.regression.targets import Fates
from sketchwood.workers.models.scores.compression import compressed, decompressed
from sketchwood.workers.models.scores.scoreboard import HISTORY_POINTS, RECENT_ROWS, Floats
from sketchwood.workers.models.scores.spans import SpanSums

_GUESSERS = ("model", "mean", "last_value")  # as the first columns of `said`, which the interval follows
_LOW, _HIGH = 3, 4
# Weighted sums over the scored rows: each guesser's absolute errors, its squared errors, and then these.
_COVERED, _WIDTH, _WEIGHT = range(6, 9)
_SUMS = 9
_ALL, _RECENT = range(2)
_SEEN, _WILD, _SINCE, _SCORED, _ROWS_A_POINT = range(5)


class Errors(NamedTuple):
    counters: NDArray[np.int64]
    sums: Floats  # over all rows, and fading over about RECENT_ROWS
    history: Floats  # the sums within each point
    targets: Floats  # their weight and their mean


class RegressorScores(Storable):
    """Has a fixed size. It starts again whenever its model does, because wild targets would swamp it."""

    errors: Errors

    def __init__(self) -> None:
        self._start_again(0, 0)

    @property
    def seen(self) -> int:
        return int(self.errors.counters[_SEEN])

    def add(
        self, targets: Floats, weights: Floats, fates: Fates, times: NDArray[np.int64], said: Floats
    ) -> None:
        """`said` is from when each row first came. A row with NaN there is only `seen`."""
        if len(restarts := np.flatnonzero(fates & STARTS_AGAIN)):
            before, rest = fates[: restarts[-1] + 1], slice(restarts[-1] + 1, None)
            counts = [np.count_nonzero(before & fate) for fate in (LEARNED, WILD)]
            self._start_again(*self.errors.counters[[_SEEN, _WILD]] + counts)
            targets, weights, fates = targets[rest], weights[rest], fates[rest]
            times, said = times[rest], said[rest]
        _score(self.errors, targets, weights, fates, said)
        errors = np.where(fates & LEARNED, targets - said[:, 0], np.nan)
        self.spans.add(times, np.column_stack([np.abs(errors), errors**2]))

    def means(self, targets: Floats, weights: Floats, fates: Fates) -> Floats:
        """A baseline's guesses: the mean of the targets before each row."""
        means = np.empty(len(targets))
        _follow_mean(self.errors.targets, targets, weights, fates, means)
        return means

    def published(self) -> bytes:
        """Without the mean target, and without the errors while they are those of a few rows."""
        shown = type(self)()
        shown.errors.counters[:] = self.errors.counters
        if self.errors.counters[_SCORED] >= FEWEST_ROWS:
            shown.errors, shown.spans = self.errors._replace(targets=np.zeros(2)), self.spans
        return shown.to_bytes()

    def _start_again(self, seen: int, wild: int) -> None:
        targets = self.errors.targets if seen else np.zeros(2)
        sums = np.zeros((2, _SUMS)), np.zeros((HISTORY_POINTS, _SUMS))
        self.errors, self.spans = Errors(np.array([seen, wild, seen, 0, 50]), *sums, targets), SpanSums(2)

    def _state(self) -> list[bytes]:
        return [compressed(self.errors), self.spans.to_bytes()]

    @classmethod
    def _from_state(cls, state: list[bytes]) -> Self:
        scores = cls()
        scores.errors, scores.spans = Errors(*decompressed(state[0])), SpanSums.from_bytes(state[1])
        return scores


def describe_errors(learners: Sequence[RegressorScores]) -> dict[str, Any]:
    """The scores of all learners together."""
    boards = [each.errors for each in learners if each.errors.sums.any()]
    counters = sum((each.errors.counters for each in learners), np.zeros(5, np.int64)).tolist()
    total = sum((board.sums[_ALL] for board in boards), np.zeros(_SUMS))
    recent = sum(
        (
            board.sums[_RECENT] * (board.sums[_ALL, _WEIGHT] / board.sums[_RECENT, _WEIGHT])
            for board in boards
        ),
        np.zeros(_SUMS),
    )
    return {
        "seen": counters[_SEEN],
        "scored": counters[_SCORED],
        "wild_targets": counters[_WILD],
        **_scores(total),
        "recent": _scores(recent),
        "history": _history(boards, counters[_SINCE], counters[_SEEN]) if boards else [],
        "spans": SpanSums.pool([each.spans for each in learners], ["mae", "mse"]),
    }


def _scores(sums: Floats) -> dict[str, Any]:
    means = (sums / sums[_WEIGHT]).tolist() if sums[_WEIGHT] > 0 else [None] * _SUMS
    model, *baselines = (
        {"mae": absolute, "rmse": square and sqrt(square)}
        for absolute, square in zip(means[:3], means[3:6], strict=True)
    )
    return model | {
        "mse": means[3],
        "baselines": dict(zip(_GUESSERS[1:], baselines, strict=True)),
        "covered": means[_COVERED],
        "width": means[_WIDTH],
    }


def _history(boards: Sequence[Errors], since: int, seen: int) -> list[dict[str, Any]]:
    """Learners are lined up by the share of their own rows, which assumes that they kept pace."""
    lengths = [
        (board.counters[_SEEN] - board.counters[_SINCE]) / board.counters[_ROWS_A_POINT] for board in boards
    ]
    shares, sums = np.linspace(0, 1, int(max(1, *lengths)) + 1), 0.0
    for board, length in zip(boards, lengths, strict=True):
        starts = np.arange(HISTORY_POINTS)
        reached = (shares[:, None] * length - starts) / np.clip(length - starts, 1e-9, 1)
        sums += np.diff(reached.clip(0, 1), axis=0) @ board.history
    return [
        {"seen": round(since + share * (seen - since)), **_scores(point)}
        for share, point in zip(shares[1:].tolist(), np.asarray(sums), strict=True)
        if point[_WEIGHT] > 0
    ]


@kernel
def _follow_mean(state: Floats, targets: Floats, weights: Floats, fates: Fates, means: Floats) -> None:
    for row in range(len(targets)):
        means[row] = state[1]
        if fates[row] & LEARNED:
            state[0] += weights[row]
            state[1] += (targets[row] - state[1]) * (weights[row] / state[0])
        if fates[row] & STARTS_AGAIN:
            state[0] = state[1] = 0


@kernel
def _score(errors: Errors, targets: Floats, weights: Floats, fates: Fates, said: Floats) -> None:
    counters, sums, history, _ = errors
    for row in range(len(targets)):
        counters[_WILD] += fates[row] == WILD
        if fates[row] != LEARNED:
            continue
        target, point = targets[row], (counters[_SEEN] - counters[_SINCE]) // counters[_ROWS_A_POINT]
        if said[row, 0] == said[row, 0]:
            counters[_SCORED] += 1
            a, b, c = abs(target - said[row, 0]), abs(target - said[row, 1]), abs(target - said[row, 2])
            covered, width = said[row, _LOW] <= target <= said[row, _HIGH], said[row, _HIGH] - said[row, _LOW]
            for column, value in enumerate((a, b, c, a * a, b * b, c * c, 1.0 * covered, width, 1.0)):
                term = weights[row] * value
                sums[_ALL, column] += term
                sums[_RECENT, column] += term - sums[_RECENT, column] / RECENT_ROWS
                history[point, column] += term
        counters[_SEEN] += 1
        if counters[_SEEN] - counters[_SINCE] == HISTORY_POINTS * counters[_ROWS_A_POINT]:
            counters[_ROWS_A_POINT] *= 2
            for point in range(HISTORY_POINTS):
                for column in range(_SUMS):
                    is_kept = 2 * point < HISTORY_POINTS
                    pair = history[2 * point, column] + history[2 * point + 1, column] if is_kept else 0.0
                    history[point, column] = pair
