"""Online PCA with a spectral bound (Karnin and Liberty, 2015)."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from sketchwood.algorithms.core.checks import check_positive, check_whole
from sketchwood.algorithms.core.storage import Storable
from sketchwood.algorithms.online.frequent_directions import MatrixSketch, shrink
from sketchwood.algorithms.online.pca_kernels import mark_checks, project
from sketchwood.algorithms.online.residual_norm import ResidualNorm
from sketchwood.algorithms.online.rows import MOST_COLUMNS, Floats, Integers, VectorReader
from sketchwood.algorithms.online.screen import Screen

# Integer data can bring the norm to exactly Δ, where rounding would decide, so the limit is just below.
_JUST_UNDER = 1 - 2.0**-30 / math.pi


class Projection(NamedTuple):
    coordinates: Floats  # padded with zeros, for directions added after the row
    lengths: Integers  # without the padding
    residuals: Floats  # distances from the directions as they were before the row
    anomalies: Floats  # distances from the leading components of earlier rows


class OnlinePCA(Storable):
    """Gives each row its coordinates at once, along directions that are added to and never changed.

    `OnlinePCA(delta=Δ)` adds a direction whenever the residuals' squared spectral norm would reach Δ.
    `OnlinePCA(k=, epsilon=)` finds its own Δ, to compete with the best `k` directions. Rows are not centred.
    They are kept in a Frequent Directions sketch, which is exact with fewer columns than `sketch_size`.
    A missing value counts as its column's mean so far. A row with a wild value is projected, and not learned.

    >>> OnlinePCA(delta=10).learn_transform_many([[3, 0], [4, 0], [5, 1]]).tolist()
    [[0.0], [4.0], [5.0]]
    """

    format_version = 2  # added fences

    def __init__(
        self,
        *,
        delta: float | None = None,
        k: int | None = None,
        epsilon: float | None = None,
        sketch_size: int | None = None,
    ) -> None:
        if (delta is None) == (k is None) or (k is None and epsilon is not None):
            raise ValueError("give either delta (a fixed error), or k and optionally epsilon (adaptive)")
        self.k = None if k is None else check_whole("k", k, 1, MOST_COLUMNS)
        epsilon = 0.1 if epsilon is None else epsilon
        self.epsilon = None if k is None else check_positive("epsilon", epsilon, 1)
        self.delta = 0.0 if delta is None else check_positive("delta", delta)
        size = max(128, 2 * (k or 0)) if sketch_size is None else sketch_size
        self.sketch_size = check_whole("sketch_size", size, (k or 1) + 1, 2 * MOST_COLUMNS)
        self.learned = 0
        self.directions: Floats = np.empty((0, 0))
        self.reader = VectorReader()
        self.screen = Screen(self.reader)
        self._shrunk_energy = 0.0
        self._unchecked = 0.0  # the paper's ω
        self._load(MatrixSketch(np.empty((0, 0)), 0.0))

    @property
    def seen(self) -> int:
        return self.learned + self.screen.left_out

    @property
    def sketch(self) -> MatrixSketch:
        """Of the rows learned. Its `error` is the paper's ρ."""
        return shrink(self._stack[: self._height], self.sketch_size, self._shrunk.error)

    @property
    def energy(self) -> float:
        """The sum of the squares of all values so far."""
        return self._shrunk_energy + float(np.vdot(self._recent, self._recent))

    @property
    def components(self) -> Floats:
        """The best directions in hindsight. Unlike `directions`, they change as rows arrive."""
        return self.components_of(self.sketch)

    def components_of(self, sketch: MatrixSketch) -> Floats:
        """The top `k`, or with a fixed error those that carry at least Δ."""
        return sketch.components(self.k or int((sketch.energies >= self.delta).sum()))

    def learn_project_many(self, X: Any) -> Projection:
        parts = []
        for rows, is_wild, starts_again in self.screen.segments(X, self.seen):
            if not self.seen:
                self.directions = np.empty((0, rows.shape[1]))
                self._start()
            parts.append(self._project(rows) if is_wild else self._learn(rows))
            if starts_again:
                self._start()
        if len(parts) == 1:
            return parts[0]
        parts = parts or [Projection(np.empty((0, 0)), np.empty(0, np.int64), np.empty(0), np.empty(0))]
        coordinates, *others = zip(*parts, strict=True)
        return Projection(self._padded(coordinates), *map(np.concatenate, others))

    def _start(self) -> None:
        """Forget all rows. The directions stay, so that earlier coordinates keep their meaning."""
        self.learned, self._shrunk_energy, self._unchecked = 0, 0.0, 0.0
        if self.k:
            self.delta = 0.0
        self._load(MatrixSketch(self.directions[:0], 0.0))

    def _project(self, rows: Floats) -> Projection:
        position = self.seen - len(rows)
        coordinates, residuals = project(rows, self.directions, position)
        anomalies = project(rows, self._leading, position)[1]
        lengths = np.full(len(rows), len(self.directions))
        return Projection(coordinates, lengths, np.sqrt(residuals), np.sqrt(anomalies))

    def _learn(self, rows: Floats) -> Projection:
        pieces: list[Floats] = []
        residuals, anomalies = np.empty(len(rows)), np.empty(len(rows))
        lengths, done, reach = np.empty(len(rows), np.int64), 0, len(rows)
        while done < len(rows):
            room, before = self._rows_to_shrink(), len(self.directions)
            coordinates, squares = self._learn_until_new_direction(rows[done : done + min(room, reach)])
            # Directions come in bursts, and rows past a new one must be projected again.
            reach = 2 * reach if len(self.directions) == before else max(32, 2 * len(squares))
            taken = slice(done, done + len(squares))
            pieces.append(coordinates)
            lengths[taken], lengths[taken.stop - 1] = before, len(self.directions)
            residuals[taken] = squares
            anomalies[taken] = project(rows[taken], self._leading, self.learned - len(squares))[1]
            done = taken.stop
            if len(squares) == room:
                self._shrunk_energy = self.energy
                self._load(self.sketch)
        return Projection(self._padded(pieces), lengths, np.sqrt(residuals), np.sqrt(anomalies))

    def _padded(self, pieces: Sequence[Floats]) -> Floats:
        padded, done = np.zeros((sum(map(len, pieces)), len(self.directions))), 0
        for piece in pieces:
            padded[done : done + len(piece), : piece.shape[1]] = piece
            done += len(piece)
        return padded

    def learn_transform_many(self, X: Any) -> Floats:
        return self.learn_project_many(X).coordinates

    def learn_transform_one(self, x: Any) -> Floats:
        return np.asarray(self.learn_transform_many(self.reader.one(x))[0])

    def learn_many(self, X: Any) -> None:
        self.learn_project_many(X)

    def learn_one(self, x: Any) -> None:
        self.learn_transform_one(x)

    def transform_many(self, X: Any) -> Floats:
        """Coordinates along the current directions. Nothing is learned."""
        rows = self.reader.read(X)
        return project(rows, self.directions)[0] if self.seen else np.empty((len(rows), 0))

    def transform_one(self, x: Any) -> Floats:
        return np.asarray(self.transform_many(self.reader.one(x))[0])

    def _load(self, shrunk: MatrixSketch) -> None:
        """Start a block: the stack holds the shrunk rows, and room for those until the next shrink."""
        width = self.directions.shape[1]
        # With few columns, a decomposition costs the same for any number of rows, so do it seldom.
        self._block = 2048 if width <= 2 * self.sketch_size else 1 << self.sketch_size.bit_length()
        self._shrunk, self._height = shrunk, len(shrunk.rows)
        self._leading = self.components_of(shrunk)
        self._stack = np.empty((self.sketch_size + self._block, width))
        self._stack[: self._height] = shrunk.rows
        self._rests = np.empty_like(self._stack)
        self._project_stack()

    def _project_stack(self) -> None:
        _, squares = project(self._stack[: self._height], self.directions, rests=self._rests)
        self._norm = ResidualNorm(self._rests, squares)

    def _rows_to_shrink(self) -> int:
        """Early blocks double in length, so that there are leading components from the second row on."""
        return min((1 << self.learned.bit_length()) - self.learned, self._block - self.learned % self._block)

    def _learn_until_new_direction(self, rows: Floats) -> tuple[Floats, Floats]:
        start = self._height
        self._stack[start : start + len(rows)] = rows
        coordinates, squares = project(rows, self.directions, start, self._rests[start:])
        if self.delta == 0 and squares.any():
            self.delta = 2 * math.sqrt(self._round) * float(squares[squares > 0][0])
        due = np.empty(len(rows), np.bool_)
        allowance = (self.epsilon or 0.0) * (self.delta + self._shrunk.error)
        unchecked = mark_checks(squares, self._unchecked, allowance, due)
        crossing = self._norm.first_reaching(self._limit, start, squares, due)
        taken = len(rows) if crossing is None else crossing + 1
        self.learned += taken
        self._height += taken
        self._unchecked = unchecked if crossing is None else 0.0
        if crossing is None:
            return coordinates, squares
        self._add_directions()
        widened = self._padded([coordinates[:taken]])
        widened[-1] = project(rows[crossing:taken], self.directions)[0]
        return widened, squares[:taken]

    def _add_directions(self) -> None:
        # Removing the top singular vector leaves the others as they are, so one decomposition serves.
        rest = shrink(self._rests[: self._height], len(self._stack) + 1)
        for direction, energy in zip(rest.components(len(rest.rows)), rest.energies, strict=True):
            if energy < self._limit or len(self.directions) == len(direction):
                break
            self.directions = np.vstack([self.directions, _orthonormal(direction, self.directions)])
            if self.epsilon and len(self.directions) % self._round == 0:
                self.delta *= 1 + self.epsilon
        self._project_stack()

    @property
    def _recent(self) -> Floats:
        return self._stack[len(self._shrunk.rows) : self._height]

    @property
    def _limit(self) -> float:
        return self.delta * (1 - (self.epsilon or 0.0)) * _JUST_UNDER

    @property
    def _round(self) -> int:
        """The paper's L: how many directions are added at one Δ."""
        return math.ceil((self.k or 1) / (self.epsilon or 1))

    def _state(self) -> Any:
        return {
            "k": self.k,
            "epsilon": self.epsilon,
            "delta": self.delta,
            "sketch_size": self.sketch_size,
            "seen": self.learned,
            "unchecked": self._unchecked,
            "reader": self.reader.state(),
            "directions": self.directions,
            "shrunk": self._shrunk._asdict(),
            "recent": self._recent,
            "shrunk_energy": self._shrunk_energy,
            **self.screen.state(),
        }

    @classmethod
    def _from_state(cls, state: Any) -> Self:
        mode = ("delta",) if state["k"] is None else ("k", "epsilon")
        model = cls(**{name: state[name] for name in (*mode, "sketch_size")})
        model.delta, model.learned, model._unchecked = state["delta"], state["seen"], state["unchecked"]
        model.directions, model._shrunk_energy = state["directions"], state["shrunk_energy"]
        model.reader = VectorReader(**state["reader"])
        model._load(MatrixSketch(**state["shrunk"]))
        model._stack[model._height : model._height + len(state["recent"])] = state["recent"]
        model._height += len(state["recent"])
        model._project_stack()
        typical = np.full(model.directions.shape[1], math.sqrt(model.energy / max(model.learned, 1)))
        model.screen = Screen(model.reader)
        model.screen.restore(state, np.array([-typical, typical]))
        return model


def _orthonormal(direction: Floats, others: Floats) -> Floats:
    for _ in range(2):  # Gram-Schmidt, repeated to remove rounding error
        direction = direction - others @ direction @ others
    if (length := np.linalg.norm(direction)) > 1e-8:
        return np.asarray(direction / length)
    # Δ is below the rounding error of the residuals. Use the axis that is least covered so far.
    return _orthonormal(np.eye(len(direction))[(others**2).sum(axis=0).argmin()], others)
