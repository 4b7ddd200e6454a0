"""Online k-means (Liberty, Sriharsha and Sviridenko, 2015)."""

import math
from typing import Any, Literal, Self

import numpy as np

from sketchwood.algorithms.core.checks import check_whole
from sketchwood.algorithms.core.storage import Storable
from sketchwood.algorithms.online import kmeans_kernels as kernels
from sketchwood.algorithms.online.kmeans_kernels import COST, OPENED, PRICE, SEEN, Clusters, Schedule
from sketchwood.algorithms.online.rows import Floats, Integers, VectorReader
from sketchwood.algorithms.online.screen import Screen

MOST_CENTERS = 10_000


class OnlineKMeans(Storable):
    """Gives each row its cluster at once. Centres are rows and never move, so an id keeps its meaning.

    The `practical` variant aims at `k` centres. The `paper` variant opens O(k log n log γn) of them, to
    compete with the best `k`. Neither opens more than `max_centers`: by default 1.5 k, or 100 k up to
    10,000 for the paper's. A missing value counts as its column's mean so far.
    A row with a wild value gets its nearest centre, and is not learned.

    >>> OnlineKMeans(k=2).learn_predict_many([[0, 0], [9, 9], [0, 0]]).tolist()
    [0, 1, 0]
    """

    format_version = 2  # added fences and retired centres

    def __init__(
        self,
        k: int = 8,
        *,
        variant: Literal["practical", "paper"] = "practical",
        max_centers: int | None = None,
        seed: int = 0,
    ) -> None:
        self.k = check_whole("k", k, 1, MOST_CENTERS // 2)
        self.variant = variant
        self.seed = check_whole("seed", seed, 0)
        if variant == "practical":
            phase = max(1, math.ceil((k - 15) / 5))
            # The authors' k + 10 seeds would overshoot a small target before the first decision.
            seeds = min(phase + 10, max(2, (self.k + 1) // 2))
            self._schedule = Schedule(seeds, phase, 10.0, False, math.ceil(0.75 * k), self.seed)
            limit = max(2, 3 * k // 2)
        elif variant == "paper":
            self._schedule = Schedule(self.k + 1, 3 * self.k, 2.0, True, 0, self.seed)
            limit = min(100 * k, MOST_CENTERS)
        else:
            raise ValueError(f'variant must be "practical" or "paper", not {variant!r}')
        limit = limit if max_centers is None else max_centers
        self.max_centers = check_whole("max_centers", limit, self._schedule.seeds, MOST_CENTERS)
        self.reader = VectorReader()
        self.screen = Screen(self.reader)
        self._clusters = self._no_clusters(width=0)
        self._retired = np.zeros((0, 0))  # centres from before a restart. They keep their ids

    @property
    def seen(self) -> int:
        return int(self._clusters.counts[SEEN]) + self.screen.left_out

    @property
    def centers(self) -> Floats:
        """The row that opened each cluster, by id."""
        return np.concatenate([self._retired, self._open_centers])

    @property
    def is_full(self) -> bool:
        return self._opened == self.max_centers

    @property
    def sizes(self) -> Integers:
        return np.pad(self._clusters.sizes[: self._opened], (len(self._retired), 0))

    @property
    def means(self) -> Floats:
        """The mean of the rows given to each cluster."""
        sums, sizes = self._clusters.sums[: self._opened], self._clusters.sizes[: self._opened]
        return np.concatenate([self._retired, sums / sizes[:, None]])

    @property
    def cost(self) -> float:
        """The sum of squared distances from each row to the centre that it was given."""
        return float(self._clusters.totals[COST])

    def learn_measure_many(self, X: Any) -> tuple[Integers, Floats]:
        """Each row's cluster and its distance to that centre, which is 0 if the row opened it."""
        pieces = []
        for rows, is_wild, starts_again in self.screen.segments(X, self.seen):
            if not self.seen:
                self._clusters, self._retired = self._no_clusters(rows.shape[1]), rows[:0].copy()
            pieces.append(self._nearest(rows) if is_wild else self._learn(rows))
            if starts_again:
                self._retired, self._clusters = self.centers, self._no_clusters(rows.shape[1])
        pieces = pieces or [(np.empty(0, np.int64), np.empty(0))]
        ids, costs = pieces[0] if len(pieces) == 1 else map(np.concatenate, zip(*pieces, strict=True))
        return ids, np.sqrt(costs)

    def _learn(self, rows: Floats) -> tuple[Integers, Floats]:
        ids, costs, tile = np.empty(len(rows), np.int64), np.empty(len(rows)), kernels.new_tile(rows)
        done = 0
        while done < len(rows):
            seeding = self._opened < self._schedule.seeds
            done += kernels.cluster(
                self._clusters, self._schedule, rows[done:], ids[done:], costs[done:], tile
            )
            if seeding and self._opened == self._schedule.seeds:
                self._clusters.totals[PRICE] = self._first_price()
        ids += len(self._retired)
        return ids, costs

    def _nearest(self, rows: Floats) -> tuple[Integers, Floats]:
        first = len(self._retired) if self._opened else 0
        ids, costs = kernels.nearest_centers(self.centers[first:], rows)
        return ids + first, costs

    def learn_predict_many(self, X: Any) -> Integers:
        return self.learn_measure_many(X)[0]

    def learn_predict_one(self, x: Any) -> int:
        return int(self.learn_predict_many(self.reader.one(x))[0])

    def learn_many(self, X: Any) -> None:
        self.learn_measure_many(X)

    def learn_one(self, x: Any) -> None:
        self.learn_predict_one(x)

    def predict_many(self, X: Any) -> Integers:
        """Each row's nearest centre. Nothing is learned."""
        if not self.seen:
            raise ValueError("there are no centres yet: learn at least one row first")
        return self._nearest(self.reader.read(X))[0]

    def predict_one(self, x: Any) -> int:
        return int(self.predict_many(self.reader.one(x))[0])

    @property
    def _opened(self) -> int:
        return int(self._clusters.counts[OPENED])

    @property
    def _open_centers(self) -> Floats:
        return self._clusters.centers[: self._opened]

    def _no_clusters(self, width: int) -> Clusters:
        limit = self.max_centers
        centers, sums = np.zeros((limit, width)), np.zeros((limit, width))
        return Clusters(centers, sums, np.zeros(limit, np.int64), np.zeros(3, np.int64), np.zeros(3))

    def _first_price(self) -> float:
        seeds = self._open_centers
        # Each seed is its own nearest, so its neighbour comes second.
        gaps = np.sort([np.partition(((seeds - seed) ** 2).sum(axis=1), 1)[1] for seed in seeds])
        return float(gaps[0] / 2 / self.k if self._schedule.paper else gaps[:10].sum() / 2)

    def _state(self) -> Any:
        clusters = self._clusters
        return {
            "settings": {name: getattr(self, name) for name in ("k", "variant", "max_centers", "seed")},
            "reader": self.reader.state(),
            "centers": self._open_centers,
            "sums": clusters.sums[: self._opened],
            "sizes": clusters.sizes[: self._opened],
            "counts": clusters.counts,
            "totals": clusters.totals,
            **({"retired": self._retired} if len(self._retired) else {}),
            **self.screen.state(),
        }

    @classmethod
    def _from_state(cls, state: Any) -> Self:
        model = cls(**state["settings"])
        model.reader = VectorReader(**state["reader"])
        opened, width = state["centers"].shape
        clusters = model._no_clusters(width)._replace(counts=state["counts"], totals=state["totals"])
        clusters.centers[:opened] = state["centers"]
        clusters.sums[:opened] = state["sums"]
        clusters.sizes[:opened] = state["sizes"]
        model._clusters, model._retired = clusters, state.get("retired", np.zeros((0, width)))
        model.screen = Screen(model.reader)
        model.screen.restore(state, typical=state["centers"])
        return model
