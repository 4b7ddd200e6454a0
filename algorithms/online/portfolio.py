"""Portfolios that compete with the best constantly rebalanced one in hindsight."""

from abc import abstractmethod
from typing import Any, NamedTuple, Self, TypeVar

import numpy as np
from numpy.typing import NDArray

from sketchwood.algorithms.core.checks import check_positive, check_whole
from sketchwood.algorithms.core.storage import Storable
from sketchwood.algorithms.online import portfolio_kernels as kernels
from sketchwood.algorithms.online import simplex
from sketchwood.algorithms.online.portfolio_kernels import Hindsight, Pool
from sketchwood.algorithms.online.rows import Floats, VectorReader

MOST_ASSETS = 500
LARGEST_RELATIVE = 1e30  # a total loss counts as its inverse, so that logarithms stay finite
WILD_MOVE = 1e4  # a price that is multiplied or divided by more in one day is a bad tick
DEFAULT_GRID = 21
DEFAULT_POOL = 2_000

T = TypeVar("T", Pool, Hindsight)


class Trades(NamedTuple):
    """By day."""

    weights: Floats  # to hold on the next day
    log_wealth: Floats


class Best(NamedTuple):
    """The best rebalanced portfolio's log wealth is from `low` to `high`. `weights` earn `low` or more."""

    weights: Floats
    low: float
    high: float


class Portfolio(Storable):
    """Starts with a wealth of 1 in equal parts, and rebalances after each day, with no trading costs.

    A price relative is an asset's price over its price the day before. A missing one counts as 1, and
    so does a wild one: above 10,000, or below its inverse without being 0, which is a total loss.
    """

    def __init__(self, **settings: Any) -> None:
        self.seen = 0
        self.log_wealth = 0.0
        self.weights: Floats = np.empty(0)  # to hold next
        self._settings = settings
        self._reader = VectorReader()
        self._log_market = 0.0  # of equal parts, rebalanced. Other wealth is kept relative to it
        self._arrays: dict[str, Floats] = {}

    @property
    def wealth(self) -> float:
        return float(wealth_of(self.log_wealth))

    @property
    def best_wealth(self) -> float:
        """Of the best rebalanced portfolio on the grid, or with no grid a lower bound. See `best`."""
        return float(wealth_of(self.best.low))

    @property
    def best(self) -> Best:
        if not self.seen:
            return Best(self.weights, 0.0, 0.0)
        returns, most_drag, least_drag = self._part(Hindsight)
        weights, low, _ = _peak(returns, most_drag)
        _, peak, gap = _peak(returns, least_drag)
        pool = self._part(Pool)
        logs = pool.log_base + np.log(pool.growth)
        if logs.max() > low or self._grid_points(len(weights)):
            weights, low = self.members(len(weights))[:, logs.argmax()].copy(), float(logs.max())
        return Best(weights, self._log_market + low, self._log_market + max(low, peak + gap))

    def learn_trade_many(self, price_relatives: Any) -> Trades:
        names, relatives, _, _ = self._reader.numbers(price_relatives)
        if not len(relatives):
            return Trades(np.empty((0, len(self.weights))), np.empty(0))
        if (wrong := (relatives < 0) | (relatives > LARGEST_RELATIVE)).any():
            raise ValueError(
                f"a price relative is today's price over yesterday's, from 0 to {LARGEST_RELATIVE:g}, "
                f"not {relatives[wrong][0]}"
            )
        if not self.seen:
            self._start(relatives.shape[1])
            self._reader.names = names
        unusable = np.isnan(relatives) | are_wild(relatives)
        days = np.where(unusable, 1.0, np.maximum(relatives, 1 / LARGEST_RELATIVE))
        market = days.mean(axis=1)
        days /= market[:, None]
        held = np.empty((len(days) + 1, len(self.weights)))
        held[0] = self.weights
        kernels.remember(self._part(Hindsight), days)
        self._trade(days, held)
        # Running sums add in row order, whatever the batching.
        log_wealth = np.cumsum(np.append(self.log_wealth, np.log((held[:-1] * days).sum(axis=1) * market)))
        self._log_market = float(np.cumsum(np.append(self._log_market, np.log(market)))[-1])
        self.log_wealth, self.weights = float(log_wealth[-1]), held[-1].copy()
        self.seen += len(days)
        return Trades(held[1:], log_wealth[1:])

    def learn_many(self, price_relatives: Any) -> None:
        self.learn_trade_many(price_relatives)

    def learn_one(self, price_relatives: Any) -> None:
        self.learn_trade_many(self._reader.one(price_relatives))

    def members(self, assets: int) -> Floats:
        """The rebalanced portfolios whose wealth is followed exactly, a column for each."""
        check_whole("the number of assets", assets, 2, MOST_ASSETS)
        points = self._grid_points(assets)
        return simplex.grid(assets, points) if points else self._members_off_grid(assets)

    def _grid_points(self, assets: int) -> int | None:
        return DEFAULT_GRID if simplex.grid_size(assets, DEFAULT_GRID) <= DEFAULT_POOL else None

    @abstractmethod
    def _members_off_grid(self, assets: int) -> Floats: ...

    @abstractmethod
    def _trade(self, days: Floats, held: Floats) -> None:
        """Fill `held` from its second row on, and follow the pool."""

    def _start(self, assets: int) -> None:
        count = self.members(assets).shape[1]
        self.weights = np.full(assets, 1 / assets)
        pool = Pool(np.zeros(count), np.ones(count), np.ones(count))
        hindsight = Hindsight(np.zeros(assets), np.zeros((assets, assets)), np.zeros((assets, assets)))
        self._arrays = pool._asdict() | hindsight._asdict()

    def _part(self, part: type[T]) -> T:
        return part._make(self._arrays[name] for name in part._fields)

    def _follow_pool(self, days: Floats, means: Floats) -> None:
        members = self.members(days.shape[1])
        kernels.follow_pool(self._part(Pool), members, days, means, np.empty(members.shape[1]))

    def _state(self) -> Any:
        return {
            "settings": self._settings,
            "seen": self.seen,
            "log_wealth": self.log_wealth,
            "log_market": self._log_market,
            "weights": self.weights,
            "assets": self._reader.names,
            "arrays": self._arrays,
        }

    @classmethod
    def _from_state(cls, state: Any) -> Self:
        model = cls(**state["settings"])
        model.seen, model.weights, model._arrays = state["seen"], state["weights"], state["arrays"]
        model.log_wealth, model._log_market = state["log_wealth"], state["log_market"]
        model._reader = VectorReader(state["assets"])
        return model


class UniversalPortfolio(Portfolio):
    """Cover's universal portfolio (1991): the wealth-weighted mean of constantly rebalanced portfolios.

    They lie on a `grid` with that many points along each edge of the simplex, or are `samples` drawn from
    it (Kalai and Vempala, 2002). The default is 21 points for up to four assets, and 2,000 samples for more.

    >>> portfolio = UniversalPortfolio(grid=3)
    >>> portfolio.learn_many([[1, 2], [1, 0.5]])
    >>> round(portfolio.wealth, 3), round(portfolio.best_wealth, 3)
    (1.042, 1.125)
    """

    def __init__(self, grid: int | None = None, *, samples: int | None = None, seed: int = 0) -> None:
        if grid is not None and samples is not None:
            raise ValueError("give grid or samples, not both")
        self.grid = None if grid is None else check_whole("grid", grid, 2)
        self.samples = None if samples is None else check_whole("samples", samples, 1)
        self.seed = check_whole("seed", seed, 0)
        super().__init__(grid=self.grid, samples=self.samples, seed=self.seed)

    def _grid_points(self, assets: int) -> int | None:
        return None if self.samples else self.grid or super()._grid_points(assets)

    def _members_off_grid(self, assets: int) -> Floats:
        return simplex.sample(assets, self.samples or DEFAULT_POOL, self.seed)

    def _trade(self, days: Floats, held: Floats) -> None:
        self._follow_pool(days, held[1:])


class OnlineNewtonStep(Portfolio):
    """Online Newton Step (Agarwal, Hazan, Kale and Schapire, 2006). Its state is assets² numbers.

    >>> portfolio = OnlineNewtonStep()
    >>> portfolio.learn_many([[1, 2], [1, 0.5]] * 50)
    >>> portfolio.wealth > 10  # though neither asset gained anything
    True
    """

    def __init__(self, delta: float = 0.125, beta: float = 1.0) -> None:
        self.delta, self.beta = check_positive("delta", delta), check_positive("beta", beta)
        super().__init__(delta=self.delta, beta=self.beta)

    def _members_off_grid(self, assets: int) -> Floats:
        return np.eye(assets)

    def _start(self, assets: int) -> None:
        super()._start(assets)
        self._arrays |= {"curvature": np.eye(assets), "target": np.zeros(assets)}

    def _trade(self, days: Floats, held: Floats) -> None:
        self._follow_pool(days, held[:0])
        curvature, target = self._arrays["curvature"], self._arrays["target"]
        pull = self.delta * (1 + 1 / self.beta)
        kernels.newton_steps(curvature, target, pull, days, held, np.empty(len(target)))


def are_wild(relatives: Floats) -> NDArray[np.bool_]:
    return (relatives > WILD_MOVE) | ((relatives > 0) & (relatives < 1 / WILD_MOVE))


def wealth_of(log_wealth: float | Floats) -> Any:
    """Stops at about 1e308, the largest float."""
    return np.exp(np.minimum(log_wealth, 709.0))


def _peak(linear: Floats, quadratic: Floats) -> tuple[Floats, float, float]:
    """The best point found, its value, and the most by which the true maximum can be higher."""
    point, slope = np.full(len(linear), 1 / len(linear)), np.empty(len(linear))
    kernels.maximize(linear, quadratic, point, slope)
    return point, float((linear + slope) @ point / 2), float(slope.max() - slope @ point)
