import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal, NamedTuple

import numpy as np
import pyarrow as pa

from sketchwood.algorithms.core.checks import check_whole
from sketchwood.algorithms.core.storage import pack, unpack
from sketchwood.algorithms.online.keys import NO_SLOT, KeySlots
from sketchwood.algorithms.online.portfolio import (
    LARGEST_RELATIVE,
    MOST_ASSETS,
    WILD_MOVE,
    OnlineNewtonStep,
    Portfolio,
    Trades,
    UniversalPortfolio,
    are_wild,
    wealth_of,
)
from sketchwood.algorithms.online.rows import Floats
from sketchwood.schemas.batch import Batch
from sketchwood.schemas.definitions import ModelDefinition
from sketchwood.workers.models.keying import Keying, compare_partitions, keying_warnings
from sketchwood.workers.models.kind import Kind, Learner
from sketchwood.workers.models.numeric import NumericFeatures, list_column
from sketchwood.workers.models.parameters import build

_CURVE_BITS = 7  # a wealth curve has up to 2^7 points
_LEARNER, _SNAPSHOT, _GLOBAL = ("portfolio learner", 1), ("portfolio snapshot", 1), ("portfolio model", 1)


class _Plan(NamedTuple):
    strategy: str
    make: Callable[[], Portfolio]
    prices: bool
    max_keys: int


def _plan(
    assets: int,
    strategy: Literal["universal", "newton"] = "universal",
    prices: bool = False,
    max_keys: int = 100,
    grid: int | None = None,
    samples: int | None = None,
    seed: int | None = None,
    delta: float | None = None,
    beta: float | None = None,
) -> _Plan:
    options: dict[str, dict[str, Any]] = {
        "universal": {"grid": grid, "samples": samples, "seed": seed},
        "newton": {"delta": delta, "beta": beta},
    }
    given = {owner: {k: v for k, v in own.items() if v is not None} for owner, own in options.items()}
    for owner, own in given.items():
        if own and owner != strategy:
            raise ValueError(f'{next(iter(own))} goes with strategy = "{owner}"')
    make = partial(UniversalPortfolio if strategy == "universal" else OnlineNewtonStep, **given[strategy])
    make().members(assets)  # so that a grid that is too large is refused now, and not at the first row
    return _Plan(strategy, make, prices, check_whole("max_keys", max_keys, 1, 10_000))


@dataclass
class _Account:
    portfolio: Portfolio
    last_prices: Floats
    curve: Floats  # log wealth after every `_stride`-th period

    def trade(self, relatives: Floats) -> Trades:
        before = self.portfolio.seen
        trades = self.portfolio.learn_trade_many(relatives)
        stride = _stride(self.portfolio.seen)
        thinning = stride // _stride(before)
        new_points = trades.log_wealth[(stride - 1 - before) % stride :: stride]
        self.curve = np.append(self.curve[thinning - 1 :: thinning], new_points)
        return trades

    def summary(self) -> dict[str, Any]:
        portfolio, best = self.portfolio, self.portfolio.best
        return {
            "seen": portfolio.seen,
            "wealth": portfolio.wealth,
            "weights": portfolio.weights.tolist(),
            "best_wealth": wealth_of(best.low),
            "best_wealth_bounds": [wealth_of(best.low), wealth_of(best.high)],
            "best_weights": best.weights.tolist(),
            "log_wealth": portfolio.log_wealth,
            "curve": {"every": _stride(portfolio.seen), "log_wealth": self.curve.tolist()},
        }

    def relatives(self, prices: Floats) -> Floats:
        """Each price over the asset's last known one, so that a move across a gap still counts."""
        history = np.vstack([self.last_prices, prices])
        latest = np.maximum.accumulate(np.arange(len(history))[:, None] * ~np.isnan(history))
        carried = np.take_along_axis(history, latest, axis=0)
        self.last_prices = carried[-1].copy()
        return np.asarray(np.minimum(carried[1:] / carried[:-1], LARGEST_RELATIVE))


def _stride(seen: int) -> int:
    return 1 << max(0, seen.bit_length() - _CURVE_BITS)


class PortfolioLearner(Learner):
    def __init__(
        self, definition: ModelDefinition, features: NumericFeatures, plan: _Plan, stored: Mapping[str, Any]
    ) -> None:
        self._features, self._plan = features, plan
        self._has_output = definition.model.output is not None
        self._keys = KeySlots(plan.max_keys, stored.get("keys", ()))
        self._keying = Keying(definition.model.key, self._keys, stored.get("keying"))
        self._out_of_range: int = stored.get("out_of_range", 0)
        self._wild: int = stored.get("wild", 0)
        strategy = type(plan.make())
        self._accounts = [
            _Account(strategy.from_bytes(portfolio), last_prices, curve)
            for portfolio, last_prices, curve in stored.get("accounts", ())
        ]

    def learn(self, batch: Batch) -> pa.RecordBatch | None:
        values, out_of_range = self._features.read(batch.columns)
        self._out_of_range += out_of_range
        slots, columns = self._keying.follow(batch)
        while len(self._accounts) < len(self._keys):
            self._accounts.append(_Account(self._plan.make(), np.full(values.shape[1], np.nan), np.empty(0)))
        weights, log_wealth = np.zeros_like(values), np.zeros(len(values))
        order = np.argsort(slots, kind="stable")
        for rows in np.split(order, np.flatnonzero(np.diff(slots[order])) + 1):
            if len(rows) and (slot := slots[rows[0]]) != NO_SLOT:
                account = self._accounts[slot]
                relatives = account.relatives(values[rows]) if self._plan.prices else values[rows]
                self._wild += int(np.count_nonzero(are_wild(relatives)))
                weights[rows], log_wealth[rows] = account.trade(relatives)
        if not self._has_output:
            return None
        decided = slots != NO_SLOT
        decisions = {
            "weights": list_column(weights).take(pa.array(np.arange(len(batch)), mask=~decided)),
            "wealth": pa.array(wealth_of(log_wealth), mask=~decided),
        }
        return pa.record_batch(decisions | columns)

    def to_bytes(self) -> bytes:
        state = {
            "keys": self._keys.names,
            "keying": self._keying.state(),
            "accounts": [(a.portfolio.to_bytes(), a.last_prices, a.curve) for a in self._accounts],
            "out_of_range": self._out_of_range,
            "wild": self._wild,
        }
        return pack(*_LEARNER, state)

    def snapshot(self) -> bytes:
        accounts = zip(self._keys.names, self._accounts, strict=True)
        state = {
            "portfolios": [{"key": key, **account.summary()} for key, account in accounts],
            "keying": self._keying.snapshot(),
            "out_of_range": self._out_of_range,
            "wild": self._wild,
        }
        return pack(*_SNAPSHOT, state)


class PortfolioKind(Kind):
    examples = tuple(f'features = ["a", "b"]\n{more}' for more in ("", "samples = 10", 'strategy = "newton"'))

    def __init__(self, definition: ModelDefinition) -> None:
        super().__init__(definition)
        # A price of 0 could not be divided by, while a price relative of 0 is a total loss.
        low = 1 / LARGEST_RELATIVE if definition.model.parameters.get("prices") else 0
        self._features = NumericFeatures(
            definition, keyed=True, least=2, most=MOST_ASSETS, low=low, high=LARGEST_RELATIVE
        )
        self._plan = build(_plan, definition, assets=len(self._features.names))

    def start(self) -> Learner:
        return PortfolioLearner(self.definition, self._features, self._plan, {})

    def restore(self, state: bytes) -> Learner:
        return PortfolioLearner(self.definition, self._features, self._plan, unpack(*_LEARNER, state))

    def combine(self, snapshots: Mapping[int, bytes]) -> bytes:
        parts = {partition: unpack(*_SNAPSHOT, snapshots[partition]) for partition in sorted(snapshots)}
        state = {
            "portfolios": [
                {"partition": partition, **portfolio}
                for partition, part in parts.items()
                for portfolio in part["portfolios"]
            ],
            "keying": compare_partitions([part["keying"] for part in parts.values()]),
            "out_of_range": sum(part["out_of_range"] for part in parts.values()),
            "wild": sum(part.get("wild", 0) for part in parts.values()),
        }
        return pack(*_GLOBAL, state)

    def describe(self, model: bytes) -> dict[str, Any]:
        state = unpack(*_GLOBAL, model)
        portfolios = state["portfolios"]
        seen = sum(portfolio["seen"] for portfolio in portfolios)
        warnings = keying_warnings(state["keying"], self.definition.model)
        warnings += self._features.warnings(state["out_of_range"])
        if wild := state.get("wild"):
            warnings.append(
                f"{wild:,} moves by a factor above {WILD_MOVE:,.0f} in one period were treated as missing."
            )
        if not self._plan.prices and abs(sum(p["log_wealth"] for p in portfolios)) > seen * math.log(2):
            warnings.append(
                "wealth doubles or halves in an average period. Features are read as price relatives "
                "(1.02 is a gain of 2%): if they are prices, set prices = true."
            )

        def mean(name: str) -> Any:
            """The mean over the keys, as if each had started with an equal share of the wealth."""
            return (np.array([p[name] for p in portfolios]) / len(portfolios)).sum(axis=0).tolist()

        return {
            "seen": seen,
            "strategy": self._plan.strategy,
            "assets": self._features.names,
            **{
                name: mean(name) if seen else None for name in ("wealth", "best_wealth", "best_wealth_bounds")
            },
            "portfolios": portfolios,
            "keying": state["keying"],
            "warnings": warnings,
        }
